//! Splits an expression into tokens.

use super::{At, strings::string};
use crate::error::{Mistake, Result, quoted};

const SYMBOLS: [&str; 8] = ["==", "!=", "(", ")", "{", "}", ",", "_"];
const OPERATORS: &str = "the operators are ==, !=, in, contains, matches, is empty and is nil";

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    /// A keyword, a selector or a value without quotes: only its place tells which.
    Path(Vec<String>),
    String(String),
    Number(String),
    Symbol(&'static str),
    End,
}

impl Token {
    /// Whether it is this keyword or symbol.
    pub(super) fn is(&self, spelling: &str) -> bool {
        match self {
            Self::Path(names) => *names == [spelling],
            Self::Symbol(symbol) => *symbol == spelling,
            _ => false,
        }
    }

    pub(super) fn describe(&self) -> String {
        match self {
            Self::Path(names) => quoted(&names.join(".")),
            Self::String(text) => format!("the string {}", quoted(text)),
            Self::Number(text) => quoted(text),
            Self::Symbol(symbol) => quoted(symbol),
            Self::End => "the end".into(),
        }
    }
}

/// The last token is always [`Token::End`].
pub(super) fn tokens(text: &str) -> Result<Vec<At<Token>>> {
    let (mut lexer, mut tokens) = (Lexer { rest: text, length: text.len() }, Vec::new());
    while !matches!(tokens.last(), Some(At(_, Token::End))) {
        lexer.skip_spaces();
        tokens.push(At(lexer.offset(), lexer.token()?));
    }
    Ok(tokens)
}

struct Lexer<'a> {
    rest: &'a str,
    length: usize,
}

impl<'a> Lexer<'a> {
    fn token(&mut self) -> Result<Token> {
        if let Some(symbol) = SYMBOLS.into_iter().find(|symbol| self.skip(symbol)) {
            return Ok(Token::Symbol(symbol));
        }
        match self.rest.chars().next() {
            None => Ok(Token::End),
            Some('"' | '`') => self.string().map(Token::String),
            Some('-' | '0'..='9') => self.number(),
            Some('a'..='z' | 'A'..='Z') => self.path(),
            Some(sign @ ('<' | '>' | '=' | '!' | '~')) => {
                Err(self.mistake(format!("unexpected {sign:?}: {OPERATORS}")))
            }
            Some('&' | '|') => Err(self.mistake("conditions are joined by `and` and `or`")),
            Some('\'') => Err(self.mistake("a string takes double quotes or backticks")),
            Some(other) => Err(self.mistake(format!("unexpected {other:?}: put the value in quotes"))),
        }
    }

    fn string(&mut self) -> Result<String> {
        let (value, rest) = string(self.rest, self.offset())?;
        self.rest = rest;
        Ok(value)
    }

    fn number(&mut self) -> Result<Token> {
        let at = self.offset();
        let text = self.take_while(|c| c.is_alphanumeric() || "-._:/".contains(c));
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
        if [whole, fraction].iter().all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit())) {
            Ok(Token::Number(text.into()))
        } else {
            Err(Mistake::new(at, format!("{} is not a number: put it in quotes", quoted(text))))
        }
    }

    fn path(&mut self) -> Result<Token> {
        let mut names = vec![self.name()?];
        loop {
            if self.skip(".") {
                names.push(self.name()?);
            } else if self.skip("[") {
                names.push(self.key()?);
            } else if self.rest.starts_with('-') {
                return Err(self.mistake(r#"a name with a dash needs quotes, as in "a-b" or Meta["a-b"]"#));
            } else {
                return Ok(Token::Path(names));
            }
        }
    }

    fn name(&mut self) -> Result<String> {
        match self.take_while(|c| c.is_ascii_alphanumeric() || "_/".contains(c)) {
            "" => Err(self.mistake("expected a name after the dot")),
            name => Ok(name.into()),
        }
    }

    fn key(&mut self) -> Result<String> {
        self.skip_spaces();
        if !self.rest.starts_with(['"', '`']) {
            return Err(self.mistake(r#"expected a key in quotes, as in Meta["key"]; an index is written Tags.0"#));
        }
        let key = self.string()?;
        self.skip_spaces();
        if self.skip("]") { Ok(key) } else { Err(self.mistake(r#"expected "]""#)) }
    }

    fn skip(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn skip_spaces(&mut self) {
        self.rest = self.rest.trim_start();
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn offset(&self) -> usize {
        self.length - self.rest.len()
    }

    fn mistake(&self, cause: impl Into<String>) -> Mistake {
        Mistake::new(self.offset(), cause)
    }
}

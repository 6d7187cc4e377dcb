//! Recursive descent over the tokens.

use super::{
    At, Expression, Names, Operator, Quantifier, Selector,
    lexer::{Token, tokens},
};
use crate::{
    error::{Mistake, Result},
    limits::{MAX_BYTES, MAX_DEPTH, MAX_SEGMENTS},
};

const OPERATOR: &str = "an operator (==, !=, in, contains, matches, is empty or is nil)";

pub(crate) fn parse(text: &str) -> Result<Expression> {
    if text.len() > MAX_BYTES {
        return Err(Mistake::new(MAX_BYTES, format!("the expression is over {MAX_BYTES} bytes")));
    }
    let mut parser = Parser { tokens: &tokens(text)?, depth: 0 };
    let expression = parser.or()?;
    match parser.peek() {
        At(_, Token::End) => Ok(expression),
        other => Err(expected("`and`, `or` or the end", other)),
    }
}

struct Parser<'a> {
    /// Never empty, as the end is never taken.
    tokens: &'a [At<Token>],
    depth: usize,
}

impl<'a> Parser<'a> {
    fn or(&mut self) -> Result<Expression> {
        self.chain("or", Self::and, Expression::Or)
    }

    fn and(&mut self) -> Result<Expression> {
        self.chain("and", Self::term, Expression::And)
    }

    fn chain(
        &mut self,
        keyword: &str,
        link: fn(&mut Self) -> Result<Expression>,
        join: fn(Vec<Expression>) -> Expression,
    ) -> Result<Expression> {
        let mut links = vec![link(self)?];
        while self.skip(keyword) {
            links.push(link(self)?);
        }
        Ok(if links.len() == 1 { links.remove(0) } else { join(links) })
    }

    fn term(&mut self) -> Result<Expression> {
        if self.skip("(") {
            return self.nested(|parser| parser.enclosed(")"));
        }
        // No word is reserved: `all in Tags` asks for a tag.
        if self.is_operand() {
            self.comparison()
        } else if self.skip("not") {
            Ok(Expression::Not(self.nested(Self::term)?.into()))
        } else if self.skip("any") {
            self.nested(|parser| parser.quantified(Quantifier::Any))
        } else if self.skip("all") {
            self.nested(|parser| parser.quantified(Quantifier::All))
        } else {
            self.comparison()
        }
    }

    /// Whether an operator follows the next token.
    fn is_operand(&self) -> bool {
        let is_at = |place: usize, words: &[&str]| {
            self.tokens.get(place).is_some_and(|At(_, token)| words.iter().any(|word| token.is(word)))
        };
        let negatable = ["in", "contains", "matches"];
        is_at(1, &["==", "!=", "is"]) || is_at(1, &negatable) || (is_at(1, &["not"]) && is_at(2, &negatable))
    }

    fn nested(&mut self, inner: impl FnOnce(&mut Self) -> Result<Expression>) -> Result<Expression> {
        if self.depth == MAX_DEPTH {
            return Err(Mistake::new(self.peek().0, format!("the expression is nested over {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let expression = inner(self);
        self.depth -= 1;
        expression
    }

    fn enclosed(&mut self, closer: &str) -> Result<Expression> {
        let expression = self.or()?;
        self.require(closer)?;
        Ok(expression)
    }

    fn quantified(&mut self, quantifier: Quantifier) -> Result<Expression> {
        let selector = selector(self.take())?;
        self.require("as")?;
        let At(at, first) = self.name()?;
        let names = match self.skip(",").then(|| self.name()).transpose()? {
            None => Names::One(first),
            Some(At(_, second)) if second != first => Names::Two(first, second),
            Some(_) => return Err(Mistake::new(at, "the key and the value need different names")),
        };
        self.require("{")?;
        Ok(Expression::Loop { quantifier, selector, names, body: self.enclosed("}")?.into() })
    }

    fn name(&mut self) -> Result<At<String>> {
        match self.take() {
            At(at, Token::Path(names)) if names.len() == 1 => Ok(At(*at, names.concat())),
            At(at, Token::Symbol("_")) => Ok(At(*at, "_".into())),
            other => Err(expected("a name", other)),
        }
    }

    fn comparison(&mut self) -> Result<Expression> {
        let mut subject = self.take();
        if matches!(subject.1, Token::Symbol(_) | Token::End) {
            return Err(expected("a selector or a value", subject));
        }
        let (operator, is_negated) = if self.skip("==") {
            (Operator::Equals(value(self.take())?), false)
        } else if self.skip("!=") {
            (Operator::Equals(value(self.take())?), true)
        } else if self.skip("is") {
            let is_negated = self.skip("not");
            (self.state()?, is_negated)
        } else {
            let is_negated = self.skip("not");
            let operator = match self.take() {
                At(_, word) if word.is("in") => {
                    Operator::Contains(value(std::mem::replace(&mut subject, self.take()))?)
                }
                At(_, word) if word.is("contains") => Operator::Contains(value(self.take())?),
                At(_, word) if word.is("matches") => Operator::Matches(value(self.take())?),
                other => return Err(expected(OPERATOR, other)),
            };
            (operator, is_negated)
        };
        Ok(Expression::Match { selector: selector(subject)?, operator, is_negated })
    }

    fn state(&mut self) -> Result<Operator> {
        match self.take() {
            At(_, word) if word.is("empty") => Ok(Operator::IsEmpty),
            At(_, word) if word.is("nil") => Ok(Operator::IsNil),
            other => Err(expected("`empty` or `nil`", other)),
        }
    }

    fn peek(&self) -> &'a At<Token> {
        &self.tokens[0]
    }

    fn take(&mut self) -> &'a At<Token> {
        let next = self.peek();
        if next.1 != Token::End {
            self.tokens = &self.tokens[1..];
        }
        next
    }

    fn skip(&mut self, spelling: &str) -> bool {
        self.peek().1.is(spelling).then(|| self.take()).is_some()
    }

    fn require(&mut self, spelling: &str) -> Result<()> {
        if self.skip(spelling) { Ok(()) } else { Err(expected(&format!("{spelling:?}"), self.peek())) }
    }
}

fn selector(token: &At<Token>) -> Result<Selector> {
    let names: Vec<String> = match &token.1 {
        Token::Path(names) => names.clone(),
        Token::String(pointer) if pointer.starts_with('/') => {
            pointer.split('/').skip(1).map(|name| name.replace("~1", "/").replace("~0", "~")).collect()
        }
        _ => return Err(expected("a selector", token)),
    };
    if names.len() > MAX_SEGMENTS {
        return Err(Mistake::new(token.0, format!("this selector has over {MAX_SEGMENTS} names")));
    }
    Ok(At(token.0, names))
}

fn value(token: &At<Token>) -> Result<At<String>> {
    match &token.1 {
        Token::Path(names) => Ok(At(token.0, names.join("."))),
        Token::String(text) | Token::Number(text) => Ok(At(token.0, text.clone())),
        _ => Err(expected("a value", token)),
    }
}

fn expected(what: &str, At(at, found): &At<Token>) -> Mistake {
    Mistake::new(*at, format!("expected {what}, but found {}", found.describe()))
}

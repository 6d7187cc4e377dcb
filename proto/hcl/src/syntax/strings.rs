//! Quoted strings and heredocs.

use super::scanner::Scanner;
use crate::Fault;
use crate::fault::excerpt;

const UNCLOSED: &str = "this string is not closed on its line";
const BAD_ESCAPE: &str = r"this string has an escape that is not valid: write \\ for a backslash";

pub(super) fn json(scanner: &mut Scanner) -> Result<String, Fault> {
    scanner.take(1);
    let mut text = String::new();
    loop {
        text.push_str(scanner.take_while(|c| c >= ' ' && c != '"' && c != '\\'));
        if scanner.eat("\"") {
            return Ok(text);
        } else if scanner.eat("\\") {
            text.push(json_escape(scanner).ok_or_else(|| scanner.fault(BAD_ESCAPE))?);
        } else if matches!(scanner.peek(), None | Some('\n')) {
            return Err(scanner.fault(UNCLOSED));
        } else {
            return Err(scanner.expected("an escape in place of a control character"));
        }
    }
}

fn json_escape(scanner: &mut Scanner) -> Option<char> {
    if scanner.eat("/") {
        return Some('/');
    }
    if !scanner.eat("u") {
        return common_escape(scanner);
    }
    let first = digits(scanner, 4, 16)?;
    char::from_u32(first).or_else(|| {
        let second = if scanner.eat("\\u") { digits(scanner, 4, 16)? } else { return None };
        char::decode_utf16([first as u16, second as u16]).next()?.ok()
    })
}

/// Reads a string with Go's escapes, some of which stand for single bytes.
pub(super) fn hcl(scanner: &mut Scanner) -> Result<String, Fault> {
    scanner.take(1);
    let mut bytes = Vec::new();
    loop {
        bytes.extend(scanner.take_while(|c| !matches!(c, '"' | '\\' | '$' | '\n')).bytes());
        if scanner.eat("\"") {
            return String::from_utf8(bytes).map_err(|_| scanner.fault("the escapes in this string are not UTF-8"));
        } else if scanner.eat("\\") {
            hcl_escape(scanner, &mut bytes).ok_or_else(|| scanner.fault(BAD_ESCAPE))?;
        } else if scanner.rest().starts_with("${") {
            bytes.extend(interpolation(scanner)?.bytes());
        } else if scanner.eat("$") {
            bytes.push(b'$');
        } else {
            return Err(scanner.fault(UNCLOSED));
        }
    }
}

fn hcl_escape(scanner: &mut Scanner, bytes: &mut Vec<u8>) -> Option<()> {
    let character = if scanner.eat("u") {
        char::from_u32(digits(scanner, 4, 16)?)?
    } else if scanner.eat("U") {
        char::from_u32(digits(scanner, 8, 16)?)?
    } else if scanner.eat("a") {
        '\x07'
    } else if scanner.eat("v") {
        '\x0b'
    } else if let Some(character) = common_escape(scanner) {
        character
    } else {
        let byte = if scanner.eat("x") { digits(scanner, 2, 16) } else { digits(scanner, 3, 8) };
        bytes.push(byte?.try_into().ok()?);
        return Some(());
    };
    bytes.extend(character.encode_utf8(&mut [0; 4]).bytes());
    Some(())
}

fn common_escape(scanner: &mut Scanner) -> Option<char> {
    let character = match scanner.peek()? {
        same @ ('"' | '\\') => same,
        'b' => '\x08',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        _ => return None,
    };
    scanner.take(1);
    Some(character)
}

fn digits(scanner: &mut Scanner, count: usize, radix: u32) -> Option<u32> {
    let number = scanner.rest().get(..count)?.chars().try_fold(0, |sum, c| Some(sum * radix + c.to_digit(radix)?))?;
    scanner.take(count);
    Some(number)
}

/// Takes `${..}` exactly as written. Quotes and backslashes mean nothing inside it.
fn interpolation<'a>(scanner: &mut Scanner<'a>) -> Result<&'a str, Fault> {
    let mut depth = 0;
    for (offset, byte) in scanner.rest().bytes().enumerate() {
        match byte {
            b'{' => depth += 1,
            b'}' if depth == 1 => return Ok(scanner.take(offset + 1)),
            b'}' => depth -= 1,
            b'\n' => break,
            _ => {}
        }
    }
    Err(scanner.fault("the `${` in this string is not closed on its line"))
}

/// Reads `<<MARK`, or `<<-MARK`, which drops the closing mark's indentation from the lines.
pub(super) fn heredoc(scanner: &mut Scanner) -> Result<String, Fault> {
    let opened = scanner.position();
    if !scanner.eat("<<") {
        return Err(scanner.expected("a value"));
    }
    let indented = scanner.eat("-");
    let mark = scanner.take_while(|c| c.is_alphanumeric() || c == '_');
    scanner.take_while(|c| c == ' ' || c == '\t');
    if mark.is_empty() || scanner.peek() != Some('\n') {
        return Err(scanner.expected("a word and then a new line after `<<`"));
    }

    let mut lines = Vec::new();
    while scanner.eat("\n") {
        let line = scanner.take_while(|c| c != '\n');
        if line.trim() == mark {
            let indent = if indented { &line[..line.len() - line.trim_start().len()] } else { "" };
            return Ok(lines
                .into_iter()
                .flat_map(|line: &str| [line.strip_prefix(indent).unwrap_or(line), "\n"])
                .collect());
        }
        lines.push(line);
    }
    Err(Fault::new(opened, format!("this heredoc is never closed by a line `{}`", excerpt(mark))))
}

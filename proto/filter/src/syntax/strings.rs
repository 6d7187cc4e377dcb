//! Strings, as Go writes them.

use std::str::Chars;

use crate::error::{Mistake, Result, quoted};

/// Reads the string that `text` begins with, which is at the offset `at`. Gives its value and what follows it.
pub(super) fn string(text: &str, at: usize) -> Result<(String, &str)> {
    let unclosed = || Mistake::new(at, "this string is never closed");
    if let Some(raw) = text.strip_prefix('`') {
        return raw.split_once('`').map(|(value, rest)| (value.into(), rest)).ok_or_else(unclosed);
    }
    let (mut rest, mut bytes) = (text[1..].chars(), Vec::new());
    loop {
        let here = rest.as_str();
        match rest.next().ok_or_else(unclosed)? {
            '"' => break,
            '\\' => escape(&mut rest, &mut bytes).ok_or_else(|| {
                let written = quoted(&here.chars().take(2).collect::<String>()).replacen(r"\\", r"\", 1);
                let cause = format!("{written} is not a valid escape: double the backslash, or use backticks");
                Mistake::new(at + text.len() - here.len(), cause)
            })?,
            plain => push(&mut bytes, plain),
        }
    }
    let value = String::from_utf8(bytes).map_err(|_| Mistake::new(at, "the escapes in this string are not UTF-8"))?;
    Ok((value, rest.as_str()))
}

/// Reads what follows a backslash. `\x` and octal give single bytes.
fn escape(rest: &mut Chars, bytes: &mut Vec<u8>) -> Option<()> {
    match rest.next()? {
        'x' => bytes.push(digits(rest, 2, 16)?.try_into().ok()?),
        first @ '0'..='3' => bytes.push((first.to_digit(8)? * 64 + digits(rest, 2, 8)?).try_into().ok()?),
        'u' => push(bytes, char::from_u32(digits(rest, 4, 16)?)?),
        'U' => push(bytes, char::from_u32(digits(rest, 8, 16)?)?),
        letter => bytes.push(b"\x07\x08\x0c\n\r\t\x0b\\\""["abfnrtv\\\"".find(letter)?]),
    }
    Some(())
}

fn digits(rest: &mut Chars, count: usize, radix: u32) -> Option<u32> {
    (0..count).try_fold(0, |number, _| Some(number * radix + rest.next()?.to_digit(radix)?))
}

fn push(bytes: &mut Vec<u8>, character: char) {
    bytes.extend(character.encode_utf8(&mut [0; 4]).bytes());
}

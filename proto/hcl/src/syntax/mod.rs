//! From bytes to a tree.

mod encoding;
mod hcl;
mod json;
mod scanner;
mod strings;
#[cfg(test)]
mod tests;
mod yaml;

use crate::{Fault, Faults, Position, Value};
use scanner::{Scanner, Strictness};
pub use yaml::parse_yaml;

/// The largest file or body, in bytes.
pub const MAX_BYTES: usize = 8 << 20;
/// How deep lists, objects and block labels may nest.
pub const MAX_DEPTH: usize = 64;
/// The most values in one file or body, which bounds the memory of its tree.
pub const MAX_VALUES: usize = 500_000;

/// Parses a file as JSON if it opens with `{` or `[`, and otherwise as HCL1.
///
/// The JSON may have comments and trailing commas. An empty file is an empty object.
pub fn parse(source: &str, bytes: &[u8]) -> Result<Value, Faults> {
    let text = to_text(source, bytes)?;
    let mut scanner = Scanner::new(source, &text, Strictness::File);
    scanner.skip_blanks()?;
    let parse = if matches!(scanner.peek(), Some('{' | '[')) { json::document } else { hcl::document };
    Ok(parse(&mut scanner)?)
}

/// Like [`parse`], for a text that may hold one JSON value after another, and whose HCL may write a string as
/// `function("text")`.
pub fn parse_documents(source: &str, text: &str, function: &'static str) -> Result<Vec<Value>, Faults> {
    let mut scanner = Scanner::new(source, text, Strictness::File);
    scanner.function = Some(function);
    scanner.skip_blanks()?;
    if matches!(scanner.peek(), Some('{' | '[')) {
        return Ok(json::documents(&mut scanner)?);
    }
    Ok(vec![hcl::document(&mut scanner)?])
}

/// Parses a request body, which is strict JSON.
pub fn parse_json(source: &str, bytes: &[u8]) -> Result<Value, Faults> {
    let text = to_text(source, bytes)?;
    Ok(json::document(&mut Scanner::new(source, &text, Strictness::Body))?)
}

/// Parses a JSON file of exported data. Only the caller limits its size, and so the number of its values.
pub fn parse_export(source: &str, bytes: &[u8]) -> Result<Value, Faults> {
    let text = text_of_any_size(source, bytes)?;
    Ok(json::document(&mut Scanner::new(source, &text, Strictness::Export))?)
}

/// The text of a file as editors save it: UTF-8 or UTF-16, with any byte order mark and line ending.
pub fn to_text(source: &str, bytes: &[u8]) -> Result<String, Fault> {
    if bytes.len() > MAX_BYTES {
        return Err(Fault::new(Position::whole(source), format!("larger than the limit of {} MiB", MAX_BYTES >> 20)));
    }
    text_of_any_size(source, bytes)
}

fn text_of_any_size(source: &str, bytes: &[u8]) -> Result<String, Fault> {
    encoding::to_text(bytes).map_err(|error| Fault::new(Position { source: source.into(), line: error.line }, error))
}

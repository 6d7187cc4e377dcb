//! From bytes to a tree.

mod encoding;
mod hcl;
mod json;
mod scanner;
mod strings;
#[cfg(test)]
mod tests;

use crate::{Fault, Faults, Position, Value};
use scanner::{Scanner, Strictness};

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
    let text = text(source, bytes)?;
    let mut scanner = Scanner::new(source, &text, Strictness::File);
    scanner.skip_blanks()?;
    let parse = if matches!(scanner.peek(), Some('{' | '[')) { json::document } else { hcl::document };
    Ok(parse(&mut scanner)?)
}

/// Parses a request body, which is strict JSON.
pub fn parse_json(source: &str, bytes: &[u8]) -> Result<Value, Faults> {
    let text = text(source, bytes)?;
    Ok(json::document(&mut Scanner::new(source, &text, Strictness::Body))?)
}

/// Parses a JSON file of exported data. Only the caller limits its size, and so the number of its values.
pub fn parse_export(source: &str, bytes: &[u8]) -> Result<Value, Faults> {
    let text = text_of_any_size(source, bytes)?;
    Ok(json::document(&mut Scanner::new(source, &text, Strictness::Export))?)
}

fn text(source: &str, bytes: &[u8]) -> Result<String, Fault> {
    if bytes.len() > MAX_BYTES {
        return Err(Fault::new(Position::whole(source), format!("larger than the limit of {} MiB", MAX_BYTES >> 20)));
    }
    text_of_any_size(source, bytes)
}

fn text_of_any_size(source: &str, bytes: &[u8]) -> Result<String, Fault> {
    encoding::to_text(bytes).map_err(|error| Fault::new(Position { source: source.into(), line: error.line }, error))
}

//! The regular expressions in events and templates.

use regex_lite::{Regex, RegexBuilder};

/// A compiled expression, in bytes.
const COMPILED_BYTES: usize = 256 * 1024;
/// A search takes memory for each group at each state.
const GROUPS: usize = 32;

/// The expression, unless the text is empty. An error is words that can follow its name in a message.
pub(crate) fn compile(text: &str) -> Result<Option<Regex>, String> {
    if text.is_empty() {
        return Ok(None);
    }
    match RegexBuilder::new(text).size_limit(COMPILED_BYTES).build() {
        Ok(regex) if regex.captures_len() <= GROUPS + 1 => Ok(Some(regex)),
        Ok(_) => Err(format!("has over {GROUPS} groups")),
        Err(cause) => Err(format!("{text:?} is not a regular expression: {cause}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_costly_expression_is_refused() {
        assert!(compile("(a{1000}){1000}").unwrap_err().contains("size limit"));
        assert!(compile(&"(a)".repeat(GROUPS)).is_ok());
        assert_eq!(compile(&"(a)".repeat(GROUPS + 1)).unwrap_err(), "has over 32 groups");
    }
}

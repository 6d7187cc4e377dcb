//! The regular expressions that users write, in filters and elsewhere.

use regex_lite::{Regex, RegexBuilder};

use crate::limits::{PATTERN_BYTES, PATTERN_GROUPS};

/// Compiles an expression that is cheap enough to run. An error is words that can follow its name in a message.
pub fn pattern(text: &str) -> Result<Regex, String> {
    match RegexBuilder::new(text).size_limit(PATTERN_BYTES).build() {
        Ok(regex) if regex.captures_len() <= PATTERN_GROUPS + 1 => Ok(regex),
        Ok(_) => Err(format!("has over {PATTERN_GROUPS} groups that capture; write them as (?:…)")),
        Err(cause) => Err(format!("is not a usable regular expression: {cause}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_costly_expression_is_refused() {
        assert!(pattern("(a{1000}){1000}").unwrap_err().contains("size limit"));
        assert!(pattern(&"(a)".repeat(PATTERN_GROUPS)).is_ok());
        assert!(pattern(&"(a)".repeat(PATTERN_GROUPS + 1)).unwrap_err().starts_with("has over 16 groups"));
    }
}

//! A list of broken rules, and the rules that many kinds of value share.

use std::collections::BTreeMap;

use crate::{Refusal, limits};

/// Gathers broken rules, so that the user learns of them all at once.
#[derive(Debug, Default)]
pub struct Problems(Vec<String>);

impl Problems {
    /// Notes the problem unless the rule holds.
    pub fn require(&mut self, holds: bool, problem: impl FnOnce() -> String) {
        if !holds {
            self.0.push(problem());
        }
    }

    /// Requires a name or id that is present, short and printable.
    pub fn name(&mut self, what: &str, name: &str) {
        self.require(!name.is_empty(), || format!("{what} is missing"));
        self.require(name.len() <= limits::NAME_BYTES, || format!("{what} is over {} bytes", limits::NAME_BYTES));
        self.require(!name.contains(char::is_control), || format!("{what} has a control character"));
    }

    /// Requires metadata within its limits, whose keys are plain words.
    pub fn meta(&mut self, meta: &BTreeMap<String, String>) {
        self.pairs("meta", meta, b"-_", "dashes or underscores");
    }

    /// The same for a resource, whose keys may be like `example.com/team`.
    pub fn metadata(&mut self, metadata: &BTreeMap<String, String>) {
        self.pairs("metadata", metadata, b"-_./", "dashes, underscores, dots or slashes");
    }

    fn pairs(&mut self, field: &str, pairs: &BTreeMap<String, String>, marks: &[u8], marks_in_words: &str) {
        use limits::{META_KEY_BYTES, META_PAIRS, META_VALUE_BYTES};
        self.require(pairs.len() <= META_PAIRS, || format!("{field} has more than {META_PAIRS} pairs"));
        for (key, value) in pairs {
            let plain = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || marks.contains(&byte));
            self.require(plain && (1..=META_KEY_BYTES).contains(&key.len()), || {
                format!("the {field} key {key:?} must be 1 to {META_KEY_BYTES} letters, digits, {marks_in_words}")
            });
            self.require(value.len() <= META_VALUE_BYTES, || {
                format!("the value of the {field} key {key:?} is over {META_VALUE_BYTES} bytes")
            });
        }
    }

    /// The problems, in the order found.
    pub fn into_messages(self) -> Vec<String> {
        self.0
    }

    /// One refusal that names all the problems, if there are any.
    pub fn into_result(self) -> Result<(), Refusal> {
        if self.0.is_empty() { Ok(()) } else { Err(Refusal::invalid(self.0.join("; "))) }
    }
}

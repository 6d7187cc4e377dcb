//! What is wrong with some input, and where.

use std::fmt;
use std::sync::Arc;

/// The most faults that are listed. Any more are only counted.
pub const MAX_FAULTS: usize = 100;

/// A line of a file or of a request body.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// The path of the file, or a description such as `request body`.
    pub source: Arc<str>,
    /// Counted from 1. Zero stands for the source as a whole.
    pub line: u32,
}

impl Position {
    /// The position of a source as a whole.
    pub fn whole(source: &str) -> Self {
        Self { source: source.into(), line: 0 }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => write!(f, "{}", self.source),
            line => write!(f, "{}:{line}", self.source),
        }
    }
}

/// One fault or warning, shown as `file:line: path: message`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// Where it is.
    pub position: Position,
    /// The keys that lead to it, such as `service.checks[1].ttl`. Empty when it concerns no key.
    pub path: String,
    /// What is wrong.
    pub message: String,
}

impl Fault {
    /// A fault that concerns no key in particular.
    pub fn new(position: Position, message: impl fmt::Display) -> Self {
        Self { position, path: String::new(), message: message.to_string() }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_str() {
            "" => write!(f, "{}: {}", self.position, self.message),
            path => write!(f, "{}: {path}: {}", self.position, self.message),
        }
    }
}

/// A bounded list of faults, shown one to a line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Faults {
    listed: Vec<Fault>,
    unlisted: usize,
}

impl Faults {
    /// Adds a fault.
    pub fn push(&mut self, fault: Fault) {
        if self.listed.len() < MAX_FAULTS {
            self.listed.push(fault);
        } else {
            self.unlisted += 1;
        }
    }

    /// Adds all of another list.
    pub fn append(&mut self, other: Faults) {
        self.unlisted += other.unlisted;
        other.listed.into_iter().for_each(|fault| self.push(fault));
    }

    /// The faults that are listed.
    pub fn iter(&self) -> impl Iterator<Item = &Fault> {
        self.listed.iter()
    }

    /// How many faults there are, listed or not.
    pub fn len(&self) -> usize {
        self.listed.len() + self.unlisted
    }

    /// Whether nothing is wrong.
    pub fn is_empty(&self) -> bool {
        self.listed.is_empty()
    }

    /// `value` if nothing is wrong, and otherwise the faults.
    pub fn or<T>(self, value: T) -> Result<T, Faults> {
        if self.is_empty() { Ok(value) } else { Err(self) }
    }

    pub(crate) fn sorted(mut self) -> Self {
        self.listed.sort_by(|a, b| a.position.cmp(&b.position));
        self
    }
}

impl From<Fault> for Faults {
    fn from(fault: Fault) -> Self {
        Self { listed: vec![fault], unlisted: 0 }
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for fault in &self.listed {
            write!(f, "{separator}{fault}")?;
            separator = "\n";
        }
        match self.unlisted {
            0 => Ok(()),
            count => write!(f, "\nand {count} more"),
        }
    }
}

impl std::error::Error for Faults {}

/// The start of a user's text with control characters escaped, so that a message stays one short line.
pub(crate) fn excerpt(text: &str) -> String {
    const LENGTH: usize = 64;
    let mut chars = text.chars();
    let mut excerpt: String = chars.by_ref().take(LENGTH).flat_map(char::escape_debug).collect();
    if chars.next().is_some() {
        excerpt.push_str("...");
    }
    excerpt
}

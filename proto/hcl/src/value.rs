//! The tree that both syntaxes are read into.

use crate::Position;

/// A value, and where it was written.
#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    /// The value itself.
    pub kind: Kind,
    /// Where it starts.
    pub position: Position,
}

/// The kinds of value.
#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// `null`, which decoders treat as absent.
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A number with no fraction or exponent. Wide enough for both `i64` and `u64`.
    Integer(i128),
    /// Any other number. Always finite.
    Float(f64),
    /// A string or a heredoc.
    String(String),
    /// A list.
    List(Vec<Value>),
    /// An object or a block, in the order written. A key may repeat. `a "b" { .. }` is read as `a { b { .. } }`.
    Object(Vec<Entry>),
}

/// A key of an object, and its value.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// The key, as written.
    pub key: String,
    /// The value. Its position is that of the key.
    pub value: Value,
}

impl Value {
    /// Whether this is what a Go client sends for a field that it left unset: `null`, `false`, `0`, `""`, `"0s"`,
    /// `[]`, or an object that holds only these.
    pub fn is_zero(&self) -> bool {
        match &self.kind {
            Kind::Null => true,
            Kind::Bool(flag) => !flag,
            Kind::Integer(number) => *number == 0,
            Kind::Float(number) => *number == 0.0,
            Kind::String(text) => text.is_empty() || text == "0s",
            Kind::List(items) => items.is_empty(),
            Kind::Object(entries) => entries.iter().all(|entry| entry.value.is_zero()),
        }
    }

    pub(crate) fn is_null(&self) -> bool {
        self.kind == Kind::Null
    }
}

impl Kind {
    /// The kind in words. Messages never show the value, which may be a secret.
    pub(crate) fn description(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "true or false",
            Self::Integer(_) | Self::Float(_) => "a number",
            Self::String(_) => "a string",
            Self::List(_) => "a list",
            Self::Object(_) => "an object",
        }
    }
}

//! What is wrong with an expression, and where.

/// How much of the user's text an error repeats.
const EXCERPT_BYTES: usize = 60;

/// Why an expression is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at character {character}: {cause}")]
pub struct Error {
    /// Counted from 1.
    pub character: usize,
    /// What is wrong there.
    pub cause: String,
}

/// An error at a byte offset.
#[derive(Debug)]
pub(crate) struct Mistake {
    at: usize,
    cause: String,
}

pub(crate) type Result<T> = std::result::Result<T, Mistake>;

impl Mistake {
    pub(crate) fn new(at: usize, cause: impl Into<String>) -> Self {
        Self { at, cause: cause.into() }
    }

    pub(crate) fn located_in(self, text: &str) -> Error {
        let character = text.char_indices().take_while(|(offset, _)| *offset < self.at).count() + 1;
        Error { character, cause: self.cause }
    }
}

/// The user's text in quotes, cut short if it is long.
pub(crate) fn quoted(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(EXCERPT_BYTES)];
    format!("{kept:?}{}", if kept.len() < text.len() { "…" } else { "" })
}

//! [`Refusal`] as an error.

use std::fmt;

use crate::{Outcome, Refusal, RefusalCode};

impl Refusal {
    /// A refusal with a message that names the cause.
    pub fn new(code: RefusalCode, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into(), op_index: 0 }
    }

    /// The request is wrong in itself.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(RefusalCode::Invalid, message)
    }

    /// No server or no quorum answered.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(RefusalCode::Unavailable, message)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

impl Outcome {
    /// The outcome if the change took effect, or else its first refusal.
    pub fn accepted(self) -> Result<Self, Refusal> {
        match self.refusals.first() {
            Some(refusal) => Err(refusal.clone()),
            None => Ok(self),
        }
    }
}

impl From<Refusal> for Outcome {
    fn from(refusal: Refusal) -> Self {
        Self { refusals: vec![refusal], ..Self::default() }
    }
}

//! What passes between the engine and its worker: frames of a JSON head and a body, behind their two lengths.

use serde::{Deserialize, Serialize};

use crate::source::Source;

pub(crate) const LENGTHS_BYTES: usize = 8;

#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    /// The body is the source's.
    Found(Source),
    Absent(Source),
    Failed(Source, String),
    Forget(Source),
    /// The body is what the template remembered. This alone is answered, by a [`Report`].
    Render(Job),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) files: Files,
    /// Those of every template, this one too.
    pub(crate) all: Vec<Files>,
    /// A JSON object.
    pub(crate) params: String,
    pub(crate) escape: Escape,
    pub(crate) fuel: u64,
    /// How many renderings have been completed before.
    pub(crate) renderings: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Files {
    pub(crate) source: String,
    pub(crate) destination: String,
}

/// What is done to each value that is printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Escape {
    None,
    Markup,
    Json,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) used: Vec<Source>,
    pub(crate) outcome: Outcome,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Outcome {
    /// The body is the output.
    Complete {
        remembered: String,
    },
    /// Some of what it used has not arrived.
    Waiting,
    Failed(String),
}

/// All of a frame that comes before its body.
pub(crate) fn frame_start(head: &impl Serialize, body: &[u8]) -> std::io::Result<Vec<u8>> {
    let head = serde_json::to_vec(head)?;
    let length = |part: &[u8]| u32::try_from(part.len()).map(u32::to_le_bytes).map_err(std::io::Error::other);
    Ok([&length(&head)?[..], &length(body)?, &head].concat())
}

/// The lengths of a frame's head and body.
pub(crate) fn lengths([a, b, c, d, e, f, g, h]: [u8; LENGTHS_BYTES]) -> [usize; 2] {
    [[a, b, c, d], [e, f, g, h]].map(|bytes| u32::from_le_bytes(bytes) as usize)
}

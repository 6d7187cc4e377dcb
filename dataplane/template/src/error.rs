//! What ends the rendering.

use std::io;

/// Why templates cannot be kept rendered.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A process cannot be started, or standard output cannot be written.
    #[error("cannot run templates: {0}")]
    System(#[from] io::Error),
    /// A template that was to be rendered once has failed.
    #[error("{0}")]
    Template(String),
}

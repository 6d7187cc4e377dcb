//! Why a command, or one step of it, failed.

use std::{error::Error as _, fmt::Display, io, iter::successors};

use http::StatusCode;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// The flags or the files cannot be used.
    #[error("{0}")]
    Invalid(String),
    #[error("{what}: {cause}")]
    Io { what: String, cause: io::Error },
    #[error("Kubernetes: {0}")]
    Kubernetes(String),
    #[error("the dataplane does not answer: {0}")]
    Unreachable(String),
    #[error("{status}: {message}")]
    Refused { status: StatusCode, message: String },
}

impl Error {
    pub(crate) fn io(what: impl Display) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { what: what.to_string(), cause }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Kubernetes(match error {
            kube::Error::Api(status) => status.message,
            kube::Error::Service(_) => error.source().map_or_else(|| error.to_string(), with_causes),
            other => other.to_string(),
        })
    }
}

/// An HTTP client's own message says only which step failed.
pub(crate) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    Vec::from_iter(successors(Some(error), |&error| error.source()).map(ToString::to_string)).join(": ")
}

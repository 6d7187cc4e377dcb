//! What can go wrong with the link.

use std::io;

use legation_host::ReadError;
use legation_link::{DialError, EnrolError};
use legation_proto::Refusal;

/// Why the data directory cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// The node's identity cannot be read.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// A new identity cannot be saved.
    #[error(transparent)]
    Write(#[from] io::Error),
    /// It holds no certificate for the node of this name, and there is nothing to enrol with.
    #[error(
        "the data directory holds no certificate for the node {0:?}: give --join-token-file, or --ca-pin with \
         --login-method and --login-jwt-file"
    )]
    NotEnrolled(String),
}

/// A fault in the configuration that only a server could reveal.
#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    /// The node cannot enrol.
    #[error(transparent)]
    Enrol(#[from] EnrolError),
    /// The servers are of another datacenter.
    #[error(
        "this dataplane is set to datacenter {ours:?}, but its servers are in {theirs:?}: correct or remove the setting"
    )]
    OtherDatacenter {
        /// The one that is configured.
        ours: String,
        /// The servers'.
        theirs: String,
    },
}

/// Why a search found nothing.
pub(crate) enum Miss {
    /// What each server did. Searching again may work.
    ForNow(String),
    /// The same, where a server asked for a longer wait.
    Crowded(String),
    /// The configuration is wrong.
    Fatal(LinkError),
}

impl From<EnrolError> for Miss {
    fn from(error: EnrolError) -> Self {
        match error {
            EnrolError::Crowded(_) => Self::Crowded(error.to_string()),
            _ if error.is_final() => Self::Fatal(error.into()),
            _ => Self::ForNow(error.to_string()),
        }
    }
}

impl From<DialError> for Miss {
    fn from(error: DialError) -> Self {
        match error {
            DialError::Crowded { .. } => Self::Crowded(error.to_string()),
            _ => Self::ForNow(error.to_string()),
        }
    }
}

pub(crate) fn unexpected_reply() -> Refusal {
    Refusal::unavailable("the server gave the wrong kind of reply")
}

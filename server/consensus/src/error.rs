//! Why a server does not start, why it stops, and why a request goes unanswered.

use std::{
    io,
    path::{Path, PathBuf},
};

use legation_host::ReadError;
use legation_proto::{Refusal, RefusalCode};

use crate::{MAX_COMMAND_BYTES, REQUEST_DEADLINE};

/// Why a request was not carried out. A command may take effect all the same, unless it was too large.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    /// No leader with a quorum answered in time.
    #[error("no cluster leader: no quorum of servers answered within {REQUEST_DEADLINE:?} ({0})")]
    NoQuorum(String),
    /// The leader answered, but this server did not apply its log up to that point in time.
    #[error("this server is still catching up with the leader's log")]
    Behind,
    /// The request was for the leader alone.
    #[error("this server is not the leader")]
    NotLeader,
    /// This server has stopped, or has failed.
    #[error("this server is stopping")]
    Stopped,
    /// The command has this many bytes.
    #[error("a command of {0} bytes is over the limit of {MAX_COMMAND_BYTES}")]
    TooLarge(usize),
}

impl From<Unavailable> for Refusal {
    fn from(error: Unavailable) -> Self {
        match error {
            Unavailable::TooLarge(_) => Self::new(RefusalCode::TooLarge, error.to_string()),
            _ => Self::unavailable(error.to_string()),
        }
    }
}

/// Why a running server stopped by itself.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The log or a snapshot could not be written or read, or the machine refused a command.
    #[error("Raft stopped: {0}. Nothing that was acknowledged is lost: remove the cause, and start the server again")]
    Raft(String),
    /// The cluster goes on from a recovery in which this server had no part.
    #[error(
        "the cluster was rebuilt by `server recover`, and the server {by} has the new history. \
         Delete this server's data directory, and start it again to rejoin"
    )]
    Superseded {
        /// The name of the server that told it so.
        by: String,
    },
}

/// Why a data directory cannot be used. Nothing in it has been dropped.
#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    /// The system refused something.
    #[error("cannot use {}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// Another process has the log open.
    #[error("another process is using {}: stop it first", .0.display())]
    InUse(PathBuf),
    /// A file is altered, cut short or missing.
    #[error(
        "{} is damaged: {reason}. If the other servers have a quorum, delete this server's data directory and \
         start it again to rejoin. Otherwise run `server recover`",
        path.display()
    )]
    Damaged {
        /// The file or folder.
        path: PathBuf,
        /// How that shows.
        reason: String,
    },
    /// A later release wrote it.
    #[error("{} has format version {version}, which needs a newer release", path.display())]
    TooNew {
        /// The file.
        path: PathBuf,
        /// Its version.
        version: u32,
    },
    /// It holds the data of another datacenter.
    #[error("the data directory belongs to the datacenter {stored:?}, not {given:?}: correct --datacenter")]
    OtherDatacenter {
        /// The one that it was made for.
        stored: String,
        /// The one that the server was started with.
        given: String,
    },
    /// The files are whole, but the machine or Raft would not take what they hold.
    #[error("cannot load the stored state: {0}")]
    Replay(String),
}

impl StorageError {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.into(), cause }
    }

    pub(crate) fn damaged(path: &Path, reason: impl ToString) -> Self {
        Self::Damaged { path: path.into(), reason: reason.to_string() }
    }
}

impl From<ReadError> for StorageError {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Io { path, cause } => Self::Io { path, cause },
            ReadError::Damaged { path, reason } => Self::Damaged { path, reason },
            ReadError::TooNew { path, version } => Self::TooNew { path, version },
        }
    }
}

//! What a recovery may do, what it did, and why it did not.

use std::{fmt, path::PathBuf};

use crate::{ServerId, StorageError};

/// What [`recover`](crate::recover()) may do about entries that cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnDamage {
    /// Change nothing, and say what would be lost.
    Refuse,
    /// Go on without them, and without every entry after them.
    DropEntries,
}

/// Entries that cannot be kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    /// What is wrong with the log.
    pub reason: String,
    /// The first index that is lost.
    pub from_index: u64,
    /// How many entries are known to be lost. The unreadable part may hold more.
    pub at_least: u64,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "every entry from index {} on", self.from_index)?;
        if self.at_least > 0 {
            write!(f, " ({} or more)", self.at_least)?;
        }
        write!(f, ", because {}", self.reason)
    }
}

/// What [`recover`](crate::recover()) did. It displays as a report for the operator.
#[derive(Clone, Debug)]
pub struct Recovery {
    /// The server's new id.
    pub id: ServerId,
    /// The last index in the snapshot, if one was used.
    pub snapshot_index: Option<u64>,
    /// The last index that was kept.
    pub last_index: u64,
    /// How many of the entries that were kept this server did not know to be committed. They may have been
    /// acknowledged, and so they count.
    pub uncommitted: u64,
    /// What was not kept.
    pub dropped: Option<Damage>,
    /// The names of the other servers of the old configuration.
    pub former_peers: Vec<String>,
    /// Where the old files are, unchanged.
    pub set_aside: PathBuf,
}

impl fmt::Display for Recovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "This server is the only voter of a new configuration, with the id {}.", self.id)?;
        match self.snapshot_index {
            Some(index) => write!(f, "Kept: the snapshot at index {index}, and the log up to {}", self.last_index)?,
            None => write!(f, "Kept: the log up to index {}", self.last_index)?,
        }
        writeln!(f, " ({} entries were not known to be committed).", self.uncommitted)?;
        match &self.dropped {
            Some(damage) => writeln!(f, "Dropped: {damage}.")?,
            None => writeln!(f, "Dropped: nothing.")?,
        }
        write!(f, "The old files are in {}.", self.set_aside.display())?;
        if !self.former_peers.is_empty() {
            let peers = self.former_peers.join(", ");
            write!(f, "\nStart this server. Then delete the data directories of {peers}, and start them to rejoin.")?;
        }
        Ok(())
    }
}

/// Why [`recover`](crate::recover()) changed nothing.
#[derive(Debug, thiserror::Error)]
pub enum RecoverError {
    /// The server never held any state.
    #[error("{} holds no cluster state to recover", .0.display())]
    Blank(PathBuf),
    /// It would lose entries, and was not allowed to.
    #[error("recovering from this server would drop {0}")]
    WouldDrop(Damage),
    /// There is nothing whole to start from.
    #[error("{0}. Recover from another server, or start a new cluster and restore a backup into it")]
    Unrecoverable(String),
    /// The files cannot be read or written.
    #[error(transparent)]
    Storage(StorageError),
}

impl From<StorageError> for RecoverError {
    fn from(error: StorageError) -> Self {
        match error {
            StorageError::Damaged { path, reason } => {
                Self::Unrecoverable(format!("{} is damaged: {reason}", path.display()))
            }
            other => Self::Storage(other),
        }
    }
}

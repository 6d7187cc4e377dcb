//! Everything that a server keeps: who it is, its log and its snapshot.

mod disk;
mod folder;
mod frame;
mod guard;
mod identity;
mod journal;
mod ledger;
mod log;
mod raft_log_setup;
mod replica;
mod scan;
mod snapshots;
#[cfg(test)]
mod tests;

use std::{io, path::Path, sync::Arc};

use openraft::LogIdOptionExt;

#[cfg(test)]
pub(crate) use self::journal::{Marks, Synced};
pub(crate) use self::{
    disk::DiskJournal,
    folder::Folder,
    identity::Identity,
    journal::{Journal, MemoryJournal, Record},
    ledger::Ledger,
    log::Log,
    replica::{Published, Replica},
    scan::{Run, Scan},
    snapshots::{Header, Image, Snapshots},
};
use crate::StorageError;

/// Shared handles on what is kept.
#[derive(Clone)]
pub(crate) struct Storage {
    pub identity: Arc<Identity>,
    pub log: Log,
    pub snapshots: Arc<Snapshots>,
}

impl Storage {
    pub(crate) fn in_memory(datacenter: &str) -> Self {
        Self {
            identity: Arc::new(Identity::in_memory(datacenter)),
            log: Log::new(MemoryJournal::default()).expect("an empty journal has nothing to misread"),
            snapshots: Arc::default(),
        }
    }

    /// Opens the storage in `data_dir`, or makes it. It checks every byte first, and blocks.
    pub(crate) fn open(data_dir: &Path, datacenter: &str) -> Result<Self, StorageError> {
        let folder = Folder::open_or_create(data_dir, datacenter)?;
        let identity = Identity::open_in(&folder, datacenter)?;
        let journal = DiskJournal::open(&folder)?;
        let marks = journal.marks();
        let first = journal.read(0..u64::MAX).next().and_then(Result::ok).map(|entry| entry.log_id.index);
        if first.unwrap_or(marks.last.next_index()) != marks.purged.next_index() {
            return Err(StorageError::damaged(&folder.log(), "its oldest entries are missing"));
        }
        let log = Log::new(journal).map_err(StorageError::io(&folder.log()))?;
        let snapshots = Snapshots::open(&folder)?;
        let covered = snapshots.current().and_then(|(header, _)| header.meta.last_log_id);
        if covered.next_index() < marks.purged.next_index() {
            return Err(StorageError::damaged(&folder.snapshot(), "it is missing, or ends before the log begins"));
        }
        if marks.vote.is_none() && marks.last.is_none() && covered.is_none() {
            // It stopped between taking on a history and storing any of it.
            identity.forget_history();
        }
        Ok(Self { identity: Arc::new(identity), log, snapshots: Arc::new(snapshots) })
    }

    /// Lets go of the data directory, and returns the first error that writing the log met. Blocks.
    pub(crate) fn close(&self) -> io::Result<()> {
        self.snapshots.close();
        self.log.close()
    }
}

/// Runs blocking work off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}

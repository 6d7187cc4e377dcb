//! The types and settings that raft-log is given, to write the log or only to read it.

use std::{io, sync::Arc, time::Duration};

use raft_log::chunked_wal;

use super::{Folder, frame::Framed, guard::Guard, journal::Synced, ledger::weight};
use crate::{
    StorageError,
    types::{LogId, Payload, Vote},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct LogTypes;

impl raft_log::Types for LogTypes {
    type LogId = Framed<LogId>;
    type LogPayload = Framed<Payload>;
    type Vote = Framed<Vote>;
    type Callback = Completion;
    type UserData = ();

    fn log_index(id: &Framed<LogId>) -> u64 {
        id.0.index
    }

    fn payload_size(payload: &Framed<Payload>) -> u64 {
        weight(&payload.0)
    }
}

pub(super) fn log_config(folder: &Folder) -> Result<Arc<raft_log::Config>, StorageError> {
    let path = folder.log();
    let dir = path.to_str().ok_or_else(|| StorageError::io(&path)(io::Error::other("its path is not UTF-8")))?;
    let wal = chunked_wal::Config {
        read_buffer_size: Some(256 << 10),
        chunk_max_records: Some(16_384),
        chunk_max_size: Some(4 << 20),
        // Zero would turn group commit off, and the default millisecond is most of a lone write's latency.
        flush_batch_wait: Some(Duration::from_micros(50)),
        ..chunked_wal::Config::new(dir)
    };
    // raft-log keeps the open chunk in memory whatever this says. Beyond that, only a follower that lags reads the log.
    Ok(Arc::new(raft_log::Config { wal, log_cache_max_items: Some(4096), log_cache_capacity: Some(8 << 20) }))
}

/// Runs on raft-log's thread once an fsync has returned.
pub(super) struct Completion {
    pub(super) guard: Arc<Guard>,
    pub(super) offset: u64,
    pub(super) then: Option<Synced>,
}

impl raft_log::Callback for Completion {
    fn send(mut self, synced: io::Result<()>) {
        if let Some(then) = self.then.take() {
            then(synced.and_then(|()| self.guard.advance(self.offset)));
        }
    }
}

/// After a failed write, raft-log's thread drops the rest of its queue without a word.
impl Drop for Completion {
    fn drop(&mut self) {
        if let Some(then) = self.then.take() {
            then(Err(io::Error::other("an earlier write to the log failed")));
        }
    }
}

//! The journal on disk: raft-log, whose thread shares one fsync among the writes that are waiting.

use std::{fs::File, io, mem, ops::Range, sync::Arc, thread};

use raft_log::{RaftLog, Segment, api::raft_log_writer::RaftLogWriter};

use super::{
    Folder, Scan,
    frame::Framed,
    guard::Guard,
    journal::{Journal, Marks, Record, Synced},
    raft_log_setup::{Completion, LogTypes, log_config},
};
use crate::{
    StorageError,
    types::{Entry, LogId},
};

pub(crate) struct DiskJournal {
    log: RaftLog<LogTypes>,
    guard: Arc<Guard>,
    /// The offset at which the last record ends.
    written: u64,
    /// The files that the next sync deletes, on the thread that every write waits for. Freeing a file's blocks takes
    /// milliseconds, and is left to whoever closes it last, so they are held open until then.
    purged: Vec<File>,
}

impl DiskJournal {
    /// Opens the log, unless that would lose something that was synced.
    pub(crate) fn open(folder: &Folder) -> Result<Self, StorageError> {
        let path = folder.log();
        // Opening cuts off whatever looks like a torn write, so the verdict has to come first.
        if let Some(reason) = Scan::check(folder)? {
            return Err(StorageError::damaged(&path, reason));
        }
        let log = RaftLog::open(log_config(folder)?).map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData | io::ErrorKind::Other => StorageError::damaged(&path, error),
            _ => StorageError::io(&path)(error),
        })?;
        let guard = Guard::open(&folder.guard()).map_err(StorageError::io(&folder.guard()))?;
        let written = log.stat().open_chunk.global_end;
        let mut journal = Self { written, log, guard: Arc::new(guard), purged: Vec::new() };
        // A killed process leaves records that were never synced, and Raft takes all that it finds as durable.
        let synced = journal.sync(Box::new(drop)).and_then(|()| journal.log.wait_worker_idle());
        synced.map_err(StorageError::io(&path))?;
        Ok(journal)
    }

    fn purge(&mut self, last_dropped: LogId) -> io::Result<Segment> {
        let before = self.log.stat().closed_chunks;
        let segment = self.log.purge(Framed(last_dropped))?;
        let first_kept = self.log.stat().closed_chunks.first().map(|chunk| chunk.chunk_id);
        let purged = before.iter().take_while(|chunk| Some(chunk.chunk_id) != first_kept);
        let config = &self.log.config().wal;
        self.purged.extend(purged.filter_map(|chunk| File::open(config.chunk_path(chunk.chunk_id)).ok()));
        Ok(segment)
    }

    #[cfg(test)]
    pub(super) fn fsyncs(&self) -> u64 {
        self.log.stat().flush_metrics.sync_batch_count
    }
}

impl Journal for DiskJournal {
    fn marks(&self) -> Marks {
        let state = self.log.log_state();
        Marks {
            vote: state.vote().map(|vote| vote.0),
            purged: state.purged().map(|id| id.0),
            committed: state.committed().map(|id| id.0),
            last: state.last().map(|id| id.0),
        }
    }

    fn read(&self, indexes: Range<u64>) -> Box<dyn Iterator<Item = io::Result<Entry>> + '_> {
        let records = self.log.read(indexes.start, indexes.end);
        Box::new(records.map(|record| record.map(|(id, payload)| Entry { log_id: id.0, payload: payload.0 })))
    }

    fn write(&mut self, record: Record) -> io::Result<()> {
        let segment = match record {
            Record::Vote(vote) => self.log.save_vote(Framed(vote)),
            Record::Append(entry) => self.log.append([(Framed(entry.log_id), Framed(entry.payload))]),
            Record::Commit(id) => self.log.commit(Framed(id)),
            Record::TruncateAfter(id) => self.log.truncate(id.map_or(0, |id| id.index + 1)),
            Record::Purge(id) => self.purge(id),
        }?;
        self.written = raft_log::codeq::Span::end(&segment).0;
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.log.flush(false, None)
    }

    fn sync(&mut self, then: Synced) -> io::Result<()> {
        self.log.flush(true, Some(Completion { guard: self.guard.clone(), offset: self.written, then: Some(then) }))?;
        if self.purged.is_empty() {
            return Ok(());
        }
        // A second sync queues behind the deletion. If no thread can be had, the files close on the log's own.
        let deleted = mem::take(&mut self.purged);
        self.sync(Box::new(|_| drop(thread::Builder::new().spawn(|| drop(deleted)))))
    }

    fn close(self: Box<Self>) -> io::Result<()> {
        self.log.wait_worker_idle()
    }
}

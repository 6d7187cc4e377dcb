//! openraft's log, on any [`Journal`].

use std::{
    io,
    ops::{Bound, RangeBounds},
    sync::Arc,
};

use openraft::{
    LogIdOptionExt, LogState, RaftLogReader,
    storage::{IOFlushed, RaftLogStorage},
};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{
    journal::{Journal, Marks, Record},
    ledger::{Ledger, weight},
};
use crate::{
    limits::BATCH_BYTES,
    types::{Entry, LogId, Types, Vote},
};

/// A shared handle on the log.
#[derive(Clone)]
pub(crate) struct Log(Arc<Mutex<Option<Open>>>);

struct Open {
    journal: Box<dyn Journal>,
    ledger: Ledger,
}

impl Log {
    pub(crate) fn new(journal: impl Journal + 'static) -> io::Result<Self> {
        let mut ledger = Ledger::default();
        for entry in journal.read(0..u64::MAX) {
            let entry = entry?;
            ledger.push(entry.log_id.index, weight(&entry.payload));
        }
        Ok(Self(Arc::new(Mutex::new(Some(Open { journal: Box::new(journal), ledger })))))
    }

    pub(crate) fn marks(&self) -> io::Result<Marks> {
        self.with(|log| Ok(log.journal.marks()))
    }

    pub(crate) fn with_ledger<T>(&self, read: impl FnOnce(&Ledger) -> T) -> io::Result<T> {
        self.with(|log| Ok(read(&log.ledger)))
    }

    /// Releases the journal, whatever handles remain, and returns the first write error that it met. Blocks.
    pub(crate) fn close(&self) -> io::Result<()> {
        let open = self.0.lock().take();
        open.map_or(Ok(()), |log| log.journal.close())
    }

    fn with<T>(&self, act: impl FnOnce(&mut Open) -> io::Result<T>) -> io::Result<T> {
        act(self.0.lock().as_mut().ok_or_else(|| io::Error::other("the log is closed"))?)
    }

    async fn write_durably(&self, record: Record) -> io::Result<()> {
        let (done, synced) = oneshot::channel();
        self.with(|log| {
            log.journal.write(record)?;
            log.journal.sync(Box::new(|result| drop(done.send(result))))
        })?;
        synced.await.map_err(io::Error::other)?
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R: RangeBounds<u64>>(&mut self, range: R) -> io::Result<Vec<Entry>> {
        let start = match range.start_bound() {
            Bound::Included(&index) => index,
            Bound::Excluded(&index) => index.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&index) => index.saturating_add(1),
            Bound::Excluded(&index) => index,
            Bound::Unbounded => u64::MAX,
        };
        self.with(|log| log.journal.read(start..end.max(start)).collect())
    }

    /// openraft caps a batch by count alone, which would let it outgrow a gRPC message.
    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.with(|log| {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            for entry in log.journal.read(start..end.max(start)) {
                let entry = entry?;
                bytes += weight(&entry.payload);
                batch.push(entry);
                if bytes >= BATCH_BYTES as u64 {
                    break;
                }
            }
            Ok(batch)
        })
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.marks()?.vote)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let marks = self.marks()?;
        Ok(LogState { last_purged_log_id: marks.purged, last_log_id: marks.last })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.write_durably(Record::Vote(*vote)).await
    }

    /// Not synced: the mark only decides how much a restarted server can show before it hears from a leader.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.with(|log| {
            // A snapshot can commit an entry that the log never held.
            let marks = log.journal.marks();
            match committed {
                Some(id) if committed > marks.committed && committed <= marks.last => {
                    log.journal.write(Record::Commit(id))?;
                    log.journal.flush()
                }
                _ => Ok(()),
            }
        })
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.marks()?.committed)
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry>,
    {
        self.with(|log| {
            for entry in entries {
                log.ledger.push(entry.log_id.index, weight(&entry.payload));
                log.journal.write(Record::Append(entry))?;
            }
            log.journal.sync(Box::new(|result| callback.io_completed(result)))
        })
    }

    /// Durable on return, so that a snapshot that is installed next is never found beside the entries it replaces.
    async fn truncate_after(&mut self, last_kept: Option<LogId>) -> io::Result<()> {
        if last_kept.next_index() >= self.marks()?.last.next_index() {
            return Ok(());
        }
        self.write_durably(Record::TruncateAfter(last_kept)).await?;
        self.with(|log| {
            log.ledger.truncate(last_kept.next_index());
            Ok(())
        })
    }

    async fn purge(&mut self, last_dropped: LogId) -> io::Result<()> {
        self.with(|log| {
            log.ledger.purge(last_dropped.index + 1);
            log.journal.write(Record::Purge(last_dropped))?;
            // A sync is what frees the files. Nothing waits on it, and the next write reports its failure.
            log.journal.sync(Box::new(drop))
        })
    }
}

//! What the log needs from the place where it is kept, and the place that keeps it in memory.

use std::{collections::BTreeMap, io, ops::Range};

use crate::types::{Entry, LogId, Vote};

/// One change to the log.
pub(crate) enum Record {
    Vote(Vote),
    Append(Entry),
    Commit(LogId),
    /// Drops the entries after this one, or all of them.
    TruncateAfter(Option<LogId>),
    /// Drops the entries up to and including this one.
    Purge(LogId),
}

/// The log's state, apart from its entries.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Marks {
    pub vote: Option<Vote>,
    pub purged: Option<LogId>,
    pub committed: Option<LogId>,
    /// The last entry, or `purged` when there is none.
    pub last: Option<LogId>,
}

/// Told when a sync has ended.
pub(crate) type Synced = Box<dyn FnOnce(io::Result<()>) + Send>;

/// An ordered store of records.
pub(crate) trait Journal: Send {
    fn marks(&self) -> Marks;

    fn read(&self, indexes: Range<u64>) -> Box<dyn Iterator<Item = io::Result<Entry>> + '_>;

    /// Makes a record readable at once, but not yet durable.
    fn write(&mut self, record: Record) -> io::Result<()>;

    /// Starts to hand what is written to the kernel, where it outlives the process.
    fn flush(&mut self) -> io::Result<()>;

    /// Starts to make what is written durable.
    fn sync(&mut self, then: Synced) -> io::Result<()>;

    /// Waits for the work that has been started, and returns the first error that any of it met.
    fn close(self: Box<Self>) -> io::Result<()>;
}

/// A journal that lasts as long as the process.
#[derive(Default)]
pub(crate) struct MemoryJournal {
    marks: Marks,
    entries: BTreeMap<u64, Entry>,
}

impl Journal for MemoryJournal {
    fn marks(&self) -> Marks {
        Marks { last: self.entries.values().next_back().map(|entry| entry.log_id).or(self.marks.purged), ..self.marks }
    }

    fn read(&self, indexes: Range<u64>) -> Box<dyn Iterator<Item = io::Result<Entry>> + '_> {
        Box::new(self.entries.range(indexes).map(|(_, entry)| Ok(entry.clone())))
    }

    fn write(&mut self, record: Record) -> io::Result<()> {
        match record {
            Record::Vote(vote) => self.marks.vote = Some(vote),
            Record::Append(entry) => drop(self.entries.insert(entry.log_id.index, entry)),
            Record::Commit(id) => self.marks.committed = Some(id),
            Record::TruncateAfter(id) => drop(self.entries.split_off(&id.map_or(0, |id| id.index + 1))),
            Record::Purge(id) => {
                self.entries = self.entries.split_off(&(id.index + 1));
                self.marks.purged = self.marks.purged.max(Some(id));
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn sync(&mut self, then: Synced) -> io::Result<()> {
        then(Ok(()));
        Ok(())
    }

    fn close(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

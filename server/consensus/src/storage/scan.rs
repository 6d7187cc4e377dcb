//! Reads the log's files without changing them, to find damage and what survives it.

use std::{collections::BTreeMap, io};

use raft_log::{Dump, DumpApi, RaftLogAction, RaftLogRecord, WALRecord, chunked_wal, codeq::Span};

use super::{
    Folder,
    guard::Guard,
    raft_log_setup::{LogTypes, log_config},
};
use crate::{
    StorageError,
    types::{Entry, LogId},
};

/// The entries left by records that follow one another with nothing unreadable between them.
pub(crate) type Run = BTreeMap<u64, Entry>;

/// All that can be read of a log. It holds the log's lock.
pub(crate) struct Scan {
    pub runs: Vec<Run>,
    pub term: u64,
    pub committed: Option<LogId>,
    /// The highest index that any record mentions.
    pub highest_index: Option<u64>,
    /// The first sign of damage. A torn write after the last sync is none.
    pub damage: Option<String>,
    /// Whether the log's end is damaged, so that the last run is not the end of the history.
    pub end_is_lost: bool,
    _lock: Dump<LogTypes>,
}

impl Scan {
    /// Returns the damage, if there is any.
    pub(super) fn check(folder: &Folder) -> Result<Option<String>, StorageError> {
        let synced = Guard::read(&folder.guard())?;
        Ok(Self::read(folder, Some(synced), false)?.damage)
    }

    /// Gathers the entries too.
    pub(crate) fn salvage(folder: &Folder) -> Result<Self, StorageError> {
        // The lock needs the folder, which may itself be what is lost.
        std::fs::create_dir_all(folder.log()).map_err(StorageError::io(&folder.log()))?;
        Self::read(folder, Guard::read(&folder.guard()).ok(), true)
    }

    fn read(folder: &Folder, synced: Option<u64>, gather: bool) -> Result<Self, StorageError> {
        let path = folder.log();
        let dump = Dump::new(log_config(folder)?).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => StorageError::InUse(path.clone()),
            io::ErrorKind::NotFound => StorageError::damaged(&path, "it is missing"),
            _ => StorageError::io(&path)(error),
        })?;
        let mut reader = Reader { gather, ..Reader::default() };
        let read = dump.write_with(|chunk, _, record| {
            match record {
                Ok((segment, record)) => reader.record(*chunk + segment.start().0..*chunk + segment.end().0, record),
                Err(error) => reader.unreadable(&chunked_wal::Config::chunk_file_name(chunk), *chunk, &error),
            }
            Ok(())
        });
        read.map_err(StorageError::io(&path))?;

        let end = reader.end;
        let tail = match (reader.unreadable, synced) {
            (Some(unreadable), Some(synced)) if end < synced => Some(unreadable.place),
            (Some(unreadable), _) if !unreadable.is_torn(folder) => Some(unreadable.place),
            (_, Some(synced)) if end < synced => Some(format!("its last {} synced bytes are missing", synced - end)),
            (_, None) if end == 0 => Some("it is empty".into()),
            _ => None,
        };
        reader.runs.push(reader.run);
        let Reader { runs, term, committed, highest_index, gap, .. } = reader;
        Ok(Self {
            runs,
            term,
            committed,
            highest_index,
            end_is_lost: tail.is_some(),
            damage: gap.or(tail),
            _lock: dump,
        })
    }
}

#[derive(Default)]
struct Reader {
    gather: bool,
    /// The offset at which the last readable record ends.
    end: u64,
    run: Run,
    runs: Vec<Run>,
    term: u64,
    committed: Option<LogId>,
    highest_index: Option<u64>,
    /// The first break between two runs.
    gap: Option<String>,
    /// What ended the current run.
    unreadable: Option<Unreadable>,
}

struct Unreadable {
    place: String,
    file: String,
    offset: u64,
    cut_short: bool,
}

impl Reader {
    fn record(&mut self, bytes: std::ops::Range<u64>, record: RaftLogRecord<LogTypes>) {
        let unreadable = self.unreadable.take().map(|unreadable| unreadable.place);
        if unreadable.is_some() || (self.end > 0 && bytes.start != self.end) {
            let missing = || format!("the bytes from {} to {} are missing", self.end, bytes.start);
            self.gap.get_or_insert(unreadable.unwrap_or_else(missing));
            self.runs.push(std::mem::take(&mut self.run));
        }
        self.end = bytes.end;
        match record {
            WALRecord::Checkpoint(state) => {
                self.term = self.term.max(state.vote().map_or(0, |vote| vote.0.leader_id.term));
                self.committed = self.committed.max(state.committed().map(|id| id.0));
                self.highest_index = self.highest_index.max(state.last().map(|id| id.0.index));
            }
            WALRecord::Action(RaftLogAction::SaveVote(vote)) => self.term = self.term.max(vote.0.leader_id.term),
            WALRecord::Action(RaftLogAction::Commit(id)) => self.committed = self.committed.max(Some(id.0)),
            WALRecord::Action(RaftLogAction::Append(id, payload)) => {
                self.highest_index = self.highest_index.max(Some(id.0.index));
                if self.gather {
                    self.run.insert(id.0.index, Entry { log_id: id.0, payload: payload.0 });
                }
            }
            WALRecord::Action(RaftLogAction::TruncateAfter(id)) => {
                self.highest_index = id.map(|id| id.0.index);
                self.run.split_off(&self.highest_index.map_or(0, |index| index + 1));
            }
            // Entries that are purged but still on disk can stand in for a damaged snapshot.
            WALRecord::Action(RaftLogAction::PurgeUpto(id)) => {
                self.highest_index = self.highest_index.max(Some(id.0.index));
            }
        }
    }

    fn unreadable(&mut self, file: &str, file_start: u64, error: &io::Error) {
        let offset = self.end.saturating_sub(file_start);
        self.unreadable.get_or_insert_with(|| Unreadable {
            place: format!("the record at byte {offset} of {file} cannot be read"),
            file: file.into(),
            offset,
            cut_short: error.kind() == io::ErrorKind::UnexpectedEof,
        });
    }
}

impl Unreadable {
    /// Whether it is what an interrupted write leaves: a record that is cut short, or nothing but zeros.
    fn is_torn(&self, folder: &Folder) -> bool {
        let is_blank = |bytes: Vec<u8>| bytes.iter().skip(self.offset as usize).all(|byte| *byte == 0);
        self.cut_short || std::fs::read(folder.log().join(&self.file)).is_ok_and(is_blank)
    }
}

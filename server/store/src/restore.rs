//! Starting a new epoch, from a backup or after a recovery.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use imbl::OrdMap;
use legation_proto::{Refusal, RefusalCode, RestoreChunk, RestoreCommit};

use crate::{
    Store, Touched,
    draft::Draft,
    replies::IDLE_MILLIS,
    stored::{self, frame},
    tables::Tables,
};

/// The size of the largest backup that can be restored, in bytes. Every server holds it in memory until the commit.
pub const RESTORE_BYTES: u64 = 1 << 30;

/// How far the index is raised above a history whose end is lost, to pass however many entries that had.
const RECOVERY_GAP: u64 = 1 << 24;

/// Far above any real index, and far enough below the end of `u64` that no sum overflows.
pub(crate) const MAX_INDEX: u64 = 1 << 62;

/// The part of a backup that has arrived.
#[derive(Clone)]
pub(crate) struct Staging {
    header: stored::Staging,
    /// By offset.
    chunks: OrdMap<u64, Bytes>,
}

impl Staging {
    pub(crate) fn new(header: stored::Staging) -> Self {
        Self { header, chunks: OrdMap::new() }
    }

    pub(crate) fn push(&mut self, chunk: Bytes) {
        self.chunks.insert(self.length(), chunk);
    }

    pub(crate) fn is_abandoned(&self, unix_millis: u64) -> bool {
        unix_millis.saturating_sub(self.header.heard_unix_millis) >= IDLE_MILLIS
    }

    pub(crate) fn frames(&self) -> impl Iterator<Item = frame::Kind> {
        [frame::Kind::Staging(self.header)].into_iter().chain(self.chunks.values().cloned().map(frame::Kind::Chunk))
    }

    fn length(&self) -> u64 {
        self.chunks.get_max().map_or(0, |(offset, chunk)| offset + chunk.len() as u64)
    }
}

/// Reads a series of chunks as one stream.
struct Concatenated<I> {
    current: Bytes,
    rest: I,
}

impl<I: Iterator<Item = Bytes>> Read for Concatenated<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.is_empty() {
            self.current = self.rest.find(|chunk| !chunk.is_empty()).unwrap_or_default();
        }
        (&mut self.current).reader().read(buffer)
    }
}

fn displaced() -> Refusal {
    Refusal::new(RefusalCode::Conflict, "the restore is no longer under way: another displaced it, or it was abandoned")
}

impl Store {
    /// Chunks come in order, and any may come again. The first of a restore displaces any other restore.
    pub(crate) fn stage(&mut self, RestoreChunk { restore, offset, data }: RestoreChunk) -> Result<(), Refusal> {
        if restore == self.epoch {
            return Ok(());
        }
        if offset.saturating_add(data.len() as u64) > RESTORE_BYTES {
            return Err(Refusal::new(RefusalCode::TooLarge, format!("the backup is over {RESTORE_BYTES} bytes")));
        }
        let header = stored::Staging { restore, heard_unix_millis: self.unix_millis };
        let staging = match &mut self.staging {
            Some(staging) if staging.header.restore == restore => staging,
            other if offset == 0 => other.insert(Staging::new(header)),
            _ => return Err(displaced()),
        };
        staging.header = header;
        let length = staging.length();
        if offset == length {
            staging.push(data);
        } else if staging.chunks.get(&offset) != Some(&data) {
            return Err(Refusal::invalid(format!("the backup's next chunk is at offset {length}, not {offset}")));
        }
        Ok(())
    }

    pub(crate) fn restore(&mut self, commit: RestoreCommit, touched: &mut Touched) -> Result<(), Refusal> {
        if commit.restore == self.epoch {
            return Ok(());
        }
        let staging = self.staging.take_if(|staging| staging.header.restore == commit.restore).ok_or_else(displaced)?;
        if staging.length() != commit.length {
            let (staged, whole) = (staging.length(), commit.length);
            return Err(Refusal::invalid(format!("{staged} bytes of the backup arrived, in place of {whole}")));
        }
        let mut bytes = Concatenated { current: Bytes::new(), rest: staging.chunks.values().cloned() };
        let backup = Self::read_snapshot(&mut bytes).map_err(|error| {
            let too_new = error.kind() == io::ErrorKind::Unsupported;
            let code = if too_new { RefusalCode::Unsupported } else { RefusalCode::Invalid };
            Refusal::new(code, format!("the backup cannot be restored: {error}"))
        })?;
        self.admit(&backup)?;

        // Clients may have seen more of another history than its backup has.
        let gap = if backup.epoch == self.epoch { 1 } else { RECOVERY_GAP };
        let index = self.index.max(backup.index + gap);
        let mut draft = Draft::new(backup.tables.restamped(index), index, self.unix_millis);
        // A cluster that is founded from a backup knows no better, and its first leader grants everyone a full grace.
        if self.is_initialized() {
            draft.keep_liveness_of(&self.tables)?;
        }
        draft.keep_events_of(&self.tables);
        draft.keep_virtual_ip_counter_of(&self.tables);
        draft.keep_installation_of(&self.tables);
        self.start_epoch(commit.restore, index, draft.commit(&mut Touched::default()), touched);
        Ok(())
    }

    fn admit(&self, backup: &Self) -> Result<(), Refusal> {
        self.require_version("the backup", backup.cluster_version)?;
        if backup.index > MAX_INDEX / 2 {
            return Err(Refusal::invalid("the backup's index is impossibly high"));
        }
        let (theirs, _) =
            backup.ca().ok_or_else(|| Refusal::invalid("the backup is of a cluster that never started"))?;
        match self.ca() {
            Some((ours, _)) if ours.datacenter != theirs.datacenter => Err(Refusal::invalid(format!(
                "the backup is of the datacenter {:?}, and this is {:?}",
                theirs.datacenter, ours.datacenter
            ))),
            _ => Ok(()),
        }
    }

    pub(crate) fn recover(&mut self, epoch: u64, touched: &mut Touched) {
        if epoch != self.epoch {
            let index = self.index + RECOVERY_GAP;
            self.start_epoch(epoch, index, self.tables.restamped(index), touched);
        }
    }

    fn start_epoch(&mut self, epoch: u64, index: u64, tables: Tables, touched: &mut Touched) {
        self.offset += index - self.index;
        (self.epoch, self.index, self.tables) = (epoch, index, tables);
        touched.everything = true;
    }
}

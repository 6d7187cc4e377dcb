//! Remembers how far the log has been synced, so that a log which lost its end is not taken for a torn write.
//!
//! It counts bytes rather than entries, because Raft may truncate entries while the files only grow.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::Path,
};

use legation_host::write_private;

use crate::StorageError;

/// The `synced` file: an offset into the log, and its complement.
pub(super) struct Guard(File);

impl Guard {
    pub(super) fn create(path: &Path) -> io::Result<()> {
        write_private(path, |file| file.write_all(&encode(0)))
    }

    pub(super) fn read(path: &Path) -> Result<u64, StorageError> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(StorageError::io(path))?,
        };
        let offset = bytes.first_chunk().map(|offset| u64::from_be_bytes(*offset));
        let offset = offset.filter(|offset| bytes == encode(*offset));
        offset.ok_or_else(|| StorageError::damaged(path, "it is missing or altered"))
    }

    pub(super) fn open(path: &Path) -> io::Result<Self> {
        File::options().write(true).open(path).map(Self)
    }

    /// Called after each sync of the log, and never synced itself. It lies within one sector, so after a loss of power
    /// it can only be behind.
    pub(super) fn advance(&self, offset: u64) -> io::Result<()> {
        self.0.write_all_at(&encode(offset), 0)
    }
}

fn encode(offset: u64) -> [u8; 16] {
    (u128::from(offset) << 64 | u128::from(!offset)).to_be_bytes()
}

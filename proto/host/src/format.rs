//! Files that say what they are, and that are either whole or known to be damaged.
//!
//! A file is an 8-byte tag, a 32-bit version, the payload, and a CRC-32 of all that. Numbers are little-endian.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom, Take, Write},
    path::{Path, PathBuf},
};

use crate::durable::{cannot_write, replace, write_new, write_private};

const HEADER_BYTES: u64 = 12;
const CHECKSUM_BYTES: u64 = 4;

/// A kind of stored file.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// Tells this kind of file from every other.
    pub tag: [u8; 8],
    /// The version that this release writes. It reads every version up to this one.
    pub version: u32,
}

/// A file that has been checked.
#[derive(Debug)]
pub struct Stored<T> {
    /// The version that it was written in.
    pub version: u32,
    /// What it holds.
    pub payload: T,
}

/// Why a file that exists cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The system would not read it.
    #[error("cannot read {}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// It is cut short, altered, or of another kind.
    #[error("{} is damaged: {reason}", path.display())]
    Damaged {
        /// The file.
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
}

impl ReadError {
    /// For a caller that finds the payload itself to be wrong.
    pub fn damaged(path: &Path, reason: impl ToString) -> Self {
        Self::Damaged { path: path.into(), reason: reason.to_string() }
    }

    fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.into(), cause }
    }
}

impl Format {
    /// Replaces the file, as [`write_private`] does.
    pub fn write(&self, path: &Path, payload: &[u8]) -> io::Result<()> {
        self.write_with(path, |out| out.write_all(payload))
    }

    /// The same, for a payload too large to hold in memory.
    pub fn write_with(&self, path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        write_private(path, |file| self.frame(file, fill))
    }

    /// Replaces the file without waiting for the disk. It outlasts this process, but a loss of power may damage it.
    pub fn write_unsynced(&self, path: &Path, payload: &[u8]) -> io::Result<()> {
        replace(path, |draft| write_new(draft, |file| self.frame(file, |out| out.write_all(payload))).map(drop))
            .map_err(cannot_write(path))
    }

    fn frame(&self, file: &mut dyn Write, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let mut out = Summing::new(file);
        out.write_all(&self.tag)?;
        out.write_all(&self.version.to_le_bytes())?;
        fill(&mut out)?;
        out.inner.write_all(&out.sum.finalize().to_le_bytes())
    }

    /// Reads and checks the file, or gives `None` if there is none.
    pub fn read(&self, path: &Path) -> Result<Option<Stored<Vec<u8>>>, ReadError> {
        let Some(Stored { version, payload: mut reader }) = self.open(path)? else { return Ok(None) };
        let mut payload = Vec::new();
        reader.read_to_end(&mut payload).map_err(ReadError::io(path))?;
        Ok(Some(Stored { version, payload }))
    }

    /// Checks the whole file, and then gives a reader of its payload.
    pub fn open(&self, path: &Path) -> Result<Option<Stored<Take<BufReader<File>>>>, ReadError> {
        let mut file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => BufReader::new(opened.map_err(ReadError::io(path))?),
        };
        let size = file.get_ref().metadata().map_err(ReadError::io(path))?.len();
        let length = size.checked_sub(HEADER_BYTES + CHECKSUM_BYTES);
        let length = length.ok_or_else(|| ReadError::damaged(path, "it is cut short"))?;
        let (tag, version, intact) = scan(&mut file, length).map_err(ReadError::io(path))?;
        if tag != self.tag {
            return Err(ReadError::damaged(path, "it is another kind of file"));
        }
        if !intact {
            return Err(ReadError::damaged(path, "its checksum is wrong"));
        }
        if version > self.version {
            return Err(ReadError::TooNew { path: path.into(), version });
        }
        Ok(Some(Stored { version, payload: file.take(length) }))
    }
}

/// Gives the tag, the version and whether the checksum holds, and leaves the file at its payload.
fn scan(file: &mut BufReader<File>, length: u64) -> io::Result<([u8; 8], u32, bool)> {
    let (mut tag, mut version, mut checksum) = ([0; 8], [0; 4], [0; 4]);
    let mut summed = Summing::new(io::sink());
    io::copy(&mut file.by_ref().take(HEADER_BYTES + length), &mut summed)?;
    file.read_exact(&mut checksum)?;
    file.seek(SeekFrom::Start(0))?;
    file.read_exact(&mut tag)?;
    file.read_exact(&mut version)?;
    Ok((tag, u32::from_le_bytes(version), summed.sum.finalize() == u32::from_le_bytes(checksum)))
}

struct Summing<W> {
    inner: W,
    sum: crc32fast::Hasher,
}

impl<W> Summing<W> {
    fn new(inner: W) -> Self {
        Self { inner, sum: crc32fast::Hasher::new() }
    }
}

impl<W: Write> Write for Summing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.sum.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::PermissionsExt};

    use super::*;

    const NOTE: Format = Format { tag: *b"testnote", version: 2 };

    fn written() -> (tempfile::TempDir, PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("note");
        NOTE.write(&path, b"hello").unwrap();
        (folder, path)
    }

    #[test]
    fn a_file_reads_back_and_is_private() {
        let (folder, path) = written();
        let stored = NOTE.read(&path).unwrap().unwrap();
        assert_eq!((stored.version, stored.payload.as_slice()), (2, &b"hello"[..]));
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        assert!(NOTE.read(&folder.path().join("absent")).unwrap().is_none());
    }

    #[test]
    fn any_flipped_bit_or_cut_is_noticed() {
        let (_folder, path) = written();
        let whole = fs::read(&path).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 4;
            for damaged in [&flipped[..], &whole[..at]] {
                fs::write(&path, damaged).unwrap();
                assert!(matches!(NOTE.read(&path), Err(ReadError::Damaged { .. })), "at byte {at}");
            }
        }
    }

    #[test]
    fn a_later_version_is_refused() {
        let (_folder, path) = written();
        assert!(matches!(Format { version: 1, ..NOTE }.read(&path), Err(ReadError::TooNew { version: 2, .. })));
    }

    #[test]
    fn a_failed_write_leaves_the_old_file_alone() {
        let (folder, path) = written();
        assert!(NOTE.write_with(&path, |_| Err(io::ErrorKind::StorageFull.into())).is_err());
        assert_eq!(NOTE.read(&path).unwrap().unwrap().payload, b"hello");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}

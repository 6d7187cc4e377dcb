//! Replaces a file so that a crash leaves either the old one or the new.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, BufWriter, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

/// Replaces a file with one that only its owner can read. It is on disk when this returns, and a crash leaves
/// either the old file or the new. Two calls for one path must not overlap.
pub fn write_private(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    replace(path, |draft| write_new(draft, fill)?.sync_all())
        .and_then(|()| File::open(folder)?.sync_all())
        .map_err(cannot_write(path))
}

pub(crate) fn replace(path: &Path, write: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let draft = path.with_added_extension("tmp");
    let written = write(&draft).and_then(|()| fs::rename(&draft, path));
    if written.is_err() {
        // On a full disk, the draft holds the room that is left.
        let _ = fs::remove_file(&draft);
    }
    written
}

pub(crate) fn cannot_write(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}

pub(crate) fn write_new(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<File> {
    let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    let mut file = BufWriter::new(Paced { file, unsynced: 0 });
    fill(&mut file)?;
    Ok(file.into_inner().map_err(io::IntoInnerError::into_error)?.file)
}

/// Syncs as it goes, since one sync of a large file holds up every other on its file system, the log's too.
struct Paced {
    file: File,
    unsynced: usize,
}

impl Write for Paced {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const STEP_BYTES: usize = 1 << 20;
        if self.unsynced >= STEP_BYTES {
            self.file.sync_data()?;
            self.unsynced = 0;
        }
        self.file.write(&bytes[..bytes.len().min(STEP_BYTES)]).inspect(|written| self.unsynced += written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

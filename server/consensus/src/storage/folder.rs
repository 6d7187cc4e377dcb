//! The layout of `raft/` in a data directory.
//!
//! The folder is built under another name and renamed, so it is never there in part. A file that is missing from it
//! is therefore damage, and is not mistaken for a new server.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use super::{Identity, guard::Guard};
use crate::{ServerId, StorageError};

/// The paths within one such folder.
pub(crate) struct Folder(PathBuf);

impl Folder {
    pub(crate) fn within(data_dir: &Path) -> Self {
        Self(data_dir.join("raft"))
    }

    pub(crate) fn open_or_create(data_dir: &Path, datacenter: &str) -> Result<Self, StorageError> {
        let folder = Self::within(data_dir);
        if !folder.exists()? {
            // A recovery may have been cut off between its two renames.
            let staged = folder.staging();
            if !fs::exists(staged.identity()).map_err(StorageError::io(&staged.0))? {
                Identity::write(&folder.stage()?, ServerId::random(), datacenter, None)?;
            }
            folder.adopt_staged()?;
        }
        Ok(folder)
    }

    pub(crate) fn exists(&self) -> Result<bool, StorageError> {
        fs::exists(&self.0).map_err(StorageError::io(&self.0))
    }

    /// Makes an empty folder beside this one. Its identity must be written last, which marks it as complete.
    pub(crate) fn stage(&self) -> Result<Self, StorageError> {
        let staged = self.staging();
        let made = make_empty(&staged.0).and_then(|()| make_empty(&staged.log()));
        made.and_then(|()| Guard::create(&staged.guard())).map_err(StorageError::io(&staged.0))?;
        Ok(staged)
    }

    /// Puts the staged folder in place of this one, and returns the new path of the old one.
    pub(crate) fn replace_with_staged(&self) -> Result<PathBuf, StorageError> {
        let mut names = (1..).map(|n| self.0.with_extension(format!("before-recovery-{n}")));
        let aside = names.find(|path| !path.exists()).expect("the names never run out");
        rename(&self.0, &aside).map_err(StorageError::io(&self.0))?;
        self.adopt_staged()?;
        Ok(aside)
    }

    pub(crate) fn identity(&self) -> PathBuf {
        self.0.join("identity")
    }

    pub(crate) fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    pub(crate) fn guard(&self) -> PathBuf {
        self.0.join("synced")
    }

    pub(crate) fn snapshot(&self) -> PathBuf {
        self.0.join("snapshot")
    }

    /// Snapshots that are being written or received.
    pub(crate) fn drafts(&self) -> PathBuf {
        self.0.join("drafts")
    }

    fn staging(&self) -> Self {
        Self(self.0.with_extension("new"))
    }

    fn adopt_staged(&self) -> Result<(), StorageError> {
        rename(&self.staging().0, &self.0).map_err(StorageError::io(&self.0))
    }
}

/// Makes a private, empty folder, whatever was there.
pub(super) fn make_empty(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => DirBuilder::new().recursive(true).mode(0o700).create(path),
    }
}

/// Renames durably.
pub(super) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    let parent = to.parent().filter(|parent| !parent.as_os_str().is_empty());
    File::open(parent.unwrap_or(Path::new(".")))?.sync_all()
}

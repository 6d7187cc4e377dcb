//! The file from which scripts learn which process to signal.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::RunError;

/// Removes the file when it is dropped.
pub(super) struct PidFile(PathBuf);

impl PidFile {
    pub(super) fn write(path: &Path) -> Result<Self, RunError> {
        fs::write(path, std::process::id().to_string()).map_err(|error| RunError::PidFile(path.into(), error))?;
        Ok(Self(path.into()))
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_file(&self.0) {
            tracing::warn!(%error, "cannot remove {}", self.0.display());
        }
    }
}

//! The file from which scripts learn which process to signal.

use std::{
    fs,
    path::{Path, PathBuf},
};

use rustix::process::{Pid, Signal, kill_process};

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

/// Sends SIGUSR1 to the process that the file names. An image may have no shell to do that.
pub(crate) fn ask_to_withdraw(path: &Path) -> Result<(), String> {
    let text = fs::read_to_string(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let pid = text.trim().parse().ok().filter(|id: &i32| id.is_positive()).and_then(Pid::from_raw);
    let pid = pid.ok_or_else(|| format!("{} holds no process id", path.display()))?;
    kill_process(pid, Signal::USR1).map_err(|error| format!("cannot signal the process {pid}: {error}"))
}

//! Backups that a server writes to its own disk at intervals.

use std::{
    fs, io,
    num::NonZeroUsize,
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use legation_host::write_private;
use legation_store::Store;
use time::OffsetDateTime;
use tokio::{task::spawn_blocking, time::sleep};

use super::archive;
use crate::server::Server;

const PREFIX: &str = "legation-";
const SUFFIX: &str = ".snap";

/// Where, how often and how many.
#[derive(Clone, Debug)]
pub(crate) struct Schedule {
    pub(crate) folder: PathBuf,
    pub(crate) interval: Duration,
    pub(crate) retain: NonZeroUsize,
}

impl Schedule {
    /// Makes the folder, so that a wrong one stops the start and not the first backup.
    pub(crate) fn prepare(&self) -> io::Result<()> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)
    }

    pub(crate) async fn run_forever(&self, server: &Server) {
        // Counting from the newest file, a server that restarts often still makes its backups.
        let newest =
            self.backups().ok().and_then(|mut files| files.pop()?.metadata().ok()?.modified().ok()?.elapsed().ok());
        let (mut wait, mut saved) = (self.interval.saturating_sub(newest.unwrap_or_default()), None);
        loop {
            sleep(std::mem::replace(&mut wait, self.interval)).await;
            let store = match server.current_store().await {
                Ok(store) if store.is_initialized() && saved != Some(store.position()) => store,
                // Copies of one state must not push the older backups out.
                Ok(_) => continue,
                Err(error) => {
                    tracing::warn!(%error, "skipping a scheduled backup");
                    continue;
                }
            };
            let (schedule, position, term) = (self.clone(), store.position(), server.consensus.status().borrow().term);
            let written = spawn_blocking(move || schedule.write(&store, term, SystemTime::now())).await;
            match written.unwrap_or_else(|error| Err(error.into())) {
                Ok(file) => {
                    tracing::info!(file = %file.display(), "wrote a backup");
                    saved = Some(position);
                }
                Err(error) => tracing::error!(%error, "a scheduled backup failed"),
            }
        }
    }

    /// Writes a backup, and only then removes the oldest.
    fn write(&self, store: &Store, term: u64, now: SystemTime) -> io::Result<PathBuf> {
        let now = OffsetDateTime::from(now);
        let (date, (hour, minute, second)) = (now.date(), now.to_hms());
        let file = self.folder.join(format!("{PREFIX}{date}T{hour:02}{minute:02}{second:02}Z{SUFFIX}"));
        write_private(&file, |out| archive::write(store, term, out))?;
        let older = self.backups()?.into_iter().rev().filter(|older| *older != file);
        older.skip(self.retain.get() - 1).try_for_each(fs::remove_file)?;
        Ok(file)
    }

    /// Our own files, oldest first.
    fn backups(&self) -> io::Result<Vec<PathBuf>> {
        let mut files = fs::read_dir(&self.folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        files.retain(|file| {
            let stamp = file.file_name().and_then(|name| name.to_str()?.strip_prefix(PREFIX)?.strip_suffix(SUFFIX));
            stamp.is_some_and(|stamp| stamp.replace(|c: char| c.is_ascii_digit(), "0") == "0000-00-00T000000Z")
        });
        files.sort();
        Ok(files)
    }
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;
    use crate::testing::founded_store;

    #[test]
    fn only_the_newest_backups_are_kept_and_other_files_are_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("legation-before-upgrade.snap"), "").unwrap();
        let schedule =
            Schedule { folder: folder.path().into(), interval: Duration::ZERO, retain: 2.try_into().unwrap() };
        for hour in 8..12 {
            schedule.write(&founded_store(), 1, UNIX_EPOCH + Duration::from_secs(hour * 3600)).unwrap();
        }
        let mut names: Vec<_> = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        assert_eq!(
            names,
            ["legation-1970-01-01T100000Z.snap", "legation-1970-01-01T110000Z.snap", "legation-before-upgrade.snap"]
        );
    }
}

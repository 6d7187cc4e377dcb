//! The local state on disk: a small file for each thing, so that a change costs the same however many there are.
//!
//! `registrations/` holds what was registered over HTTP, and is synced. `health/` holds the latest results. Those count
//! only until the machine restarts, so the page cache is durable enough for them.

mod convert;
mod target;
#[cfg(test)]
mod tests;

#[allow(unreachable_pub, clippy::all)]
mod stored {
    include!(concat!(env!("OUT_DIR"), "/legation.local.v1.rs"));
}

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aws_lc_rs::digest::{SHA256, digest};
use legation_host::{Format, ReadError};
use prost::Message;

use crate::OpenError;
use crate::health::{SavedHealth, Verdict};
use crate::registry::{Owner, Record};

const RECORD: Format = Format { tag: *b"lgtnregn", version: 1 };
const RECORD_EXTENSION: &str = "registration";
const HEALTH: Format = Format { tag: *b"lgtnhlth", version: 1 };
const HEALTH_EXTENSION: &str = "health";

pub(crate) struct Disk {
    registrations: PathBuf,
    health: PathBuf,
    /// Without one, a new boot cannot be told from a restart, and no health is believed.
    boot_id: Option<String>,
}

impl Disk {
    pub(crate) fn open(data_dir: &Path, boot_id: Option<String>) -> io::Result<Self> {
        let disk = Self { registrations: data_dir.join("registrations"), health: data_dir.join("health"), boot_id };
        for folder in [&disk.registrations, &disk.health] {
            DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(failed("make", folder))?;
        }
        sync_folder(data_dir)?;
        Ok(disk)
    }

    pub(crate) fn read_records(&self) -> Result<BTreeMap<Owner, Record>, OpenError> {
        let mut records = BTreeMap::new();
        for path in list(&self.registrations, RECORD_EXTENSION)? {
            let Some(file) = RECORD.read(&path)? else { continue };
            let decoded = stored::Record::decode(file.payload.as_slice()).ok().and_then(convert::load_record);
            let (owner, record) = decoded.ok_or_else(|| ReadError::damaged(&path, "its content is not understood"))?;
            // A copy under another name would bring the registration back after it was removed.
            if path != self.record_path(&owner) {
                return Err(ReadError::damaged(&path, "its name does not match its content").into());
            }
            records.insert(owner, record);
        }
        Ok(records)
    }

    /// Replaces or removes a record. It is on disk when this returns.
    pub(crate) fn write_record(&self, owner: &Owner, record: Option<&Record>) -> io::Result<()> {
        let path = self.record_path(owner);
        match record {
            Some(record) => RECORD.write(&path, &convert::store_record(owner, record).encode_to_vec()),
            None => remove(&path).and_then(|()| sync_folder(&self.registrations)),
        }
    }

    /// The health that was saved in this boot. Any other file is removed, since a loss of power may leave it torn.
    pub(crate) fn read_health(&self, now: SystemTime) -> io::Result<BTreeMap<String, SavedHealth>> {
        let mut all = BTreeMap::new();
        for path in list(&self.health, HEALTH_EXTENSION)? {
            let file = HEALTH.read(&path).ok().flatten();
            let health = file.and_then(|file| stored::Health::decode(file.payload.as_slice()).ok());
            let Some(health) = health.filter(|health| Some(&health.boot_id) == self.boot_id.as_ref()) else {
                remove(&path)?;
                continue;
            };
            let valid_for = Duration::from_millis(health.expires_unix_millis).saturating_sub(since_epoch(now));
            let verdict = Verdict::new(health.status(), health.output);
            all.insert(health.check_id, SavedHealth { kind: health.kind, verdict, valid_for });
        }
        Ok(all)
    }

    /// Replaces or removes a check's health. After an error, no older result is left to be believed.
    pub(crate) fn write_health(&self, check_id: &str, saved: Option<SavedHealth>, now: SystemTime) -> io::Result<()> {
        let path = self.health.join(file_name("check", check_id, HEALTH_EXTENSION));
        let (Some(saved), Some(boot_id)) = (saved, self.boot_id.clone()) else { return remove(&path) };
        let health = stored::Health {
            check_id: check_id.to_owned(),
            kind: saved.kind,
            status: saved.verdict.status.into(),
            output: saved.verdict.output,
            boot_id,
            expires_unix_millis: (since_epoch(now) + saved.valid_for).as_millis() as u64,
        };
        HEALTH.write_unsynced(&path, &health.encode_to_vec()).or_else(|error| remove(&path).and(Err(error)))
    }

    fn record_path(&self, owner: &Owner) -> PathBuf {
        self.registrations.join(match owner {
            Owner::Service(id) => file_name("service", id, RECORD_EXTENSION),
            Owner::NodeCheck(id) => file_name("check", id, RECORD_EXTENSION),
        })
    }
}

/// A name that tells the operator what the file is about, and that is safe and unique whatever the id holds.
fn file_name(what: &str, id: &str, extension: &str) -> String {
    let readable: String = id.chars().take(48).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    let hash = hex::encode(&digest(&SHA256, id.as_bytes()).as_ref()[..16]);
    format!("{what}-{readable}-{hash}.{extension}")
}

fn list(folder: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = paths.map_err(failed("list", folder))?;
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    Ok(paths)
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(failed("remove", path)),
    }
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(failed("sync", folder))
}

fn failed(action: &str, path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot {action} {}: {error}", path.display()))
}

fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}

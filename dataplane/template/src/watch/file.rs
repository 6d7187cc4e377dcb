//! Files. They are looked at again and again, which follows every way of replacing one, a swap of links included.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    time::Duration,
};

use tokio::{task::spawn_blocking, time::sleep};

use super::Outlet;
use crate::{limits::INPUT_BYTES, source::Reading};

const PERIOD: Duration = Duration::from_millis(500);

pub(crate) fn read(path: &str) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(INPUT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > INPUT_BYTES {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", INPUT_BYTES >> 20)));
    }
    Ok(bytes)
}

pub(super) async fn follow(path: String, mut outlet: Outlet) {
    let mut seen = stamp(&path).await;
    outlet.put(reading(&path).await).await;
    let mut delivered = seen;
    loop {
        sleep(PERIOD).await;
        let earlier = std::mem::replace(&mut seen, stamp(&path).await);
        // An editor may empty a file before it fills it, so one is taken only once it has held still.
        if seen == earlier && seen != delivered {
            let reading = reading(&path).await;
            if stamp(&path).await == seen {
                delivered = seen;
                outlet.put(reading).await;
            }
        }
    }
}

/// What changes whenever a file does.
async fn stamp(path: &str) -> Option<(u64, u64, i64, i64)> {
    tokio::fs::metadata(path).await.ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

async fn reading(path: &str) -> Reading {
    let path = path.to_owned();
    match spawn_blocking(move || read(&path)).await.unwrap_or_else(|error| Err(error.into())) {
        Ok(bytes) => Reading::Found(bytes.into()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Reading::Absent,
        Err(error) => Reading::Failed(error.to_string()),
    }
}

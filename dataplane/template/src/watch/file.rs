//! Files. They are looked at again and again, which follows every way of replacing one, a swap of links included.

use std::{io, os::unix::fs::MetadataExt, time::Duration};

use tokio::{task::spawn_blocking, time::sleep};

use super::Outlet;
use crate::{input::read_file, source::Reading};

const PERIOD: Duration = Duration::from_millis(500);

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
    match spawn_blocking(move || read_file(&path)).await.unwrap_or_else(|error| Err(error.into())) {
        Ok(bytes) => Reading::Found(bytes.into()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Reading::Absent,
        Err(error) => Reading::Failed(error.to_string()),
    }
}

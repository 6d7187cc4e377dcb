//! `snapshot`. An archive passes through, and is never held in memory.

mod archive;

use std::{
    fs::{self, File},
    io::{self, Seek, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use futures_util::TryStreamExt;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use serde_json::json;
use tokio_util::io::ReaderStream;

use self::archive::Meta;
use crate::{Client, Error, Report, Result, Run, child::Signals, text};

/// How long an archive may take to arrive and be applied.
const RESTORE_TIME: Duration = Duration::from_secs(3600);
const CHUNK_BYTES: usize = 64 * 1024;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Save the whole store; the file is replaced only by a backup that has been verified
    Save {
        /// Where to save it. It holds the cluster's secrets, so only its owner may read it
        file: PathBuf,
    },
    /// Replace the whole store with a backup
    Restore {
        /// The backup
        file: PathBuf,
    },
    /// Verify a backup and describe it, without a dataplane
    Inspect {
        /// The backup
        file: PathBuf,
    },
}

impl Run for Command {
    async fn run(self, client: &Client) -> Result<Report> {
        match self {
            Self::Save { file } => {
                let meta = Signals::install()?.or_stop(save(client, &file)).await?;
                let line = format!("Saved {} at index {}, and verified it", file.display(), meta.index);
                Ok(Report::line(line, json!(meta)))
            }
            Self::Restore { file } => {
                let chunks = ReaderStream::with_capacity(tokio::fs::File::from_std(open(&file)?), CHUNK_BYTES);
                let body = StreamBody::new(chunks.map_ok(Frame::data)).boxed();
                client.put("snapshot").allowing(RESTORE_TIME).upload(body).await?;
                Ok(Report::line(format_args!("Restored {}", file.display()), json!({"Success": true})))
            }
            Self::Inspect { file } => {
                let unsound = Error::io(format!("{} is not a sound backup", file.display()));
                let meta = archive::verify(open(&file)?).map_err(unsound)?;
                let Meta { id, size, index, term, version } = &meta;
                let fields = [("ID", id as _), ("Size", size as _), ("Index", index as _), ("Term", term as _)];
                Ok(Report::new(text::fields(fields.into_iter().chain([("Version", version as _)])), json!(meta)))
            }
        }
    }
}

fn open(path: &Path) -> Result<File> {
    let file = if path.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { File::open(path) };
    file.map_err(Error::io(format!("cannot read {}", path.display())))
}

async fn save(client: &Client, path: &Path) -> Result<Meta> {
    let failed = Error::io(format!("cannot write {}", path.display()));
    // A symbolic link is written through, and stays a link.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(&failed)?;
    let Some(folder) = path.parent().filter(|_| path.is_file() || !path.exists()) else {
        return Err(failed(io::Error::other("it is not a regular file")));
    };
    let mut draft = tempfile::Builder::new().prefix(".snapshot-").tempfile_in(folder).map_err(&failed)?;
    let mut download = client.get("snapshot").download().await?;
    while let Some(chunk) = download.chunk().await? {
        draft.write_all(&chunk).map_err(&failed)?;
    }
    draft.as_file().sync_all().and_then(|()| draft.rewind()).map_err(&failed)?;
    let meta = archive::verify(&mut draft).map_err(Error::io("nothing was saved, as the backup arrived damaged"))?;
    draft.persist(&path).map_err(|error| failed(error.error))?;
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(failed)?;
    Ok(meta)
}

//! `debug`: a support bundle, with as much as a dataplane can tell whether or not it reaches its servers.

mod contents;
mod log;

use std::{
    collections::BTreeMap,
    io::{self, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use flate2::{Compression, write::GzEncoder};
use futures_util::future::join_all;
use legation_hcl::{format_duration, parse_duration};
use serde_json::{Value, json};
use tokio::time::timeout;

use self::{contents::SOURCES, log::sifted};
use crate::{Client, Error, Report, Result, Run, child::Signals, report};

const FOLDER: &str = "legation-debug";
const LONGEST: Duration = Duration::from_secs(3600);
/// The log is followed no further than this.
const LOG_BYTES: usize = 16 * 1024 * 1024;

#[derive(clap::Args)]
pub(crate) struct Debug {
    /// The file to write, which must not exist [default: legation-debug-TIME.tar.gz]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How long to follow the log, up to 1h. Ctrl-C ends that early, and still writes the file
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "30s")]
    duration: Duration,
}

/// Each file's contents, or why there are none.
type Files = BTreeMap<&'static str, Result<Vec<u8>>>;

impl Run for Debug {
    async fn run(self, client: &Client) -> Result<Report> {
        if self.duration > LONGEST {
            return Err(Error::Invalid(format!("--duration is at most {}", format_duration(LONGEST))));
        }
        let began = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let path = self.output.unwrap_or_else(|| format!("{FOLDER}-{began}.tar.gz").into());
        let failed = Error::io(format!("cannot write {}", path.display()));
        if path.symlink_metadata().is_ok() {
            return Err(failed(io::Error::other("it exists already")));
        }
        let first_metrics = metrics(client).await?;
        let mut signals = Signals::install()?;
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut draft = tempfile::Builder::new().prefix(".debug-").tempfile_in(folder).map_err(&failed)?;

        let answers = join_all(SOURCES.iter().map(async |source| (source.file, source.fetch(client).await)));
        let mut files = Files::from_iter(signals.or_stop(async { Ok(answers.await) }).await?);
        let log = follow_log(client, self.duration, &mut signals).await;
        files.extend([("log.jsonl", log), ("metrics-start.txt", Ok(first_metrics))]);
        files.insert("metrics-end.txt", metrics(client).await);

        let failures = files.iter().filter_map(|(&file, contents)| Some((file, contents.as_ref().err()?.to_string())));
        let missing = BTreeMap::from_iter(failures);
        missing.iter().for_each(|(file, cause)| report::warn(format_args!("{file} is left out: {cause}")));
        let index = json!({"Format": 1, "Version": env!("CARGO_PKG_VERSION"), "UnixTime": began, "Missing": missing});
        files.insert("index.json", Ok(pretty(&index)));
        pack(&files, began, &mut draft).map_err(&failed)?;
        draft.persist_noclobber(&path).map_err(|error| failed(error.error))?;
        let shown = path.display().to_string();
        Ok(Report::line(format_args!("Saved {shown}"), json!({"File": shown, "Missing": missing})))
    }
}

async fn metrics(client: &Client) -> Result<Vec<u8>> {
    Ok(client.get("agent/metrics").param("format", "prometheus").send().await?.body().into())
}

/// What has arrived is kept however the stream ends, since a dataplane's last words matter most.
async fn follow_log(client: &Client, duration: Duration, signals: &mut Signals) -> Result<Vec<u8>> {
    let mut stream = client.get("agent/monitor").param("loglevel", "debug").switch("logjson", true).download().await?;
    report::note(format_args!("Following the log for {}", format_duration(duration)));
    let mut log = Vec::new();
    let reading = async {
        while log.len() < LOG_BYTES {
            match stream.chunk().await {
                Ok(Some(chunk)) => log.extend_from_slice(&chunk),
                Err(Error::Silent { .. }) => {}
                Ok(None) | Err(_) => break,
            }
        }
        Ok(())
    };
    if let Ok(Ok(())) = timeout(duration, signals.or_stop(reading)).await {
        report::warn("the log ends early: it grew too large, or the dataplane stopped sending it");
    }
    Ok(sifted(&log))
}

fn pretty(document: &Value) -> Vec<u8> {
    format!("{document:#}\n").into()
}

fn pack(files: &Files, unix_seconds: u64, out: impl Write) -> io::Result<()> {
    let mut archive = tar::Builder::new(GzEncoder::new(out, Compression::default()));
    for (name, contents) in files {
        let Ok(contents) = contents else { continue };
        let mut header = tar::Header::new_gnu();
        header.set_size(contents.len() as u64);
        header.set_mode(0o600);
        header.set_mtime(unix_seconds);
        archive.append_data(&mut header, format!("{FOLDER}/{name}"), contents.as_slice())?;
    }
    archive.into_inner()?.finish().map(drop)
}

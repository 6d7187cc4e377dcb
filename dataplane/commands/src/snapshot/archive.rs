//! Verifies a backup: a gzipped tar of `meta.json`, `state.bin`, and their `SHA256SUMS`.

use std::io::{self, Read};

use aws_lc_rs::digest::{Context, SHA256};
use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};

/// The most that is read of the files other than the state.
const SMALL_BYTES: u64 = 1024 * 1024;

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Meta {
    #[serde(rename = "ID")]
    pub(super) id: String,
    pub(super) size: u64,
    pub(super) index: u64,
    pub(super) term: u64,
    pub(super) version: u32,
}

pub(super) fn verify(archive: impl Read) -> io::Result<Meta> {
    let mut archive = tar::Archive::new(GzDecoder::new(archive));
    let (mut meta, mut sums, mut state_sum) = (Vec::new(), String::new(), None);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        match name.trim_start_matches("./") {
            "meta.json" if meta.is_empty() => drop(entry.take(SMALL_BYTES).read_to_end(&mut meta)?),
            "SHA256SUMS" if sums.is_empty() => drop(entry.take(SMALL_BYTES).read_to_string(&mut sums)?),
            "state.bin" if state_sum.is_none() => state_sum = Some(sha256(&mut entry)?),
            "" => {}
            _ => return Err(io::Error::other(format!("it has an unexpected file, {name:?}"))),
        }
    }
    // Gzip's own checksum is at the very end.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;

    for (name, sum) in [("meta.json", Some(sha256(&meta[..])?)), ("state.bin", state_sum)] {
        if !sum.is_some_and(|sum| sums.lines().any(|line| line.split_whitespace().eq([sum.as_str(), name]))) {
            return Err(io::Error::other(format!("its {name} is missing, or does not match its checksum")));
        }
    }
    Ok(serde_json::from_slice(&meta)?)
}

fn sha256(mut file: impl Read) -> io::Result<String> {
    let (mut sum, mut buffer) = (Context::new(&SHA256), [0; 16 * 1024]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(sum.finish())),
            length => sum.update(&buffer[..length]),
        }
    }
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, write::GzEncoder};

    use super::*;

    fn archive(state: &str) -> Vec<u8> {
        let meta = r#"{"ID": "2-7-1", "Size": 5, "Index": 7, "Term": 2, "Version": 1}"#;
        let sum = |text: &str| sha256(text.as_bytes()).unwrap();
        let sums = format!("{}  meta.json\n{}  state.bin\n", sum(meta), sum("state"));
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (name, contents) in [("meta.json", meta), ("state.bin", state), ("SHA256SUMS", &sums)] {
            let mut header = tar::Header::new_gnu();
            header.set_size(contents.len() as u64);
            tar.append_data(&mut header, name, contents.as_bytes()).unwrap();
        }
        tar.into_inner().unwrap().finish().unwrap()
    }

    #[test]
    fn an_archive_that_is_altered_or_cut_anywhere_is_refused() {
        let whole = archive("state");
        assert_eq!(verify(&whole[..]).unwrap().index, 7);
        assert!((0..whole.len()).all(|length| verify(&whole[..length]).is_err()));
        let altered = verify(&archive("other")[..]).unwrap_err();
        assert_eq!(altered.to_string(), "its state.bin is missing, or does not match its checksum");
    }
}

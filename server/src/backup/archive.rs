//! A backup's archive, in the shape that Consul's CLI verifies: a gzipped tar of `meta.json`, `state.bin` and
//! `SHA256SUMS`. `state.bin` is the store's own versioned snapshot.

use std::io::{self, Read, Write};

use aws_lc_rs::digest::{Context, SHA256, digest};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use legation_store::Store;
use serde_json::json;

const META: &str = "meta.json";
const STATE: &str = "state.bin";
const SUMS: &str = "SHA256SUMS";
const BLOCK_BYTES: u64 = 512;
/// The most that the two small files, or what follows the last one, may hold.
const SMALL_BYTES: u64 = 1024 * 1024;

/// Writes the archive without holding it. A tar header needs its file's size first, so the store is encoded twice.
pub(crate) fn write(store: &Store, term: u64, out: impl Write) -> io::Result<()> {
    let mut state = Measure { bytes: 0, sum: Context::new(&SHA256) };
    store.write_snapshot(&mut state)?;
    let (index, unix_millis) = (store.position().index, store.unix_millis());
    let meta = json!({
        "Version": 1,
        "ID": format!("{term}-{index}-{unix_millis}"),
        "Index": index,
        "Term": term,
        "Size": state.bytes,
    })
    .to_string();
    let sums = format!("{}  {META}\n{}  {STATE}\n", sha256(meta.as_bytes()), hex::encode(state.sum.finish()));

    let mut out = io::BufWriter::new(GzEncoder::new(out, Compression::fast()));
    let mut append = |name: &str, size: u64, fill: &dyn Fn(&mut dyn Write) -> io::Result<()>| {
        let mut header = tar::Header::new_gnu();
        header.set_path(name)?;
        header.set_size(size);
        header.set_mode(0o600);
        header.set_mtime(unix_millis / 1000);
        header.set_cksum();
        out.write_all(header.as_bytes())?;
        fill(&mut out)?;
        io::copy(&mut io::repeat(0).take(size.next_multiple_of(BLOCK_BYTES) - size), &mut out)
    };
    append(META, meta.len() as u64, &|out| out.write_all(meta.as_bytes()))?;
    append(STATE, state.bytes, &|out| store.write_snapshot(out))?;
    append(SUMS, sums.len() as u64, &|out| out.write_all(sums.as_bytes()))?;
    out.write_all(&[0; 2 * BLOCK_BYTES as usize])?;
    out.into_inner()?.finish()?.flush()
}

/// Checks a whole archive, and gives its `state.bin`, which may be of up to `limit` bytes, and the store in that.
pub(crate) fn read(archive: impl Read, limit: u64) -> io::Result<(Vec<u8>, Store)> {
    let mut archive = tar::Archive::new(GzDecoder::new(archive).take(limit + 4 * SMALL_BYTES));
    let (mut meta, mut state, mut sums) = (None, None, None);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let (slot, limit) = match name.trim_start_matches("./") {
            META => (&mut meta, SMALL_BYTES),
            STATE => (&mut state, limit),
            SUMS => (&mut sums, SMALL_BYTES),
            "" => continue,
            _ => return Err(io::Error::other(format!("it has an unexpected file, {name:?}"))),
        };
        if entry.size() > limit {
            return Err(io::Error::other(format!("its {name} is over {limit} bytes")));
        }
        entry.read_to_end(slot.insert(Vec::new()))?;
    }
    // Gzip's own checksum is at the very end.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;

    let missing = |name| io::Error::other(format!("it has no {name}"));
    let (meta, state) = (meta.ok_or_else(|| missing(META))?, state.ok_or_else(|| missing(STATE))?);
    let sums = String::from_utf8_lossy(&sums.ok_or_else(|| missing(SUMS))?).into_owned();
    for (name, contents) in [(META, &meta), (STATE, &state)] {
        let sum = sha256(contents);
        if !sums.lines().any(|line| line.split_whitespace().eq([sum.as_str(), name])) {
            return Err(io::Error::other(format!("its {name} does not match its checksum")));
        }
    }
    let store = Store::read_snapshot(&mut &state[..])?;
    Ok((state, store))
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

struct Measure {
    bytes: u64,
    sum: Context,
}

impl Write for Measure {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes += bytes.len() as u64;
        self.sum.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::founded_store;

    const LIMIT: u64 = 1 << 20;

    fn archive_and_state() -> (Vec<u8>, Vec<u8>) {
        let (store, mut archive, mut state) = (founded_store(), Vec::new(), Vec::new());
        write(&store, 3, &mut archive).unwrap();
        store.write_snapshot(&mut state).unwrap();
        (archive, state)
    }

    #[test]
    fn an_archive_gives_back_its_state() {
        let (archive, state) = archive_and_state();
        assert_eq!(read(&archive[..], LIMIT).unwrap().0, state);
    }

    #[test]
    fn no_cut_or_flipped_bit_gives_another_state() {
        let (archive, state) = archive_and_state();
        for at in (0..archive.len()).step_by(7) {
            assert!(read(&archive[..at], LIMIT).is_err(), "cut at {at}");
            let mut flipped = archive.clone();
            flipped[at] ^= 0x10;
            // Gzip's header has bytes that nothing checks, and that mean nothing to us.
            assert!(read(&flipped[..], LIMIT).map_or(true, |(read, _)| read == state), "flipped at {at}");
        }
    }

    #[test]
    fn a_state_over_the_limit_is_refused_before_it_is_read() {
        let error = read(&archive_and_state().0[..], 10).unwrap_err();
        assert_eq!(error.to_string(), "its state.bin is over 10 bytes");
    }
}

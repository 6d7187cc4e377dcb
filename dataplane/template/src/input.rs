//! Reading a file that a template or its settings name.

use std::{
    fs::{self, File},
    io::{self, Read},
};

use crate::limits::INPUT_BYTES;

pub(crate) fn read_file(path: &str) -> io::Result<Vec<u8>> {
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

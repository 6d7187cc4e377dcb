//! Looking into data directories, and tampering with them.

use std::fs;
use std::path::{Path, PathBuf};

/// Every file below `folder`, in order.
#[track_caller]
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).expect("the folder exists").flatten().map(|entry| entry.path());
    let mut files: Vec<_> = paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

/// Makes `to` hold the files of `from`, and no others.
#[track_caller]
pub fn copy_folder(from: &Path, to: &Path) {
    if to.exists() {
        fs::remove_dir_all(to).expect("the folder is writable");
    }
    for file in files_in(from) {
        let copy = to.join(file.strip_prefix(from).expect("it is in the folder"));
        fs::create_dir_all(copy.parent().expect("it is in a folder")).expect("the folder is writable");
        fs::copy(file, copy).expect("the folder is writable");
    }
}

/// Changes a file's bytes in place.
#[track_caller]
pub fn edit_file(path: &Path, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).expect("the file exists");
    edit(&mut bytes);
    fs::write(path, bytes).expect("the file is writable");
}

/// Where `text` first is in a file, if the file exists and has it.
pub fn position_in(path: &Path, text: &str) -> Option<usize> {
    fs::read(path).ok()?.windows(text.len()).position(|window| window == text.as_bytes())
}

//! Copies of data directories.

use std::{fs, path::Path};

use tempfile::TempDir;

pub(super) fn copy_tree(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let to = to.join(file.file_name());
        if file.path().is_dir() {
            copy_tree(&file.path(), &to);
        } else {
            fs::copy(file.path(), to).unwrap();
        }
    }
}

pub(crate) fn copy_of(data_dir: &Path) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    copy_tree(data_dir, copy.path());
    copy
}

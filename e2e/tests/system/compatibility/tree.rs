//! Finds files by walking the tree, so that no list can leave a new one out.

use std::fs;
use std::path::{Path, PathBuf};

/// The top of the repository.
pub(super) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is in the workspace")
}

/// Every file below `folder`, but for those in hidden folders and in Cargo's output.
pub(super) fn files(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).expect("the folder exists").flatten() {
        let (name, path) = (entry.file_name(), entry.path());
        if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.push(path);
        } else if !name.to_string_lossy().starts_with('.') && !is_output(&path) {
            found.extend(files(&path));
        }
    }
    found
}

/// Those of them whose names have this extension.
pub(super) fn files_ending(folder: &Path, extension: &str) -> Vec<PathBuf> {
    files(folder).into_iter().filter(|file| file.extension().is_some_and(|found| found == extension)).collect()
}

/// A module may be called `target` too.
fn is_output(folder: &Path) -> bool {
    folder == root().join("target") || folder.join("CACHEDIR.TAG").exists()
}

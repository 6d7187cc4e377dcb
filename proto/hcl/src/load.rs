//! Reads config files and folders.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::{Fault, Faults, MAX_BYTES, Position, Value, parse};

/// Parses each of `files`, and then the `*.hcl` and `*.json` files of each of `dirs` in name order.
///
/// Symlinks are followed. Dotfiles and subfolders are skipped, and a file that is reached twice is read once.
pub fn load(files: &[PathBuf], dirs: &[PathBuf]) -> Result<Vec<Value>, Faults> {
    let (values, faults) = load_readable(files, dirs);
    faults.or(values)
}

/// Like [`load`], but gives the files that could be parsed beside the faults of those that could not.
pub fn load_readable(files: &[PathBuf], dirs: &[PathBuf]) -> (Vec<Value>, Faults) {
    let mut faults = Faults::default();
    let mut paths = files.to_vec();
    for dir in dirs {
        match config_files(dir) {
            Ok(found) => paths.extend(found),
            Err(error) => faults.push(unreadable(dir, "folder", &error)),
        }
    }

    let mut seen = BTreeSet::new();
    paths.retain(|path| seen.insert(fs::canonicalize(path).unwrap_or_else(|_| path.clone())));
    let values = paths.iter().filter_map(|path| read(path).map_err(|found| faults.append(found)).ok()).collect();
    (values, faults)
}

fn config_files(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(dir)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    // A dangling link is kept, so that reading it reports the settings that are missing.
    paths.retain(|path| has_config_name(path) && fs::metadata(path).map_or(true, |found| found.is_file()));
    paths.sort();
    Ok(paths)
}

fn has_config_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    !name.starts_with('.') && (name.ends_with(".hcl") || name.ends_with(".json"))
}

fn read(path: &Path) -> Result<Value, Faults> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(path, "file", &error))?;
    parse(&path.to_string_lossy(), &bytes)
}

fn unreadable(path: &Path, what: &str, error: &io::Error) -> Fault {
    Fault::new(Position::whole(&path.to_string_lossy()), format!("cannot read this config {what}: {error}"))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_folder_is_read_in_name_order_after_the_files() {
        let temp = tempfile::tempdir().unwrap();
        let dir = temp.path();
        for name in ["b.JSON", "a.hcl", "z.hcl", ".hidden.hcl", "a.hcl~", "notes.txt"] {
            fs::write(dir.join(name), "{}").unwrap();
        }
        fs::create_dir(dir.join("folder.hcl")).unwrap();
        symlink("notes.txt", dir.join("c.Hcl")).unwrap();

        let values = load(&[dir.join("z.hcl")], &[dir.to_owned()]).unwrap();
        let names: Vec<_> = values.iter().map(|value| value.position.source.rsplit('/').next().unwrap()).collect();
        assert_eq!(names, ["z.hcl", "a.hcl", "b.JSON", "c.Hcl"]);
    }

    #[test]
    fn every_file_that_cannot_be_read_is_named() {
        let temp = tempfile::tempdir().unwrap();
        let dir = temp.path();
        fs::write(dir.join("a.hcl"), "\nport =").unwrap();
        symlink("nowhere", dir.join("b.hcl")).unwrap();

        let faults = load(&[dir.join("missing.hcl")], &[dir.to_owned(), dir.join("missing")]).unwrap_err();
        let places: Vec<_> = faults.iter().map(|fault| fault.position.to_string()).collect();
        assert_eq!(
            places,
            ["missing", "missing.hcl", "a.hcl:2", "b.hcl"].map(|end| format!("{}/{end}", dir.display()))
        );
    }
}

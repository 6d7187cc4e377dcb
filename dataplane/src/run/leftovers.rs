//! What a Consul agent has left in the data directory.

use std::{
    fs::{self, File},
    io::{BufReader, Read},
    path::Path,
};

use serde_json::Value;

/// Each folder in which the agent kept what was registered over HTTP, and where a file of it has its id.
const FOLDERS: [(&str, &str); 2] = [("services", "/Service/ID"), ("checks", "/Check/CheckID")];
const MAX_NAMED: usize = 20;
const FILE_BYTES: u64 = 1024 * 1024;

/// A warning for each folder of registrations that are not carried over. Only ids are shown: the files hold tokens.
pub(super) fn warnings(data_dir: &Path) -> impl Iterator<Item = String> {
    FOLDERS.into_iter().filter_map(move |(what, id_at)| {
        let folder = data_dir.join(what);
        let paths = fs::read_dir(&folder).ok()?.flatten().map(|entry| entry.path());
        let files: Vec<_> = paths.filter(|path| path.is_file()).collect();
        let mut ids: Vec<_> = files.iter().filter_map(|file| id_in(file, id_at)).take(MAX_NAMED).collect();
        ids.sort();
        (!files.is_empty()).then(|| {
            format!(
                "the {what} that Consul kept in {} are not carried over ({} in all, among them {ids:?}): \
                 register them again, and remove the folder",
                folder.display(),
                files.len()
            )
        })
    })
}

fn id_in(file: &Path, pointer: &str) -> Option<String> {
    let stored: Value = serde_json::from_reader(BufReader::new(File::open(file).ok()?.take(FILE_BYTES))).ok()?;
    Some(stored.pointer(pointer)?.as_str()?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_consul_had_registered_is_named_without_its_token() {
        let data_dir = tempfile::tempdir().unwrap();
        let path = data_dir.path();
        for folder in ["services", "checks/state"] {
            fs::create_dir_all(path.join(folder)).unwrap();
        }
        assert_eq!(warnings(path).count(), 0);

        for (file, text) in [
            ("services/1", r#"{"Token": "hush", "Service": {"ID": "web-1"}}"#),
            ("services/2", "torn"),
            ("checks/3", r#"{"Token": "hush", "Check": {"CheckID": "disk"}}"#),
        ] {
            fs::write(path.join(file), text).unwrap();
        }
        let [services, checks]: [String; 2] = Vec::from_iter(warnings(path)).try_into().unwrap();
        assert!(services.contains(r#"/services are not carried over (2 in all, among them ["web-1"])"#), "{services}");
        assert!(checks.contains(r#"(1 in all, among them ["disk"])"#) && !checks.contains("hush"), "{checks}");
    }
}

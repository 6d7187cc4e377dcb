//! Follows the links on the way to a destination.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf, absolute},
};

/// As many as the kernel follows.
const MOST_LINKS: usize = 40;

/// The path with no link in it, though it may not exist yet.
///
/// A link that another user made may lead only to what that user owns, or they could have any file replaced.
pub(crate) fn resolve(path: &Path) -> io::Result<PathBuf> {
    resolve_trusting(path, &[0, rustix::process::geteuid().as_raw()])
}

fn resolve_trusting(path: &Path, trusted: &[u32]) -> io::Result<PathBuf> {
    let (mut path, mut strangers) = (absolute(path)?, Vec::new());
    for _ in 0..MOST_LINKS {
        let Some(link) = path.ancestors().filter(|part| part.is_symlink()).last() else {
            let owner = path.ancestors().find_map(|part| part.metadata().ok()).map(|found| found.uid());
            return match strangers.into_iter().find(|maker| Some(*maker) != owner) {
                Some(maker) => Err(io::Error::other(format!("a link of the user {maker} leads to what is not theirs"))),
                None => Ok(path),
            };
        };
        strangers.extend(Some(link.symlink_metadata()?.uid()).filter(|maker| !trusted.contains(maker)));
        let target = link.with_file_name(fs::read_link(link)?);
        path = target.components().chain(path.components().skip(link.components().count())).collect();
    }
    Err(rustix::io::Errno::LOOP.into())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{lchown, symlink};

    use super::*;

    #[test]
    fn a_link_is_followed_even_to_nothing_but_not_to_another_users_file() {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path().canonicalize().unwrap();
        for (name, target) in [("first", "second"), ("second", "new"), ("system", "/etc"), ("circle", "circle")] {
            symlink(target, folder.join(name)).unwrap();
        }
        assert_eq!(resolve_trusting(&folder.join("first/file"), &[]).unwrap(), folder.join("new/file"));
        assert!(resolve(&folder.join("circle")).is_err());

        assert_eq!(resolve(&folder.join("system/passwd")).unwrap(), Path::new("/etc/passwd"));
        // Only root can give the link away, and only root has to.
        let _ = lchown(folder.join("system"), Some(1), None);
        for name in ["system/passwd", "system/absent"] {
            assert!(resolve_trusting(&folder.join(name), &[0]).unwrap_err().to_string().contains("not theirs"));
        }
    }
}

//! Puts an output in its file's place, with the commands that come before and after.

use std::{
    fs::{self, File, Metadata, Permissions},
    io::{self, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
    sync::Arc,
};

use legation_hcl::format_duration;
use legation_local::{CommandLine, Run, run_program};
use tempfile::NamedTempFile;
use tokio::task::spawn_blocking;

use crate::{
    links,
    settings::{SHELL, Template},
};

const COMMAND_OUTPUT_BYTES: usize = 2048;
const NEW_MODE: u32 = 0o644;
const NEW_SECRET_MODE: u32 = 0o600;

pub(crate) struct Output {
    pub(crate) template: Arc<Template>,
    pub(crate) bytes: Vec<u8>,
    pub(crate) has_secrets: bool,
    /// Whether the command failed after the last change, and so is to be run even if nothing changes now.
    pub(crate) owes_command: bool,
}

/// What became of an output.
pub(crate) struct Installed {
    pub(crate) is_changed: bool,
    pub(crate) command: Result<(), String>,
}

impl Output {
    /// After an error, the file is as it was.
    pub(crate) async fn install(self) -> Result<Installed, String> {
        let (template, has_secrets, owes_command) = (self.template.clone(), self.has_secrets, self.owes_command);
        let destination = &template.files.destination;
        let cannot_write = |error: io::Error| format!("cannot write {destination}: {error}");
        let run = async |what: &str, command: &Option<String>, file: &Path| match command {
            Some(command) => {
                let ran = run(command, file, &template, has_secrets).await;
                ran.map_err(|cause| format!("the {what} of {destination} {cause}"))
            }
            None => Ok(()),
        };

        let draft = blocking(move || self.draft()).await.map_err(cannot_write)?;
        let is_changed = draft.is_some();
        if let Some((draft, path)) = draft {
            run("check command", &template.check_command, draft.path()).await?;
            blocking(move || draft.persist(path).map(drop).map_err(io::Error::from)).await.map_err(cannot_write)?;
        }
        let is_due = is_changed || owes_command;
        let command = if is_due { run("command", &template.command, Path::new(destination)).await } else { Ok(()) };
        Ok(Installed { is_changed, command })
    }

    /// A whole new file beside the old, and the path that it is for, unless the old one has these bytes.
    fn draft(&self) -> io::Result<Option<(NamedTempFile, PathBuf)>> {
        // A link stays a link.
        let path = links::resolve(Path::new(&self.template.files.destination))?;
        let old = fs::metadata(&path).ok();
        if let Some(old) = &old {
            if !old.is_file() {
                return Err(io::Error::other("it is not a plain file"));
            }
            if old.len() == self.bytes.len() as u64 && fs::read(&path).is_ok_and(|bytes| bytes == self.bytes) {
                return self.set_access(&File::open(&path)?, Some(old)).map(|()| None);
            }
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        // No program takes this name for one of its files. Until its mode is set, only its owner can read it.
        let mut draft = tempfile::Builder::new().prefix(".legation-").suffix(".tmp").tempfile_in(folder)?;
        draft.write_all(&self.bytes)?;
        self.set_access(draft.as_file(), old.as_ref())?;
        draft.as_file().sync_all()?;
        Ok(Some((draft, path)))
    }

    /// What was not asked for stays as the old file had it.
    fn set_access(&self, file: &File, old: Option<&Metadata>) -> io::Result<()> {
        let (Template { mode, user, group, .. }, now) = (&*self.template, file.metadata()?);
        let differing = |id: Option<u32>, now: u32| id.filter(|id| *id != now);
        if let Some(old) = old.filter(|old| (old.uid(), old.gid()) != (now.uid(), now.gid())) {
            // Only root can give a file away, and others must still be able to replace one.
            let _ = fchown(file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(file, None, Some(old.gid())));
        }
        let now = file.metadata()?;
        match (differing(*user, now.uid()), differing(*group, now.gid())) {
            (None, None) => {}
            (user, group) => fchown(file, user, group)
                .map_err(|error| io::Error::new(error.kind(), format!("its owner cannot be set: {error}")))?,
        }
        let usual = if self.has_secrets { NEW_SECRET_MODE } else { NEW_MODE };
        let mode = mode.or(old.map(|old| old.mode() & 0o777)).unwrap_or(usual);
        differing(Some(mode), now.mode() & 0o777).map_or(Ok(()), |it| file.set_permissions(Permissions::from_mode(it)))
    }
}

/// The file's path is the shell's `$1`, and so never a part of the command's text.
async fn run(command: &str, file: &Path, template: &Template, has_secrets: bool) -> Result<(), String> {
    let arguments = ["-c", command, "sh", &file.to_string_lossy()].map(String::from).into();
    let line = CommandLine { program: SHELL.into(), arguments };
    let ran = run_program(&line, template.command_timeout, COMMAND_OUTPUT_BYTES).await;
    let Run { status, output } = ran.map_err(|error| format!("cannot be run: {error}"))?;
    let end = match status {
        Some(status) if status.success() => return Ok(()),
        Some(status) => format!("failed ({status})"),
        None => format!("was killed after {}", format_duration(template.command_timeout)),
    };
    Err(match output.trim() {
        "" => end,
        _ if has_secrets => format!("{end}; what it printed is not shown, since the file holds secrets"),
        output => format!("{end}: {output:?}"),
    })
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    spawn_blocking(work).await?
}

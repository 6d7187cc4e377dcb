//! A container of a test's own, from an image that needs no registry.

use std::fs;
use std::process::Command;

use legation_e2e::{Site, busybox};

/// It has no network. Dropping it removes it and its image.
pub(super) struct Container {
    pub(super) name: String,
}

impl Container {
    /// Runs `command` in an image of `/bin/busybox` and whatever the site's folder `image` holds.
    pub(super) fn run(site: &Site, options: &str, command: &str) -> Self {
        let container = Self { name: format!("legation-e2e-{:016x}", rand::random::<u64>()) };
        let (name, folder, archive) = (&container.name, site.path("image"), site.path("image.tar"));
        fs::create_dir_all(folder.join("bin")).unwrap();
        fs::copy(busybox(), folder.join("bin/busybox")).unwrap();
        succeed(Command::new("tar").arg("-cf").arg(&archive).arg("-C").arg(folder).arg("."));
        succeed(Command::new("docker").arg("import").arg(archive).arg(name));
        docker(&format!("run --detach --rm --network none --name {name} {options} {name} {command}"));
        container
    }

    /// Runs a command in it, and gives the output.
    #[track_caller]
    pub(super) fn exec(&self, command: &str) -> String {
        docker(&format!("exec {} {command}", self.name))
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        for verb in ["rm", "rmi"] {
            let _ = Command::new("docker").args([verb, "--force", &self.name]).output();
        }
    }
}

#[track_caller]
fn docker(words: &str) -> String {
    succeed(Command::new("docker").args(words.split_whitespace()))
}

#[track_caller]
fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; install docker.io"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

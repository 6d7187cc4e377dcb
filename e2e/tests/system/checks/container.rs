//! A container of a test's own, from an image that needs no registry.

use std::fs;
use std::process::Command;

use legation_e2e::{Janitor, Site, attempt, busybox, docker, succeed, unique_name};

/// It has no network. Dropping it removes it and its image.
pub(crate) struct Container {
    pub(super) name: String,
    _janitor: Janitor,
}

impl Container {
    /// Runs `command` in an image of `/bin/busybox` and whatever the site's folder `image` holds.
    pub(super) fn run(site: &Site, options: &str, command: &str) -> Self {
        let name = unique_name();
        let container =
            Self { _janitor: Janitor::new(&format!("docker rm --force {name}; docker rmi --force {name}")), name };
        let (name, folder, archive) = (&container.name, site.path("image"), site.path("image.tar"));
        fs::create_dir_all(folder.join("bin")).unwrap();
        fs::copy(busybox(), folder.join("bin/busybox")).unwrap();
        succeed(Command::new("tar").arg("-cf").arg(&archive).arg("-C").arg(folder).arg("."));
        succeed(Command::new("docker").arg("import").arg(archive).arg(name));
        docker(format!("run --detach --rm --network none --name {name} {options} {name} {command}").split_whitespace());
        container
    }

    /// Runs a command in it, and gives the output.
    #[track_caller]
    pub(crate) fn exec(&self, command: &str) -> String {
        self.try_exec(command).unwrap_or_else(|error| panic!("{command}: {error}"))
    }

    pub(crate) fn try_exec(&self, command: &str) -> Result<String, String> {
        attempt(Command::new("docker").args(["exec", &self.name]).args(command.split_whitespace()))
    }
}

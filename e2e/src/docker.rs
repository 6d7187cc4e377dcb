//! Docker, with images that need no registry.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::net::Ipv4Addr;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::{binary, busybox, envoy, eventually_some, example};

/// Runs `docker`, and gives its output.
#[track_caller]
pub fn docker(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    succeed(Command::new("docker").args(arguments))
}

/// Runs a program that must succeed, and gives its output.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    attempt(command).unwrap_or_else(|errors| panic!("{command:?}: {errors}"))
}

/// Runs a program, and gives its output, or all that it printed if it fails.
#[track_caller]
pub fn attempt(command: &mut Command) -> Result<String, String> {
    let output = command.stdin(Stdio::null()).output();
    let Output { status, stdout, stderr } =
        output.unwrap_or_else(|error| panic!("{command:?}: {error}; run e2e/run --all"));
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if status.success() { Ok(stdout) } else { Err(stdout + &stderr) }
}

/// Runs a shell script when it is dropped, or when this process is killed: containers are no children of a test.
pub struct Janitor(Child);

impl Janitor {
    /// Holds `script` back until then.
    pub fn new(script: &str) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("read -r _; {script}")]).process_group(0);
        Self(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("there is a shell"))
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.0.wait();
    }
}

/// A name that nothing else in Docker has.
pub fn unique_name() -> String {
    format!("legation-e2e-{:08x}", rand::random::<u32>())
}

/// The project's images, on a base that is made from this machine's files.
pub struct Images {
    /// It holds `server`, `dataplane`, `injector` and `base`, each with the tag [`Self::TAG`].
    pub repository: String,
    _janitor: Janitor,
}

impl Images {
    /// That of each image.
    pub const TAG: &str = "test";

    /// Builds them, unless another test of this process is using them.
    #[track_caller]
    pub fn shared() -> Arc<Self> {
        static BUILT: Mutex<Weak<Images>> = Mutex::new(Weak::new());
        let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
        let images = built.upgrade().unwrap_or_else(|| Arc::new(Self::build()));
        *built = Arc::downgrade(&images);
        images
    }

    /// BusyBox, Envoy, `nft` and `ip`.
    pub fn base(&self) -> String {
        format!("{}/base:{}", self.repository, Self::TAG)
    }

    fn build() -> Self {
        let repository = format!("localhost/{}", unique_name());
        let janitor = Janitor::new(&format!("docker rmi --force $(docker images --quiet '{repository}/*')"));
        let (images, folder) = (Self { repository, _janitor: janitor }, tempfile::tempdir().expect("it can be made"));
        let (root, archive) = (folder.path().join("root"), folder.path().join("root.tar"));
        lay_out_base(&root).expect("the folder is writable");
        succeed(Command::new("tar").arg("-cf").arg(&archive).arg("-C").arg(root).arg("."));
        succeed(
            Command::new("docker")
                .args(["import", "--change=ENV PATH=/usr/local/bin:/bin"])
                .arg(archive)
                .arg(images.base()),
        );

        let mut build = Command::new(example("images/build"));
        build.args([&images.repository, Self::TAG]).env("BASE", images.base());
        succeed(build.env("LEGATION_BIN", binary("injector").with_file_name("")));
        images
    }
}

fn lay_out_base(root: &Path) -> std::io::Result<()> {
    let copy = |from: &Path, to: PathBuf| fs::create_dir_all(to.with_file_name("")).and_then(|()| fs::copy(from, to));
    copy(&busybox(), root.join("bin/busybox"))?;
    for applet in succeed(Command::new(busybox()).arg("--list")).lines().filter(|applet| *applet != "busybox") {
        symlink("busybox", root.join("bin").join(applet))?;
    }
    let on_path = |name| PathBuf::from(succeed(Command::new("sh").args(["-c", "command -v \"$0\"", name])).trim());
    let programs = [("envoy", envoy()), ("nft", on_path("nft")), ("ip", on_path("ip"))];
    for (name, program) in &programs {
        copy(program, root.join("usr/local/bin").join(name))?;
    }
    for program in programs.map(|(_, program)| program).into_iter().chain([binary("injector")]) {
        for library in succeed(Command::new("ldd").arg(program)).split_whitespace().filter(|word| word.starts_with('/'))
        {
            copy(Path::new(library), root.join(&library[1..]))?;
        }
    }
    fs::create_dir(root.join("tmp"))?;
    fs::set_permissions(root.join("tmp"), Permissions::from_mode(0o1777))?;
    fs::create_dir(root.join("etc"))?;
    fs::write(root.join("etc/passwd"), "root:x:0:0::/:/bin/sh\n")
}

/// A bridge with no way out. Dropping it removes it, and each container that has its name as a label.
pub struct Network {
    /// Its name.
    pub name: String,
    subnet: u8,
    _janitor: Janitor,
}

impl Network {
    /// Takes a /24 that no other network has.
    #[track_caller]
    pub fn create() -> Self {
        let name = unique_name();
        let removal =
            format!("docker rm --force $(docker ps --all --quiet --filter label={name}); docker network rm {name}");
        let janitor = Janitor::new(&removal);
        let subnet = eventually_some("a Docker network", || {
            let subnet = rand::random();
            let create = ["network", "create", "--internal", &format!("--subnet=172.29.{subnet}.0/24"), &name];
            match attempt(Command::new("docker").args(create)) {
                Err(error) if error.contains("overlaps") => None,
                made => made.map(|_| Some(subnet)).expect("Docker is running"),
            }
        });
        Self { name, subnet, _janitor: janitor }
    }

    /// One of its addresses. The first is this machine's.
    pub fn address(&self, host: u8) -> Ipv4Addr {
        Ipv4Addr::new(172, 29, self.subnet, host)
    }
}

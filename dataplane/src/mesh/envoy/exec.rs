//! Tying Envoy's life to the dataplane's.
//!
//! Only a process itself can ask to be killed when its parent dies, and running code between `fork` and `exec` takes
//! `unsafe`. So the dataplane starts a copy of itself, which asks, and then becomes Envoy.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};

use legation_host::linux;

/// The arguments of the hidden subcommand [`ExecEnvoy::NAME`].
#[derive(Debug, clap::Args)]
pub struct ExecEnvoy {
    parent: u32,
    program: PathBuf,
    arguments: Vec<OsString>,
}

impl ExecEnvoy {
    /// The name under which the binary must offer the subcommand.
    pub const NAME: &str = "exec-envoy";

    /// Becomes Envoy, or returns why not. Call it on the main thread, before anything else is started.
    pub fn run(self) -> io::Error {
        match linux::die_with_parent(self.parent) {
            Ok(()) => Command::new(self.program).args(self.arguments).exec(),
            Err(error) => error,
        }
    }

    /// A command that runs `program` until the *thread* that spawns it ends.
    pub(crate) fn command(program: &Path, arguments: &[OsString]) -> Command {
        let mut command = Command::new(linux::OWN_EXECUTABLE);
        command.arg0("dataplane").args([Self::NAME, "--", &process::id().to_string()]).arg(program).args(arguments);
        // In the terminal's process group, Envoy would get Ctrl-C too, and exit before the drain.
        command.process_group(0);
        command
    }
}

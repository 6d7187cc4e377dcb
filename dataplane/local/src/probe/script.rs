//! Probes that run a program on this machine.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use legation_hcl::format_duration;
use legation_proto::Health;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::time;

use crate::definition::CommandLine;
use crate::health::Verdict;

/// How a program ended, and the start of what it wrote to both its streams.
pub struct Run {
    /// Absent if it was killed for taking too long.
    pub status: Option<ExitStatus>,
    /// As much as was asked for.
    pub output: String,
}

/// A program in a process group of its own. All of that is killed if this is dropped before the program is reaped.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        // Until the leader is reaped, its id cannot pass to another group.
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

pub(super) async fn probe(command: &CommandLine, timeout: Duration, output_bytes: usize) -> Verdict {
    let failed = |words| Verdict::new(Health::Critical, words);
    match run(command, timeout, output_bytes).await {
        Ok(Run { status: Some(status), output }) => match status.code() {
            Some(code) => Verdict::new(health(code.into()), output),
            None => failed(format!("Ended by signal {}.\n{output}", status.signal().unwrap_or_default())),
        },
        Ok(Run { status: None, output }) => failed(format!("Killed after {}.\n{output}", format_duration(timeout))),
        Err(error) => failed(format!("Cannot run {}: {error}", command.program)),
    }
}

/// What an exit code means, as it does to Nagios.
pub(super) fn health(exit_code: i64) -> Health {
    match exit_code {
        0 => Health::Passing,
        1 => Health::Warning,
        _ => Health::Critical,
    }
}

/// Runs a program until it has ended and all that it started have closed its output, or until `timeout`.
pub async fn run(command: &CommandLine, timeout: Duration, output_bytes: usize) -> io::Result<Run> {
    let (reader, writer) = io::pipe()?;
    let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;
    let child = Command::new(&command.program)
        .args(&command.arguments)
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .process_group(0)
        .spawn()?;
    let (mut group, mut output) = (Group(child), Vec::new());
    let finish = async {
        let mut start = (&mut reader).take(output_bytes as u64);
        while start.read_buf(&mut output).await? > 0 {}
        // A program whose output is not read would block.
        tokio::io::copy(&mut reader, &mut tokio::io::sink()).await?;
        group.0.wait().await
    };
    let status = time::timeout(timeout, finish).await.ok().transpose()?;
    Ok(Run { status, output: String::from_utf8_lossy(&output).into_owned() })
}

//! The programs that read the files, and the signals that they are sent.

use std::{
    ffi::OsString,
    future::pending,
    io,
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{join_all, select_all},
};
use legation_host::linux;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::{
    signal::unix,
    sync::watch,
    time::{Instant, sleep_until, timeout},
};
use tracing::{info, warn};

use crate::settings::{Exec, SHELL};

/// Makes the command for a program that leads a process group, and is killed if the thread that starts it ends.
pub type Launcher = fn(&Path, &[OsString]) -> Command;

const PASSED_ON: [Signal; 4] = [Signal::HUP, Signal::USR1, Signal::USR2, Signal::WINCH];

/// How far the templates have come.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Progress {
    pub(crate) is_ready: bool,
    /// How many rounds of changes have reached the files.
    pub(crate) rounds: u64,
}

pub(crate) struct Children {
    waiting: Vec<Exec>,
    running: Vec<Child>,
    launcher: Launcher,
}

struct Child {
    exec: Exec,
    process: tokio::process::Child,
    id: Pid,
    /// Whether the shell stays, so that the programs which matter are others in its group.
    is_script: bool,
    /// The round that it knows of.
    rounds: u64,
    told_at: Instant,
}

impl Children {
    pub(crate) fn new(waiting: Vec<Exec>, launcher: Launcher) -> Self {
        Self { waiting, running: Vec::new(), launcher }
    }

    pub(crate) fn are_none(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    /// Starts them when the templates are ready, and keeps them told. Gives the exit code of the first to end.
    pub(crate) async fn supervise(
        &mut self,
        mut progress: watch::Receiver<Progress>,
        kept: &[Signal],
    ) -> io::Result<u8> {
        if self.are_none() {
            return pending().await;
        }
        // Catching SIGHUP would undo `nohup`.
        let wanted = PASSED_ON.into_iter().filter(|signal| *signal != Signal::HUP || !linux::ignores(Signal::HUP));
        let wanted = wanted.filter(|signal| !kept.contains(signal));
        let caught = wanted.map(|signal| Ok((signal, unix::signal(signal.as_raw().into())?)));
        let mut caught: Vec<_> = caught.collect::<io::Result<_>>()?;
        let ready = *progress.wait_for(|progress| progress.is_ready).await.map_err(io::Error::other)?;
        // One that came before would reach a child that has no handler yet.
        caught.iter_mut().for_each(|(_, stream)| _ = stream.recv().now_or_never());
        for exec in std::mem::take(&mut self.waiting) {
            self.running.push(Child::start(exec, self.launcher, ready.rounds)?);
        }
        loop {
            let rounds = progress.borrow_and_update().rounds;
            let next = self.running.iter_mut().filter_map(|child| child.tell_of(rounds)).min();
            let ends = select_all(self.running.iter_mut().map(|child| Box::pin(child.process.wait())));
            let signals = select_all(caught.iter_mut().map(|(_, stream)| Box::pin(stream.recv())));
            tokio::select! {
                (status, place) = async { let (status, place, _) = ends.await; (status, place) } => {
                    let (status, child) = (status?, self.running.remove(place));
                    child.kill_group();
                    warn!("{} has ended ({status}), so this process ends too", child.name());
                    let code = status.code().or(status.signal().map(|signal| 128 + signal));
                    return Ok(code.and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX));
                }
                place = async { signals.await.1 } => self.running.iter_mut().for_each(|it| it.pass_on(caught[place].0)),
                () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {}
                Ok(()) = progress.changed() => {}
            }
        }
    }

    pub(crate) async fn stop(&mut self) {
        join_all(self.running.iter_mut().map(Child::stop)).await;
    }
}

impl Child {
    fn start(exec: Exec, launcher: Launcher, rounds: u64) -> io::Result<Self> {
        let is_script = is_script(&exec.command);
        let is_in_place = is_script || exec.command.starts_with("exec ");
        let text = if is_in_place { exec.command.clone() } else { format!("exec {}", exec.command) };
        // A child inherits an ignored signal, and a shell cannot then trap it. One that is caught starts out as usual.
        for signal in exec.reload_signal.into_iter().chain([exec.stop_signal]).filter(|it| linux::ignores(*it)) {
            drop(unix::signal(signal.as_raw().into())?);
        }
        let mut command = tokio::process::Command::from(launcher(Path::new(SHELL), &["-c".into(), text.into()]));
        // Outside the terminal's process group, a read of it would stop the child.
        let process = command.stdin(Stdio::null()).spawn()?;
        let id = process.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).ok_or(io::ErrorKind::NotFound)?;
        let child = Self { exec, process, id, is_script, rounds, told_at: Instant::now() };
        info!(pid = id.as_raw_pid(), "started {}", child.name());
        Ok(child)
    }

    /// Its arguments may hold secrets.
    fn name(&self) -> &str {
        self.exec.command.split_whitespace().find(|word| *word != "exec" && !word.contains('=')).unwrap_or("a child")
    }

    /// Sends the reload signal if there has been a round since the last, or says when it may be sent.
    fn tell_of(&mut self, rounds: u64) -> Option<Instant> {
        let allowed = self.told_at + self.exec.reload_interval;
        if self.rounds != rounds && allowed <= Instant::now() {
            self.rounds = rounds;
            self.pass_on(Signal::HUP);
        }
        (self.rounds != rounds).then_some(allowed)
    }

    /// SIGHUP stands for whatever makes it reload.
    fn pass_on(&mut self, signal: Signal) {
        if signal == Signal::HUP {
            self.told_at = Instant::now();
        }
        if let Some(signal) = if signal == Signal::HUP { self.exec.reload_signal } else { Some(signal) } {
            // A server's workers must hear only from their master. This fails only if it has ended.
            let _ = kill_process(self.id, signal);
        }
    }

    async fn stop(&mut self) {
        let send = if self.is_script { kill_process_group } else { kill_process };
        let _ = send(self.id, self.exec.stop_signal);
        let (id, is_script, time) = (self.id, self.is_script, self.exec.stop_timeout);
        let ended = async {
            let _ = self.process.wait().await;
            // A shell often ends before the programs that it started.
            while is_script && rustix::process::test_kill_process_group(id).is_ok() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        if timeout(time, ended).await.is_err() {
            warn!("{} has not ended in {time:?}, and is killed", self.name());
        }
        self.kill_group();
    }

    fn kill_group(&self) {
        let _ = kill_process_group(self.id, Signal::KILL);
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // Until it is reaped, its id cannot pass to another group.
        if self.process.id().is_some() {
            self.kill_group();
        }
    }
}

/// Whether it is more than one program with its arguments and redirections.
fn is_script(command: &str) -> bool {
    let (mut quote, mut last) = (None, ' ');
    let is_operator = |letter| {
        let before = std::mem::replace(&mut last, letter);
        match (quote, letter) {
            (None | Some('"'), _) if before == '\\' => last = ' ',
            (None, '\'' | '"') => quote = Some(letter),
            (Some(open), _) if open == letter => quote = None,
            (None, '&') => return !"<>".contains(before),
            (None, ';' | '|' | '(' | '\n') => return true,
            _ => {}
        }
        false
    };
    command.split_whitespace().next().is_some_and(|word| word.contains('=')) || command.trim().chars().any(is_operator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_operator_makes_no_script() {
        for command in ["nginx -g 'daemon off;'", r#"a "b \" | c" \; 2>&1"#, "a --b=c\n"] {
            assert!(!is_script(command), "{command}");
        }
        for command in ["a 'b'; c", "a && b", "a | b", "A=1 b", "a\nb", r"a '\'; b", r"a \\; b"] {
            assert!(is_script(command), "{command}");
        }
    }
}

//! The programs that `lock` and `watch` run, and the signals that are meant for them.

use std::{
    env,
    ffi::{OsStr, OsString},
    process::ExitStatus,
    time::Duration,
};

use futures_util::future::select_all;
use legation_host::linux;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::{
    process::{ChildStdin, Command},
    signal::unix,
    time::{sleep, timeout},
};

use crate::{Error, Result, args::boolean};

/// How long a program has to end before it is killed.
const GRACE: Duration = Duration::from_secs(5);
const GROUP_POLL: Duration = Duration::from_millis(20);
const STOPPING: [Signal; 3] = [Signal::TERM, Signal::INT, Signal::QUIT];
const PASSED_ON: [Signal; 3] = [Signal::HUP, Signal::USR1, Signal::USR2];

#[derive(clap::Args)]
pub(crate) struct Shell {
    /// Join the program's words with spaces, and run them with $SHELL; if false, run them as they are
    #[arg(long, value_name = "BOOL", value_parser = boolean, action = clap::ArgAction::Set, default_value = "true")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    shell: bool,
}

impl Shell {
    pub(crate) fn command(&self, words: &[OsString]) -> Command {
        let shell = env::var_os("SHELL").filter(|shell| !shell.is_empty()).unwrap_or("/bin/sh".into());
        let (program, arguments) = match words {
            [program, arguments @ ..] if !self.shell => (program.clone(), arguments.to_vec()),
            _ => (shell, vec!["-c".into(), words.join(OsStr::new(" "))]),
        };
        let mut command = Command::new(program);
        command.args(arguments);
        command
    }
}

/// Catches signals from the moment that it is made.
pub(crate) struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    pub(crate) fn install() -> Result<Self> {
        let catch = |signal: Signal| Ok((signal, unix::signal(signal.as_raw().into())?));
        // Catching SIGHUP would undo `nohup`, for the program too.
        let is_wanted = |signal: &Signal| *signal != Signal::HUP || !linux::ignores(Signal::HUP);
        let caught: Result<_, _> = STOPPING.into_iter().chain(PASSED_ON).filter(is_wanted).map(catch).collect();
        caught.map(Self).map_err(Error::io("cannot catch signals"))
    }

    /// Does some work while no program runs, unless a signal stops it or the terminal hangs up.
    pub(crate) async fn or_stop<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let stop = async { while matches!(self.next().await, Signal::USR1 | Signal::USR2) {} };
        tokio::select! {
            outcome = work => outcome,
            () = stop => Err(Error::Interrupted),
        }
    }

    async fn next(&mut self) -> Signal {
        let (_, which, _) = select_all(self.0.iter_mut().map(|(_, caught)| Box::pin(caught.recv()))).await;
        self.0[which].0
    }
}

/// A program in a process group of its own, so that a signal reaches all that it started.
pub(crate) struct Child {
    process: tokio::process::Child,
    group: Pid,
}

/// How a [`Child`] ended.
pub(crate) struct End {
    pub(crate) status: ExitStatus,
    pub(crate) was_stopped: bool,
}

impl Child {
    pub(crate) fn spawn(command: &mut Command) -> Result<Self> {
        let failed = Error::io(format!("cannot run {}", command.as_std().get_program().display()));
        let process = command.process_group(0).spawn().map_err(failed)?;
        let group = process.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).expect("a new process has an id");
        Ok(Self { process, group })
    }

    pub(crate) fn take_stdin(&mut self) -> Option<ChildStdin> {
        self.process.stdin.take()
    }

    /// Waits for its end, passing signals on. It is stopped if one of them asks for that, or once `stop` resolves.
    pub(crate) async fn wait(mut self, signals: &mut Signals, stop: impl Future<Output = ()>) -> Result<End> {
        tokio::pin!(stop);
        let (status, was_stopped) = loop {
            let signal = tokio::select! {
                status = self.process.wait() => break (status, false),
                signal = signals.next() => signal,
                () = &mut stop => Signal::TERM,
            };
            self.signal(signal);
            if STOPPING.contains(&signal) {
                if timeout(GRACE, self.whole_group_ended()).await.is_err() {
                    self.signal(Signal::KILL);
                }
                break (self.process.wait().await, true);
            }
        };
        Ok(End { status: status.map_err(Error::io("cannot wait for the program"))?, was_stopped })
    }

    /// A shell often ends before the programs that it started.
    async fn whole_group_ended(&mut self) {
        let _ = self.process.wait().await;
        while test_kill_process_group(self.group).is_ok() {
            sleep(GROUP_POLL).await;
        }
    }

    fn signal(&self, signal: Signal) {
        // It fails only if the group has ended.
        let _ = kill_process_group(self.group, signal);
    }
}

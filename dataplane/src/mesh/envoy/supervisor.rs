//! Keeping one Envoy running.

use std::convert::Infallible;
use std::io;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use legation_host::Backoff;
use legation_host::{Condition, write_private};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use super::admin::Admin;
use super::program::Program;
use super::{ExecEnvoy, Tracker, log};

const RESTARTS: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(10));
/// An Envoy that has run for this long is restarted as promptly as the first was.
const STABLE_AFTER: Duration = Duration::from_secs(30);
const LIVENESS_POLL: Duration = Duration::from_millis(20);
/// How long Envoy has to obey SIGTERM.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the log of an Envoy that has exited is waited for. A child of its own could hold it open.
const LOG_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Supervisor {
    pub(super) program: Program,
    pub(super) bootstrap: String,
    pub(super) bootstrap_path: PathBuf,
    pub(super) admin: Admin,
    pub(super) tracker: Tracker,
    pub(super) condition: Condition,
    pub(super) stop: CancellationToken,
}

impl Supervisor {
    /// Runs Envoy until stopped. Envoy dies with the thread that starts it, so this must stay on one thread.
    pub(super) async fn run(self) {
        let mut restarts = RESTARTS;
        while !self.stop.is_cancelled() {
            let started = Instant::now();
            let end = match self.run_once().await {
                _ if self.stop.is_cancelled() => break,
                Ok((status, None)) => format!("Envoy ended ({status})"),
                Ok((status, Some(error))) => format!("Envoy ended ({status}) after logging: {error}"),
                Err(error) => format!("cannot run Envoy: {error}"),
            };
            if started.elapsed() > STABLE_AFTER {
                restarts = RESTARTS;
            }
            let delay = restarts.next_delay();
            error!("{end}; starting it again in {delay:.1?}");
            self.condition.unmet(end);
            self.stop.run_until_cancelled(sleep(delay)).await;
        }
    }

    pub(super) fn write_bootstrap(&self) -> io::Result<()> {
        write_private(&self.bootstrap_path, |file| file.write_all(self.bootstrap.as_bytes()))
    }

    /// Gives how Envoy ended, and the last error that it logged.
    async fn run_once(&self) -> io::Result<(ExitStatus, Option<String>)> {
        // Systems clean out their temporary folders.
        if !self.bootstrap_path.exists() {
            self.write_bootstrap()?;
        }
        let mut command =
            Command::from(ExecEnvoy::command(&self.program.path, &self.program.arguments(&self.bootstrap_path)));
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        info!(pid = child.id(), version = %self.program.version, admin = %self.admin.0, "started Envoy");
        tokio::spawn(log::merge(child.stdout.take().expect("it is piped"), self.tracker.token.clone()));
        let last_error =
            tokio::spawn(log::merge(child.stderr.take().expect("it is piped"), self.tracker.token.clone()));

        let status = tokio::select! {
            status = child.wait() => status,
            () = self.stop.cancelled() => terminate(&mut child).await,
            never = self.follow_readiness() => match never {},
        };
        self.condition.unmet("Envoy has ended");
        Ok((status?, timeout(LOG_TIMEOUT, last_error).await.ok().and_then(Result::ok).flatten()))
    }

    /// An accepted listener is only bound. It takes connections once Envoy's workers have started.
    async fn follow_readiness(&self) -> Infallible {
        let (mut progress, mut live) = (self.tracker.progress.subscribe(), false);
        loop {
            let obstacle = progress.borrow_and_update().obstacle();
            match obstacle {
                Some(obstacle) => self.condition.unmet(obstacle),
                None if live || self.admin.is_live().await => {
                    if !std::mem::replace(&mut live, true) {
                        info!("Envoy is listening");
                    }
                    self.condition.met();
                }
                None => {
                    self.condition.unmet("waiting for Envoy to listen");
                    sleep(LIVENESS_POLL).await;
                    continue;
                }
            }
            progress.changed().await.expect("the tracker holds a sender");
        }
    }
}

/// Signals the whole group, in case the program is a wrapper that did not `exec`.
async fn terminate(child: &mut Child) -> io::Result<ExitStatus> {
    let Some(group) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) else { return child.wait().await };
    kill_process_group(group, Signal::TERM)?;
    if timeout(EXIT_TIMEOUT, child.wait()).await.is_err() {
        warn!("Envoy did not exit within {EXIT_TIMEOUT:?}; killing it");
        kill_process_group(group, Signal::KILL)?;
    }
    child.wait().await
}

//! `lock`.

mod claim;
mod session;

use std::{
    ffi::{OsStr, OsString},
    fmt::Display,
    io::{self, IsTerminal},
    process::Stdio,
    thread,
    time::Duration,
};

use legation_hcl::parse_duration;

use self::{claim::Claim, session::Session};
use crate::{
    Client, Error, Report, Result, Run,
    child::{Child, End, Shell, Signals},
    report,
};

/// The exit code of `--child-exit-code`.
const CHILD_FAILED: u8 = 2;

const EXAMPLES: &str = "\
If the lock is lost, the program and all that it started get SIGTERM, and SIGKILL five seconds later.

Examples:
  dataplane lock locks/backup ./backup.sh
  dataplane lock -n 3 --timeout 1m --child-exit-code locks/restart systemctl restart web";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Lock {
    /// The folder of keys that the contenders share
    prefix: String,
    /// The program to run
    #[arg(required = true, trailing_var_arg = true)]
    program: Vec<OsString>,
    /// How many may hold it at once; all contenders must agree
    #[arg(long, short, default_value_t = 1, value_name = "HOLDERS", value_parser = clap::value_parser!(u32).range(1..))]
    n: u32,
    /// Give up if it is not free within this time [default: wait for ever]
    #[arg(long, alias = "try", value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Exit with 2 if the program fails or has to be stopped
    #[arg(long)]
    child_exit_code: bool,
    /// How many failed reads in a row, a second apart, to ride out before the lock counts as lost
    #[arg(long, default_value_t = 3, value_name = "READS")]
    monitor_retry: u32,
    /// The session's name [default: the program and the prefix]
    #[arg(long)]
    name: Option<String>,
    /// Give the program this command's standard input
    #[arg(long)]
    pass_stdin: bool,
    #[command(flatten)]
    shell: Shell,
    /// Report each step on standard error
    #[arg(long)]
    verbose: bool,
}

impl Run for Lock {
    async fn run(self, client: &Client) -> Result<Report> {
        let mut signals = Signals::install()?;
        let session = signals.or_stop(Session::create(client, &self.session_name())).await?;
        let claim = Claim::new(client, &self.prefix, self.n, &session.id, self.monitor_retry);
        let end = self.hold(&claim, &session, &mut signals).await;

        // Even an attempt that was given up may have taken the lock.
        self.say("Releasing the lock");
        let released = signals
            .or_stop(async {
                claim.release().await?;
                session.destroy().await?;
                claim.tidy().await
            })
            .await;
        let End { status, was_stopped } = end?;
        self.say(format_args!("The program ended with {status}"));
        released.inspect_err(|_| report::warn("the lock may stay held until its session expires"))?;
        let has_failed = self.child_exit_code && (was_stopped || !status.success());
        Ok(Report::default().exit_with(if has_failed { CHILD_FAILED } else { 0 }))
    }
}

impl Lock {
    /// Waits for the lock, and runs the program for as long as it is held.
    async fn hold(&self, claim: &Claim<'_>, session: &Session<'_>, signals: &mut Signals) -> Result<End> {
        let expiry = session.keep_alive();
        tokio::pin!(expiry);
        self.say(format_args!("Waiting for {}, in the session {}", claim.key, session.id));
        let acquired = async {
            tokio::select! {
                acquired = claim.acquire(self.timeout.filter(|timeout| !timeout.is_zero())) => acquired,
                cause = &mut expiry => Err(cause),
            }
        };
        signals.or_stop(acquired).await?;

        self.say("Holding the lock, and starting the program");
        let lost = async {
            let cause = tokio::select! {
                cause = claim.lost() => cause,
                cause = &mut expiry => cause,
            };
            report::warn(format_args!("the lock is lost, so the program is being stopped: {cause}"));
        };
        self.start()?.wait(signals, lost).await
    }

    fn start(&self) -> Result<Child> {
        // Only the foreground process group may read a terminal, so what is typed is relayed.
        let stdin = match (self.pass_stdin, io::stdin().is_terminal()) {
            (false, _) => Stdio::null(),
            (true, false) => Stdio::inherit(),
            (true, true) => {
                let (reader, mut writer) = io::pipe().map_err(Error::io("cannot pass standard input on"))?;
                thread::spawn(move || io::copy(&mut io::stdin(), &mut writer));
                reader.into()
            }
        };
        Child::spawn(self.shell.command(&self.program).env("CONSUL_LOCK_HELD", "true").stdin(stdin))
    }

    /// Anyone may list sessions, and a program's arguments may be secret.
    fn session_name(&self) -> String {
        let line = self.program.join(OsStr::new(" "));
        let line = line.to_string_lossy();
        let program = line.split_whitespace().find(|word| !word.contains('=')).unwrap_or_default();
        self.name.clone().unwrap_or_else(|| format!("lock {} {program}", self.prefix))
    }

    fn say(&self, step: impl Display) {
        if self.verbose {
            report::note(step);
        }
    }
}

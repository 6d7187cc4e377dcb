//! The command line.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::{Parser, Subcommand};
use legation_host::{LogLevel, StopSignals, init_logging};

use crate::{
    error::{Error, Result},
    manifests, secrets, setup, sync, webhook,
};

const EXAMPLES: &str = "\
The chart runs serve, sync, secrets and setup. Each finds the API server as kubectl does, or as a pod does.

Examples:
  injector inject -f web.yaml --ca-pin sha256:9e2a... | kubectl apply -f -
  helm template shop | injector inject -f - --default transparent-proxy=false";

/// Legation on Kubernetes.
#[derive(Parser)]
#[command(name = "injector", version, after_help = EXAMPLES, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// trace, debug, info, warn or error
    #[arg(long, global = true, value_name = "LEVEL", env = "LEGATION_LOG_LEVEL", default_value = "info")]
    log_level: LogLevel,
    /// Log one JSON object to a line
    #[arg(long, global = true, env = "LEGATION_LOG_JSON")]
    log_json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Add sidecars to the pods that ask for one, as an admission webhook
    Serve(webhook::Flags),
    /// Do the same to manifests, and print them
    Inject(manifests::Flags),
    /// Keep config entries as their custom resources say
    Sync(sync::Flags),
    /// Print the definitions of those resources
    Crds(sync::CrdFlags),
    /// Make a cluster's secrets unless it has them, and publish its CA pin
    Secrets(secrets::Flags),
    /// Give a cluster the auth method, policies and binding rules that a file describes
    Setup(setup::Flags),
}

/// Runs the command that the process was given.
pub fn main() -> ExitCode {
    let Cli { command, log_level, log_json } = Cli::parse();
    init_logging(log_level, log_json);
    let outcome = match command {
        Command::Inject(flags) => flags.run().and_then(print),
        Command::Crds(flags) => flags.run().and_then(print),
        Command::Serve(flags) => block_on(async |signals| flags.run(signals).await),
        Command::Sync(flags) => block_on(async |signals| until_stopped(flags.run(), signals).await.unwrap_or(Ok(()))),
        Command::Secrets(flags) => block_on(async |signals| to_its_end(flags.run(), signals).await),
        Command::Setup(flags) => block_on(async |signals| to_its_end(flags.run(), signals).await),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // With standard error closed, the code is all that can be said.
            let _ = writeln!(io::stderr(), "error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// A container's first process gets no signal that it has no handler for.
fn block_on(command: impl AsyncFnOnce(StopSignals) -> Result<()>) -> Result<()> {
    // It fails only if there is a provider already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let runtime = runtime.map_err(Error::io("cannot start"))?;
    runtime.block_on(async { command(StopSignals::install().map_err(Error::io("cannot start"))?).await })
}

async fn until_stopped<T>(work: impl Future<Output = T>, mut signals: StopSignals) -> Option<T> {
    tokio::select! {
        outcome = work => Some(outcome),
        () = signals.next() => None,
    }
}

/// A Job that was cut short must not count as done.
async fn to_its_end(work: impl Future<Output = Result<()>>, signals: StopSignals) -> Result<()> {
    until_stopped(work, signals).await.unwrap_or_else(|| Err(Error::Invalid("stopped by a signal".into())))
}

fn print(text: String) -> Result<()> {
    io::stdout().write_all(text.as_bytes()).map_err(Error::io("cannot print"))
}

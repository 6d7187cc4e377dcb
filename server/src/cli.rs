//! The command line.

mod init;
mod recover;
mod reset_admin_token;
mod rotate_key;
mod secret_file;
mod settings;

use std::{error::Error, fmt::Display, process::ExitCode};

use clap::{Parser, Subcommand};
use legation_host::{ReloadSignal, SettingsError, ValidateFlags, Written};
use legation_link::Keyring;

use crate::{
    config::Config,
    run::{RunError, run},
};

/// A Legation server: it holds the catalog, KV and the mesh's CA in Raft, and feeds the dataplanes.
#[derive(Parser)]
#[command(name = "server", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  server run --dev
  server init --out secrets
  server run --node one --listen 10.0.0.1:8300 --data-dir /var/lib/legation \\
      --cluster-key-file secrets/cluster.key --bootstrap-expect 3 --join servers.internal";

#[derive(Subcommand)]
enum Command {
    /// Write a new cluster's secrets: cluster.key for servers, join.token for dataplanes and admin.token
    Init(init::Flags),
    /// Run a server
    Run(Box<settings::Flags>),
    /// Check config files as a start would, with any flags of `run`
    Validate {
        #[command(flatten)]
        validate: ValidateFlags,
        #[command(flatten)]
        run: Box<settings::Flags>,
    },
    /// Make a stopped server the only voter of a new cluster, after the quorum is lost or its log is damaged
    Recover(recover::Flags),
    /// Take a cluster.key through one of the three steps that replace it on a live cluster
    RotateKey(rotate_key::Flags),
    /// Give a live cluster a new admin token, in place of one that is lost
    ResetAdminToken(reset_admin_token::Flags),
}

/// Does what the process's arguments say.
pub fn main() -> ExitCode {
    match Cli::parse().command {
        Command::Init(flags) => report(init::init(&flags)),
        Command::Recover(flags) => report(recover::recover(&flags)),
        Command::RotateKey(flags) => report(rotate_key::rotate(&flags)),
        Command::ResetAdminToken(flags) => report(reset_admin_token::reset(&flags)),
        Command::Validate { validate, run } => run.validate(&validate),
        Command::Run(flags) => match flags.configure() {
            Ok(configured) => serve(flags, configured.written.clone(), configured.start_logging()).map_or_else(
                |error| {
                    tracing::error!("{error}");
                    ExitCode::FAILURE
                },
                |()| ExitCode::SUCCESS,
            ),
            Err(error) => {
                eprintln!("error: {error}");
                SettingsError::EXIT_CODE.into()
            }
        },
    }
}

fn serve(flags: Box<settings::Flags>, started: Written, config: Config) -> Result<(), RunError> {
    let runtime = tokio::runtime::Runtime::new()?;
    let keyring = Keyring::new(config.key.clone(), &config.consensus.name, config.link_cert_ttl);
    let result = runtime.block_on(async {
        tokio::spawn(reload_forever(ReloadSignal::install()?, flags, started, keyring.clone()));
        run(config, keyring).await
    });
    // A backup that is still streaming must not hold up the exit.
    runtime.shutdown_background();
    result
}

async fn reload_forever(mut signal: ReloadSignal, flags: Box<settings::Flags>, started: Written, keyring: Keyring) {
    loop {
        signal.next().await;
        if let Err(error) = tokio::task::block_in_place(|| reload(&flags, &started, &keyring)) {
            tracing::error!("cannot reload, so the old configuration stays: {error}");
        }
    }
}

fn reload(flags: &settings::Flags, started: &Written, keyring: &Keyring) -> Result<(), Box<dyn Error>> {
    let configured = flags.configure()?;
    let Config { key, dev, .. } = &configured.value;
    // A development server's key is from no file.
    if !dev && keyring.replace(key.clone())? {
        tracing::info!(phase = ?key.phase(), pin = %key.pin(), "took a new cluster key");
    }
    configured.finish_reload(started, &["cluster_key_file"]);
    Ok(())
}

/// What `server run --dev` is started with, on no port in particular.
#[cfg(test)]
pub(crate) fn dev_config() -> Config {
    let arguments = ["server", "run", "--dev", "--listen", "127.0.0.1:0"];
    let Command::Run(flags) = Cli::parse_from(arguments).command else { panic!("that is the run command") };
    flags.configure().unwrap().value
}

fn report(result: Result<impl Display, impl Display>) -> ExitCode {
    match result {
        Ok(summary) => {
            println!("{summary}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

//! The command line, and what each command's outcome means for the exit code.

use std::{
    fmt::Display,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use clap::{CommandFactory, Parser};
use legation_host::{SettingsError, ValidateFlags};
use legation_local::Definitions;
use legation_proto::Credential;

use crate::{
    config::{BootstrapFlags, RenderFlags, RunFlags},
    mesh::{self, ExecEnvoy},
    run,
};

const EXAMPLES: &str = "\
Examples:
  dataplane run --dev                        Join `server run --dev` on this machine
  dataplane run --dev --config-file web.hcl  Also register a service, and run its sidecar's Envoy
  dataplane run --help                       List every setting
  dataplane kv put greeting hello            Write a key, through the dataplane on this machine";

const RUN_EXAMPLES: &str = "\
Every flag is also a variable (--data-dir is LEGATION_DATA_DIR) and a key in a config file.
A flag wins over its variable, which wins over the files.

Examples:
  dataplane run --dev --config-file web.hcl
  dataplane run --advertise 10.0.0.7 --server 10.0.0.1 --server 10.0.0.2 \\
      --data-dir /var/lib/legation --join-token-file join.token --config-dir /etc/legation.d
  dataplane run --dev --config-file web.hcl -- --log-level debug";

const TEMPLATE_EXAMPLES: &str = "\
Examples:
  dataplane template --dev --dry-run hosts.j2
  dataplane template --server 10.0.0.1 --join-token-file join.token \\
      --template 'nginx.conf.j2:/etc/nginx/conf.d/sites.conf:nginx -s reload'
  dataplane template --dev haproxy.cfg.j2 --exec 'haproxy -W -f haproxy.cfg' --exec-reload-signal USR2";

const VALIDATE_EXAMPLES: &str = "\
Examples:
  dataplane validate /etc/legation.d
  dataplane validate --quiet web.hcl && dataplane reload";

const BOOTSTRAP_EXAMPLES: &str = "\
Examples:
  dataplane bootstrap --proxy-id web-sidecar-proxy >envoy.json && envoy -c envoy.json
  dataplane bootstrap --config-dir /etc/legation.d >envoy.json";

/// Legation's dataplane: Consul's HTTP API and DNS for the applications beside it, and their Envoy's control plane.
#[derive(Parser)]
#[command(name = "dataplane", version, after_help = EXAMPLES, max_term_width = 120)]
enum Command {
    #[command(flatten)]
    Serve(Serve),
    /// Keep files rendered from templates, with no port opened and no node added
    #[command(after_help = TEMPLATE_EXAMPLES, args_override_self = true)]
    Template(Box<RenderFlags>),
    #[command(name = legation_template::worker::COMMAND, hide = true)]
    RenderTemplates { parent: u32 },
    /// Check config files as a start would, with any flags of `run`
    #[command(after_help = VALIDATE_EXAMPLES, args_override_self = true)]
    Validate {
        #[command(flatten)]
        validate: ValidateFlags,
        #[command(flatten)]
        run: Box<RunFlags>,
    },
    /// Print the bootstrap for an Envoy that something else runs
    #[command(after_help = BOOTSTRAP_EXAMPLES, args_override_self = true)]
    Bootstrap(BootstrapFlags),
    /// Have a dataplane leave discovery, and go on serving its application until it is stopped
    Withdraw {
        /// The --pid-file that it was started with
        #[arg(long, value_name = "FILE")]
        pid_file: PathBuf,
    },
    #[command(name = ExecEnvoy::NAME, hide = true)]
    ExecEnvoy(ExecEnvoy),
    #[command(flatten)]
    Operate(legation_commands::Command),
}

// It is parsed alone, since describing all the other commands would leave a megabyte resident for as long as it runs.
#[derive(Parser)]
#[command(name = "dataplane", max_term_width = 120)]
enum Serve {
    /// Join the servers, register this node's services, and serve HTTP, DNS and xDS
    #[command(after_help = RUN_EXAMPLES, args_override_self = true)]
    Run(Box<RunFlags>),
}

/// Runs the command that the process was given.
pub fn main() -> ExitCode {
    let command = match std::env::args_os().nth(1) {
        Some(word) if word == "run" => Command::Serve(legation_commands::parse()),
        _ => legation_commands::parse(),
    };
    let outcome = match command {
        Command::Serve(Serve::Run(flags)) => run(*flags),
        Command::Template(flags) => flags.configure().map(|config| exit_code(run::render(config))),
        Command::RenderTemplates { parent } => {
            Ok(legation_template::worker::serve(parent).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
        }
        Command::Validate { validate, run } => {
            Ok(validate.run(&run.common, &Definitions::KEYS, |settings| drop(run.read(settings))))
        }
        Command::Bootstrap(flags) => bootstrap(&flags),
        Command::Withdraw { pid_file } => {
            let asked = run::ask_to_withdraw(&pid_file);
            Ok(asked.map_or_else(|error| fail(error, ExitCode::FAILURE), |()| ExitCode::SUCCESS))
        }
        Command::ExecEnvoy(envoy) => Ok(fail(format!("cannot run Envoy: {}", envoy.run()), ExitCode::FAILURE)),
        Command::Operate(command) => Ok(command.run(Command::command)),
    };
    outcome.unwrap_or_else(|faults| fail(faults, SettingsError::EXIT_CODE.into()))
}

fn run(flags: RunFlags) -> Result<ExitCode, SettingsError> {
    let configured = flags.configure()?;
    let source =
        run::Source { flags: flags.advertising(configured.value.node.address), written: configured.written.clone() };
    Ok(exit_code(run::run(configured.start_logging(), source)))
}

fn exit_code(outcome: Result<u8, impl Display>) -> ExitCode {
    outcome.inspect_err(|error| tracing::error!("{error}")).map_or(ExitCode::FAILURE, ExitCode::from)
}

fn bootstrap(flags: &BootstrapFlags) -> Result<ExitCode, SettingsError> {
    let config = flags.common.configure(|settings| flags.read(settings))?.start_logging();
    let token = config.token.or_else(|| Some(Credential::token(std::env::var("CONSUL_HTTP_TOKEN").ok()?.trim())));
    let json = mesh::bootstrap(&config.proxy_id, &config.service, config.xds, config.envoy_admin, token);
    Ok(match writeln!(io::stdout(), "{json}") {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => fail(format!("cannot print the bootstrap: {error}"), ExitCode::FAILURE),
    })
}

/// Reports an error outside the log, which may not have started.
fn fail(error: impl Display, code: ExitCode) -> ExitCode {
    // With standard error closed, the code is all that can be said.
    let _ = writeln!(io::stderr(), "error: {error}");
    code
}

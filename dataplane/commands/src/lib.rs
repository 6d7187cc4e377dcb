//! The operator's commands, with Consul's words and flags. They use nothing of a dataplane but its public APIs.
//!
//! A command is a struct of flags that turns a client into a report, which holds both its text and its JSON.

mod acl;
mod agent;
mod args;
mod catalog;
mod child;
mod client;
mod config;
mod connect;
mod data;
mod debug;
mod error;
mod explain;
mod import;
mod intention;
mod kv;
mod lock;
mod login;
mod members;
mod operator;
mod peering;
mod proxy;
mod redirect;
mod report;
mod resource;
mod services;
mod snapshot;
mod tenancy;
mod text;
mod watch;

use std::process::ExitCode;

use clap::{ArgMatches, Args, FromArgMatches, Subcommand};
use clap_complete::Shell;

pub use args::parse;
use client::{Client, Connection};
use error::{Error, Result};
use report::{Format, Report};

/// Any of the operator's commands. Flatten it into a program's subcommands, and read those with [`parse`].
pub struct Command(Box<Commands>);

#[derive(Subcommand)]
enum Commands {
    /// Read, write, export and import keys
    Kv(Invocation<Group<kv::Command>>),
    /// List datacenters, nodes and services
    Catalog(Invocation<Group<catalog::Command>>),
    /// Register and deregister this node's services
    Services(Invocation<Group<services::Command>>),
    /// Write, read, list and delete the mesh's config entries
    Config(Invocation<Group<config::Command>>),
    /// Say which services may call which
    Intention(Invocation<Group<intention::Command>>),
    /// Show whether a call is allowed, which route it takes, and which instances serve it
    Explain(Invocation<explain::Explain>),
    /// Apply, read, list and delete resources of any type
    Resource(Invocation<resource::Resources>),
    /// Take this node or one of its services out of discovery, or list what is out
    Maint(Invocation<agent::Maintenance>),
    /// List the servers and the dataplanes
    Members(Invocation<members::Members>),
    /// Show a dataplane's counters
    Info(Invocation<agent::Info>),
    /// Write a support bundle: a dataplane's state, metrics and log, with no secrets
    Debug(Invocation<debug::Debug>),
    /// Print a query's answer, or run a handler each time that it changes
    Watch(Invocation<watch::Watch>),
    /// Run a program while holding a lock, or a place in a semaphore
    Lock(Invocation<lock::Lock>),
    /// Send an event to the cluster's watchers
    Event(Invocation<agent::Event>),
    /// Manage policies, roles, tokens and the ways to log in
    Acl(Box<Invocation<Group<acl::Command>>>),
    /// Manage the namespaces of a partition
    Namespace(Invocation<Group<tenancy::Namespaces>>),
    /// Manage partitions
    Partition(Invocation<Group<tenancy::Partitions>>),
    /// Share services with other clusters
    Peering(Invocation<Group<peering::Command>>),
    /// Save, restore and inspect backups
    Snapshot(Invocation<Group<snapshot::Command>>),
    /// Copy keys, ACLs, the mesh's configuration, queries and external services from a running Consul
    #[command(after_help = import::AFTER_HELP)]
    Import(Box<Invocation<import::Import>>),
    /// Inspect and change the set of servers
    Operator(Invocation<Group<operator::Command>>),
    /// Trade a JWT, or a person's login at an OIDC provider, for a token
    Login(Invocation<login::Login>),
    /// Delete the token that is given, which a login made
    Logout(Invocation<login::Logout>),
    /// Configure the mesh's certificate authority, and rotate its root
    Connect(Invocation<Group<connect::Command>>),
    /// Have the firewall send this network namespace's connections through its proxy
    RedirectTraffic(Box<Invocation<redirect::RedirectTraffic>>),
    /// See how far the Envoys are with their configuration, or wait for them
    Proxy(Invocation<Group<proxy::Command>>),
    /// Have a dataplane read its config files again
    Reload(Invocation<agent::Reload>),
    /// Have a dataplane leave the cluster and stop
    Leave(Invocation<agent::Leave>),
    /// Remove a node that has failed
    ForceLeave(Invocation<agent::ForceLeave>),
    /// Print a script that completes these commands in a shell
    #[command(after_help = "Example:\n  source <(dataplane completions bash)")]
    Completions {
        /// The shell that will read the script
        shell: Shell,
    },
}

impl Command {
    /// Runs the command, and prints its outcome. `program` describes the whole command line, for completions.
    pub fn run(self, program: fn() -> clap::Command) -> ExitCode {
        let outcome = match *self.0 {
            Commands::Kv(command) => command.run(),
            Commands::Catalog(command) => command.run(),
            Commands::Services(command) => command.run(),
            Commands::Config(command) => command.run(),
            Commands::Intention(command) => command.run(),
            Commands::Explain(command) => command.run(),
            Commands::Resource(command) => command.run(),
            Commands::Maint(command) => command.run(),
            Commands::Members(command) => command.run(),
            Commands::Info(command) => command.run(),
            Commands::Debug(command) => command.run(),
            Commands::Watch(command) => command.run(),
            Commands::Lock(command) => command.run(),
            Commands::Event(command) => command.run(),
            Commands::Acl(command) => command.run(),
            Commands::Namespace(command) => command.run(),
            Commands::Partition(command) => command.run(),
            Commands::Peering(command) => command.run(),
            Commands::Snapshot(command) => command.run(),
            Commands::Import(command) => command.run(),
            Commands::Operator(command) => command.run(),
            Commands::Login(command) => command.run(),
            Commands::Logout(command) => command.run(),
            Commands::Connect(command) => command.run(),
            Commands::RedirectTraffic(command) => command.run(),
            Commands::Proxy(command) => command.run(),
            Commands::Reload(command) => command.run(),
            Commands::Leave(command) => command.run(),
            Commands::ForceLeave(command) => command.run(),
            Commands::Completions { shell } => completions(shell, program()),
        };
        outcome.unwrap_or_else(|error| {
            report::note(format_args!("error: {error}"));
            ExitCode::FAILURE
        })
    }
}

impl FromArgMatches for Command {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        FromArgMatches::from_arg_matches(matches).map(Self)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.update_from_arg_matches(matches)
    }
}

impl Subcommand for Command {
    fn augment_subcommands(program: clap::Command) -> clap::Command {
        Commands::augment_subcommands(program)
    }

    fn augment_subcommands_for_update(program: clap::Command) -> clap::Command {
        Commands::augment_subcommands_for_update(program)
    }

    fn has_subcommand(name: &str) -> bool {
        Commands::has_subcommand(name)
    }
}

fn completions(shell: Shell, mut program: clap::Command) -> Result<ExitCode> {
    // The generator panics if it cannot write, so it is not given standard output.
    let (name, mut script) = (program.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut program, name, &mut script);
    report::print(&script).map(|()| ExitCode::SUCCESS)
}

trait Run {
    async fn run(self, client: &Client) -> Result<Report>;
}

// A command, with the flags that all of them take. A doc comment here would become the help of each.
#[derive(Args)]
struct Invocation<C: Args> {
    #[command(flatten)]
    command: C,
    /// Print for people, or for programs
    #[arg(long, global = true, value_enum, default_value_t, ignore_case = true, display_order = 100)]
    #[arg(help_heading = None)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl<C: Args + Run> Invocation<C> {
    fn run(self) -> Result<ExitCode> {
        let client = Client::new(self.connection, |name| std::env::var(name).ok())?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(Error::io("cannot start"))?;
        let report = runtime.block_on(self.command.run(&client));
        // A lookup of a name that has timed out may still hold a thread.
        runtime.shutdown_background();
        report?.print(self.format)
    }
}

#[derive(Args)]
#[command(arg_required_else_help = true)]
struct Group<C: Subcommand> {
    #[command(subcommand)]
    command: C,
}

impl<C: Subcommand + Run> Run for Group<C> {
    async fn run(self, client: &Client) -> Result<Report> {
        self.command.run(client).await
    }
}

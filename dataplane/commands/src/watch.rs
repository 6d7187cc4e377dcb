//! `watch`.

use std::{ffi::OsString, future::pending, process::Stdio};

use serde_json::{Map, Value};
use tokio::io::AsyncWriteExt;

use crate::{
    Client, Error, Report, Result, Run,
    agent::EventId,
    args::boolean,
    child::{Child, Shell, Signals},
    client::{Changes, Reply, Request},
    kv::without_root,
};

const EXAMPLES: &str = "\
The handler gets the answer as JSON on its standard input, and the index in $CONSUL_INDEX.

Examples:
  dataplane watch --type service --service web --passingonly=true
  dataplane watch --type keyprefix --prefix app/ ./reconfigure.sh";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Watch {
    /// The program to run with each new answer; without one, the answer is printed once
    #[arg(trailing_var_arg = true)]
    handler: Vec<OsString>,
    /// What to watch
    #[arg(long = "type", value_name = "TYPE")]
    kind: Kind,
    /// For `key`: the key
    #[arg(long, required_if_eq("kind", "key"))]
    key: Option<String>,
    /// For `keyprefix`: what the keys start with
    #[arg(long, required_if_eq("kind", "keyprefix"))]
    prefix: Option<String>,
    /// For `service` and `checks`: the service
    #[arg(long, value_name = "NAME", required_if_eq("kind", "service"))]
    service: Option<String>,
    /// For `service`: only instances with this tag; may be repeated
    #[arg(long)]
    tag: Vec<String>,
    /// For `service`: only instances whose checks all pass
    #[arg(long, value_name = "BOOL", value_parser = boolean)]
    passingonly: Option<bool>,
    /// For `checks`: only those in this state
    #[arg(long, conflicts_with = "service", value_parser = ["any", "passing", "warning", "critical"])]
    state: Option<String>,
    /// For `event`: only events with this name
    #[arg(long)]
    name: Option<String>,
    /// For `services`, `nodes`, `service` and `checks`: only those that match
    #[arg(long, value_name = "EXPRESSION")]
    filter: Option<String>,
    #[command(flatten)]
    shell: Shell,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Key,
    Keyprefix,
    Services,
    Nodes,
    Service,
    Checks,
    Event,
}

impl Run for Watch {
    async fn run(mut self, client: &Client) -> Result<Report> {
        let query = self.take_query(client)?;
        if self.handler.is_empty() {
            return Ok(Report::document(&self.kind.input(&query.send().await?, None)?, "    "));
        }
        match self.follow(Changes::new(query, u32::MAX)).await {
            Ok(()) | Err(Error::Interrupted) => Ok(Report::default()),
            Err(error) => Err(error),
        }
    }
}

impl Watch {
    /// Takes the flags that suit the type, and refuses any that is left.
    fn take_query<'a>(&mut self, client: &'a Client) -> Result<Request<'a>> {
        let kv = |key: Option<String>| client.get("kv").name(without_root(&key.unwrap_or_default()));
        let query = match self.kind {
            Kind::Key => kv(self.key.take()),
            Kind::Keyprefix => kv(self.prefix.take()).switch("recurse", true),
            Kind::Services => client.get("catalog/services").params("filter", self.filter.take()),
            Kind::Nodes => client.get("catalog/nodes").params("filter", self.filter.take()),
            Kind::Service => client
                .get("health/service")
                .name(&self.service.take().unwrap_or_default())
                .params("tag", self.tag.drain(..))
                .switch("passing", self.passingonly.take() == Some(true))
                .params("filter", self.filter.take()),
            Kind::Checks => match self.service.take() {
                Some(service) => client.get("health/checks").name(&service),
                None => client.get("health/state").name(self.state.take().as_deref().unwrap_or("any")),
            }
            .params("filter", self.filter.take()),
            Kind::Event => client.get("event/list").params("name", self.name.take()),
        };
        let left = [
            ("key", self.key.is_some()),
            ("prefix", self.prefix.is_some()),
            ("service", self.service.is_some()),
            ("tag", !self.tag.is_empty()),
            ("passingonly", self.passingonly.is_some()),
            ("state", self.state.is_some()),
            ("name", self.name.is_some()),
            ("filter", self.filter.is_some()),
        ];
        match left.into_iter().find(|(_, is_left)| *is_left) {
            Some((flag, _)) => Err(Error::Invalid(format!("--{flag} does not go with this --type: see --help"))),
            None => Ok(query),
        }
    }

    /// Runs the handler with each answer, one at a time, until it fails or a signal comes.
    async fn follow(&self, mut changes: Changes<'_>) -> Result<()> {
        let (mut signals, mut earlier) = (Signals::install()?, None);
        loop {
            let reply = signals.or_stop(changes.next()).await?;
            let input = self.kind.input(&reply, earlier.as_ref())?;
            // A list of events also changes when its oldest is dropped.
            if earlier.is_some() && matches!(self.kind, Kind::Event) && input.get(0).is_none() {
                continue;
            }
            let mut command = self.shell.command(&self.handler);
            let mut child = Child::spawn(command.env("CONSUL_INDEX", reply.index().to_string()).stdin(Stdio::piped()))?;
            if let Some(mut stdin) = child.take_stdin() {
                // A handler need not read its input.
                tokio::spawn(async move { stdin.write_all(format!("{input}\n").as_bytes()).await });
            }
            let end = child.wait(&mut signals, pending()).await?;
            if end.was_stopped {
                return Ok(());
            } else if !end.status.success() {
                return Err(Error::Refused(format!("the handler failed, with {}", end.status)));
            }
            earlier = Some(reply);
        }
    }
}

impl Kind {
    /// An answer as Consul's handlers expect it.
    fn input(self, reply: &Reply, earlier: Option<&Reply>) -> Result<Value> {
        let entries = || -> Result<Option<Vec<Value>>> {
            let with_session = |mut entry: Map<String, Value>| {
                entry.entry("Session").or_insert("".into());
                entry.into()
            };
            Ok(reply.json::<Option<Vec<_>>>()?.map(|entries| entries.into_iter().map(with_session).collect()))
        };
        Ok(match (self, earlier) {
            (Self::Key, _) => entries()?.and_then(|mut entries| entries.pop()).into(),
            (Self::Keyprefix, _) => entries()?.into(),
            (Self::Event, Some(earlier)) => {
                let (seen, ids): (Vec<EventId>, Vec<EventId>) = (earlier.all()?, reply.all()?);
                let events = reply.all::<Vec<Value>>()?.into_iter().zip(ids);
                events.filter(|(_, id)| !seen.contains(id)).map(|(event, _)| event).collect()
            }
            _ => reply.json()?,
        })
    }
}

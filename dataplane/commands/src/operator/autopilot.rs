//! `operator autopilot`.

use std::{collections::BTreeMap, time::Duration};

use legation_hcl::{format_duration, parse_duration};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{Client, Error, Report, Result, Run, args::boolean, text};

const CONFIGURATION: &str = "operator/autopilot/configuration";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show autopilot's settings
    GetConfig,
    /// Change some of autopilot's settings
    SetConfig(Settings),
    /// Show each server's health, and how many may fail
    State,
}

impl Run for Command {
    async fn run(self, client: &Client) -> Result<Report> {
        match self {
            Self::GetConfig => show_settings(client).await,
            Self::SetConfig(settings) => settings.run(client).await,
            Self::State => show_state(client).await,
        }
    }
}

async fn show_settings(client: &Client) -> Result<Report> {
    let mut settings: Map<String, Value> = client.get(CONFIGURATION).send().await?.json()?;
    let json = settings.clone().into();
    settings.retain(|name, _| !name.ends_with("Index"));
    let line = |(name, value): (String, Value)| match value {
        Value::String(text) => format!("{name} = {text}"),
        value => format!("{name} = {value}"),
    };
    Ok(Report::new(text::lines(settings.into_iter().map(line)), json))
}

#[derive(clap::Args)]
pub(crate) struct Settings {
    /// Remove failed servers, as long as a quorum remains
    #[arg(long, value_name = "BOOL", value_parser = boolean, num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    cleanup_dead_servers: Option<bool>,
    /// A server that has not heard from the leader for this long is unhealthy
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    last_contact_threshold: Option<Duration>,
    /// A server that is more entries than this behind the leader is unhealthy
    #[arg(long, value_name = "ENTRIES")]
    max_trailing_logs: Option<u64>,
    /// Never remove failed servers to fewer than this
    #[arg(long, value_name = "SERVERS")]
    min_quorum: Option<u32>,
    /// How long a new server must be healthy before it votes
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    server_stabilization_time: Option<Duration>,
}

impl Run for Settings {
    async fn run(self, client: &Client) -> Result<Report> {
        let duration = |duration: Option<Duration>| duration.map(format_duration).map(Value::from);
        let changes = [
            ("CleanupDeadServers", self.cleanup_dead_servers.map(Value::from)),
            ("LastContactThreshold", duration(self.last_contact_threshold)),
            ("MaxTrailingLogs", self.max_trailing_logs.map(Value::from)),
            ("MinQuorum", self.min_quorum.map(Value::from)),
            ("ServerStabilizationTime", duration(self.server_stabilization_time)),
        ];
        let mut settings: Map<String, Value> = client.get(CONFIGURATION).send().await?.json()?;
        settings.extend(changes.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
        let request = client.put(CONFIGURATION).params("cas", settings.get("ModifyIndex"));
        if !request.json(&settings).send().await?.json::<bool>()? {
            return Err(Error::Refused("someone else changed the settings meanwhile: run this again".into()));
        }
        Ok(Report::line("Changed autopilot's settings", json!({"Success": true})))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct State {
    healthy: bool,
    failure_tolerance: u32,
    servers: BTreeMap<String, Server>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Server {
    name: String,
    address: String,
    status: String,
    node_status: String,
    healthy: bool,
    version: String,
    last_contact: Option<String>,
    last_index: u64,
}

async fn show_state(client: &Client) -> Result<Report> {
    let reply = client.get("operator/autopilot/state").send().await?;
    let State { healthy, failure_tolerance, servers } = reply.json()?;
    let row = |Server { name, address, status, node_status, healthy, version, last_contact, last_index }| {
        let last_contact = last_contact.unwrap_or("never".into());
        [name, address, status, node_status, healthy.to_string(), version, last_contact, last_index.to_string()]
    };
    let mut rows: Vec<_> = servers.into_values().map(row).collect();
    rows.sort();
    let summary = text::fields([("Healthy:", &healthy as _), ("Failure Tolerance:", &failure_tolerance as _)]);
    let header = ["Node", "Address", "Role", "Status", "Healthy", "Version", "LastContact", "LastIndex"];
    Ok(Report::new(format!("{summary}\n{}", text::table(&header, rows)), reply.json()?))
}

//! The commands that are one request to `/v1/agent` or `/v1/event`.

use std::{collections::BTreeMap, ffi::OsString, os::unix::ffi::OsStringExt};

use serde::Deserialize;
use serde_json::json;

use crate::{Client, Report, Result, Run, text};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  dataplane maint --enable --service web --reason 'new disk'\n  \
                        dataplane maint --disable --service web")]
#[command(group(clap::ArgGroup::new("change").args(["enable", "disable"])))]
pub(crate) struct Maintenance {
    /// Begin maintenance
    #[arg(long)]
    enable: bool,
    /// End maintenance
    #[arg(long)]
    disable: bool,
    /// The service that it is for [default: the whole node]
    #[arg(long, value_name = "ID", requires = "change")]
    service: Option<String>,
    /// Why, for other operators to read
    #[arg(long, value_name = "TEXT", requires = "change", conflicts_with = "disable")]
    reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Check {
    node: String,
    #[serde(rename = "ServiceID")]
    service_id: String,
    notes: String,
}

impl Run for Maintenance {
    async fn run(self, client: &Client) -> Result<Report> {
        if !self.enable && !self.disable {
            return list_maintenance(client).await;
        }
        let (request, subject) = match &self.service {
            Some(id) => (client.put("agent/service/maintenance").name(id), format!("The service {id}")),
            None => (client.put("agent/maintenance"), "The node".into()),
        };
        request.param("enable", self.enable).params("reason", &self.reason).send().await?;
        let line = format!("{subject} is {} maintenance", if self.enable { "in" } else { "out of" });
        Ok(Report::line(line, json!({"ServiceID": self.service, "Maintenance": self.enable})))
    }
}

async fn list_maintenance(client: &Client) -> Result<Report> {
    let mut checks: BTreeMap<String, Check> = client.get("agent/checks").send().await?.all()?;
    checks.retain(|id, _| id == "_node_maintenance" || id.starts_with("_service_maintenance:"));
    let row = |check: &Check| match check.service_id.as_str() {
        "" => ["node", &check.node, &check.notes].map(String::from),
        id => ["service", id, &check.notes].map(String::from),
    };
    let rows: Vec<_> = checks.values().map(row).collect();
    let json = rows.iter().map(|[kind, name, reason]| json!({"Type": kind, "Name": name, "Reason": reason})).collect();
    Ok(Report::new(text::table(&["Type", "Name", "Reason"], rows), json))
}

#[derive(clap::Args)]
pub(crate) struct Info;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Description {
    stats: BTreeMap<String, BTreeMap<String, String>>,
}

impl Run for Info {
    async fn run(self, client: &Client) -> Result<Report> {
        let Description { stats } = client.get("agent/self").send().await?.json()?;
        let mut shown = String::new();
        for (section, counters) in &stats {
            shown += &text::lines([format!("{section}:")]);
            shown.extend(
                counters.iter().map(|(name, value)| format!("\t{}", text::lines([format!("{name} = {value}")]))),
            );
        }
        Ok(Report::new(shown, json!(stats)))
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  dataplane event --name deploy --service '^web$' v42")]
pub(crate) struct Event {
    /// What watchers receive with the event
    payload: Option<OsString>,
    /// The event's name
    #[arg(long)]
    name: String,
    /// Only for nodes whose name matches
    #[arg(long, value_name = "REGEX")]
    node: Option<String>,
    /// Only for nodes with a service whose name matches
    #[arg(long, value_name = "REGEX")]
    service: Option<String>,
    /// Only where that service has a tag that matches
    #[arg(long, value_name = "REGEX", requires = "service")]
    tag: Option<String>,
}

/// What tells one event from another.
#[derive(Deserialize, PartialEq)]
pub(crate) struct EventId {
    #[serde(rename = "ID")]
    id: String,
}

impl Run for Event {
    async fn run(self, client: &Client) -> Result<Report> {
        let request = client.put("event/fire").name(&self.name).body(self.payload.unwrap_or_default().into_vec());
        let reply = request.params("node", self.node).params("service", self.service).params("tag", self.tag);
        let reply = reply.send().await?;
        Ok(Report::line(format_args!("Event ID: {}", reply.json::<EventId>()?.id), reply.json()?))
    }
}

#[derive(clap::Args)]
pub(crate) struct Reload;

impl Run for Reload {
    async fn run(self, client: &Client) -> Result<Report> {
        client.put("agent/reload").send().await?;
        Ok(Report::line("Reloaded the configuration", json!({"Success": true})))
    }
}

#[derive(clap::Args)]
pub(crate) struct Leave;

impl Run for Leave {
    async fn run(self, client: &Client) -> Result<Report> {
        client.put("agent/leave").send().await?;
        Ok(Report::line("The dataplane is leaving", json!({"Success": true})))
    }
}

#[derive(clap::Args)]
pub(crate) struct ForceLeave {
    /// The node's name
    node: String,
    /// Drop it from the list of members too
    #[arg(long)]
    prune: bool,
    /// Only from the servers of other datacenters
    #[arg(long, hide = true)]
    wan: bool,
}

impl Run for ForceLeave {
    async fn run(self, client: &Client) -> Result<Report> {
        let Self { node, prune, wan } = self;
        client.put("agent/force-leave").name(&node).switch("prune", prune).switch("wan", wan).send().await?;
        Ok(Report::line(format_args!("Asked for {node} to be removed"), json!({"Node": node})))
    }
}

//! `peering`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Client, Report, Result, Run, args::key_and_value, data::Data, text};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make the token with which another cluster peers with this one. It works once
    #[command(after_help = "Example:\n  dataplane peering generate-token --name west > west.token")]
    GenerateToken {
        #[command(flatten)]
        peer: Described,
        /// Where the other cluster reaches these servers, if not at their own addresses; may be repeated
        #[arg(long, value_name = "HOST:PORT", value_delimiter = ',')]
        server_external_addresses: Vec<String>,
    },
    /// Peer with the cluster that made a token
    #[command(after_help = "Example:\n  dataplane peering establish --name east --peering-token @west.token")]
    Establish {
        #[command(flatten)]
        peer: Described,
        /// The token, @FILE, or - for standard input
        #[arg(long, value_name = "TOKEN", allow_hyphen_values = true)]
        peering_token: Data,
    },
    /// Show a peering
    Read(Named),
    /// List the peerings
    List,
    /// List the services that are exported to a peer
    ExportedServices(Named),
    /// End a peering, and remove all that it imported
    Delete(Named),
}

#[derive(clap::Args)]
pub(crate) struct Named {
    /// What this cluster calls the other
    #[arg(long)]
    name: String,
}

#[derive(clap::Args)]
pub(crate) struct Described {
    #[command(flatten)]
    named: Named,
    /// Metadata; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    meta: Vec<(String, String)>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct Peering {
    name: String,
    #[serde(rename = "ID")]
    id: String,
    state: String,
    meta: BTreeMap<String, String>,
    peer_server_addresses: Vec<String>,
    stream_status: StreamStatus,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct StreamStatus {
    imported_services: Vec<String>,
    exported_services: Vec<String>,
    last_heartbeat: Option<String>,
}

impl Run for Command {
    async fn run(self, client: &Client) -> Result<Report> {
        let read = async |name: &str| client.get("peering").name(name).send().await?.found()?.json::<Value>();
        let done = |what: String| Report::line(what, json!({"Success": true}));
        match self {
            Self::GenerateToken { peer, server_external_addresses } => {
                let body = peer.body_with("ServerExternalAddresses", server_external_addresses.into());
                let reply: Value = client.post("peering/token").json(&body).send().await?.json()?;
                Ok(Report::line(reply["PeeringToken"].as_str().unwrap_or_default(), reply.clone()))
            }
            Self::Establish { peer, peering_token } => {
                client
                    .post("peering/establish")
                    .json(&peer.body_with("PeeringToken", peering_token.text()?.into()))
                    .send()
                    .await?;
                Ok(done(format!("Established the peering {:?}", peer.named.name)))
            }
            Self::Read(Named { name }) => described(read(&name).await?),
            Self::List => listed(client.get("peerings").send().await?.json()?),
            Self::ExportedServices(Named { name }) => {
                let services = Peering::deserialize(read(&name).await?)?.stream_status.exported_services;
                Ok(Report::new(text::lines(&services), json!(services)).if_empty("None is exported to it."))
            }
            Self::Delete(Named { name }) => {
                client.delete("peering").name(&name).send().await?;
                Ok(done(format!("Deleted the peering {name:?}")))
            }
        }
    }
}

impl Described {
    fn body_with(&self, key: &str, value: Value) -> Value {
        json!({"PeerName": self.named.name, "Meta": BTreeMap::from_iter(self.meta.clone()), key: value})
    }
}

fn described(shown: Value) -> Result<Report> {
    let Peering { name, id, state, meta, peer_server_addresses, stream_status } = Peering::deserialize(&shown)?;
    let rows = [
        ("Name:", name),
        ("ID:", id),
        ("State:", state),
        ("Last Heard:", stream_status.last_heartbeat.unwrap_or_default()),
        ("Meta:", text::pairs(meta, ", ")),
        ("Peer Server Addresses:", peer_server_addresses.join(", ")),
        ("Imported Services:", stream_status.imported_services.len().to_string()),
        ("Exported Services:", stream_status.exported_services.len().to_string()),
    ];
    let rows = rows.into_iter().filter(|(_, value)| !value.is_empty()).map(|(label, value)| [label.into(), value]);
    Ok(Report::new(text::table(&[], rows), shown))
}

fn listed(all: Value) -> Result<Report> {
    let row = |Peering { name, state, meta, stream_status: traded, .. }| {
        let [imported, exported] = [traded.imported_services, traded.exported_services].map(|it| it.len().to_string());
        [name, state, imported, exported, text::pairs(meta, ", ")]
    };
    let rows = Vec::<Peering>::deserialize(&all)?.into_iter().map(row);
    Ok(Report::new(text::table(&["Name", "State", "Imported", "Exported", "Meta"], rows), all)
        .if_empty("There are none."))
}

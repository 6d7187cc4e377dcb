//! `services export` and `services exported-services`.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Client, Error, Report, Result, Run, text};

const KIND: &str = "exported-services";

#[derive(clap::Args)]
pub(crate) struct Export {
    /// The service, or * for every one of the namespace
    #[arg(long)]
    name: String,
    /// The peers that may find and call it
    #[arg(long, value_name = "PEER,...", value_delimiter = ',', required_unless_present = "consumer_partitions")]
    consumer_peers: Vec<String>,
    /// The partitions that may
    #[arg(long, value_name = "PARTITION,...", value_delimiter = ',')]
    consumer_partitions: Vec<String>,
}

impl Run for Export {
    async fn run(self, client: &Client) -> Result<Report> {
        let partition = client.scope("partition").unwrap_or("default");
        let stored = client.get("config").name(&format!("{KIND}/{partition}")).without("ns").send().await?;
        let mut entry = if stored.is_found() { stored.json()? } else { json!({"Kind": KIND, "Name": partition}) };
        self.add_to(&mut entry["Services"], client.scope("ns").unwrap_or("default"));
        let write = client.put("config").without("ns").param("cas", entry["ModifyIndex"].as_u64().unwrap_or(0));
        if !write.json(&entry).send().await?.json::<bool>()? {
            return Err(Error::Refused(format!("{KIND}/{partition} was changed meanwhile: run this again")));
        }
        Ok(Report::line(format!("Exported {}", self.name), json!({"Success": true})))
    }
}

impl Export {
    /// Keeps the consumers that the service has.
    fn add_to(&self, services: &mut Value, namespace: &str) {
        let mut all = services.as_array().cloned().unwrap_or_default();
        let is_it = |service: &Value| {
            let has = |key, wanted| service[key].as_str().unwrap_or("default").eq_ignore_ascii_case(wanted);
            has("Name", &self.name) && has("Namespace", namespace)
        };
        let place = all.iter().position(is_it).unwrap_or_else(|| {
            all.push(json!({"Name": self.name, "Namespace": namespace}));
            all.len() - 1
        });
        let mut consumers = all[place]["Consumers"].as_array().cloned().unwrap_or_default();
        let peers = self.consumer_peers.iter().map(|name| json!({"Peer": name}));
        for consumer in peers.chain(self.consumer_partitions.iter().map(|name| json!({"Partition": name}))) {
            if !consumers.contains(&consumer) {
                consumers.push(consumer);
            }
        }
        all[place]["Consumers"] = consumers.into();
        *services = all.into();
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct Exported {
    service: String,
    namespace: String,
    consumers: Consumers,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct Consumers {
    peers: Vec<String>,
    partitions: Vec<String>,
}

pub(super) async fn list(client: &Client) -> Result<Report> {
    let all: Value = client.get(KIND).send().await?.json()?;
    let row = |Exported { service, namespace, consumers }| {
        let namespace = if namespace.is_empty() { "default".into() } else { namespace };
        [service, namespace, consumers.peers.join(", "), consumers.partitions.join(", ")]
    };
    let rows = Vec::<Exported>::deserialize(&all)?.into_iter().map(row);
    Ok(Report::new(text::table(&["Service", "Namespace", "Peers", "Partitions"], rows), all)
        .if_empty("None is exported."))
}

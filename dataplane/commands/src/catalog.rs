//! `catalog`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Client, Report, Result, Run,
    args::key_and_value,
    client::{Request, or_default},
    text,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the datacenters
    Datacenters,
    /// List the nodes
    #[command(after_help = "Example:\n  dataplane catalog nodes --service web --detailed")]
    Nodes(Nodes),
    /// List the services
    Services(Services),
}

impl Run for Command {
    async fn run(self, client: &Client) -> Result<Report> {
        match self {
            Self::Datacenters => {
                let names: Vec<String> = client.get("catalog/datacenters").send().await?.all()?;
                Ok(Report::new(text::lines(&names), names.into()))
            }
            Self::Nodes(nodes) => nodes.run(client).await,
            Self::Services(services) => services.run(client).await,
        }
    }
}

#[derive(clap::Args)]
struct NodeMeta {
    /// Only on nodes that have this metadata; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    node_meta: Vec<(String, String)>,
}

impl NodeMeta {
    fn narrow<'a>(&self, request: Request<'a>) -> Request<'a> {
        request.params("node-meta", self.node_meta.iter().map(|(key, value)| format!("{key}:{value}")))
    }

    fn matches(&self, node: &Node) -> bool {
        self.node_meta.iter().all(|(key, value)| node.meta.get(key) == Some(value))
    }
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Node {
    node: String,
    #[serde(rename = "ID")]
    id: String,
    address: String,
    datacenter: String,
    #[serde(default, deserialize_with = "or_default")]
    tagged_addresses: BTreeMap<String, String>,
    #[serde(default, alias = "NodeMeta", deserialize_with = "or_default")]
    meta: BTreeMap<String, String>,
}

#[derive(clap::Args)]
pub(crate) struct Nodes {
    /// Only the nodes that have this service
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    #[command(flatten)]
    meta: NodeMeta,
    /// Only those that match, as in 'Meta.rack == "r1"'
    #[arg(long, value_name = "EXPRESSION")]
    filter: Option<String>,
    /// List the nearest to this node first; _agent is the dataplane's own
    #[arg(long, value_name = "NODE")]
    near: Option<String>,
    /// Show whole ids, tagged addresses and metadata
    #[arg(long)]
    detailed: bool,
}

impl Run for Nodes {
    async fn run(self, client: &Client) -> Result<Report> {
        let request = match &self.service {
            Some(service) => client.get("catalog/service").name(service),
            None => client.get("catalog/nodes"),
        };
        let request = self.meta.narrow(request).params("filter", &self.filter).params("near", &self.near);
        let mut nodes: Vec<Node> = request.send().await?.all()?;
        // A node may have several instances of the service.
        nodes.dedup_by(|a, b| a.node == b.node);

        let header = ["Node", "ID", "Address", "DC", "TaggedAddresses", "Meta"];
        let header = &header[..if self.detailed { 6 } else { 4 }];
        let row = |node: &Node| {
            let id = if self.detailed { &node.id } else { node.id.split('-').next().unwrap_or_default() };
            let (addresses, meta) = (text::pairs(&node.tagged_addresses, ", "), text::pairs(&node.meta, ", "));
            let cells = [&node.node, id, &node.address, &node.datacenter, &addresses, &meta];
            cells.into_iter().take(header.len()).map(String::from).collect::<Vec<_>>()
        };
        Ok(Report::new(text::table(header, nodes.iter().map(row)), json!(nodes)).if_empty("No node matches."))
    }
}

#[derive(clap::Args)]
pub(crate) struct Services {
    /// Only the services of this node
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    #[command(flatten)]
    meta: NodeMeta,
    /// Show each service's tags
    #[arg(long)]
    tags: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct NodeServices {
    node: Node,
    #[serde(deserialize_with = "or_default")]
    services: BTreeMap<String, Instance>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Instance {
    service: String,
    #[serde(default, deserialize_with = "or_default")]
    tags: Vec<String>,
}

type TagsByService = BTreeMap<String, BTreeSet<String>>;

impl Run for Services {
    async fn run(self, client: &Client) -> Result<Report> {
        let services: TagsByService = match &self.node {
            Some(node) => self.of_node(client, node).await?,
            None => self.meta.narrow(client.get("catalog/services")).send().await?.all()?,
        };
        let row = |(name, tags): (&String, &BTreeSet<String>)| {
            [name.clone(), tags.iter().filter(|_| self.tags).cloned().collect::<Vec<_>>().join(",")]
        };
        Ok(Report::new(text::table(&[], services.iter().map(row)), json!(services)).if_empty("No service matches."))
    }
}

impl Services {
    async fn of_node(&self, client: &Client, node: &str) -> Result<TagsByService> {
        let found: Option<NodeServices> = client.get("catalog/node").name(node).send().await?.json()?;
        let found = found.filter(|found| self.meta.matches(&found.node));
        let mut services = TagsByService::new();
        for instance in found.into_iter().flat_map(|found| found.services.into_values()) {
            services.entry(instance.service).or_default().extend(instance.tags);
        }
        Ok(services)
    }
}

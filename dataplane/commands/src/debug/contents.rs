//! What a bundle may hold.
//!
//! People put secrets in any free text: tags, metadata, a proxy's configuration, a check's URL or its output. So a key
//! is left out unless it is listed here, and one that a route gains later stays out.

use std::collections::BTreeSet;

use serde_json::Value;

use super::pretty;
use crate::{Client, Result};

/// For a route that has no free text.
const EVERY_KEY: &str = "*";

pub(super) struct Source {
    pub(super) file: &'static str,
    route: &'static str,
    /// Whether the answer is an object by id, which is kept as a list.
    is_by_id: bool,
    reach: Reach,
    /// The keys that are kept, at any depth.
    keys: &'static str,
}

/// What a route is asked about.
enum Reach {
    /// It knows nothing of namespaces.
    Whole,
    EveryNamespace,
    /// This node alone, or the question would go to every dataplane. It takes one namespace at a time.
    OwnProxies,
}

const fn source(file: &'static str, route: &'static str, keys: &'static str) -> Source {
    Source { file, route, is_by_id: false, reach: Reach::Whole, keys }
}

const fn by_id(file: &'static str, route: &'static str, keys: &'static str) -> Source {
    Source { is_by_id: true, reach: Reach::EveryNamespace, ..source(file, route, keys) }
}

pub(super) const SOURCES: &[Source] = &[
    source(
        "agent.json",
        "agent/self",
        "Config Datacenter PrimaryDatacenter NodeName NodeID Partition Stats build version os arch consul acl
         known_servers known_leader leader_addr linked_server",
    ),
    source("members.json", "agent/members", "Name Addr Port Status Tags role dc build"),
    by_id(
        "services.json",
        "agent/services",
        "ID Service Kind Namespace Address Port Weights Passing Warning Connect Native Proxy Mode MeshGateway
         DestinationServiceName LocalServiceAddress LocalServicePort Upstreams DestinationType DestinationName
         DestinationNamespace DestinationPartition DestinationPeer Datacenter LocalBindAddress LocalBindPort",
    ),
    by_id("checks.json", "agent/checks", "CheckID ServiceID Namespace Type Status Interval Timeout"),
    source("servers.json", "operator/autopilot/state", EVERY_KEY),
    Source {
        reach: Reach::OwnProxies,
        ..source("proxies.json", "mesh/proxies", "ID Service Namespace State Lag LastRejection Time")
    },
    source(
        "roots.json",
        "agent/connect/ca/roots",
        "ActiveRootID TrustDomain Roots ID Active NotBefore NotAfter PrivateKeyType PrivateKeyBits",
    ),
    Source {
        reach: Reach::EveryNamespace,
        ..source(
            "timeline.json",
            "timeline",
            "Index Time Kind Node ServiceName ServiceID CheckID EntryKind Name Namespace From To",
        )
    },
];

impl Source {
    pub(super) async fn fetch(&self, client: &Client) -> Result<Vec<u8>> {
        let answer = match self.reach {
            Reach::Whole => ask(client, self.route, &[]).await?,
            Reach::EveryNamespace => ask(client, self.route, &[("ns", "*")]).await?,
            Reach::OwnProxies => ask_of_own_proxies(client, self.route).await?,
        };
        Ok(pretty(&self.sift(answer)))
    }

    fn sift(&self, answer: Value) -> Value {
        match answer {
            Value::Object(items) if self.is_by_id => self.kept(items.into_values().collect()),
            answer => self.kept(answer),
        }
    }

    fn kept(&self, value: Value) -> Value {
        let is_listed = |key: &str| self.keys.split_whitespace().any(|listed| listed == key || listed == EVERY_KEY);
        match value {
            Value::Array(items) => items.into_iter().map(|item| self.kept(item)).collect(),
            Value::Object(pairs) => {
                pairs.into_iter().filter(|(key, _)| is_listed(key)).map(|(key, it)| (key, self.kept(it))).collect()
            }
            plain => plain,
        }
    }
}

/// A stale read is one that can be answered without a leader.
async fn ask(client: &Client, route: &str, params: &[(&str, &str)]) -> Result<Value> {
    let request = client.get(route).switch("stale", true).without("ns");
    params.iter().fold(request, |request, (name, value)| request.param(name, value)).send().await?.json()
}

async fn ask_of_own_proxies(client: &Client, route: &str) -> Result<Value> {
    let agent = ask(client, "agent/self", &[]).await?;
    let services = ask(client, "agent/services", &[("ns", "*")]).await?;
    let node = agent["Config"]["NodeName"].as_str().unwrap_or_default();
    let services = services.as_object().into_iter().flat_map(|by_id| by_id.values());
    let mut proxies = Vec::new();
    for namespace in BTreeSet::from_iter(services.map(|service| service["Namespace"].as_str().unwrap_or_default())) {
        let answer = ask(client, route, &[("node", node), ("ns", namespace)]).await?;
        proxies.extend(answer.as_array().into_iter().flatten().cloned());
    }
    Ok(proxies.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_listed_key_is_not_kept_inside_one_that_is_not() {
        let answer = json!({"a": {"ID": "a", "Meta": {"ID": "hush"}, "Proxy": [{"ID": 1, "Config": "hush"}]}});
        assert_eq!(by_id("", "", "ID Proxy").sift(answer), json!([{"ID": "a", "Proxy": [{"ID": 1}]}]));
    }
}

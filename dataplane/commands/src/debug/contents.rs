//! What a bundle may hold.
//!
//! People put secrets in any free text: tags, metadata, a proxy's configuration, a check's URL or its output. So a key
//! is left out unless it is listed here, and one that a route gains later stays out.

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
    /// Whether it is asked about this node alone, since the question would otherwise go to every dataplane.
    is_of_node: bool,
    /// The keys that are kept, at any depth.
    keys: &'static str,
}

const fn source(file: &'static str, route: &'static str, keys: &'static str) -> Source {
    Source { file, route, is_by_id: false, is_of_node: false, keys }
}

const fn by_id(file: &'static str, route: &'static str, keys: &'static str) -> Source {
    Source { is_by_id: true, ..source(file, route, keys) }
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
        is_of_node: true,
        ..source("proxies.json", "mesh/proxies", "ID Service Namespace State Lag LastRejection Time")
    },
    source(
        "roots.json",
        "agent/connect/ca/roots",
        "ActiveRootID TrustDomain Roots ID Active NotBefore NotAfter PrivateKeyType PrivateKeyBits",
    ),
    source(
        "timeline.json",
        "timeline",
        "Index Time Kind Node ServiceName ServiceID CheckID EntryKind Name Namespace From To",
    ),
];

impl Source {
    /// A stale read is one that can be answered without a leader.
    pub(super) async fn fetch(&self, client: &Client) -> Result<Vec<u8>> {
        let mut request = client.get(self.route).switch("stale", true);
        if self.is_of_node {
            let agent: Value = client.get("agent/self").send().await?.json()?;
            request = request.params("node", agent["Config"]["NodeName"].as_str());
        }
        Ok(pretty(&self.sift(request.send().await?.json()?)))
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

/// Envoy's own lines, and its reasons for a rejection, may quote requests and a proxy's configuration.
pub(super) fn is_own_line(line: &[u8]) -> bool {
    serde_json::from_slice(line).is_ok_and(|entry: Value| {
        let quotes_envoy = entry["message"].as_str().is_some_and(|message| message.contains("Envoy rejected"));
        entry["target"] != "envoy" && !quotes_envoy
    })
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

    #[test]
    fn what_envoy_says_and_a_line_that_was_cut_are_left_out() {
        let lines = [
            r#"{"target": "legation_uplink", "message": "linked"}"#,
            r#"{"target": "envoy", "message": "GET /?key=hush"}"#,
            r#"{"target": "legation_xds", "message": "Envoy rejected the listener: hush"}"#,
            r#"{"message": "hush", "targ"#,
        ];
        assert_eq!(lines.map(|line| is_own_line(line.as_bytes())), [true, false, false, false]);
    }
}

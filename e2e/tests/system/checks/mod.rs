//! Every kind of check, from its definition to the catalog.

mod anti_entropy;
mod container;
mod docker;
mod http2;
mod network;
mod output;
mod restarts;
mod scripts;
pub(crate) mod systemd;

use legation_e2e::{Cluster, Launch, Node, Reply, Site, eventually_eq};
use serde_json::{Value, json};

/// One server, and one dataplane whose config file is `checks.hcl`.
struct Bench {
    edge: Node,
    cluster: Cluster,
}

impl Bench {
    fn start(config: &str) -> Self {
        Self::start_with(config, |_, edge| edge)
    }

    fn start_with(config: &str, adjust: impl FnOnce(&Site, Launch) -> Launch) -> Self {
        let cluster = Cluster::start(1);
        let launch = cluster.dataplane().flag("--config-file", cluster.site.write("checks.hcl", config));
        Self { edge: adjust(&cluster.site, launch).start(), cluster }
    }

    /// Sends a check that is probed every second, with a timeout that a busy machine does not reach.
    fn try_register(&self, id: &str, mut check: Value) -> Reply {
        for (key, value) in [("Name", id), ("Interval", "1s"), ("Timeout", "50s")] {
            check.as_object_mut().unwrap().entry(key).or_insert(json!(value));
        }
        self.edge.http().put("/v1/agent/check/register", check)
    }

    #[track_caller]
    fn register(&self, id: &str, check: Value) {
        assert_eq!(self.try_register(id, check).ok().header("warning"), None);
    }

    /// A check as the dataplane has it.
    fn local(&self, id: &str) -> Value {
        self.edge.http().get("/v1/agent/checks").json()[id].take()
    }

    /// A check as the catalog has it, or null.
    fn listed(&self, id: &str) -> Value {
        let checks = self.edge.http().get("/v1/health/node/node1").json();
        checks.as_array().unwrap().iter().find(|check| check["CheckID"] == id).cloned().unwrap_or_default()
    }

    /// Waits until the catalog lists a check of this type and status, whose latest output holds `words`.
    #[track_caller]
    fn expect(&self, id: &str, kind: &str, status: &str, words: &str) {
        let seen = || {
            let (listed, local) = (self.listed(id), self.local(id));
            let output = local["Output"].as_str().unwrap_or_default();
            json!([listed["Type"], listed["Status"], if output.contains(words) { words } else { output }])
        };
        eventually_eq(id, seen, json!([kind, status, words]));
    }

    #[track_caller]
    fn reload(&self, config: &str) {
        self.cluster.site.write("checks.hcl", config);
        assert_eq!(self.edge.http().put("/v1/agent/reload", "").ok().header("warning"), None);
    }
}

//! `dataplane import`, from a real Consul.

mod acl;
mod data;
mod intentions;
mod refusals;

use std::sync::atomic::{AtomicUsize, Ordering};

use legation_e2e::{Cluster, Http, Launch, Node, binary, consul, eventually, port};
use serde_json::{Value, json};

/// Consul takes any text for its first token.
const ROOT: &str = "root";

/// A Consul, and a cluster to move to.
struct Move {
    /// With a management token, as `legation` is.
    consul: Http,
    legation: Http,
    agent: Node,
    edge: Node,
    cluster: Cluster,
    runs: AtomicUsize,
}

impl Move {
    fn without_acls() -> Self {
        Self::start(Cluster::start(1), Value::Null)
    }

    fn with_acls() -> Self {
        let tokens = json!({"master": ROOT, "agent": ROOT});
        Self::start(Cluster::secure(1), json!({"enabled": true, "default_policy": "deny", "tokens": tokens}))
    }

    fn start(cluster: Cluster, acl: Value) -> Self {
        let launch = Launch::new(&cluster.site, "consul", consul());
        let mut settings = json!({
            "node_name": "old", "bind_addr": launch.ip(), "client_addr": launch.ip(), "log_level": "debug",
            "disable_update_check": true, "disable_coordinates": true, "ports": {"grpc": -1},
        });
        if !acl.is_null() {
            settings["acl"] = acl;
        }
        let file = cluster.site.write("consul.json", settings.to_string());
        let agent = launch.args(["agent", "-dev"]).flag("-config-file", file).spawn();
        let (consul, edge) = (agent.http().with_token(ROOT), cluster.dataplane().start());
        // These are the last things that a new Consul writes by itself.
        eventually("Consul's own node", || {
            let node = consul.try_json("/v1/catalog/node/old").unwrap_or_default();
            node["Node"]["TaggedAddresses"].is_object() && node["Services"]["consul"].is_object()
        });
        // A server turns today's ACL routes on once it has seen that the others have them.
        eventually("Consul's ACLs", || settings["acl"].is_null() || consul.try_json("/v1/acl/policies").is_some());
        let legation = edge.http().with_token(&cluster.admin_token());
        Self { consul, legation, agent, edge, cluster, runs: 0.into() }
    }

    /// The command, with more words that spaces separate.
    fn command(&self, words: &str) -> Launch {
        let name = format!("import{}", self.runs.fetch_add(1, Ordering::Relaxed));
        Launch::new(&self.cluster.site, &name, binary("dataplane"))
            .args(["import", "--from", &format!("http://{}", self.agent.at(port::HTTP))])
            .args(words.split_whitespace())
            .env("CONSUL_HTTP_ADDR", self.edge.at(port::HTTP).to_string())
            .env("CONSUL_HTTP_TOKEN", self.cluster.admin_token())
            .env("FROM_CONSUL_HTTP_TOKEN", ROOT)
    }

    #[track_caller]
    fn import(&self, words: &str) -> Outcome {
        Outcome::of(self.command(words))
    }
}

/// An import's report.
#[derive(Debug)]
struct Outcome(Value);

impl Outcome {
    #[track_caller]
    fn of(command: Launch) -> Self {
        let exit = command.args(["--format", "json"]).run();
        let outcome = Self(serde_json::from_str(&exit.output).unwrap_or_else(|_| panic!("{}", exit.log)));
        assert_eq!(exit.code, Some(if outcome.remarks("NotCarried").is_empty() { 0 } else { 2 }), "{outcome:?}");
        outcome
    }

    /// Each kind of which some were new or overwritten, with how many.
    fn written(&self) -> Vec<String> {
        let line = |kind: &Value| {
            let count = kind["New"].as_u64().unwrap() as usize + kind["Overwritten"].as_array().unwrap().len();
            (count > 0).then(|| format!("{count} {}", kind["Kind"].as_str().unwrap()))
        };
        self.0["Kinds"].as_array().unwrap().iter().filter_map(line).collect()
    }

    fn tally(&self, kind: &str) -> &Value {
        self.0["Kinds"].as_array().unwrap().iter().find(|tally| tally["Kind"] == kind).unwrap()
    }

    fn remarks(&self, list: &str) -> Vec<String> {
        let line = |remark: &Value| {
            let [kind, name, reason] = ["Kind", "Name", "Reason"].map(|key| remark[key].as_str().unwrap());
            format!("{kind} {name}: {reason}")
        };
        self.0[list].as_array().unwrap().iter().map(line).collect()
    }

    /// Checks that a list has just these remarks, by how each starts.
    #[track_caller]
    fn lists(&self, list: &str, starts: &[&str]) {
        let remarks = self.remarks(list);
        let fits = remarks.len() == starts.len() && remarks.iter().zip(starts).all(|(it, start)| it.starts_with(start));
        assert!(fits, "{list}: {remarks:#?}");
    }
}

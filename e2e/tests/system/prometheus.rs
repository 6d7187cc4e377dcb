//! Prometheus, as a client of the API.

use std::net::SocketAddr;

use legation_e2e::{Cluster, Http, Launch, Node, eventually_eq, port, prometheus};
use serde_json::{Value, json};

const PROMETHEUS_PORT: u16 = 9090;

/// Registers a dataplane's own API as a service, so that there is something to scrape.
fn register(edge: &Node, id: &str, tag: &str) {
    let check = json!({"TTL": "1h", "Status": "passing"});
    let service = json!({"ID": id, "Name": id, "Port": port::HTTP, "Tags": [tag], "Check": check});
    edge.http().put("/v1/agent/service/register", service).ok();
}

/// What `read` makes of each item of a list in Prometheus's API, sorted. It is empty until Prometheus is up.
fn listed(api: &Http, path: &str, list: &str, read: impl Fn(&Value) -> String) -> Vec<String> {
    let reply = api.try_json(path).unwrap_or_default();
    let mut items: Vec<_> = reply["data"][list].as_array().into_iter().flatten().map(read).collect();
    items.sort();
    items.iter().map(|item| item.replace('"', "")).collect()
}

#[test]
#[ignore = "needs Prometheus: e2e/run --all"]
fn prometheus_discovers_services_through_a_dataplane_and_scrapes_its_metrics() {
    let cluster = Cluster::start(1);
    let (one, two) = (cluster.dataplane().start(), cluster.dataplane().start());
    register(&one, "web", "metrics");
    register(&two, "db", "metrics");
    register(&two, "quiet", "other");

    let job = json!({
        "job_name": "found",
        "metrics_path": "/v1/agent/metrics",
        "consul_sd_configs": [{"server": one.at(port::HTTP).to_string(), "tags": ["metrics"], "refresh_interval": "1s"}],
        "relabel_configs": [
            {"source_labels": ["__meta_consul_health"], "regex": "passing", "action": "keep"},
            {"source_labels": ["__meta_consul_service", "__meta_consul_node", "__meta_consul_dc"], "target_label": "id"},
        ],
    });
    cluster
        .site
        .write("prometheus.yml", json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}).to_string());
    let launch = Launch::new(&cluster.site, "prometheus", prometheus());
    let address = SocketAddr::new(launch.ip(), PROMETHEUS_PORT);
    let (_prometheus, api) = (launch.flag("--web.listen-address", address.to_string()).spawn(), Http::new(address));

    let targets = || listed(&api, "/api/v1/targets", "activeTargets", |target| target["labels"]["id"].to_string());
    eventually_eq("the targets", targets, ["db;node2;dc1", "web;node1;dc1"]);
    let sample = |sample: &Value| format!("{} {}", sample["metric"]["id"], sample["value"][1]);
    let samples = || listed(&api, "/api/v1/query?query=legation_agent_services", "result", sample);
    eventually_eq("the samples", samples, ["db;node2;dc1 2", "web;node1;dc1 1"]);

    two.http().put("/v1/agent/check/fail/service:db", "").ok();
    register(&two, "api", "metrics");
    eventually_eq("the targets", targets, ["api;node2;dc1", "web;node1;dc1"]);
    assert!(api.get("/metrics").text().contains("\nprometheus_sd_consul_rpc_failures_total 0\n"));
}

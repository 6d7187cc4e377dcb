//! The cluster's members, and what a dataplane tells of itself.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use legation_e2e::{Cluster, Node, PATIENCE, eventually_eq, port};
use serde_json::{Value, json};

use super::{Api, assert_refused};

/// Each member as `name role status`.
fn members(edge: &Node) -> Vec<String> {
    let members = edge.http().get("/v1/agent/members?segment=_all").json();
    let line = |member: &Value| format!("{} {} {}", member["Name"], member["Tags"]["role"], member["Status"]);
    members.as_array().unwrap().iter().map(|member| line(member).replace('"', "")).collect()
}

#[test]
fn a_dataplane_is_a_member_until_it_leaves_or_is_forced_out() {
    let api = Api::start();
    api.register("external", json!({"Check": {"Name": "serfHealth", "Status": "passing"}}));
    let (leaving, dying) = (api.cluster.dataplane().start(), api.cluster.dataplane().start());
    let everyone = ["server1 consul 1", "node1 node 1", "node2 node 1", "node3 node 1"];
    eventually_eq("the members", || members(&api.edge), everyone);
    assert_eq!(api.get("/v1/agent/members")[1], api.get("/v1/agent/self")["Member"]);
    assert_eq!(api.get("/v1/agent/members")[2]["Tags"]["build"], api.get("/v1/agent/version")["HumanVersion"]);
    assert_eq!(api.column("/v1/agent/members?wan=1", "/Name"), ["server1.dc1"]);

    leaving.http().put("/v1/agent/leave", "").ok();
    assert!(api.get("/v1/catalog/node/node2").is_null());
    leaving.wait().ok();
    dying.kill();
    eventually_eq("the members", || members(&api.edge), ["server1 consul 1", "node1 node 1", "node3 node 4"]);

    api.http.put("/v1/agent/force-leave/NODE3?prune", "").ok();
    assert_eq!(members(&api.edge), everyone[..2]);
    assert_refused(&api.http.put("/v1/agent/force-leave/external", ""), 404, r#"no member is named "external""#);
    assert_refused(&api.http.put("/v1/agent/force-leave/server1", ""), 409, "is running");
    api.cluster.servers[0].kill();
    assert_eq!(members(&api.edge)[1], "node1 node 1");
}

#[test]
fn a_failed_server_is_listed_as_such_until_it_is_forced_out() {
    let cluster = Cluster::start(3);
    let edge = cluster.dataplane().start();
    edge.http().put("/v1/operator/autopilot/configuration", json!({"CleanupDeadServers": false})).ok();
    cluster.servers[2].kill();
    let standing = ["server1 consul 1", "server2 consul 1", "server3 consul 4", "node1 node 1"];
    eventually_eq("the members", || members(&edge), standing);
    eventually_eq("forcing it out", || edge.http().put("/v1/agent/force-leave/server3", "").status, 200);
    eventually_eq("the members", || members(&edge), ["server1 consul 1", "server2 consul 1", "node1 node 1"]);
}

#[test]
fn only_the_own_cluster_can_be_joined() {
    let api = Api::start();
    api.http.put(&format!("/v1/agent/join/{}", api.cluster.servers[0].ip()), "").ok();
    assert_refused(&api.http.put(&format!("/v1/agent/join/{}", api.cluster.site.next_ip()), ""), 501, "--server");
}

#[test]
fn metrics_and_usage_count_what_is_registered() {
    let api = Api::start();
    let service = json!({"Name": "web", "Port": 80, "Check": {"TTL": "1h"}, "Connect": {"Native": true}});
    api.http.put("/v1/agent/service/register", service).ok();
    api.register("external", json!({"Service": {"Service": "Web"}}));

    let gauges = api.get("/v1/agent/metrics")["Gauges"].take();
    assert_eq!(gauges[0], json!({"Name": "legation.agent.services", "Value": 1, "Labels": {}}));
    let scraper = api.http.clone().with_header("Accept", "text/plain;version=0.0.4;q=0.5");
    for reply in [api.http.get("/v1/agent/metrics?format=prometheus"), scraper.get("/v1/agent/metrics")] {
        let text = reply.ok().text();
        assert!(text.contains("\nlegation_agent_checks{status=\"critical\"} 1\n"));
        assert!(text.contains("\nlegation_runtime_resident_bytes "), "{text}");
    }
    let usage = json!({
        "Nodes": 2, "Services": 1, "ServiceInstances": 2, "BillableServiceInstances": 2,
        "ConnectServiceInstances": {"connect-native": 1, "connect-proxy": 0,
            "api-gateway": 0, "ingress-gateway": 0, "mesh-gateway": 0, "terminating-gateway": 0,
        },
    });
    eventually_eq("the usage", || api.get("/v1/operator/usage"), json!({"KnownLeader": true, "Usage": {"dc1": usage}}));
}

#[test]
fn coordinates_are_empty_and_a_watch_on_them_does_not_spin() {
    let api = Api::start();
    assert_eq!(api.column("/v1/coordinate/datacenters", "/Datacenter"), ["dc1"]);
    assert_refused(&api.http.get("/v1/coordinate/node/node1"), 404, "no coordinate");
    let (index, began) = (api.http.get("/v1/coordinate/nodes").index(), Instant::now());
    assert_eq!(api.get(&format!("/v1/coordinate/nodes?index={index}&wait=300ms")), json!([]));
    assert!(began.elapsed() >= Duration::from_millis(300));
}

#[test]
fn a_monitor_hears_what_is_below_the_logs_own_level_until_the_dataplane_stops() {
    let cluster = Cluster::start(1);
    let edge = cluster.dataplane().flag("--log-level", "error").start();
    assert_refused(&edge.http().get("/v1/agent/monitor?loglevel=loud"), 400, r#""loud" is not a log level"#);
    let [text, json] = ["", "loglevel=debug&logjson=true"].map(|params| {
        let mut stream = TcpStream::connect(edge.at(port::HTTP)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        // The older protocol has no chunks to take apart.
        write!(stream, "GET /v1/agent/monitor?{params} HTTP/1.0\r\n\r\n").unwrap();
        let mut lines = BufReader::new(stream).lines().map(Result::unwrap);
        assert_eq!(lines.by_ref().take_while(|line| !line.is_empty()).collect::<Vec<_>>()[0], "HTTP/1.0 200 OK");
        lines
    });
    assert!(!edge.stop().log.contains("stopping"));
    assert!(text.collect::<Vec<_>>().iter().any(|line| line.contains(" INFO ") && line.contains("stopping")));
    let lines: Vec<Value> = json.map(|line| serde_json::from_str(&line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["message"].as_str().unwrap().starts_with("stopping")), "{lines:?}");
}

//! A node's health follows its dataplane, and nothing that happens to the servers.

use std::time::{Duration, Instant};

use legation_e2e::{Cluster, Node, eventually, eventually_eq};
use legation_server::liveness::GRACE;
use serde_json::{Value, json};

/// Starts a dataplane with a passing instance of `web` and its sidecar.
fn start_web(cluster: &Cluster) -> Node {
    let (dataplane, check) = (cluster.dataplane().start(), json!({"ttl": "1h", "status": "passing"}));
    let web = json!({"name": "web", "port": 80, "check": check, "connect": {"sidecar_service": {"check": check}}});
    dataplane.http().put("/v1/agent/service/register", web).ok();
    dataplane
}

/// The names of the nodes in an answer of `/v1/health/{query}`.
fn nodes(observer: &Node, query: &str) -> Vec<String> {
    let entries = observer.http().get(&format!("/v1/health/{query}")).json();
    entries.as_array().unwrap().iter().map(|entry| entry["Node"]["Node"].as_str().unwrap().into()).collect()
}

fn liveness(observer: &Node, node: &Node) -> Value {
    let checks = observer.http().try_json(&format!("/v1/health/node/{}", node.name())).unwrap_or_default();
    checks.as_array().into_iter().flatten().find(|check| check["CheckID"] == "serfHealth").cloned().unwrap_or_default()
}

#[test]
fn a_stopped_node_leaves_at_once_and_a_silent_one_fails_with_its_sidecar_and_is_reaped() {
    let cluster = Cluster::start_with(1, |server| server.flag("--reap-after", "10s"));
    let [observer, stopped, silent] = [(); 3].map(|()| start_web(&cluster));
    eventually_eq("the sidecars", || nodes(&observer, "connect/web?passing"), ["node1", "node2", "node3"]);

    stopped.stop().ok();
    assert_eq!(nodes(&observer, "service/web"), ["node1", "node3"]);
    assert_eq!(nodes(&observer, "connect/web"), ["node1", "node3"]);

    let last_heard = Instant::now();
    silent.http().put("/v1/kv/last-words", "").ok();
    silent.kill();
    eventually_eq("the passing instances", || nodes(&observer, "service/web?passing"), ["node1"]);
    assert!(last_heard.elapsed() >= GRACE);
    assert_eq!(nodes(&observer, "connect/web?passing"), ["node1"]);
    assert_eq!(observer.dns().a("web.service.consul"), [observer.ip().to_string()]);
    assert_eq!(liveness(&observer, &silent)["Status"], "critical");

    eventually_eq("all instances", || nodes(&observer, "service/web"), ["node1"]);
    assert_eq!(nodes(&observer, "connect/web"), ["node1"]);
    assert_eq!(observer.http().get("/v1/catalog/node/node3").json(), Value::Null);

    silent.restart();
    eventually_eq("the sidecars once it is back", || nodes(&observer, "connect/web?passing"), ["node1", "node3"]);
}

#[test]
fn no_node_flaps_across_an_election_or_an_outage_of_every_server() {
    let cluster = Cluster::start(3);
    let [one, other, canary] = [(); 3].map(|()| cluster.dataplane().start());
    // A session dies with its node's health, and a check's index moves with its status, however brief the flap.
    let sessions = [&one, &other].map(|node| node.http().put("/v1/session/create", "").json()["ID"].clone());
    let checks = [&one, &other].map(|node| liveness(&one, node));

    cluster.wait_for_leader(&one).kill();
    eventually("there is a new leader", || one.http().put("/v1/kv/elected", "").status == 200);
    one.http().get("/v1/kv/elected?stale").ok();
    cluster.kill_servers();
    canary.kill();
    eventually("the outage is longer than the grace", || {
        let age = one.http().get("/v1/kv/elected?stale").header("age").unwrap().parse().unwrap();
        Duration::from_secs(age) > GRACE
    });
    cluster.restart_servers();

    // The canary shows that the new leader's grace has run out.
    eventually_eq("the canary's health", || liveness(&one, &canary)["Status"].clone(), "critical");
    assert_eq!([&one, &other].map(|node| liveness(&one, node)), checks);
    for session in sessions {
        assert_eq!(one.http().get(&format!("/v1/session/info/{}", session.as_str().unwrap())).json()[0]["ID"], session);
    }
}

#[test]
fn a_new_identity_is_refused_a_live_nodes_name_and_takes_over_a_dead_ones() {
    let cluster = Cluster::start(1);
    let holder = start_web(&cluster);
    eventually_eq("web's nodes", || nodes(&holder, "service/web"), ["node1"]);
    let address = |observer: &Node| observer.http().get("/v1/catalog/node/node1").json()["Node"]["Address"].clone();

    let rival = cluster.dataplane_named("rival").set("--node", "Node1").spawn();
    rival.wait_for_log("belongs to a live dataplane");
    assert!(rival.pending().unwrap().contains("use another name"));
    assert_eq!(address(&rival), holder.ip().to_string());

    // This is long before the holder would be reaped.
    holder.kill();
    rival.wait_ready();
    assert_eq!(address(&rival), rival.ip().to_string());
    assert_eq!(nodes(&rival, "service/web"), [""; 0]);
}

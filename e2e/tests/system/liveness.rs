//! A node's health follows its dataplane, and nothing that happens to the servers.

use std::time::{Duration, Instant};

use legation_e2e::{Cluster, Node, Signal, eventually, eventually_eq};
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

/// What would show a failure of these nodes, however brief: a session dies with its node's health, and a check's index
/// moves with its status.
fn witnesses(nodes: &[&Node]) -> impl Fn() -> Vec<Value> {
    for node in nodes {
        node.http().put("/v1/session/create", "").ok();
    }
    move || {
        let session = |node: &Node| node.http().get(&format!("/v1/session/node/{}", node.name())).json()[0].clone();
        let evidence: Vec<_> = nodes.iter().flat_map(|node| [liveness(node, node), session(node)]).collect();
        assert!(evidence.iter().all(Value::is_object), "{evidence:?}");
        evidence
    }
}

/// Waits until the view of `path` has gone unconfirmed for longer than a node may be silent.
fn outlast_the_grace(dataplane: &Node, path: &str) {
    eventually("the outage is longer than the grace", || {
        Duration::from_secs(dataplane.http().get(path).header("age").unwrap().parse().unwrap()) > GRACE
    });
}

#[test]
fn a_stopped_node_leaves_at_once_and_silent_ones_fail_with_their_sidecars_and_are_reaped() {
    let cluster = Cluster::start_with(1, |server| server.flag("--reap-after", "10s"));
    let all = [(); 7].map(|()| start_web(&cluster));
    let (observer, living, silent, stopped) = (&all[0], &all[..4], &all[4..6], &all[6]);
    let names = |nodes: &[Node]| Vec::from_iter(nodes.iter().map(|node| node.name().to_owned()));
    eventually_eq("the sidecars", || nodes(observer, "connect/web?passing"), names(&all));

    stopped.stop().ok();
    assert_eq!(nodes(observer, "service/web"), names(&all[..6]));
    assert_eq!(nodes(observer, "connect/web"), names(&all[..6]));

    // A third of the hosts vanish.
    let last_heard = Instant::now();
    silent.iter().for_each(|node| drop(node.http().put("/v1/kv/last-words", "").ok()));
    silent.iter().for_each(Node::kill);
    eventually("one of them fails", || nodes(observer, "service/web?passing").len() < 6);
    assert!(last_heard.elapsed() >= GRACE);
    eventually_eq("the passing instances", || nodes(observer, "service/web?passing"), names(living));
    assert_eq!(nodes(observer, "connect/web?passing"), names(living));
    assert_eq!(observer.dns().over_tcp().a("web.service.consul").len(), living.len());
    assert_eq!(liveness(observer, &silent[1])["Status"], "critical");

    eventually_eq("all instances", || nodes(observer, "service/web"), names(living));
    assert_eq!(nodes(observer, "connect/web"), names(living));
    assert_eq!(observer.http().get("/v1/catalog/node/node5").json(), Value::Null);

    silent[0].restart();
    eventually_eq("the sidecars once one is back", || nodes(observer, "connect/web?passing"), names(&all[..5]));
}

#[test]
fn no_node_flaps_across_an_election_or_an_outage_of_every_server() {
    let cluster = Cluster::start(3);
    let [one, other, canary] = [(); 3].map(|()| cluster.dataplane().start());
    let living = [&one, &other];
    let evidence = witnesses(&living);
    let before = evidence();

    cluster.wait_for_leader(&one).kill();
    eventually("there is a new leader", || one.http().put("/v1/kv/elected", "").status == 200);
    one.http().get("/v1/kv/elected?stale").ok();
    cluster.kill_servers();
    canary.kill();
    outlast_the_grace(&one, "/v1/kv/elected?stale");
    cluster.restart_servers();

    // The canary shows that the new leader's grace has run out.
    eventually_eq("the canary's health", || liveness(&one, &canary)["Status"].clone(), "critical");
    assert_eq!(evidence(), before);
}

#[test]
fn a_leader_that_was_frozen_gives_every_node_and_session_its_full_time_again() {
    const TTL: Duration = Duration::from_secs(10);
    let cluster = Cluster::start(1);
    let (server, dataplane) = (&cluster.servers[0], cluster.dataplane().start());
    let (http, living) = (dataplane.http(), [&dataplane]);
    let evidence = witnesses(&living);
    let before = evidence();
    let timed = http.put("/v1/session/create", json!({"TTL": format!("{TTL:?}"), "Behavior": "delete"})).json();
    assert_eq!(http.put(&format!("/v1/kv/lease?acquire={}", timed["ID"].as_str().unwrap()), "").json(), true);
    http.get("/v1/kv/lease?stale").ok();

    server.signal(Signal::STOP);
    outlast_the_grace(&dataplane, "/v1/kv/lease?stale");
    let thawed = Instant::now();
    server.signal(Signal::CONT);

    eventually_eq("the lease of a session that nobody renews", || http.get("/v1/kv/lease").status, 404);
    assert!(thawed.elapsed() >= 2 * TTL);
    assert_eq!(evidence(), before);
}

#[test]
fn health_is_held_while_most_nodes_are_silent_and_judged_again_once_fewer_are() {
    let cluster = Cluster::start(1);
    let observer = cluster.dataplane().start();
    let crowd = [(); 20].map(|()| cluster.dataplane().spawn());
    let count = |status| observer.http().get(&format!("/v1/health/state/{status}")).json().as_array().unwrap().len();
    crowd.iter().for_each(Node::wait_ready);
    let everyone = count("passing");
    assert!(everyone > crowd.len());

    crowd.iter().for_each(Node::kill);
    cluster.servers[0].wait_for_log("holding their health");
    assert_eq!((count("passing"), count("critical")), (everyone, 0));

    crowd[0].restart();
    eventually_eq("how many have failed", || count("critical"), crowd.len() - 1);
    assert_eq!(liveness(&observer, &crowd[0])["Status"], "passing");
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

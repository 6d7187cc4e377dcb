//! Metrics, the alerts that rest on them, and the support bundle.

mod bundle;
mod names;
mod statsd;

use std::collections::BTreeMap;
use std::net::TcpListener;

use legation_e2e::{Cluster, Node, Service, eventually, eventually_eq, port};
use serde_json::json;

const OF_SERVER: &str = "/metrics";
const OF_DATAPLANE: &str = "/v1/agent/metrics?format=prometheus";

/// Each value, by its metric's name and labels.
fn scrape(node: &Node, path: &str) -> BTreeMap<String, f64> {
    let text = node.http().get(path).ok().text();
    let samples = text.lines().filter(|line| !line.starts_with('#')).map(|line| line.split_once(' ').unwrap());
    samples.map(|(series, value)| (series.to_owned(), value.parse().unwrap())).collect()
}

fn values<const N: usize>(node: &Node, path: &str, names: [&str; N]) -> [f64; N] {
    let all = scrape(node, path);
    names.map(|name| *all.get(&format!("legation_{name}")).unwrap_or_else(|| panic!("no {name} in {all:?}")))
}

#[test]
fn raft_and_the_link_show_a_write_and_the_loss_of_the_quorum() {
    let cluster = Cluster::start(3);
    let edge = cluster.dataplane().start();
    let server = cluster.server_of(&edge);
    let shape = ["raft_has_leader", "raft_voters", "raft_voters_alive", "server_links", r#"members{status="alive"}"#];
    eventually_eq("the cluster", || values(server, OF_SERVER, shape), [1.0, 3.0, 3.0, 1.0, 1.0]);
    let rising = ["raft_commits_total", "raft_commit_seconds_total", "raft_last_index", "raft_applied_index"];
    let before = values(server, OF_SERVER, rising);
    edge.http().put("/v1/kv/key", "value").ok();
    eventually("the write shows", || values(server, OF_SERVER, rising).iter().zip(before).all(|(now, was)| *now > was));
    let counts = values(server, OF_SERVER, ["feed_queries", "feed_subscriptions", "server_links_opened_total"]);
    assert!(counts.iter().all(|&count| count >= 1.0), "{counts:?}");
    assert!(values(&edge, OF_DATAPLANE, ["link_connections_total"])[0] >= 1.0);

    cluster.servers_but(server).iter().for_each(|other| other.kill());
    eventually_eq("the leader", || values(server, OF_SERVER, ["raft_has_leader"]), [0.0]);
    eventually("the feed and the views grow old", || {
        values(&edge, OF_DATAPLANE, ["link_feed_lag_seconds", "link_view_age_seconds"]).iter().all(|&age| age > 5.0)
    });
    assert!(values(server, OF_SERVER, ["raft_leader_contact_seconds"])[0] > 0.0);
}

#[test]
fn dns_probes_and_envoys_are_counted() {
    let cluster = Cluster::start(1);
    let api = Service::new("api-1").start(&cluster);
    let edge = &api.dataplane;
    eventually("the node is in DNS", || !edge.dns().a(&format!("{}.node.consul", edge.name())).is_empty());
    let replies = [r#"dns_responses_total{rcode="noerror"}"#, r#"dns_responses_total{rcode="nxdomain"}"#];
    let [found, missed] = values(edge, OF_DATAPLANE, replies);
    edge.dns().over_tcp().a(&format!("{}.node.consul", edge.name()));
    edge.dns().query("none.node.consul", hickory_proto::rr::RecordType::A).unwrap();
    assert_eq!(values(edge, OF_DATAPLANE, replies), [found + 1.0, missed + 1.0]);
    let counters = edge.http().get("/v1/agent/metrics").json()["Counters"].take();
    let (name, count) = ("legation.dns.responses_total", missed as u64 + 1);
    let expected = json!({"Name": name, "Count": count, "Sum": count, "Labels": {"rcode": "nxdomain"}});
    assert!(counters.as_array().unwrap().contains(&expected), "{counters}");
    eventually("a probe", || values(edge, OF_DATAPLANE, [r#"agent_probes_total{result="passing"}"#])[0] > 0.0);

    let envoys = || values(edge, OF_DATAPLANE, ["xds_streams", "xds_streams_rejecting", "xds_lag_seconds"]);
    eventually_eq("the Envoys", envoys, [1.0, 0.0, 0.0]);
    let [snapshots] = values(edge, OF_DATAPLANE, ["xds_snapshots_total"]);
    let taken = TcpListener::bind(edge.at(port::UPSTREAM)).unwrap();
    edge.http().put("/v1/agent/service/register", Service::new("api-1").calling("db").definition(edge.ip())).ok();
    eventually("a rejection", || matches!(envoys(), [1.0, 1.0, lag] if lag > 0.0));
    let [later, rejections] = values(edge, OF_DATAPLANE, ["xds_snapshots_total", "xds_rejections_total"]);
    assert!(later > snapshots && rejections >= 1.0, "{later} {rejections}");
    drop(taken);
    eventually_eq("the Envoys", envoys, [1.0, 0.0, 0.0]);
}

#[test]
fn a_templates_renderings_and_failures_are_counted() {
    let cluster = Cluster::start(1);
    cluster.site.write("a.j2", "{{ kv('key') | default('0') | fromjson }}");
    let edge = cluster.dataplane().flag("--template", "a.j2").start();
    let counts = || values(&edge, OF_DATAPLANE, ["template_writes_total", "template_failures_total"]);
    assert_eq!(counts(), [1.0, 0.0]);
    edge.http().put("/v1/kv/key", "{").ok();
    eventually_eq("the counts", counts, [1.0, 1.0]);
    assert!(values(&edge, OF_DATAPLANE, ["template_renderings_total"])[0] >= 1.0);
}

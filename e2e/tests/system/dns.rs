//! DNS, from a registration to an answer.

use std::net::SocketAddr;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RecordType;
use legation_e2e::{Cluster, Node, Service, answerers, eventually, eventually_eq, port};
use serde_json::json;

fn register(edge: &Node, node: &str, address: &str, service: &str, status: &str) {
    let service = json!({"Service": service, "Port": 80, "Tags": ["v1"], "Weights": {"Passing": 9, "Warning": 2}});
    let check = json!({"Name": "probe", "Status": status});
    let body = json!({"Node": node, "Address": address, "Service": service, "Check": check});
    edge.http().put("/v1/catalog/register", body).ok();
}

fn code(edge: &Node, name: &str) -> ResponseCode {
    edge.dns().query(name, RecordType::A).unwrap().response_code
}

fn views(edge: &Node) -> u64 {
    let metrics = edge.http().get("/v1/agent/metrics?format=prometheus").text();
    metrics.lines().find_map(|line| line.strip_prefix("legation_link_views ")).unwrap().parse().unwrap()
}

#[test]
fn answers_follow_the_catalog_over_udp_and_tcp() {
    let cluster = Cluster::start(1);
    let edge = cluster.dataplane().start();
    eventually_eq("an unknown service", || code(&edge, "web.service.consul"), ResponseCode::NXDomain);

    register(&edge, "one", "127.0.1.1", "web", "passing");
    register(&edge, "two", "127.0.1.2", "web", "warning");
    for dns in [edge.dns(), edge.dns().over_tcp()] {
        eventually_eq("the addresses", || dns.a("v1.web.service.consul"), ["127.0.1.1", "127.0.1.2"]);
        assert_eq!(dns.srv("_web._tcp.consul"), ["1 2 80 two.node.dc1.consul.", "1 9 80 one.node.dc1.consul."]);
    }
    eventually_eq("the node", || edge.dns().a("two.node.dc1.consul"), ["127.0.1.2"]);

    register(&edge, "one", "127.0.1.1", "web", "critical");
    eventually_eq("the healthy address", || edge.dns().a("web.service.consul"), ["127.0.1.2"]);
    register(&edge, "two", "127.0.1.2", "web", "critical");
    eventually_eq("no healthy instance", || code(&edge, "web.service.consul"), ResponseCode::NXDomain);
}

#[test]
fn a_prepared_query_answers_from_its_creation_and_with_the_servers_down() {
    let cluster = Cluster::start(1);
    let edge = cluster.dataplane().start();
    register(&edge, "one", "127.0.1.1", "web", "passing");
    register(&edge, "two", "127.0.1.2", "web", "warning");
    eventually_eq("an unknown query", || code(&edge, "best-web.query.consul"), ResponseCode::NXDomain);

    let service = json!({"Service": "${name.suffix}", "OnlyPassing": true, "Near": "_agent"});
    let query = json!({"Name": "best-", "Template": {"Type": "name_prefix_match"}, "Service": service});
    edge.http().send("POST", "/v1/query", query.to_string()).ok();
    eventually_eq("the address", || edge.dns().a("best-web.query.consul"), ["127.0.1.1"]);
    eventually_eq("an unknown service", || code(&edge, "best-db.query.consul"), ResponseCode::NXDomain);
    cluster.servers[0].kill();
    assert_eq!(edge.dns().srv("best-web.query.dc1.consul"), ["1 9 80 one.node.dc1.consul."]);
}

/// A resolver that hears NXDOMAIN for AAAA drops the A records too: hashicorp/consul#1906.
#[test]
fn aaaa_for_an_ipv4_service_and_soa_for_the_zone_are_noerror_with_one_soa() {
    let cluster = Cluster::start(1);
    let edge = cluster.dataplane().start();
    register(&edge, "one", "127.0.1.1", "web", "passing");
    eventually_eq("the address", || edge.dns().a("web.service.consul"), ["127.0.1.1"]);

    for (name, kind, answers) in [("web.service.consul", RecordType::AAAA, 0), ("consul", RecordType::SOA, 1)] {
        let reply = edge.dns().query(name, kind).unwrap();
        let soas = reply.all_sections().filter(|record| record.record_type() == RecordType::SOA).count();
        assert_eq!((reply.response_code, reply.answers.len(), soas), (ResponseCode::NoError, answers, 1), "{name}");
    }
}

/// hashicorp/consul#9702
#[test]
fn a_service_is_found_in_any_letter_case() {
    let cluster = Cluster::start(1);
    let edge = cluster.dataplane().start();
    eventually_eq("the name before it exists", || code(&edge, "redis.service.consul"), ResponseCode::NXDomain);
    edge.http().put("/v1/agent/service/register", json!({"Name": "Redis", "Port": 6379})).ok();

    eventually_eq("the address", || edge.dns().a("redis.service.consul"), [edge.ip().to_string()]);
    assert_eq!(edge.http().get("/v1/health/service/redis").json()[0]["Service"]["Service"], "Redis");
}

/// hashicorp/consul#9144
#[test]
fn an_upstream_is_found_in_any_letter_case() {
    let cluster = Cluster::start(1);
    let (_redis, web) =
        (Service::new("Redis-1").start(&cluster), Service::new("web-1").calling("redis").start(&cluster));
    eventually_eq("who answers", || answerers(web.upstream("redis")), ["Redis-1"]);
}

#[test]
fn with_the_servers_down_a_known_name_outlives_a_flood_and_a_restart_and_a_new_one_fails() {
    let cluster = Cluster::start(1);
    let edge = cluster.dataplane().start();
    register(&edge, "one", "127.0.1.1", "web", "passing");
    eventually_eq("the address", || edge.dns().a("web.service.consul"), ["127.0.1.1"]);

    // More names than a dataplane keeps views, each asked for more often than the real one.
    std::thread::scope(|scope| {
        for client in 0..16 {
            let dns = edge.dns();
            scope.spawn(move || {
                for name in (0..270).map(|n| format!("junk-{client}-{n}.service.consul")) {
                    assert!(dns.a(&name).is_empty() && dns.srv(&name).is_empty());
                }
            });
        }
    });
    // 512 for unknown names, and a few that are in use.
    eventually("the subscriptions are few", || views(&edge) < 530);

    cluster.servers[0].kill();
    assert_eq!(edge.dns().a("web.service.consul"), ["127.0.1.1"]);
    assert_eq!(code(&edge, "never-asked.service.consul"), ResponseCode::ServFail);

    edge.stop().ok();
    edge.restart();
    edge.wait_ready();
    assert_eq!(edge.dns().a("web.service.consul"), ["127.0.1.1"]);
}

#[test]
fn an_address_points_back_at_its_node_for_as_long_as_that_has_it() {
    let cluster = Cluster::start(1);
    let edge = cluster.dataplane().start();
    let owner = || edge.dns().answers("1.1.0.127.in-addr.arpa", RecordType::PTR);
    assert_eq!(owner(), [""; 0]);
    register(&edge, "one.east", "127.0.1.1", "web", "critical");
    eventually_eq("the owner", owner, ["one.east.node.dc1.consul."]);
    eventually_eq("the name above the node", || code(&edge, "east.node.consul"), ResponseCode::NoError);

    edge.http().put("/v1/catalog/deregister", json!({"Node": "one.east"})).ok();
    eventually_eq("the owner", owner, [""; 0]);
    eventually_eq("the name above no node", || code(&edge, "east.node.consul"), ResponseCode::NXDomain);
}

#[test]
fn a_recursor_answers_for_other_names_and_completes_an_alias() {
    // Another cluster stands in for the world outside.
    let (outside, cluster) = (Cluster::start(1), Cluster::start(1));
    let recursor = outside.dataplane().flag("--domain", "example").start();
    register(&recursor, "db", "127.0.1.9", "postgres", "passing");
    let nobody = SocketAddr::new(cluster.site.next_ip(), port::DNS);
    let launch = cluster.dataplane().flag("--recursor", nobody.to_string());
    let edge = launch.flag("--recursor", recursor.at(port::DNS).to_string()).start();
    register(&edge, "hosted", "db.node.example", "db", "passing");

    for dns in [edge.dns(), edge.dns().over_tcp()] {
        eventually_eq("the outside name", || dns.a("db.node.example"), ["127.0.1.9"]);
        eventually_eq("the alias", || dns.a("db.service.consul"), ["127.0.1.9", "db.node.example."]);
        let owner = || dns.answers("9.1.0.127.in-addr.arpa", RecordType::PTR);
        eventually_eq("the outside address", owner, ["db.node.dc1.example."]);
    }
    recursor.kill();
    assert_eq!(code(&edge, "db.node.example"), ResponseCode::ServFail);
    assert_eq!(edge.dns().a("db.service.consul"), ["db.node.example."]);
}

#[test]
fn a_dataplane_that_may_not_be_stale_fails_without_its_servers() {
    let cluster = Cluster::start(1);
    let start = |name: &str, setting: &str| {
        let file = cluster.site.write(name, format!("dns_config {{ {setting} }}"));
        cluster.dataplane().flag("--config-file", file).start()
    };
    let edges = [start("never.hcl", "allow_stale = false"), start("briefly.hcl", r#"max_stale = "1s""#)];
    register(&edges[0], "one", "127.0.1.1", "web", "passing");
    for edge in &edges {
        eventually_eq("the address", || edge.dns().a("web.service.consul"), ["127.0.1.1"]);
    }
    cluster.servers[0].kill();
    assert_eq!(code(&edges[0], "web.service.consul"), ResponseCode::ServFail);
    eventually_eq("the answer once it is old", || code(&edges[1], "web.service.consul"), ResponseCode::ServFail);
}

//! How a dataplane reaches its servers.

use std::net::SocketAddr;

use legation_e2e::{Cluster, Service, TcpRelay, answerers, eventually, eventually_eq, port};

#[test]
fn the_mesh_works_where_udp_is_blocked() {
    // The server advertises the relay, so dataplanes learn of no way around it.
    const RELAY_PORT: u16 = 8301;
    let cluster = Cluster::start_with(1, |server| {
        let relay = SocketAddr::new(server.ip(), RELAY_PORT);
        server.flag("--advertise", relay.to_string())
    });
    let relay = cluster.servers[0].at(RELAY_PORT);
    let _relay = TcpRelay::start(relay, cluster.servers[0].at(port::LINK));

    let service = Service::new("api-1").calling("api");
    let api = service.clone().spawn(service.launch(&cluster).set("--server", relay.to_string()));
    eventually_eq("who answers", || answerers(api.upstream("api")), ["api-1"]);
    let log = api.dataplane.log();
    assert!(log.contains("transport=tcp") && !log.contains("transport=quic"));
}

#[test]
fn an_unreachable_server_shows_in_readiness_and_is_retried() {
    let cluster = Cluster::start(1);
    let server = &cluster.servers[0];
    server.kill();
    let edge = cluster.dataplane().spawn();
    let complaint = format!("cannot reach the server at {}", server.at(port::LINK));
    eventually("readiness names the server", || edge.pending().is_some_and(|pending| pending.contains(&complaint)));

    server.restart();
    edge.wait_ready();
    assert_eq!(edge.http().get("/v1/health/node/node1").json()[0]["Status"], "passing");
}

#[test]
fn an_enrolled_dataplane_keeps_its_identity_across_restarts_of_both_ends() {
    let cluster = Cluster::start(1);
    let edge = cluster.dataplane().start();
    let id = || edge.http().get("/v1/catalog/node/node1").json()["Node"]["ID"].as_str().unwrap().to_owned();
    let before = id();

    cluster.servers[0].restart();
    edge.restart();
    edge.wait_ready();
    assert_eq!(id(), before);
    assert_eq!(cluster.servers[0].log().matches("enrolled a node").count(), 1);
}

//! HTTP, TCP, UDP, TTL and alias checks.

use std::net::UdpSocket;
use std::thread;

use legation_e2e::{App, PATIENCE, port};
use serde_json::json;

use super::Bench;

#[test]
fn http_and_tcp_checks_follow_an_application() {
    let bench = Bench::start("");
    let address = bench.edge.at(port::APP);
    bench.register("http", json!({"HTTP": format!("http://{address}/health")}));
    bench.register("tcp", json!({"TCP": address}));
    bench.expect("http", "http", "critical", "refused");
    bench.expect("tcp", "tcp", "critical", "refused");

    let app = App::start("web", address);
    bench.expect("http", "http", "passing", "200 OK Output: web");
    bench.expect("tcp", "tcp", "passing", "Success");
    app.set_healthy(false);
    bench.expect("http", "http", "critical", "503");
}

#[test]
fn a_udp_check_passes_unless_its_datagram_is_refused() {
    let bench = Bench::start("");
    let address = bench.edge.at(port::APP);
    bench.register("udp", json!({"UDP": address}));
    bench.expect("udp", "udp", "critical", "refused");

    let socket = UdpSocket::bind(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| socket.send_to(b"here", socket.recv_from(&mut [0; 16]).unwrap().1).unwrap());
        bench.expect("udp", "udp", "passing", "Success");
    });
    bench.register("udp", json!({"UDP": address, "Timeout": "100ms"}));
    bench.expect("udp", "udp", "passing", "no answer within 100ms, and no refusal");
    drop(socket);
    bench.expect("udp", "udp", "critical", "refused");
}

#[test]
fn an_alias_follows_a_ttl_check_until_it_expires() {
    let bench = Bench::start(
        r#"service { name = "web" check { ttl = "1h" } }
        service { name = "front" check { alias_service = "web" } }"#,
    );
    bench.expect("service:front", "alias", "critical", "is critical");
    bench.edge.http().put("/v1/agent/check/pass/service:web?note=fine", "").ok();
    bench.expect("service:web", "ttl", "passing", "fine");
    bench.expect("service:front", "alias", "passing", "");

    bench.edge.http().put("/v1/agent/service/register", json!({"Name": "web", "Check": {"TTL": "100ms"}})).ok();
    bench.expect("service:web", "ttl", "critical", "TTL expired");
    bench.expect("service:front", "alias", "critical", "is critical");
}

#[test]
fn an_alias_follows_a_service_of_another_node() {
    let bench = Bench::start(r#"check { name = "far" alias_node = "node2" alias_service = "db" }"#);
    bench.expect("far", "alias", "critical", "not in the catalog");
    let other = bench.cluster.dataplane().start();
    other.http().put("/v1/agent/service/register", json!({"Name": "db", "Check": {"TTL": "1h"}})).ok();
    for (verb, status) in [("pass", "passing"), ("warn", "warning")] {
        other.http().put(&format!("/v1/agent/check/{verb}/service:db"), "").ok();
        bench.expect("far", "alias", status, status);
    }
}

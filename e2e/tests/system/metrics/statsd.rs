//! Metrics that are pushed.

use std::net::UdpSocket;

use legation_e2e::{PATIENCE, Site};

use super::*;

fn collector(site: &Site) -> (UdpSocket, String) {
    let socket = UdpSocket::bind((site.next_ip(), 0)).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

/// The first line to arrive that starts so.
fn line_at(collector: &UdpSocket, start: &str) -> String {
    let mut buffer = [0; 1500];
    let datagrams = std::iter::repeat_with(|| {
        let length = collector.recv(&mut buffer).unwrap();
        String::from_utf8(buffer[..length].into()).unwrap()
    });
    let mut found = datagrams.take(16).filter_map(|it| it.lines().find(|line| line.starts_with(start)).map(Into::into));
    found.next().unwrap_or_else(|| panic!("no line starts with {start:?}"))
}

#[test]
fn both_binaries_push_to_statsd_and_to_dogstatsd() {
    let site = Site::claim();
    let [(plain, plain_address), (tagged, tagged_address)] = [(); 2].map(|()| collector(&site));
    let cluster = Cluster::start_with(1, |server| server.flag("--statsd", &plain_address));
    assert_eq!(line_at(&plain, "legation.server1.server.links:"), "legation.server1.server.links:0|g");

    let telemetry = json!({"dogstatsd_addr": tagged_address, "dogstatsd_tags": ["env:test"], "metrics_prefix": "old"});
    let file = site.write("edge.json", json!({"telemetry": telemetry, "service": {"name": "web"}}).to_string());
    let edge = cluster.dataplane().flag("--config-file", file).start();
    assert_eq!(line_at(&tagged, "legation.agent.services:"), "legation.agent.services:1|g|#env:test,node:node1");
    edge.wait_for_log("telemetry.metrics_prefix: has no effect");
}

#[test]
fn a_bad_sink_stops_the_start() {
    let cluster = Cluster::start(1);
    let telemetry = r#"telemetry { dogstatsd_tags = ["a|b"], statsd_adress = "a:1" }"#;
    let file = cluster.site.write("edge.hcl", telemetry);
    cluster
        .dataplane()
        .args(["--statsd", "localhost", "--dogstatsd", "unix:///a"])
        .flag("--config-file", file)
        .run()
        .failed_with(&[
            r#"--statsd: "localhost" is not a host and a UDP port"#,
            r#"--dogstatsd: "unix:///a" is not"#,
            "a tag is 1 to 200 bytes",
            "did you mean `statsd_address`?",
        ]);
}

//! From a check's new status in one cluster until the Envoy of a caller in its peer acts on it.
//!
//! It is timed as the scenario `envoy` is, by requests, which here cross the exporter's mesh gateway. That gateway stops
//! sending to a critical instance by itself, so the way back to passing is the one that only the peer's proxy decides.

use std::time::Duration;

use legation_e2e::{Cluster, Service, eventually_eq, port};
use legation_proto::Health;
use serde_json::json;

use super::envoy::time_changes;
use crate::options::Options;
use crate::{block_on, catalog};

/// Exported beside the callee, and never changed.
const SERVICES: usize = 200;
const INSTANCES_OF_EACH: usize = 10;

pub(super) fn run(options: &Options) {
    let services = options.scaled(SERVICES);
    let instances = services * INSTANCES_OF_EACH;
    println!(
        "A TTL check changes on one of {} exported services, with {instances} other instances and three servers a side.",
        services + 1
    );
    let (east, west) = (Cluster::start(3), Cluster::start(3));
    let web = Service::new("web-1").calling_as("api", json!({"destination_name": "api", "destination_peer": "west"}));
    let (web, api) = (web.start(&east), Service::new("api-1").start(&west));
    let definition = json!({"service": {"name": "mesh-gateway", "kind": "mesh-gateway", "port": port::GATEWAY}});
    let gateway = west.proxy("gateway", "json", |_| definition.to_string()).start();
    let idle = (0..instances).map(|n| catalog::instance(&format!("other{}", n % services), n, n, Health::Passing));
    block_on(catalog::register(&api.dataplane, idle));

    let (importer, exporter) = (web.dataplane.http(), api.dataplane.http());
    let mut order = exporter.send("POST", "/v1/peering/token", json!({"PeerName": "east"}).to_string()).json();
    order["PeerName"] = "west".into();
    importer.send("POST", "/v1/peering/establish", order.to_string()).ok();
    let exports = json!([{"Name": "*", "Consumers": [{"Peer": "east"}]}]);
    exporter.put("/v1/config", json!({"Kind": "exported-services", "Name": "default", "Services": exports})).ok();
    let imported =
        || importer.get("/v1/peering/west").json()["StreamStatus"]["ImportedServices"].as_array().map(Vec::len);
    eventually_eq("the imported services", imported, Some(services + 1));

    let nodes = east.servers.iter().chain(&west.servers).chain([&web.dataplane, &api.dataplane, &gateway]);
    time_changes(options, [&web, &api], nodes, ("the peer's Envoy", Duration::from_millis(250)));
}

//! Clusters outside the mesh, each of one address that is reached in plain text.

use std::time::Duration;

use envoy_types::pb::envoy::config::cluster::v3::cluster::{ClusterDiscoveryType, DiscoveryType, DnsLookupFamily};
use envoy_types::pb::envoy::config::cluster::v3::{CircuitBreakers, Cluster, circuit_breakers::Thresholds};
use envoy_types::pb::google::protobuf::UInt32Value;

use super::{endpoints, parts};
use crate::Base;
use crate::values::ip_address;

const APPLICATION: &str = "local_app";
/// What Envoy allows a cluster, of connections and of requests.
const DEFAULT_THRESHOLD: u32 = 1024;

/// The application beside the proxy.
pub(super) fn application(proxy: &Base) -> Cluster {
    let (sidecar, limits) = (&proxy.sidecar, &proxy.settings().inbound);
    let port = sidecar.application_port.map(|port| port.get());
    let circuit_breakers = limits.max_connections.filter(|max| max.get() > DEFAULT_THRESHOLD).map(|max| {
        let max = Some(UInt32Value { value: max.get() });
        let raised =
            Thresholds { max_connections: max, max_pending_requests: max, max_requests: max, ..Default::default() };
        CircuitBreakers { thresholds: vec![raised], ..Default::default() }
    });
    Cluster { circuit_breakers, ..cluster(APPLICATION, &sidecar.application_host, port, limits.connect_timeout) }
}

/// `host` is an IP address or a name. With no port, the cluster is empty.
pub(super) fn cluster(name: &str, host: &str, port: Option<u16>, connect_timeout: Duration) -> Cluster {
    let (discovery, host) = match ip_address(host) {
        Some(ip) => (DiscoveryType::Static, ip.to_string()),
        None => (DiscoveryType::StrictDns, host.to_owned()),
    };
    Cluster {
        name: name.into(),
        cluster_discovery_type: Some(ClusterDiscoveryType::Type(discovery.into())),
        dns_lookup_family: DnsLookupFamily::V4Preferred.into(),
        connect_timeout: Some(parts::duration(connect_timeout)),
        load_assignment: Some(endpoints::fixed(name, port.map(|port| parts::address(host, port)))),
        ..Default::default()
    }
}

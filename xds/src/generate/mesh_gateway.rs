//! A mesh gateway: it reads the server name that a caller asks for, and passes on bytes that it cannot read.

use std::time::Duration;

use envoy_types::pb::envoy::config::cluster::v3::{CircuitBreakers, Cluster, circuit_breakers::Thresholds};
use envoy_types::pb::envoy::config::listener::v3::FilterChain;
use envoy_types::pb::envoy::extensions::filters::network::sni_cluster::v3::SniCluster;
use envoy_types::pb::google::protobuf::UInt32Value;
use envoy_types::util::pack_any;
use legation_proto::names;

use super::{clusters, filter_parts, filters, listeners, parts};
use crate::resources::Resources;
use crate::{Endpoint, MeshGateway};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// One cluster carries all the calls to a datacenter, for which Envoy's own 1,024 are too few.
const MAX_CONNECTIONS: u32 = 1 << 20;

pub(super) fn add(MeshGateway { base: proxy, inward, outward }: &MeshGateway, resources: &mut Resources) {
    // No listener names these clusters, so a service that comes or goes drains nothing. The patterns keep callers from
    // asking for the bootstrap's.
    inward.iter().for_each(|(name, members)| add_cluster(name, members, resources));
    let (roots, partition) = (&proxy.identity.roots, proxy.sidecar.tenancy.as_ref().map_or("", |it| &it.partition));
    let own_names = vec![
        roots.server_names_in(partition),
        names::wan_server_name(&roots.datacenter, Some(names::WILDCARD)),
        names::peering_server_name(&roots.datacenter, &roots.trust_domain),
    ];
    let by_name = filter_parts::network("sni_cluster", pack_any(SniCluster {}));
    let filters = vec![by_name, filters::tcp_proxy(proxy, "mesh_gateway_local".into(), "unknown")];
    let mut chains = vec![listeners::named(own_names.clone(), FilterChain { filters, ..Default::default() })];

    for (pattern, gateways) in outward.iter().filter(|(pattern, _)| !own_names.contains(pattern)) {
        let name = pattern.trim_start_matches("*.");
        add_cluster(name, gateways, resources);
        let filters = vec![filters::tcp_proxy(proxy, "mesh_gateway_remote".into(), name)];
        chains.push(listeners::named(vec![pattern.clone()], FilterChain { filters, ..Default::default() }));
    }
    listeners::add_by_server_name(proxy, chains, resources);
}

fn add_cluster(name: &str, members: &[Endpoint], resources: &mut Resources) {
    let most = Some(UInt32Value { value: MAX_CONNECTIONS });
    let thresholds = vec![Thresholds { max_connections: most, max_pending_requests: most, ..Default::default() }];
    let cluster = Cluster {
        connect_timeout: Some(parts::duration(CONNECT_TIMEOUT)),
        circuit_breakers: Some(CircuitBreakers { thresholds, ..Default::default() }),
        ..clusters::discovered(name.into(), name.into())
    };
    clusters::add_with(cluster, members, resources);
}

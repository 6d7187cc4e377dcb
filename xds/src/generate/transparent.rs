//! The one way out for an application whose connections the firewall redirects.
//!
//! Envoy drains only the chains that change, and a listener's matcher may change freely. So the addresses are all in
//! the matcher and none is in a chain: an upstream or an instance that comes or goes leaves the others alone.

mod matcher;
mod outside;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::config::cluster::v3::cluster::{
    ClusterDiscoveryType, DiscoveryType, LbConfig, LbPolicy, OriginalDstLbConfig,
};
use envoy_types::pb::envoy::config::core::v3::TrafficDirection;
use envoy_types::pb::envoy::config::listener::v3::{FilterChain, ListenerFilter, listener_filter::ConfigType};
use envoy_types::pb::envoy::extensions::filters::listener::original_dst::v3::OriginalDst;
use envoy_types::pb::google::protobuf::UInt32Value;
use envoy_types::util::pack_any;
use legation_proto::{ProxyMode, UpstreamKind, VirtualIp};

use self::matcher::{Rule, Test};
use super::{OUTBOUND_STAT_PREFIX, filters, listeners, outbound, parts, pool, tls};
use crate::resources::Resources;
use crate::values::port;
use crate::{Callee, ConnectProxy, Destination};

/// The chain that closes every connection.
const CLOSED: &str = "closed";
const PASS_THROUGH: &str = "original-destination";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn add(proxy: &ConnectProxy, resources: &mut Resources) {
    let settings = proxy.settings();
    let port = port(settings.transparent_proxy.outbound_listener_port);
    let Some(port) = port.filter(|_| settings.mode == ProxyMode::Transparent) else { return };
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port.get()));
    if proxy.sidecar.destinations().iter().any(|destination| destination.listeners.contains(&address)) {
        resources.warnings.insert(format!("an upstream listens on {address}, so the outbound listener cannot"));
        return;
    }

    let is_mesh_only = proxy.defaults.mesh.transparent_proxy.is_some_and(|mesh| mesh.mesh_destinations_only);
    let closed = FilterChain { name: CLOSED.into(), filters: vec![filters::closing()], ..Default::default() };
    let mut listener = listeners::listener(OUTBOUND_STAT_PREFIX, address, TrafficDirection::Outbound, closed);
    listener.listener_filters.push(original_destination());

    let chains = chains(proxy, resources);
    let known = proxy.addresses.iter().filter_map(|(ip, callee)| Some((ip, &chains.get(&**callee)?.name)));
    let mut rules = Vec::from_iter(known.map(|(ip, chain)| Rule::new([Test::Ip(ip.to_string())], chain)));
    // No host has a virtual IP, and a call to this listener's own address would come back to it without end.
    rules.extend([VirtualIp::FIRST_OCTET, 127].map(|octet| Rule::new([Test::IpPrefix(format!("{octet}."))], CLOSED)));
    listener.filter_chains.extend(chains.into_values());
    rules.extend(outside::add_to(&mut listener, proxy, (!is_mesh_only).then_some(PASS_THROUGH), resources));
    listener.filter_chain_matcher = Some(matcher::first_of(rules, if is_mesh_only { CLOSED } else { PASS_THROUGH }));
    if !is_mesh_only {
        listener.filter_chains.push(chain_to(proxy, to_dialled_address(PASS_THROUGH.into()), PASS_THROUGH, resources));
    }
    listeners::add(proxy, listener, resources);
}

/// Has a listener go by the address that was dialled, and not by the one that the firewall put in its place.
pub(super) fn original_destination() -> ListenerFilter {
    let config_type = Some(ConfigType::TypedConfig(pack_any(OriginalDst {})));
    ListenerFilter { name: "envoy.filters.listener.original_dst".into(), config_type, ..Default::default() }
}

/// A named chain for each upstream, and for each port at which instances are dialled directly.
fn chains(proxy: &ConnectProxy, resources: &mut Resources) -> BTreeMap<Callee, FilterChain> {
    let mut chains = BTreeMap::new();
    let has_address =
        |to: &Destination| to.kind == UpstreamKind::Service && to.datacenter.is_empty() && to.outside.is_none();
    for upstream in proxy.upstreams.iter().filter(|upstream| has_address(&upstream.destination)) {
        let (tenancy, service) = (upstream.destination.tenancy.clone(), upstream.destination.name.clone());
        let name = pool::server_name(&upstream.chain.service, &proxy.identity.roots);
        let chain = FilterChain { name, ..outbound::filter_chain(proxy, upstream, resources) };
        chains.insert(Callee { tenancy, service, direct_port: None }, chain);
    }
    for callee in proxy.addresses.values() {
        if let Some(port) = callee.direct_port.filter(|_| !chains.contains_key(&**callee)) {
            chains
                .insert(Callee::clone(callee), chain_to(proxy, to_instance(proxy, callee, port), "direct", resources));
        }
    }
    chains
}

fn chain_to(proxy: &ConnectProxy, cluster: Cluster, label: &str, resources: &mut Resources) -> FilterChain {
    let filter = filters::tcp_proxy(proxy, format!("{OUTBOUND_STAT_PREFIX}.{label}"), &cluster.name);
    let chain = FilterChain { name: cluster.name.clone(), filters: vec![filter], ..Default::default() };
    resources.add_cluster(cluster);
    chain
}

fn to_dialled_address(name: String) -> Cluster {
    Cluster {
        name,
        cluster_discovery_type: Some(ClusterDiscoveryType::Type(DiscoveryType::OriginalDst.into())),
        lb_policy: LbPolicy::ClusterProvided.into(),
        connect_timeout: Some(parts::duration(CONNECT_TIMEOUT)),
        ..Default::default()
    }
}

/// It goes to the public port whatever port was dialled, since a permissive proxy does not judge the application's.
fn to_instance(proxy: &ConnectProxy, Callee { tenancy, service, .. }: &Callee, port: u16) -> Cluster {
    let roots = &proxy.identity.roots;
    let server_name = roots.server_name(tenancy.as_ref(), service);
    let upstream_port_override = Some(UInt32Value { value: port.into() });
    let lb_config = OriginalDstLbConfig { upstream_port_override, ..Default::default() };
    Cluster {
        transport_socket: Some(tls::outbound(proxy, &server_name, &roots.spiffe_id(tenancy.as_ref(), service), None)),
        lb_config: Some(LbConfig::OriginalDstLbConfig(lb_config)),
        ..to_dialled_address(format!("direct~{port}~{server_name}"))
    }
}

//! What all listeners have in common.

use std::net::SocketAddr;

use envoy_types::pb::envoy::config::core::v3::TrafficDirection;
use envoy_types::pb::envoy::config::listener::v3::{
    FilterChain, FilterChainMatch, Listener, ListenerFilter, listener_filter::ConfigType,
};
use envoy_types::pb::envoy::extensions::filters::listener::tls_inspector::v3::TlsInspector;
use envoy_types::pb::google::protobuf::BoolValue;
use envoy_types::util::pack_any;

use super::{INBOUND_STAT_PREFIX, access_logs, extensions, filters, limits, parts};
use crate::Base;
use crate::resources::Resources;

/// Named for its address and not for where it leads, so that a port that is given a new use keeps its socket.
pub(super) fn listener(role: &str, address: SocketAddr, direction: TrafficDirection, chain: FilterChain) -> Listener {
    Listener {
        name: format!("{role}:{address}"),
        stat_prefix: role.into(),
        address: Some(parts::address(address.ip(), address.port())),
        traffic_direction: direction.into(),
        // With reuse, a second Envoy on the port would get no error, and half of the traffic.
        enable_reuse_port: Some(BoolValue { value: false }),
        filter_chains: vec![chain],
        ..Default::default()
    }
}

/// Adds a listener that carries the application's traffic, with what the proxy's settings ask of its direction.
pub(super) fn add(proxy: &Base, mut listener: Listener, resources: &mut Resources) {
    let direction = listener.traffic_direction();
    if direction == TrafficDirection::Inbound {
        limits::on_connections(&proxy.settings().inbound, &mut listener);
    }
    for chain in listener.filter_chains.iter_mut().chain(&mut listener.default_filter_chain) {
        extensions::insert_network(proxy, direction, &mut chain.filters, &mut resources.warnings);
    }
    listener.access_log = access_logs::of_listener(proxy.settings());
    resources.add_listener(listener);
}

/// Adds a gateway's public listener, which picks one of `chains` by the server name that a caller asks for.
pub(super) fn add_by_server_name(proxy: &Base, chains: Vec<FilterChain>, resources: &mut Resources) {
    let closed = FilterChain { filters: vec![filters::closing()], ..Default::default() };
    let mut listener = listener(INBOUND_STAT_PREFIX, proxy.settings().public, TrafficDirection::Inbound, closed);
    listener.filter_chains.extend(chains);
    listener.listener_filters.push(tls_inspector());
    add(proxy, listener, resources);
}

/// The same chain, for callers that ask for one of these names. A name may start with `*.`.
pub(super) fn named(server_names: Vec<String>, chain: FilterChain) -> FilterChain {
    FilterChain { filter_chain_match: Some(FilterChainMatch { server_names, ..Default::default() }), ..chain }
}

/// Reads the server name from a caller's first bytes.
pub(super) fn tls_inspector() -> ListenerFilter {
    let config_type = Some(ConfigType::TypedConfig(pack_any(TlsInspector::default())));
    ListenerFilter { name: "envoy.filters.listener.tls_inspector".into(), config_type, ..Default::default() }
}

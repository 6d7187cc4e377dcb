//! The ways out: a listener for each upstream, and the routes, clusters and endpoints behind it.
//!
//! A listener names only what is the same whatever the chain says: its routes, or for TCP its one cluster. So a router,
//! a splitter or a resolver never drains it.

mod cluster;
pub(super) mod headers;
mod matching;
mod members;
pub(super) mod routes;

use std::time::Duration;

use envoy_types::pb::envoy::config::core::v3::TrafficDirection;
use envoy_types::pb::envoy::config::listener::v3::listener::{
    ConnectionBalanceConfig,
    connection_balance_config::{BalanceType, ExactBalance},
};
use envoy_types::pb::envoy::config::listener::v3::{FilterChain, Listener};
use legation_resources::mesh::ConnectionBalance;

pub(super) use self::cluster::balancing;
use super::pool::Pool;
use super::{OUTBOUND_STAT_PREFIX, filters, listeners, pool};
use crate::resources::Resources;
use crate::{Base, Upstream};

pub(super) fn add(proxy: &Base, upstream: &Upstream, resources: &mut Resources) {
    let destination = &upstream.destination;
    if destination.listeners.is_empty() {
        return;
    }
    let chain = filter_chain(proxy, upstream, resources);
    let balance = destination.settings(&proxy.sidecar.tenancy, &proxy.defaults).balance_outbound_connections();
    let connection_balance_config = (balance == ConnectionBalance::ExactBalance)
        .then_some(ConnectionBalanceConfig { balance_type: Some(BalanceType::ExactBalance(ExactBalance {})) });
    for &address in &destination.listeners {
        let listener = Listener {
            connection_balance_config: connection_balance_config.clone(),
            ..listeners::listener(OUTBOUND_STAT_PREFIX, address, TrafficDirection::Outbound, chain.clone())
        };
        listeners::add(proxy, listener, resources);
    }
}

/// Adds an upstream's routes, clusters and endpoints, and gives the chain by which a listener uses them.
pub(super) fn filter_chain(proxy: &Base, upstream: &Upstream, resources: &mut Resources) -> FilterChain {
    add_clusters(proxy, upstream, resources);
    let label = pool::label(&upstream.destination);
    let stat_prefix = format!("{OUTBOUND_STAT_PREFIX}.{label}");
    let filter = if upstream.chain.protocol.is_http() {
        let host = routes::host(vec!["*".into()], upstream, proxy);
        resources.add_routes(routes::table(label.clone(), vec![host], proxy));
        let routes = filters::discovered_routes(label);
        filters::http_proxy(proxy, TrafficDirection::Outbound, stat_prefix, routes, Vec::new())
    } else {
        filters::tcp_proxy(proxy, stat_prefix, &tcp_cluster(proxy, upstream))
    };
    FilterChain { filters: vec![filter], ..Default::default() }
}

/// Adds an upstream's clusters and endpoints.
pub(super) fn add_clusters(proxy: &Base, upstream: &Upstream, resources: &mut Resources) {
    for pool in Pool::all_of(upstream, &proxy.identity.roots) {
        resources.add_cluster_with_endpoints(cluster::of(&pool, proxy), members::of(&pool));
    }
    resources.warnings.extend(upstream.warnings.iter().cloned().chain(members::unusable(upstream)));
}

/// The one cluster of an upstream that speaks TCP.
pub(super) fn tcp_cluster(proxy: &Base, upstream: &Upstream) -> String {
    pool::cluster_name(upstream, &upstream.chain.service, &proxy.identity.roots)
}

/// Follows a change to an upstream's endpoints, and to nothing else.
pub(super) fn replace_endpoints(proxy: &Base, before: &Upstream, now: &Upstream, resources: &mut Resources) {
    for pool in Pool::all_of(now, &proxy.identity.roots) {
        resources.set_endpoints(&pool.name, members::of(&pool));
    }
    for warning in members::unusable(before) {
        resources.warnings.remove(&warning);
    }
    resources.warnings.extend(members::unusable(now));
}

/// In an entry, a time of zero leaves the default.
fn positive(time: Option<prost_types::Duration>) -> Option<Duration> {
    Duration::try_from(time?).ok().filter(|time| !time.is_zero())
}

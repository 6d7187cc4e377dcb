//! The last filter of a chain, which carries its traffic.

use envoy_types::pb::envoy::config::core::v3::TrafficDirection;
use envoy_types::pb::envoy::config::listener::v3::Filter;
use envoy_types::pb::envoy::extensions::filters::http::router::v3::Router;
use envoy_types::pb::envoy::extensions::filters::network::direct_response;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpConnectionManager, HttpFilter, Rds,
    http_connection_manager::{RouteSpecifier, UpgradeConfig},
};
use envoy_types::pb::envoy::extensions::filters::network::tcp_proxy::v3::{TcpProxy, tcp_proxy::ClusterSpecifier};
use envoy_types::util::pack_any;

use super::filter_parts::{HTTP_MANAGER, http, network};
use super::{access_logs, extensions, limits, parts, tracer};
use crate::Base;

/// Passes bytes to `cluster`.
pub(super) fn tcp_proxy(proxy: &Base, stat_prefix: String, cluster: &str) -> Filter {
    let cluster_specifier = Some(ClusterSpecifier::Cluster(cluster.into()));
    let access_log = access_logs::of_traffic(proxy.settings());
    network("tcp_proxy", pack_any(TcpProxy { stat_prefix, cluster_specifier, access_log, ..Default::default() }))
}

/// Takes any version of HTTP, and routes each request once it has passed `http_filters` and those that the proxy's
/// settings add for that direction.
pub(super) fn http_proxy(
    proxy: &Base,
    direction: TrafficDirection,
    stat_prefix: String,
    routes: RouteSpecifier,
    http_filters: Vec<HttpFilter>,
) -> Filter {
    carrying(http_manager(proxy, direction, stat_prefix, routes, http_filters))
}

/// The settings of an [`http_proxy`], for a caller that adds to them.
pub(super) fn http_manager(
    proxy: &Base,
    direction: TrafficDirection,
    stat_prefix: String,
    mut routes: RouteSpecifier,
    mut http_filters: Vec<HttpFilter>,
) -> HttpConnectionManager {
    if let (TrafficDirection::Inbound, RouteSpecifier::RouteConfig(routes)) = (direction, &mut routes) {
        limits::on_requests(&proxy.settings().inbound, routes, &mut http_filters);
    }
    let mut manager = HttpConnectionManager {
        upgrade_configs: vec![UpgradeConfig { upgrade_type: "websocket".into(), ..Default::default() }],
        access_log: access_logs::of_traffic(proxy.settings()),
        tracing: tracer::tracing(proxy),
        ..bare_manager(stat_prefix, routes, http_filters)
    };
    extensions::insert_http(proxy, direction, &mut manager.http_filters);
    manager
}

/// One that none of the proxy's settings bear on.
pub(super) fn bare_manager(
    stat_prefix: String,
    routes: RouteSpecifier,
    mut http_filters: Vec<HttpFilter>,
) -> HttpConnectionManager {
    http_filters.push(http("router", pack_any(Router::default())));
    HttpConnectionManager { stat_prefix, route_specifier: Some(routes), http_filters, ..Default::default() }
}

pub(super) fn carrying(manager: HttpConnectionManager) -> Filter {
    network(HTTP_MANAGER, pack_any(manager))
}

/// Closes every connection.
pub(super) fn closing() -> Filter {
    network("direct_response", pack_any(direct_response::v3::Config::default()))
}

/// Routes that are sent by themselves, so that no change of them drains the listener.
pub(super) fn discovered_routes(route_config_name: String) -> RouteSpecifier {
    RouteSpecifier::Rds(Rds { route_config_name, config_source: Some(parts::ads_without_timeout()) })
}

//! The last filter of a chain, which carries its traffic.

use envoy_types::pb::envoy::config::core::v3::TrafficDirection;
use envoy_types::pb::envoy::config::listener::v3::{Filter, filter::ConfigType};
use envoy_types::pb::envoy::extensions::filters::http::router::v3::Router;
use envoy_types::pb::envoy::extensions::filters::network::direct_response;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpConnectionManager, HttpFilter, Rds,
    http_connection_manager::{RouteSpecifier, UpgradeConfig},
    http_filter,
};
use envoy_types::pb::envoy::extensions::filters::network::tcp_proxy::v3::{TcpProxy, tcp_proxy::ClusterSpecifier};
use envoy_types::pb::google::protobuf::Any;
use envoy_types::util::pack_any;

use super::{access_logs, extensions, limits, parts, tracer};
use crate::Base;

const HTTP_MANAGER: &str = "http_connection_manager";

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

/// Whether a chain of these filters sees requests, and not only bytes.
pub(super) fn carry_http(filters: &[Filter]) -> bool {
    filters.last().is_some_and(|last| last.name.ends_with(HTTP_MANAGER))
}

pub(super) fn network(name: &str, config: Any) -> Filter {
    Filter { name: format!("envoy.filters.network.{name}"), config_type: Some(ConfigType::TypedConfig(config)) }
}

pub(super) fn http(name: &str, config: Any) -> HttpFilter {
    let config_type = Some(http_filter::ConfigType::TypedConfig(config));
    HttpFilter { name: format!("envoy.filters.http.{name}"), config_type, ..Default::default() }
}

/// Closes every connection.
pub(super) fn closing() -> Filter {
    network("direct_response", pack_any(direct_response::v3::Config::default()))
}

/// Routes that are sent by themselves, so that no change of them drains the listener.
pub(super) fn discovered_routes(route_config_name: String) -> RouteSpecifier {
    RouteSpecifier::Rds(Rds { route_config_name, config_source: Some(parts::ads_without_timeout()) })
}

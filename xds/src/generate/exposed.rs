//! Ports that take plain HTTP from outside the mesh, and let a few exact paths through.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use envoy_types::pb::envoy::config::accesslog::v3::AccessLog;
use envoy_types::pb::envoy::config::core::v3::{CidrRange, TrafficDirection};
use envoy_types::pb::envoy::config::listener::v3::{FilterChain, FilterChainMatch, Listener};
use envoy_types::pb::envoy::config::route::v3::{
    Route, RouteAction, RouteConfiguration, RouteMatch, VirtualHost, route::Action, route_action::ClusterSpecifier,
    route_match::PathSpecifier,
};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpConnectionManager, http_connection_manager::RouteSpecifier,
};
use envoy_types::pb::google::protobuf::UInt32Value;
use legation_proto::ExposePath;

use super::{access_logs, clusters, filters, listeners, local};
use crate::bootstrap::ADMIN_CLUSTER;
use crate::resources::Resources;
use crate::values::port;
use crate::{Base, ConnectProxy};

const PATHS: &str = "exposed_path";
const PAGES: &str = "admin_page";

pub(super) fn add(proxy: &ConnectProxy, resources: &mut Resources) {
    for path in &proxy.settings().expose.paths {
        add_path(proxy, path, None, resources);
    }
    for path in &proxy.exposed_checks {
        add_path(proxy, path, Some(from_this_machine(proxy)), resources);
    }
}

pub(super) fn add_admin_pages(proxy: &Base, resources: &mut Resources) {
    for &(address, pages) in &proxy.settings().admin_pages {
        let routes = pages.iter().map(|(path, page)| route(path, ADMIN_CLUSTER, page)).collect();
        let chain = chain(PAGES, routes, Vec::new());
        // With no direction, it stays open through a drain.
        resources.add_listener(listeners::listener(PAGES, address, TrafficDirection::Unspecified, chain));
    }
}

fn add_path(proxy: &ConnectProxy, path: &ExposePath, callers: Option<FilterChainMatch>, resources: &mut Resources) {
    let settings = proxy.settings();
    let Some((listener_port, local_port)) = port(path.listener_port).zip(port(path.local_path_port)) else { return };
    let (name, host) = (format!("{PATHS}_{listener_port}"), &proxy.sidecar.application_host);
    let cluster = local::cluster(&name, host, Some(local_port.get()), settings.inbound.connect_timeout);
    resources.add_cluster(clusters::speaking(path.protocol(), cluster));

    let chain = chain(PATHS, vec![route(&path.path, &name, "")], access_logs::of_traffic(settings));
    let chain = FilterChain { filter_chain_match: callers, ..chain };
    let address = SocketAddr::new(settings.public.ip(), listener_port.get());
    let listener = listeners::listener(PATHS, address, TrafficDirection::Inbound, chain);
    resources.add_listener(Listener { access_log: access_logs::of_listener(settings), ..listener });
}

/// A connection to one of a machine's own addresses comes from that address, or from loopback.
fn from_this_machine(proxy: &ConnectProxy) -> FilterChainMatch {
    let mut sources = vec![(IpAddr::from(Ipv4Addr::LOCALHOST), 8), (Ipv6Addr::LOCALHOST.into(), 128)];
    match proxy.settings().public.ip() {
        own if own.is_loopback() || own.is_unspecified() => {}
        own => sources.push((own, if own.is_ipv4() { 32 } else { 128 })),
    }
    let range = |(ip, value): (IpAddr, u32)| CidrRange {
        address_prefix: ip.to_string(),
        prefix_len: Some(UInt32Value { value }),
    };
    FilterChainMatch { source_prefix_ranges: sources.into_iter().map(range).collect(), ..Default::default() }
}

fn chain(name: &str, routes: Vec<Route>, access_log: Vec<AccessLog>) -> FilterChain {
    let host = VirtualHost { name: name.into(), domains: vec!["*".into()], routes, ..Default::default() };
    let routes = RouteConfiguration { name: name.into(), virtual_hosts: vec![host], ..Default::default() };
    let manager = filters::bare_manager(name.into(), RouteSpecifier::RouteConfig(routes), Vec::new());
    FilterChain {
        filters: vec![filters::carrying(HttpConnectionManager { access_log, ..manager })],
        ..Default::default()
    }
}

/// With an empty `rewritten`, the path stays as it is.
fn route(path: &str, cluster: &str, rewritten: &str) -> Route {
    let cluster_specifier = Some(ClusterSpecifier::Cluster(cluster.into()));
    let action = RouteAction { cluster_specifier, prefix_rewrite: rewritten.into(), ..Default::default() };
    Route {
        r#match: Some(RouteMatch { path_specifier: Some(PathSpecifier::Path(path.into())), ..Default::default() }),
        action: Some(Action::Route(action)),
        ..Default::default()
    }
}

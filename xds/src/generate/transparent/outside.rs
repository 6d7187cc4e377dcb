//! The addresses outside the mesh that a transparent proxy sends to a terminating gateway.
//!
//! A connection does not show the hostname that was looked up for it. That is known from its TLS server name or, for
//! a service that speaks HTTP, from each request.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use envoy_types::pb::envoy::config::core::v3::TrafficDirection;
use envoy_types::pb::envoy::config::listener::v3::listener_filter_chain_match_predicate::{MatchSet, Rule as Ports};
use envoy_types::pb::envoy::config::listener::v3::{
    FilterChain, Listener, ListenerFilter, ListenerFilterChainMatchPredicate,
};
use envoy_types::pb::envoy::config::route::v3::{
    Route, RouteAction, RouteMatch, VirtualHost, route::Action, route_action::ClusterSpecifier,
    route_match::PathSpecifier,
};
use envoy_types::pb::envoy::r#type::v3::Int32Range;

use super::matcher::{Rule, Test};
use crate::generate::{OUTBOUND_STAT_PREFIX, filters, listeners, parts};
use crate::generate::{
    outbound::{self, routes},
    pool,
};
use crate::resources::Resources;
use crate::values::ip_address;
use crate::{Base, Outside};

/// On a port where server names count, how long a caller that expects its server to speak first is kept waiting.
const HELLO_WAIT: Duration = Duration::from_secs(1);

/// Adds their chains, and gives the rules that lead there. Requests for other hosts go to the cluster `otherwise`.
pub(super) fn add_to(
    listener: &mut Listener,
    proxy: &Base,
    otherwise: Option<&str>,
    resources: &mut Resources,
) -> Vec<Rule> {
    let (mut rules, mut inspected, mut by_host) = (Vec::new(), BTreeSet::new(), BTreeMap::<_, BTreeMap<_, _>>::new());
    for upstream in &proxy.upstreams {
        let Some(Outside { address, port, .. }) = upstream.destination.outside.as_deref() else { continue };
        let test = match ip_address(address) {
            Some(ip) => Test::Ip(ip.to_string()),
            None if upstream.chain.protocol.is_http() => {
                outbound::add_clusters(proxy, upstream, resources);
                let host = || routes::host(vec![address.clone()], upstream, proxy);
                by_host.entry(*port).or_default().entry(address).or_insert_with(host);
                continue;
            }
            None => {
                inspected.insert(*port);
                Test::ServerName(address.clone())
            }
        };
        let name = pool::label(&upstream.destination);
        rules.push(Rule::new([Test::Port(*port), test], &name));
        listener.filter_chains.push(FilterChain { name, ..outbound::filter_chain(proxy, upstream, resources) });
    }
    for (port, hosts) in by_host {
        let name = format!("hosts={port}");
        resources.add_routes(routes::table(
            name.clone(),
            hosts.into_values().chain(otherwise.map(any_host)).collect(),
            proxy,
        ));
        let (stat_prefix, routes) =
            (format!("{OUTBOUND_STAT_PREFIX}.{name}"), filters::discovered_routes(name.clone()));
        let filters = vec![filters::http_proxy(proxy, TrafficDirection::Outbound, stat_prefix, routes, Vec::new())];
        // TLS to any other host on this port is none of its business.
        inspected.insert(port);
        rules.push(Rule::new([Test::Port(port), Test::Plain], &name));
        listener.filter_chains.push(FilterChain { name, filters, ..Default::default() });
    }
    if !inspected.is_empty() {
        listener
            .listener_filters
            .push(ListenerFilter { filter_disabled: Some(all_but(inspected)), ..listeners::tls_inspector() });
        listener.listener_filters_timeout = Some(parts::duration(HELLO_WAIT));
        listener.continue_on_listener_filters_timeout = true;
    }
    rules
}

fn any_host(cluster: &str) -> VirtualHost {
    let cluster_specifier = Some(ClusterSpecifier::Cluster(cluster.into()));
    let action =
        RouteAction { cluster_specifier, timeout: Some(parts::duration(Duration::ZERO)), ..Default::default() };
    let route = Route {
        r#match: Some(RouteMatch { path_specifier: Some(PathSpecifier::Prefix(String::new())), ..Default::default() }),
        action: Some(Action::Route(action)),
        ..Default::default()
    };
    VirtualHost { name: cluster.into(), domains: vec!["*".into()], routes: vec![route], ..Default::default() }
}

fn all_but(ports: BTreeSet<u32>) -> ListenerFilterChainMatchPredicate {
    let when = |rule| ListenerFilterChainMatchPredicate { rule: Some(rule) };
    let is = |port: u32| when(Ports::DestinationPortRange(Int32Range { start: port as i32, end: port as i32 + 1 }));
    // Envoy rejects a set of fewer than two, and no one dials the port 0.
    let rules = [0].into_iter().chain(ports).map(is).collect();
    when(Ports::NotMatch(when(Ports::OrMatch(MatchSet { rules })).into()))
}

//! An upstream's router and splitters, as Envoy's routes.

use std::time::Duration;

use envoy_types::pb::envoy::config::route::v3::retry_policy::{RetryHostPredicate, retry_host_predicate};
use envoy_types::pb::envoy::config::route::v3::route_action::hash_policy::{
    ConnectionProperties, Cookie, Header, PolicySpecifier, QueryParameter,
};
use envoy_types::pb::envoy::config::route::v3::route_action::{self, ClusterSpecifier};
use envoy_types::pb::envoy::config::route::v3::{
    self as envoy, DirectResponseAction, RetryPolicy, RouteAction, RouteConfiguration, VirtualHost, WeightedCluster,
    route::Action, weighted_cluster::ClusterWeight,
};
use envoy_types::pb::envoy::extensions::retry::host::previous_hosts::v3::PreviousHostsPredicate;
use envoy_types::pb::google::protobuf::{BoolValue, UInt32Value};
use envoy_types::util::pack_any;
use legation_proto::CaRoots;
use legation_resources::mesh::chain::{Next, Resolution, Share};
use legation_resources::mesh::{CookieConfig, HashField, HashPolicy, Route, RouteDestination};

use super::{headers, matching, positive};
use crate::generate::parts;
use crate::generate::pool::{cluster_name, label};
use crate::{Base, Upstream};

/// Envoy's, for a route that sets none.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
/// How many more times a retry draws an instance, for one that the request has not been to.
const REDRAWS: i64 = 5;

/// The failures after which no application has seen the request.
const UNSENT: [&str; 2] = ["connect-failure", "refused-stream"];

/// One share of a route's requests, and the upstream whose target takes it.
pub(in crate::generate) type Leg<'a> = (&'a Upstream, Share);

pub(in crate::generate) fn table(name: String, virtual_hosts: Vec<VirtualHost>, proxy: &Base) -> RouteConfiguration {
    RouteConfiguration {
        name,
        virtual_hosts,
        ignore_port_in_host_matching: true,
        validate_clusters: proxy.defaults.mesh.validate_clusters.then_some(BoolValue { value: true }),
        ..Default::default()
    }
}

/// Sends the requests for these domains through an upstream's router.
pub(in crate::generate) fn host(domains: Vec<String>, upstream: &Upstream, proxy: &Base) -> VirtualHost {
    let (chain, roots) = (&upstream.chain, &proxy.identity.roots);
    let mut routes =
        Vec::from_iter(chain.routes.iter().map(|(given, next)| route(given, &legs(upstream, next), roots)));
    if routes.is_empty() {
        routes.push(route(&Route::default(), &legs(upstream, &chain.next), roots));
    }
    VirtualHost { name: label(&upstream.destination), domains, routes, ..Default::default() }
}

pub(in crate::generate) fn legs<'a>(upstream: &'a Upstream, next: &Next) -> Vec<Leg<'a>> {
    match next {
        Next::Target(target) => vec![(upstream, Share::whole(target.clone()))],
        Next::Split(_, shares) => shares.iter().map(|share| (upstream, share.clone())).collect(),
    }
}

/// With no leg, its requests are answered with an error.
pub(in crate::generate) fn route(route: &Route, legs: &[Leg], roots: &CaRoots) -> envoy::Route {
    let (http, to) = (route.r#match.clone().and_then(|it| it.http), route.destination.clone().unwrap_or_default());
    let cluster = match legs {
        [(upstream, only)] if [&only.request_headers, &only.response_headers] == [&Default::default(); 2] => {
            ClusterSpecifier::Cluster(cluster_name(upstream, &only.target, roots))
        }
        _ => {
            let clusters = legs.iter().map(|(upstream, share)| leg(share, upstream, roots)).collect();
            ClusterSpecifier::WeightedClusters(WeightedCluster { clusters, ..Default::default() })
        }
    };
    let resolutions = Vec::from_iter(legs.iter().filter_map(|(to, share)| to.chain.resolutions.get(&share.target)));
    let action = RouteAction {
        cluster_specifier: Some(cluster),
        prefix_rewrite: to.prefix_rewrite.clone(),
        timeout: limit(to.request_timeout).or_else(|| longest_timeout(&resolutions)).map(parts::duration),
        idle_timeout: limit(to.idle_timeout).map(parts::duration),
        retry_policy: retry_policy(&to),
        hash_policy: hash_policies(&resolutions),
        ..Default::default()
    };
    let (request_headers_to_add, request_headers_to_remove) = headers::changes(to.request_headers.as_ref());
    let (response_headers_to_add, response_headers_to_remove) = headers::changes(to.response_headers.as_ref());
    envoy::Route {
        r#match: Some(matching::route_match(&http.unwrap_or_default())),
        action: Some(match legs {
            [] => Action::DirectResponse(DirectResponseAction { status: 500, ..Default::default() }),
            _ => Action::Route(action),
        }),
        request_headers_to_add,
        request_headers_to_remove,
        response_headers_to_add,
        response_headers_to_remove,
        ..Default::default()
    }
}

fn leg(share: &Share, upstream: &Upstream, roots: &CaRoots) -> ClusterWeight {
    let (request_headers_to_add, request_headers_to_remove) = headers::changes(Some(&share.request_headers));
    let (response_headers_to_add, response_headers_to_remove) = headers::changes(Some(&share.response_headers));
    ClusterWeight {
        name: cluster_name(upstream, &share.target, roots),
        weight: Some(UInt32Value { value: share.weight }),
        request_headers_to_add,
        request_headers_to_remove,
        response_headers_to_add,
        response_headers_to_remove,
        ..Default::default()
    }
}

/// A negative time lifts the limit, which Envoy spells as zero.
fn limit(time: Option<prost_types::Duration>) -> Option<Duration> {
    time.filter(|time| time.seconds < 0 || time.nanos < 0).map_or_else(|| positive(time), |_| Some(Duration::ZERO))
}

/// A route has one timeout for all the legs of a split.
fn longest_timeout(resolutions: &[&Resolution]) -> Option<Duration> {
    let timeouts = resolutions.iter().map(|resolution| resolution.request_timeout);
    timeouts.max_by_key(|timeout| timeout.unwrap_or(DEFAULT_TIMEOUT))?
}

fn retry_policy(to: &RouteDestination) -> Option<RetryPolicy> {
    let mut conditions = Vec::from_iter(to.retry_on.iter().map(String::as_str));
    conditions.extend(to.retry_on_connect_failure.then_some("connect-failure"));
    conditions.extend((!to.retry_on_status_codes.is_empty()).then_some("retriable-status-codes"));
    if conditions.is_empty() && to.num_retries != 0 {
        conditions.extend(UNSENT);
    }
    let elsewhere = RetryHostPredicate {
        name: "envoy.retry_host_predicates.previous_hosts".into(),
        config_type: Some(retry_host_predicate::ConfigType::TypedConfig(pack_any(PreviousHostsPredicate {}))),
    };
    (!conditions.is_empty()).then(|| RetryPolicy {
        retry_on: conditions.join(","),
        num_retries: (to.num_retries != 0).then_some(UInt32Value { value: to.num_retries }),
        retriable_status_codes: to.retry_on_status_codes.clone(),
        retry_host_predicate: vec![elsewhere],
        host_selection_retry_max_attempts: REDRAWS,
        ..Default::default()
    })
}

/// A route has one list for all the legs of a split: that of the first which has any.
pub(in crate::generate) fn hash_policies(resolutions: &[&Resolution]) -> Vec<route_action::HashPolicy> {
    let balancers = resolutions.iter().filter_map(|resolution| resolution.load_balancer.as_ref());
    let policies = balancers.map(|balancer| &balancer.hash_policies).find(|policies| !policies.is_empty());
    policies.into_iter().flatten().filter_map(hash_policy).collect()
}

fn hash_policy(policy: &HashPolicy) -> Option<route_action::HashPolicy> {
    let name = policy.field_value.clone();
    let specifier = match policy.field() {
        HashField::Header => PolicySpecifier::Header(Header { header_name: name, ..Default::default() }),
        HashField::QueryParameter => PolicySpecifier::QueryParameter(QueryParameter { name }),
        HashField::Cookie => {
            let CookieConfig { session, ttl, path } = policy.cookie_config.clone().unwrap_or_default();
            // Envoy sets the cookie only if it has a life, and a life of zero makes it a session's.
            let ttl = if session { Some(Duration::ZERO) } else { positive(ttl) };
            PolicySpecifier::Cookie(Cookie { name, path, ttl: ttl.map(parts::duration), ..Default::default() })
        }
        HashField::Unspecified => {
            PolicySpecifier::ConnectionProperties(policy.source_ip.then_some(ConnectionProperties { source_ip: true })?)
        }
    };
    Some(route_action::HashPolicy { terminal: policy.terminal, policy_specifier: Some(specifier) })
}

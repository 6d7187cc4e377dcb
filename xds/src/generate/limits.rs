//! Limits on the calls that an application gets: how many, how fast and how long.

use envoy_types::pb::envoy::config::core::v3::RuntimeFractionalPercent;
use envoy_types::pb::envoy::config::listener::v3::Listener;
use envoy_types::pb::envoy::config::listener::v3::listener::{
    ConnectionBalanceConfig,
    connection_balance_config::{BalanceType, ExactBalance},
};
use envoy_types::pb::envoy::config::route::v3::{Route, RouteConfiguration, route::Action, route_match::PathSpecifier};
use envoy_types::pb::envoy::extensions::filters::http::local_ratelimit::v3::LocalRateLimit;
use envoy_types::pb::envoy::extensions::filters::network::connection_limit::v3::ConnectionLimit;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use envoy_types::pb::envoy::r#type::matcher::v3::RegexMatcher;
use envoy_types::pb::envoy::r#type::v3::{FractionalPercent, TokenBucket};
use envoy_types::pb::google::protobuf::{Any, Duration, UInt32Value, UInt64Value};
use envoy_types::util::pack_any;
use legation_resources::mesh::RouteRateLimit;

use super::{INBOUND_STAT_PREFIX, filter_parts, parts};
use crate::settings::Inbound;

pub(super) fn on_connections(limits: &Inbound, listener: &mut Listener) {
    if limits.exact_balance {
        let balance_type = Some(BalanceType::ExactBalance(ExactBalance {}));
        listener.connection_balance_config = Some(ConnectionBalanceConfig { balance_type });
    }
    for chain in &mut listener.filter_chains {
        if chain.transport_socket.is_some() && !limits.handshake_timeout.is_zero() {
            chain.transport_socket_connect_timeout = Some(parts::duration(limits.handshake_timeout));
        }
        if let Some(max) = limits.max_connections {
            let max_connections = Some(UInt64Value { value: max.get().into() });
            let limit =
                ConnectionLimit { stat_prefix: INBOUND_STAT_PREFIX.into(), max_connections, ..Default::default() };
            chain.filters.insert(0, filter_parts::network("connection_limit", pack_any(limit)));
        }
    }
}

/// Each host's last route must take any path. The rate limit comes after `http_filters`, so that a caller whom they
/// deny uses up none of it.
pub(super) fn on_requests(limits: &Inbound, routes: &mut RouteConfiguration, http_filters: &mut Vec<HttpFilter>) {
    let rates = &limits.rate_limits;
    let limiter =
        filter_parts::http("local_ratelimit", rate_limit(rates.requests_per_second, rates.requests_max_burst));
    for host in &mut routes.virtual_hosts {
        for route in &mut host.routes {
            if let Some(Action::Route(action)) = &mut route.action {
                action.timeout = limits.request_timeout.map(parts::duration).or(action.timeout);
                action.idle_timeout = limits.idle_timeout.map(parts::duration);
            }
        }
        let Some(rest) = host.routes.pop() else { continue };
        host.routes.extend(rates.routes.iter().map(|limit| limited(rest.clone(), limit, &limiter.name)));
        host.routes.push(rest);
    }
    if rates.requests_per_second > 0 || !rates.routes.is_empty() {
        http_filters.push(limiter);
    }
}

fn limited(mut route: Route, limit: &RouteRateLimit, filter: &str) -> Route {
    route.r#match.get_or_insert_default().path_specifier = Some(match limit {
        RouteRateLimit { path_exact, .. } if !path_exact.is_empty() => PathSpecifier::Path(path_exact.clone()),
        RouteRateLimit { path_prefix, .. } if !path_prefix.is_empty() => PathSpecifier::Prefix(path_prefix.clone()),
        _ => PathSpecifier::SafeRegex(RegexMatcher { regex: limit.path_regex.clone(), engine_type: None }),
    });
    route
        .typed_per_filter_config
        .insert(filter.into(), rate_limit(limit.requests_per_second, limit.requests_max_burst));
    route
}

/// At a rate of zero it limits nothing, and is there for the routes' sake.
fn rate_limit(per_second: u32, burst: u32) -> Any {
    let mut limit = LocalRateLimit { stat_prefix: INBOUND_STAT_PREFIX.into(), ..Default::default() };
    if per_second > 0 {
        let default_value = Some(FractionalPercent { numerator: 100, ..Default::default() });
        limit.filter_enabled = Some(RuntimeFractionalPercent { default_value, ..Default::default() });
        limit.filter_enforced.clone_from(&limit.filter_enabled);
        limit.token_bucket = Some(TokenBucket {
            max_tokens: if burst == 0 { per_second } else { burst },
            tokens_per_fill: Some(UInt32Value { value: per_second }),
            fill_interval: Some(Duration { seconds: 1, nanos: 0 }),
        });
    }
    pack_any(limit)
}

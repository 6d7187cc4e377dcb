//! Checking the JWTs that intentions and API gateways ask for.
//!
//! The filter refuses nothing. It notes each valid JWT in the request's metadata, where RBAC looks for it.

use std::collections::BTreeMap;
use std::time::Duration;

use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::config::cluster::v3::cluster::{ClusterDiscoveryType, DiscoveryType, DnsLookupFamily};
use envoy_types::pb::envoy::config::core::v3::{
    BackoffStrategy, DataSource, HttpUri, RetryPolicy, TransportSocket, TypedExtensionConfig, data_source::Specifier,
    http_uri::HttpUpstreamType,
};
use envoy_types::pb::envoy::config::route::v3::{RouteMatch, route_match::PathSpecifier};
use envoy_types::pb::envoy::extensions::filters::http::jwt_authn::v3::{
    self as authn, JwtAuthentication, JwtRequirement, jwt_provider::JwksSourceSpecifier, jwt_requirement::RequiresType,
    requirement_rule::RequirementType,
};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::{
    CertificateValidationContext, common_tls_context::ValidationContextType,
};
use envoy_types::pb::envoy::r#type::matcher::v3::metadata_matcher::{PathSegment, path_segment::Segment};
use envoy_types::pb::envoy::r#type::matcher::v3::{
    MetadataMatcher, StringMatcher, ValueMatcher, string_matcher::MatchPattern, value_matcher,
};
use envoy_types::pb::google::protobuf::{self, Empty, UInt32Value};
use legation_proto::names;
use legation_resources::mesh::jwt::{Material, Origin};
use legation_resources::mesh::{JwtProvider, KeySetRetryPolicy, RemoteKeySet, RequiredProvider};

use super::filter_parts::http_filter_reference;
use super::{endpoints, parts, tls};
use crate::resources::Resources;

const NAME: &str = "intentions.jwt";
const METADATA: &str = "envoy.filters.http.jwt_authn";
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
/// Where Debian, Alpine and Envoy's images keep the public roots. Without any, Envoy would trust every host.
const SYSTEM_ROOTS: &str = "/etc/ssl/certs/ca-certificates.crt";

/// The filter's place in a listener. It is there even while it has nothing to check, or its coming would drain.
pub(super) fn reference(scope: &str) -> HttpFilter {
    http_filter_reference::<JwtAuthentication>(format!("{NAME}{scope}"))
}

/// Adds the filter, and a cluster for each key set that it fetches.
pub(super) fn add(scope: &str, providers: &BTreeMap<String, JwtProvider>, resources: &mut Resources) {
    let checkers = providers.iter().map(|(name, provider)| JwtAuthentication {
        providers: [(name.clone(), checker(name, provider, resources))].into(),
        ..Default::default()
    });
    let rules = Vec::from_iter(try_each(providers.keys()).map(|requirement| authn::RequirementRule {
        r#match: Some(RouteMatch { path_specifier: Some(PathSpecifier::Prefix(String::new())), ..Default::default() }),
        requirement_type: Some(RequirementType::Requires(requirement)),
    }));
    let typed_config = Some(parts::pack_in_order(JwtAuthentication { rules, ..Default::default() }, checkers));
    resources.add_filter(TypedExtensionConfig { name: format!("{NAME}{scope}"), typed_config });
}

/// What the filter leaves of a valid JWT that has the claims.
pub(super) fn traces(required: &RequiredProvider) -> impl Iterator<Item = MetadataMatcher> {
    let [header, payload] = metadata_keys(&names::fold(&required.name));
    // Envoy promises to find only plain values, and every JWT's header has this one.
    let is_valid = metadata(header, &["alg".into()], value_matcher::MatchPattern::PresentMatch(true));
    let claims = required.verify_claims.iter().map(move |claim| {
        let text = StringMatcher { ignore_case: false, match_pattern: Some(MatchPattern::Exact(claim.value.clone())) };
        metadata(payload.clone(), &claim.path, value_matcher::MatchPattern::StringMatch(text))
    });
    [is_valid].into_iter().chain(claims)
}

fn metadata_keys(provider: &str) -> [String; 2] {
    [format!("jwt_header_{provider}"), format!("jwt_payload_{provider}")]
}

fn metadata(key: String, path: &[String], pattern: value_matcher::MatchPattern) -> MetadataMatcher {
    let path =
        [key].into_iter().chain(path.iter().cloned()).map(|key| PathSegment { segment: Some(Segment::Key(key)) });
    let value = Some(ValueMatcher { match_pattern: Some(pattern) });
    MetadataMatcher { filter: METADATA.into(), path: path.collect(), value, invert: false }
}

/// Has every provider look at a request, whatever the others find.
fn try_each<'a>(providers: impl Iterator<Item = &'a String>) -> Option<JwtRequirement> {
    let requiring = |kind| JwtRequirement { requires_type: Some(kind) };
    let mut requirements = Vec::from_iter(providers.map(|name| {
        let either = [RequiresType::ProviderName(name.clone()), RequiresType::AllowMissingOrFailed(Empty {})];
        requiring(RequiresType::RequiresAny(authn::JwtRequirementOrList { requirements: either.map(requiring).into() }))
    }));
    // Envoy rejects a list of fewer than two.
    if requirements.len() < 2 {
        return requirements.pop();
    }
    Some(requiring(RequiresType::RequiresAll(authn::JwtRequirementAndList { requirements })))
}

fn checker(name: &str, provider: &JwtProvider, resources: &mut Resources) -> authn::JwtProvider {
    let (keys, locations) = (provider.json_web_key_set.clone().unwrap_or_default(), &provider.locations);
    let local = keys.local.and_then(|local| local.material()).map(data).map(JwksSourceSpecifier::LocalJwks);
    let remote = keys.remote.and_then(|remote| fetcher(name, &remote, resources)).map(JwksSourceSpecifier::RemoteJwks);
    let headers = || locations.iter().filter_map(|location| location.header.as_ref());
    let forwarding = provider.forwarding.clone().unwrap_or_default();
    let [header_in_metadata, payload_in_metadata] = metadata_keys(name);
    authn::JwtProvider {
        issuer: provider.issuer.clone(),
        audiences: provider.audiences.clone(),
        jwks_source_specifier: local.or(remote),
        forward: headers().any(|header| header.forward),
        from_headers: headers()
            .map(|header| authn::JwtHeader { name: header.name.clone(), value_prefix: header.value_prefix.clone() })
            .collect(),
        from_params: locations.iter().filter_map(|at| Some(at.query_param.as_ref()?.name.clone())).collect(),
        from_cookies: locations.iter().filter_map(|at| Some(at.cookie.as_ref()?.name.clone())).collect(),
        forward_payload_header: forwarding.header_name,
        pad_forward_payload_header: forwarding.pad_forward_payload_header,
        header_in_metadata,
        payload_in_metadata,
        clock_skew_seconds: provider.clock_skew_seconds,
        jwt_cache_config: (provider.cache_config.as_ref())
            .map(|cache| authn::JwtCacheConfig { jwt_cache_size: cache.size, ..Default::default() }),
        ..Default::default()
    }
}

fn fetcher(provider: &str, remote: &RemoteKeySet, resources: &mut Resources) -> Option<authn::RemoteJwks> {
    let cluster = cluster(format!("jwks_cluster_{provider}"), remote, remote.origin()?);
    let timeout = Some(Duration::from_millis(remote.request_timeout_ms.into())).filter(|timeout| !timeout.is_zero());
    let http_uri = HttpUri {
        uri: remote.uri.clone(),
        timeout: Some(parts::duration(timeout.unwrap_or(FETCH_TIMEOUT))),
        http_upstream_type: Some(HttpUpstreamType::Cluster(cluster.name.clone())),
    };
    resources.add_cluster(cluster);
    Some(authn::RemoteJwks {
        http_uri: Some(http_uri),
        cache_duration: span(remote.cache_duration),
        // The listener must not wait for a host outside the mesh.
        async_fetch: (remote.fetch_asynchronously)
            .then(|| authn::JwksAsyncFetch { fast_listener: true, ..Default::default() }),
        retry_policy: remote.retry_policy.as_ref().map(retries),
    })
}

fn retries(policy: &KeySetRetryPolicy) -> RetryPolicy {
    let pauses = policy.retry_policy_back_off.unwrap_or_default();
    let retry_back_off = span(pauses.base_interval)
        .map(|base| BackoffStrategy { base_interval: Some(base), max_interval: span(pauses.max_interval) });
    RetryPolicy { retry_back_off, num_retries: Some(UInt32Value { value: policy.num_retries }), ..Default::default() }
}

fn cluster(name: String, remote: &RemoteKeySet, origin: Origin) -> Cluster {
    let settings = remote.jwks_cluster.clone().unwrap_or_default();
    let discovery = DiscoveryType::from_str_name(&settings.discovery_type).unwrap_or(DiscoveryType::StrictDns);
    let roots = settings.tls_certificates.and_then(|certificates| certificates.trusted_ca?.material());
    let roots = roots.unwrap_or(Material::File(SYSTEM_ROOTS.into()));
    Cluster {
        cluster_discovery_type: Some(ClusterDiscoveryType::Type(discovery.into())),
        dns_lookup_family: DnsLookupFamily::V4Preferred.into(),
        connect_timeout: span(settings.connect_timeout).or(Some(parts::duration(FETCH_TIMEOUT))),
        load_assignment: Some(endpoints::fixed(&name, Some(parts::address(&origin.host, origin.port)))),
        transport_socket: origin.is_tls.then(|| tls(origin.host, roots)),
        name,
        ..Default::default()
    }
}

fn tls(host: String, roots: Material) -> TransportSocket {
    let validation = CertificateValidationContext { trusted_ca: Some(data(roots)), ..tls::naming(&host) };
    tls::foreign(&host, ValidationContextType::ValidationContext(validation), None)
}

fn data(material: Material) -> DataSource {
    let specifier = Some(match material {
        Material::Inline(bytes) => Specifier::InlineBytes(bytes),
        Material::File(path) => Specifier::Filename(path),
        Material::Variable(name) => Specifier::EnvironmentVariable(name),
    });
    DataSource { specifier, ..Default::default() }
}

/// Zero is what clients send for a duration that they leave unset.
fn span(duration: Option<impl TryInto<Duration>>) -> Option<protobuf::Duration> {
    duration?.try_into().ok().filter(|duration| !duration.is_zero()).map(parts::duration)
}

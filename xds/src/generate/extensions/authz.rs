//! Envoy's filters for external authorization.

use std::net::SocketAddr;
use std::time::Duration;

use envoy_types::pb::envoy::config::core::v3::{ApiVersion, GrpcService, HeaderValue, HttpUri, http_uri};
use envoy_types::pb::envoy::extensions::filters::http::ext_authz::v3::{
    AuthorizationRequest, AuthorizationResponse, BufferSettings, ExtAuthz, HttpService, ext_authz::Services,
};
use envoy_types::pb::envoy::extensions::filters::network::ext_authz::v3::ExtAuthz as NetworkAuthz;
use envoy_types::pb::envoy::r#type::matcher::v3::{ListStringMatcher, RegexMatcher, string_matcher::MatchPattern};
use envoy_types::pb::envoy::r#type::v3::HttpStatus;
use envoy_types::pb::google::protobuf::Any;
use envoy_types::util::pack_any;
use legation_proto::Protocol;
use legation_resources::mesh::extensions::{Authz, AuthzApi, AuthzHttp, AuthzServer, HeaderPattern, TextMatch};

use crate::Base;
use crate::generate::{clusters, local, parts};
use crate::resources::Resources;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn add_cluster(authz: &Authz, resources: &mut Resources) {
    if let AuthzServer::Local(address) = authz.server {
        let (name, protocol) = local_cluster(address, &authz.api);
        let cluster = local::cluster(&name, &address.ip().to_string(), Some(address.port()), CONNECT_TIMEOUT);
        resources.add_cluster(clusters::speaking(protocol, cluster));
    }
}

fn local_cluster(address: SocketAddr, api: &AuthzApi) -> (String, Protocol) {
    let protocol = if matches!(api, AuthzApi::Http(_)) { Protocol::Http } else { Protocol::Grpc };
    (format!("ext_authz_{protocol}_{address}").replace(['.', ':', '[', ']'], "_"), protocol)
}

pub(super) fn filter(proxy: &Base, authz: &Authz, is_http: bool) -> Result<Any, String> {
    let ((cluster, protocol), host) = match &authz.server {
        AuthzServer::Local(address) => (local_cluster(*address, &authz.api), address.to_string()),
        AuthzServer::Upstream(upstream) => (super::upstream(proxy, upstream)?, upstream.name.clone()),
    };
    let (services, allowed_headers) = match &authz.api {
        AuthzApi::Http(_) if !is_http => return Err("an HttpService cannot judge TCP connections".into()),
        AuthzApi::Http(http) => {
            let server_uri = HttpUri {
                uri: format!("http://{host}"),
                timeout: Some(parts::duration(authz.timeout)),
                http_upstream_type: Some(http_uri::HttpUpstreamType::Cluster(cluster)),
            };
            (Services::HttpService(http_service(server_uri, http)), any_of(&http.allowed_headers))
        }
        AuthzApi::Grpc { .. } if !protocol.is_http2() => return Err(format!("the protocol of {host:?} is not grpc")),
        AuthzApi::Grpc { authority, metadata } => {
            let service = GrpcService {
                timeout: Some(parts::duration(authz.timeout)),
                initial_metadata: headers(metadata),
                ..parts::grpc_service(cluster, authority.clone())
            };
            if !is_http {
                return Ok(on_connections(authz, service));
            }
            (Services::GrpcService(service), None)
        }
    };
    Ok(pack_any(ExtAuthz {
        services: Some(services),
        allowed_headers,
        transport_api_version: ApiVersion::V3.into(),
        status_on_error: Some(HttpStatus { code: authz.status_on_error.into() }),
        stat_prefix: authz.stat_prefix.clone(),
        include_peer_certificate: authz.include_peer_certificate,
        clear_route_cache: authz.clear_route_cache,
        bootstrap_metadata_labels_key: authz.bootstrap_metadata_labels_key.clone(),
        metadata_context_namespaces: authz.metadata_context_namespaces.clone(),
        with_request_body: authz.body.map(|body| BufferSettings {
            max_request_bytes: body.max_bytes,
            allow_partial_message: body.allow_partial,
            pack_as_bytes: body.as_bytes,
        }),
        ..Default::default()
    }))
}

fn on_connections(authz: &Authz, service: GrpcService) -> Any {
    pack_any(NetworkAuthz {
        grpc_service: Some(service),
        transport_api_version: ApiVersion::V3.into(),
        stat_prefix: authz.stat_prefix.clone(),
        include_peer_certificate: authz.include_peer_certificate,
        bootstrap_metadata_labels_key: authz.bootstrap_metadata_labels_key.clone(),
        ..Default::default()
    })
}

fn http_service(server_uri: HttpUri, http: &AuthzHttp) -> HttpService {
    let headers_to_add = headers(&http.headers_to_add);
    HttpService {
        server_uri: Some(server_uri),
        path_prefix: http.path_prefix.clone(),
        authorization_request: Some(AuthorizationRequest { headers_to_add, ..Default::default() }),
        authorization_response: Some(AuthorizationResponse {
            allowed_upstream_headers: any_of(&http.upstream_headers),
            allowed_upstream_headers_to_append: any_of(&http.upstream_headers_to_append),
            allowed_client_headers: any_of(&http.client_headers),
            allowed_client_headers_on_success: any_of(&http.client_headers_on_success),
            dynamic_metadata_from_headers: any_of(&http.metadata_from_headers),
        }),
        ..Default::default()
    }
}

fn headers(pairs: &[(String, String)]) -> Vec<HeaderValue> {
    pairs.iter().map(|(key, value)| parts::literal_header(key, value)).collect()
}

fn any_of(patterns: &[HeaderPattern]) -> Option<ListStringMatcher> {
    let matcher = |HeaderPattern { how, text, ignore_case }: HeaderPattern| {
        let pattern = match how {
            TextMatch::Exact => MatchPattern::Exact(text),
            TextMatch::Prefix => MatchPattern::Prefix(text),
            TextMatch::Suffix => MatchPattern::Suffix(text),
            TextMatch::Contains => MatchPattern::Contains(text),
            TextMatch::Regex => {
                let regex = if ignore_case { format!("(?i){text}") } else { text };
                MatchPattern::SafeRegex(RegexMatcher { regex, engine_type: None })
            }
        };
        parts::text_matcher(pattern, ignore_case)
    };
    (!patterns.is_empty()).then(|| ListStringMatcher { patterns: patterns.iter().cloned().map(matcher).collect() })
}

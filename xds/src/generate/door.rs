//! The way to a service from the mesh: mutual TLS, the intentions, and then the service.

use envoy_types::pb::envoy::config::core::v3::{TrafficDirection, http_protocol_options::HeadersWithUnderscoresAction};
use envoy_types::pb::envoy::config::listener::v3::{Filter, FilterChain};
use envoy_types::pb::envoy::config::route::v3::{
    Route, RouteAction, RouteConfiguration, RouteMatch, VirtualHost, route, route_action, route_match,
};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpConnectionManager;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager::{
    ForwardClientCertDetails, PathWithEscapedSlashesAction, RouteSpecifier, SetCurrentClientCertDetails,
};
use envoy_types::pb::google::protobuf::BoolValue;
use legation_proto::Protocol;

use super::callers::{Callers, Realms};
use super::{filters, jwt, rbac, tls};
use crate::resources::Resources;
use crate::{Admission, Base};

/// One service that a proxy takes calls for.
pub(super) struct Door<'a> {
    pub(super) proxy: &'a Base,
    /// Ends the names of its secrets and filters. A sidecar has one door, and needs none.
    pub(super) scope: &'a str,
    pub(super) stat_prefix: &'a str,
    pub(super) protocol: Protocol,
}

impl Door<'_> {
    /// Adds what its chains name, and gives the keys that it needs in the runtime.
    pub(super) fn guard(&self, Admission { intentions, peers }: &Admission, resources: &mut Resources) -> Vec<String> {
        let (scope, realms) = (self.scope, Realms::of(self.proxy, peers));
        let callers = Callers::new(intentions, &realms);
        if self.protocol.is_http() {
            resources.add_secret(tls::admitted_callers(scope, &Callers::everyone(&realms)));
            resources.add_filter(rbac::requests::filter(scope, intentions, &realms));
            jwt::add(scope, &intentions.providers, resources);
        } else {
            resources.add_secret(tls::admitted_callers(scope, &callers));
            resources.add_filter(rbac::connections::filter(scope, &callers));
        }
        rbac::connections::runtime_keys(scope, &callers)
    }

    /// A chain that leads to `cluster`. Requests go there as `action` says.
    pub(super) fn chain(&self, cluster: &str, action: RouteAction) -> FilterChain {
        let filters = if self.protocol.is_http() {
            let cluster_specifier = Some(route_action::ClusterSpecifier::Cluster(cluster.into()));
            vec![self.http_proxy(RouteAction { cluster_specifier, ..action })]
        } else {
            let proxy = filters::tcp_proxy(self.proxy, self.stat_prefix.into(), cluster);
            vec![rbac::connections::reference(self.scope), proxy]
        };
        FilterChain { transport_socket: Some(tls::inbound(self.proxy, self.scope)), filters, ..Default::default() }
    }

    fn http_proxy(&self, action: RouteAction) -> Filter {
        let checks = vec![jwt::reference(self.scope), rbac::requests::reference(self.scope)];
        let routes = RouteSpecifier::RouteConfig(routes(self.stat_prefix, action));
        let mut manager =
            filters::http_manager(self.proxy, TrafficDirection::Inbound, self.stat_prefix.into(), routes, checks);
        if !self.proxy.defaults.mesh.http.as_ref().is_some_and(|http| http.sanitize_x_forwarded_client_cert) {
            name_the_caller(&mut manager);
        }
        normalize(self.proxy, &mut manager);
        filters::carrying(manager)
    }
}

/// Adds the caller's certificate to `x-forwarded-client-cert`. Without this, Envoy removes that header.
fn name_the_caller(manager: &mut HttpConnectionManager) {
    manager.set_forward_client_cert_details(ForwardClientCertDetails::AppendForward);
    manager.set_current_client_cert_details = Some(SetCurrentClientCertDetails {
        subject: Some(BoolValue { value: true }),
        cert: true,
        chain: true,
        dns: true,
        uri: true,
        ..Default::default()
    });
}

/// Has routes, intentions and the application see one and the same path.
pub(super) fn normalize(proxy: &Base, manager: &mut HttpConnectionManager) {
    let incoming = proxy.defaults.mesh.http.clone().and_then(|http| http.incoming);
    let rules = incoming.and_then(|incoming| incoming.request_normalization).unwrap_or_default();
    manager.normalize_path = Some(BoolValue { value: !rules.insecure_disable_path_normalization });
    manager.merge_slashes = rules.merge_slashes;
    let slashes = PathWithEscapedSlashesAction::from_str_name(&rules.path_with_escaped_slashes_action);
    manager.set_path_with_escaped_slashes_action(slashes.unwrap_or_default());
    if let Some(action) = HeadersWithUnderscoresAction::from_str_name(&rules.headers_with_underscores_action) {
        manager.common_http_protocol_options.get_or_insert_default().set_headers_with_underscores_action(action);
    }
}

fn routes(name: &str, action: RouteAction) -> RouteConfiguration {
    let path_specifier = Some(route_match::PathSpecifier::Prefix("/".into()));
    let route = Route {
        r#match: Some(RouteMatch { path_specifier, ..Default::default() }),
        action: Some(route::Action::Route(action)),
        ..Default::default()
    };
    let host = VirtualHost { name: name.into(), domains: vec!["*".into()], routes: vec![route], ..Default::default() };
    RouteConfiguration { name: name.into(), virtual_hosts: vec![host], ..Default::default() }
}

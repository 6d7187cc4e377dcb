//! An API gateway: a listener for each port, and the routes that are bound there.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use envoy_types::pb::envoy::config::route::v3::{self as envoy, VirtualHost};
use legation_proto::names::WILDCARD;
use legation_resources::mesh::chain::{ServiceId, Share};
use legation_resources::mesh::gateways::shared_hostname;
use legation_resources::mesh::{ApiListener, Backend, BoundListener, HttpRule, Route};

use super::entrance::Entrance;
use super::outbound::routes::{self, Leg};
use super::{jwt, rbac, tls};
use crate::resources::Resources;
use crate::{ApiGateway, KeyPair};

/// A backend's share of its rule is rounded to one part in this many.
const SHARE_STEPS: u64 = 100_000;

type Bound<'a> = (&'a ApiListener, &'a BoundListener);

struct Builder<'a> {
    gateway: &'a ApiGateway,
    entrance: Entrance<'a>,
    home: ServiceId,
}

pub(super) fn add(gateway: &ApiGateway, resources: &mut Resources) {
    let home = ServiceId::new(&gateway.base.sidecar.tenancy, &gateway.base.sidecar.service);
    let builder = Builder { gateway, entrance: Entrance::open(&gateway.base, resources), home };
    let mut by_port = BTreeMap::<_, Vec<Bound>>::new();
    for (listener, bound) in gateway.bound.listeners.iter().filter_map(|it| Some((it.listener.as_ref()?, it))) {
        by_port.entry(listener.port).or_default().push((listener, bound));
    }
    by_port.values().for_each(|listeners| builder.add_port(listeners, resources));
}

impl Builder<'_> {
    /// The listeners of one port differ only in their hostnames, certificates and routes.
    fn add_port(&self, listeners: &[Bound], resources: &mut Resources) {
        let Some(&(first, bound)) = listeners.first() else { return };
        if first.tls.is_some() && listeners.iter().all(|(_, bound)| bound.certificates.is_empty()) {
            return;
        }
        let filter = if first.protocol().is_http() {
            jwt::add("", &self.gateway.providers, resources);
            let checks = vec![jwt::reference(""), rbac::requests::for_routes()];
            self.entrance.http(first.port, self.hosts(listeners), checks, resources)
        } else {
            let mut services = bound.routes.iter().flat_map(|route| &route.rules).flat_map(|rule| &rule.services);
            self.entrance.tcp(first.port, services.next().map(|backend| self.service_of(backend)).as_ref())
        };
        let mut secrets = Vec::new();
        for certificate in listeners.iter().flat_map(|(_, bound)| &bound.certificates) {
            let name = format!("certificate:{}", certificate.label);
            if !secrets.contains(&name) {
                let (chain_pem, private_key_pem) = (certificate.certificate.clone(), certificate.private_key.clone());
                resources.add_secret(tls::key_pair(name.clone(), &KeyPair { chain_pem, private_key_pem }));
                secrets.push(name);
            }
        }
        let socket =
            first.tls.as_ref().map(|it| tls::public(&it.policy().unwrap_or_default(), secrets, first.protocol()));
        self.entrance.listen(first.port, filter, socket, resources);
    }

    /// A hostname belongs to the listener that names it most closely, so no route of another escapes that one's policies.
    fn hosts(&self, listeners: &[Bound]) -> Vec<VirtualHost> {
        let of_routes = listeners.iter().flat_map(|(_, bound)| &bound.routes).flat_map(|route| &route.hostnames);
        let hostnames =
            of_routes.map(String::as_str).chain(listeners.iter().map(|(listener, _)| hostname_of(listener)));
        let host = |hostname: &str| {
            let (listener, bound) = listeners.iter().max_by_key(|(it, _)| closeness(hostname_of(it), hostname))?;
            let mut ranked = Vec::new();
            for route in &bound.routes {
                let Some(close) = route.hostnames.iter().filter_map(|it| closeness(it, hostname)).max() else {
                    continue;
                };
                let rules = route.rules.iter().flat_map(|rule| rule.routes().into_iter().map(move |it| (rule, it)));
                ranked.extend(rules.map(|(rule, route)| (Reverse((close, precedence(&route))), rule, route)));
            }
            ranked.sort_by_key(|(rank, ..)| *rank);
            let routes = ranked.into_iter().flat_map(|(_, rule, route)| self.routes(listener, rule, route)).collect();
            Some(VirtualHost { name: hostname.into(), domains: vec![hostname.into()], routes, ..Default::default() })
        };
        BTreeSet::from_iter(hostnames).into_iter().filter_map(host).collect()
    }

    fn routes(&self, listener: &ApiListener, rule: &HttpRule, route: Route) -> Vec<envoy::Route> {
        let [always, usually] = [&listener.r#override, &listener.default].map(|it| it.as_ref()?.jwt.as_ref());
        let (jwts, legs) = (Vec::from_iter(always.into_iter().chain(rule.jwt().or(usually))), self.legs(rule));
        let routes = with_slash(&route).into_iter().chain([route]).map(|route| {
            let mut route = routes::route(&route, &legs, &self.gateway.base.identity.roots);
            route.typed_per_filter_config.extend((!jwts.is_empty()).then(|| rbac::requests::demand(&jwts)));
            route
        });
        routes.collect()
    }

    /// Each backend's splitter and resolver count. Its router does not, since the rule has routed the request.
    fn legs(&self, rule: &HttpRule) -> Vec<Leg<'_>> {
        let total = rule.services.iter().map(|backend| u64::from(backend.weight)).sum::<u64>().max(1);
        let mut legs = Vec::new();
        for backend in &rule.services {
            let Some(upstream) = self.entrance.upstream(&self.service_of(backend), true) else { continue };
            let steps = (u64::from(backend.weight) * SHARE_STEPS / total).max(1) as u32;
            legs.extend(routes::legs(upstream, &upstream.chain.next).into_iter().map(|(upstream, share)| {
                let [request, response] = backend.header_changes();
                let (request_headers, response_headers) =
                    (request.and(share.request_headers), response.and(share.response_headers));
                (
                    upstream,
                    Share { weight: steps * share.weight, target: share.target, request_headers, response_headers },
                )
            }));
        }
        legs
    }

    fn service_of(&self, backend: &Backend) -> ServiceId {
        self.home.naming(&backend.name, &backend.namespace)
    }
}

fn hostname_of(listener: &ApiListener) -> &str {
    if listener.hostname.is_empty() { WILDCARD } else { &listener.hostname }
}

/// How closely a pattern covers a hostname, if it does.
fn closeness(pattern: &str, hostname: &str) -> Option<(bool, usize)> {
    (shared_hostname(pattern, hostname) == Some(hostname)).then(|| (!pattern.starts_with(WILDCARD), pattern.len()))
}

/// As Kubernetes' Gateway API ranks matches. It leaves the place of a regex open.
fn precedence(route: &Route) -> (bool, bool, usize, bool, usize, usize) {
    let http = route.r#match.clone().and_then(|it| it.http).unwrap_or_default();
    let (is_exact, is_regex) = (!http.path_exact.is_empty(), !http.path_regex.is_empty());
    (is_exact, is_regex, http.path_prefix.len(), !http.methods.is_empty(), http.header.len(), http.query_param.len())
}

/// Where `/old` is rewritten to `/`, a route for `/old/`, without which `/old/page` would become `//page`.
fn with_slash(route: &Route) -> Option<Route> {
    let mut route = route.destination.as_ref().filter(|to| to.prefix_rewrite.ends_with('/')).map(|_| route.clone())?;
    let prefix = &mut route.r#match.as_mut()?.http.as_mut()?.path_prefix;
    (!prefix.is_empty() && !prefix.ends_with('/')).then(|| prefix.push('/'))?;
    Some(route)
}

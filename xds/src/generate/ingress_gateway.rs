//! An ingress gateway: a listener for each that its entry has, and behind it each service's discovery chain.

use std::collections::BTreeSet;

use envoy_types::pb::envoy::config::route::v3::VirtualHost;
use legation_resources::mesh::gateways::host_without_port;
use legation_resources::mesh::{IngressListener, IngressService, chain::ServiceId};

use super::entrance::Entrance;
use super::outbound::{headers, routes};
use super::tls;
use crate::IngressGateway;
use crate::resources::Resources;

pub(super) fn add(gateway: &IngressGateway, resources: &mut Resources) {
    let entrance = Entrance::open(&gateway.base, resources);
    for listener @ &IngressListener { port, .. } in &gateway.entry.listeners {
        let services = gateway.services.get(&port).map_or(&[][..], Vec::as_slice);
        let filter = if listener.protocol().is_http() {
            entrance.http(port, hosts(gateway, &entrance, listener, services), Vec::new(), resources)
        } else {
            entrance.tcp(port, services.first())
        };
        // Settings that cannot be read must not leave the port open without TLS.
        let policy = gateway.entry.tls_of(listener).map(|settings| settings.policy().unwrap_or_default());
        let socket = policy.map(|policy| tls::public(&policy, vec![tls::LEAF.into()], listener.protocol()));
        entrance.listen(port, filter, socket, resources);
    }
}

fn hosts(
    gateway: &IngressGateway,
    entrance: &Entrance,
    listener: &IngressListener,
    services: &[ServiceId],
) -> Vec<VirtualHost> {
    let home = ServiceId::new(&gateway.base.sidecar.tenancy, &gateway.base.sidecar.service);
    // Envoy rejects all the routes if two hosts share a domain.
    let mut taken = BTreeSet::new();
    let host = |service| {
        let (listing, upstream) = (listener.listing_of(&home, service)?, entrance.upstream(service, true)?);
        let domains = Vec::from_iter(domains(listing, service).into_iter().filter(|it| taken.insert(it.clone())));
        let (request_headers_to_add, request_headers_to_remove) = headers::changes(listing.request_headers.as_ref());
        let (response_headers_to_add, response_headers_to_remove) = headers::changes(listing.response_headers.as_ref());
        (!domains.is_empty()).then(|| VirtualHost {
            request_headers_to_add,
            request_headers_to_remove,
            response_headers_to_add,
            response_headers_to_remove,
            ..routes::host(domains, upstream, &gateway.base)
        })
    };
    services.iter().filter_map(host).collect()
}

fn domains(listing: &IngressService, ServiceId { tenancy, name }: &ServiceId) -> Vec<String> {
    match tenancy.as_ref().map_or("", |tenancy| &tenancy.namespace) {
        _ if !listing.hosts.is_empty() => listing.hosts.iter().map(|host| host_without_port(host).into()).collect(),
        "" => vec![format!("{name}.ingress.*")],
        namespace => vec![format!("{name}.ingress.{namespace}.*")],
    }
}

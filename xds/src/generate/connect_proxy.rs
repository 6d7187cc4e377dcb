//! A sidecar: one way in to its application, and a way out for each upstream.

use super::callers::Callers;
use super::{clusters, endpoints, listeners, rbac, tls};
use crate::resources::Resources;
use crate::{ConnectProxy, Destination, Endpoint};

pub(super) fn generate(proxy: &ConnectProxy) -> Resources {
    let mut resources = Resources::new(proxy.index);
    resources.warnings.extend(proxy.sidecar.warnings.iter().cloned());
    resources.add_secret(tls::leaf(&proxy.identity));
    // Envoy asks for a secret only if something names it.
    if !proxy.sidecar.destinations().is_empty() {
        resources.add_secret(tls::trust_bundle(&proxy.identity.roots));
    }
    add_inbound(proxy, &mut resources);
    for (destination, endpoints) in proxy.sidecar.destinations().iter().zip(&proxy.endpoints) {
        add_outbound(proxy, destination, endpoints, &mut resources);
    }
    resources
}

fn add_inbound(proxy: &ConnectProxy, resources: &mut Resources) {
    let roots = &proxy.identity.roots;
    let application = clusters::application(&proxy.sidecar);
    resources.add_listener(listeners::inbound(proxy.sidecar.public, tls::inbound(), &application.name));
    let callers = Callers::new(&proxy.intentions, roots);
    resources.add_secret(tls::admitted_callers(&callers, roots));
    resources.add_filter(rbac::network_filter(&callers));
    resources.add_cluster(application);
}

fn add_outbound(proxy: &ConnectProxy, destination: &Destination, endpoints: &[Endpoint], resources: &mut Resources) {
    let cluster = clusters::destination(destination, &proxy.identity.roots);
    for &address in &destination.listeners {
        resources.add_listener(listeners::outbound(address, &destination.name, &cluster.name));
    }
    let (assignment, unusable) = endpoints::assign(&cluster.name, endpoints);
    resources.warnings.extend(unusable.into_iter().map(|Endpoint { address, port, .. }| {
        format!(
            "leaving out the instance of {:?} at {address}:{port}: the mesh needs an IP address and a port",
            destination.name
        )
    }));
    resources.add_cluster_with_endpoints(cluster, assignment);
}

//! The pure function from a snapshot to Envoy resources.
//!
//! What changes often (endpoints, routes, certificates, intentions) lives in resources of its own, which listeners and
//! clusters only name. Envoy drains a listener that changes, so nothing else may be written into one.

mod access_logs;
mod api_gateway;
mod callers;
mod clusters;
mod connect_proxy;
mod door;
mod endpoints;
mod entrance;
mod exposed;
mod extensions;
mod filter_parts;
mod filters;
mod inbound;
mod ingress_gateway;
mod jwt;
mod limits;
mod listeners;
mod local;
mod mesh_gateway;
mod outbound;
mod parts;
mod permissive;
mod pool;
mod rbac;
mod terminating_gateway;
#[cfg(test)]
pub(crate) mod tests;
mod tls;
mod tracer;
mod transparent;

use crate::ConfigSnapshot;
use crate::resources::Resources;

/// Inbound listeners count their connections under `listener.PREFIX` in Envoy's statistics.
pub const INBOUND_STAT_PREFIX: &str = "public_listener";

/// So do outbound listeners, which count their bytes under `tcp.PREFIX.SERVICE` or `http.PREFIX.SERVICE`.
pub const OUTBOUND_STAT_PREFIX: &str = "upstream";

pub(crate) fn generate(snapshot: &ConfigSnapshot) -> Resources {
    let mut resources = Resources::new(snapshot.index);
    let warnings = [&snapshot.settings().warnings, &snapshot.sidecar.warnings, &snapshot.warnings];
    resources.warnings.extend(warnings.into_iter().flatten().cloned());
    // The bootstrap waits for this layer, even where nothing reads it.
    resources.set_runtime(rbac::connections::runtime(Vec::new()));
    tls::add_own_secrets(snapshot, &mut resources);
    exposed::add_admin_pages(snapshot, &mut resources);
    tracer::add_cluster(snapshot, &mut resources);
    match snapshot {
        ConfigSnapshot::ConnectProxy(proxy) => connect_proxy::add(proxy, &mut resources),
        ConfigSnapshot::IngressGateway(gateway) => ingress_gateway::add(gateway, &mut resources),
        ConfigSnapshot::ApiGateway(gateway) => api_gateway::add(gateway, &mut resources),
        ConfigSnapshot::TerminatingGateway(gateway) => terminating_gateway::add(gateway, &mut resources),
        ConfigSnapshot::MeshGateway(gateway) => mesh_gateway::add(gateway, &mut resources),
    }
    resources
}

/// Generates one snapshot after another. What changes most often is endpoints alone, and then only those are made again.
#[derive(Default)]
pub(crate) struct Generator(Option<(ConfigSnapshot, Resources)>);

impl Generator {
    pub(crate) fn resources_for(&mut self, snapshot: ConfigSnapshot) -> Resources {
        let updated = self.0.take().and_then(|(last, resources)| update(last, resources, &snapshot));
        debug_assert!(updated.as_ref().is_none_or(|updated| *updated == generate(&snapshot)));
        let resources = updated.unwrap_or_else(|| generate(&snapshot));
        self.0.insert((snapshot, resources)).1.clone()
    }
}

/// Brings the resources of the `last` snapshot up to date, if `next` differs from it only in its upstreams' endpoints.
fn update(mut last: ConfigSnapshot, mut resources: Resources, next: &ConfigSnapshot) -> Option<Resources> {
    let mut changed = Vec::new();
    for (before, now) in last.upstreams.iter_mut().zip(&next.upstreams) {
        if before.endpoints != now.endpoints {
            changed.push((before.clone(), now));
            before.endpoints.clone_from(&now.endpoints);
        }
    }
    (last.index, resources.index) = (next.index, next.index);
    if last != *next {
        return None;
    }
    for (before, now) in changed {
        outbound::replace_endpoints(next, &before, now, &mut resources);
    }
    Some(resources)
}

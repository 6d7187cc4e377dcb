//! The ports that a sidecar takes in its pod.

use std::collections::BTreeMap;

use super::{
    Plan,
    annotations::{Annotations, SCRAPE_PORT, SERVICE_PORT},
    pod::Pod,
    upstreams,
};

/// Where Envoy takes calls from the mesh.
pub(super) const PUBLIC: u16 = 20000;
/// The dataplane's probes and metrics, unless an annotation says otherwise.
pub(super) const ADMIN: u16 = 20200;
pub(super) const DNS: u16 = 8600;
const OUTBOUND: u16 = 15001;
const ALWAYS_TAKEN: [(u16, &str); 5] = [
    (8500, "the sidecar's HTTP API"),
    (8502, "the sidecar's xDS"),
    (DNS, "the sidecar's DNS"),
    (19000, "Envoy's admin interface"),
    (PUBLIC, "Envoy's public listener"),
];

/// Of two that want one port, one would fail as the pod starts. A service on a sidecar's port would also open that to the mesh.
pub(super) fn require_distinct(annotations: &mut Annotations, pod: &Pod, plan: &Plan) {
    let mut taken: BTreeMap<_, _> = ALWAYS_TAKEN.into();
    taken.extend(plan.redirection.is_some().then_some((OUTBOUND, "Envoy's outbound listener")));
    let chosen = plan.service.upstreams.iter().map(|it| (it.local_bind_port, upstreams::ANNOTATION, "an upstream"));
    let chosen =
        Vec::from_iter([(plan.metrics.admin_port, SCRAPE_PORT, "the sidecar's probes")].into_iter().chain(chosen));
    for &(port, annotation, purpose) in &chosen {
        if let Some(holder) = taken.insert(port, purpose) {
            annotations.fault(annotation, format!("the port {port} is already that of {holder}"));
        }
    }

    let declared = pod.running().flat_map(|(_, container)| container.tcp_ports().map(|port| (port, &container.name)));
    let declared = BTreeMap::from_iter(declared);
    for (port, holder) in taken {
        let annotation = chosen.iter().find(|(chosen, ..)| *chosen == port).map(|(_, annotation, _)| annotation);
        match (declared.get(&port), annotation) {
            (Some(container), Some(annotation)) => {
                annotations
                    .fault(annotation, format!("the port {port} is already that of the container {container:?}"));
            }
            (Some(container), None) => {
                annotations
                    .refuse_pod(format!("the container {container:?} has the port {port}, which is that of {holder}"));
            }
            (None, _) if plan.service.port == Some(port) => {
                annotations.fault(SERVICE_PORT, format!("the port {port} is already that of {holder}"));
            }
            (None, _) => {}
        }
    }
}

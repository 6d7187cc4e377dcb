//! The entries of ingress, terminating and API gateways: what each must meet.

mod api;
pub(crate) mod certificates;
mod ingress;
mod routes;
mod terminating;
#[cfg(test)]
mod tests;

use legation_proto::{Access, Problems, Refusal, Resource, Subject, acl::Authorizer};

pub use self::{api::shared_hostname, certificates::certificates_in, ingress::host_without_port};
use super::{
    routing::{is_hostname, label, stand_alone},
    service_id::ServiceId,
};

const MAX_LISTENERS: usize = 256;
/// Of one listener, or of one terminating gateway.
const MAX_SERVICES: usize = 4096;
const MAX_HOSTS: usize = 64;

/// Requires a hostname, whose first label may be `*`.
fn host_pattern(at: &str, host: &str, problems: &mut Problems) {
    problems.require(is_hostname(host.strip_prefix("*.").unwrap_or(host)), || {
        format!("{at}: {host:?} must be a hostname, in which only the first label may be *")
    });
}

/// Requires a path on a gateway, unless it is left out.
fn path(at: &str, path: &str, problems: &mut Problems) {
    let is_plain = path.starts_with('/') && path.len() <= 4096 && !path.contains(char::is_control);
    problems.require(path.is_empty() || is_plain, || format!("{at} must be an absolute path"));
}

fn reference(at: &str, name: &str, namespace: &str, problems: &mut Problems) {
    problems.name(&format!("{at}.Name"), name);
    label(&format!("{at}.Namespace"), namespace, problems);
}

/// A gateway reads its own entry as a service, and whoever writes one opens the mesh.
fn authorize(gateway: &Resource, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
    caller.require(match access {
        Access::Read => Subject::Service.read().of(&gateway.name).within(&gateway.tenancy),
        _ => Subject::Mesh.write().within(&gateway.tenancy),
    })
}

/// Refuses an entry that names another partition.
fn stay_within<'a>(entry: &mut Resource, mut partitions: impl Iterator<Item = &'a String>) -> Result<(), Refusal> {
    let home = ServiceId::of(entry);
    match partitions.find(|partition| !home.is_in_partition(partition)) {
        Some(other) => Err(Refusal::invalid(format!(
            "Partition {other:?}: a gateway stays in its own, though a service-resolver there may lead out"
        ))),
        None => stand_alone(entry),
    }
}

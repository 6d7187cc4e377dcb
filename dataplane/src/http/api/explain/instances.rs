//! Which instances of a target serve a call, and why each of the others does not.

use std::collections::BTreeSet;

use legation_proto::{Health, Instance, Query, Service};
use legation_resources::mesh::chain::{Target, TargetId};
use legation_xds::Endpoint;
use serde::Serialize;

use super::caller::Caller;
use crate::{
    http::{
        error::Result,
        read::{Mode, consult},
        request::Request,
    },
    mesh::{Subset, nearness},
    near::Near,
};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Candidate {
    node: String,
    #[serde(rename = "ID")]
    id: String,
    address: String,
    port: u32,
    pub(super) serves: bool,
    /// Its share among those that serve.
    weight: u32,
    /// Why it does not.
    reason: String,
}

/// Those that serve come first. A target `is_standby` while one before it has a healthy instance.
pub(super) async fn of(
    request: &Request,
    caller: &mut Caller,
    id: &TargetId,
    target: &Target,
    is_standby: bool,
) -> Result<Vec<Candidate>> {
    let (subset, uplink) = match (Subset::new(&target.subset, &id.datacenter), request.uplink_to(&id.datacenter).await)
    {
        (Ok(subset), Ok(uplink)) => (subset, uplink),
        (subset, uplink) => {
            let reason = subset.err().or(uplink.err().map(|error| error.to_string())).unwrap_or_default();
            caller.notes.insert(format!("{id} has no instances: {reason}"));
            return Ok(Vec::new());
        }
    };
    let mode = Mode::of(request)?;
    let in_mesh = consult(&uplink, mode, Query::mesh_health(&id.service).within(&id.tenancy)).await?;
    let plain = consult(&uplink, mode, Query::health(&id.service).within(&id.tenancy)).await?;
    if in_mesh.is_filtered() {
        caller.notes.insert(format!("some instances of {id} are hidden from this token"));
    }

    let near = Near::to_locality(caller.locality.clone().filter(|_| target.prefers_local));
    let rank = |instance: &Instance| nearness(near.distance_to(instance)) as u8;
    let judged = Vec::from_iter(in_mesh.rows().map(|instance| (instance, weight(instance, &subset, target))));
    let nearest = judged.iter().filter(|(_, weight)| weight.is_ok()).map(|(instance, _)| rank(instance)).min();
    let mut all = Vec::from_iter(judged.into_iter().map(|(instance, weight)| match weight {
        Ok(_) if is_standby => candidate(instance, Err("it stands by for a failover".into())),
        Ok(_) if Some(rank(instance)) != nearest => candidate(instance, Err("others are nearer to the caller".into())),
        weight => candidate(instance, weight),
    }));
    let served = BTreeSet::from_iter(in_mesh.rows::<Instance>().filter_map(|it| it.service.as_ref()).map(stands_for));
    let mut fronts = in_mesh.rows::<Instance>().filter_map(|it| it.service.as_ref());
    let is_behind_a_gateway = fronts.any(|front| front.kind().is_gateway() || front.provenance.is_some());
    let is_in_mesh = |service: &Service| {
        is_behind_a_gateway || ["", &service.id].iter().any(|id| served.contains(&(service.node.as_str(), *id)))
    };
    let outside = plain.rows::<Instance>().filter(|it| !it.service.as_ref().is_some_and(is_in_mesh));
    all.extend(outside.map(|instance| candidate(instance, Err("it has no sidecar, and is not native".into()))));
    all.sort_by_key(|candidate| !candidate.serves);
    Ok(all)
}

/// The node and the id of the instance whose mesh traffic this one takes. An empty id is any on that node.
fn stands_for(service: &Service) -> (&str, &str) {
    (&service.node, service.proxy.as_ref().map_or(&service.id, |proxy| &proxy.destination_service_id))
}

fn weight(instance: &Instance, subset: &Subset, target: &Target) -> std::result::Result<u32, String> {
    if !subset.has(instance) {
        return Err(format!("it fails the subset's filter: {}", target.subset.filter));
    } else if !Endpoint::from(instance).is_dialable() {
        return Err("the mesh needs an IP address and a port".into());
    }
    let (health, weight) = (instance.health(), subset.weight_of(instance));
    let worst = instance.checks.iter().filter(|check| Health::of([*check]) == health);
    let worst = Vec::from_iter(worst.map(|check| format!("{:?}", check.name))).join(", ");
    match health {
        _ if weight > 0 => Ok(weight),
        Health::Warning if target.subset.only_passing => {
            Err(format!("the subset has OnlyPassing, and it is warned by {worst}"))
        }
        Health::Passing | Health::Warning => Err(format!("its weight is 0 while it is {}", health.as_str())),
        _ => Err(format!("it is critical by {worst}")),
    }
}

fn candidate(instance: &Instance, weight: std::result::Result<u32, String>) -> Candidate {
    let Endpoint { address, port, .. } = instance.into();
    let (node, id) = instance.service.as_ref().map(|it| (it.node.clone(), it.id.clone())).unwrap_or_default();
    let (serves, reason) = (weight.is_ok(), weight.clone().err().unwrap_or_default());
    Candidate { node, id, address, port, serves, weight: weight.unwrap_or(0), reason }
}

//! How a target is reached: at its instances' own addresses, or through mesh gateways.

use std::collections::BTreeMap;
use std::sync::Arc;

use legation_proto::{
    Credential, Health, Instance, Lag, MeshGatewayMode, Provenance, Query, Refusal, Scope, ServiceAddress, Tenancy,
};
use legation_resources::federation::FederationState;
use legation_resources::mesh::chain::TargetId;
use legation_uplink::{Answer, Asker};
use legation_xds::Endpoint;

use super::{Caller, Endpoints};
use crate::mesh::proxycfg::{
    answers::{Answers, by_name},
    peers,
};

/// Which of an instance's addresses is dialled.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Lan,
    Wan,
}

/// What is known of one target.
pub(super) struct Found {
    pub(super) endpoints: Endpoints,
    /// Present if a peer exports it.
    pub(super) provenance: Option<Provenance>,
    /// Its cluster is out of reach, which the gateway in between would hide from Envoy.
    pub(super) is_doubtful: bool,
}

impl Found {
    pub(super) fn nowhere(reason: String) -> Self {
        Self { endpoints: Err(reason), provenance: None, is_doubtful: false }
    }

    pub(super) fn serves(&self) -> bool {
        self.endpoints.as_ref().is_ok_and(|endpoints| endpoints.iter().any(|endpoint| endpoint.weight > 0))
    }
}

impl Side {
    pub(super) fn address_of(self, instance: &Instance) -> ServiceAddress {
        if self == Self::Wan { instance.wan_address() } else { instance.lan_address() }
    }
}

impl Caller<'_> {
    pub(super) fn asker_of(&self, id: &TargetId) -> Asker {
        Asker { lent: None, datacenter: if self.is_far(id) { id.datacenter.clone() } else { String::new() } }
    }

    /// The way to the members that `pick` finds among a target's instances, unless a part has yet to arrive.
    pub(super) fn reach(
        &self,
        id: &TargetId,
        mode: MeshGatewayMode,
        instances: Result<Answer, Refusal>,
        pick: impl FnOnce(&Answer, Side) -> Endpoints,
        answers: &mut dyn Answers,
    ) -> Option<Found> {
        let (peer, is_far) = (Tenancy::peer_in(&id.tenancy), self.is_far(id));
        let is_of_own_partition = Tenancy::partition_in(&id.tenancy) == Tenancy::partition_in(&self.sidecar.tenancy);
        if peer.is_some() && !is_of_own_partition {
            return Some(Found::nowhere("it is a peer of another partition".into()));
        }
        let is_local = mode == MeshGatewayMode::Local && (peer.is_some() || is_far || !is_of_own_partition);
        // What a peer exports are its gateways already.
        let is_remote = mode == MeshGatewayMode::Remote && peer.is_none() && (is_far || !is_of_own_partition);
        let gateways = match (is_local, is_remote) {
            (true, _) => Some(self.gateways_in(&self.roots.datacenter, &self.sidecar.tenancy, answers)?),
            (_, true) => Some(self.gateways_in(&id.datacenter, &id.tenancy, answers)?),
            _ => None,
        };
        let instances = match instances {
            Ok(instances) => instances,
            // Only this datacenter's refusals pass by themselves, and so are worth waiting out.
            Err(refusal) => return is_far.then(|| Found::nowhere(refusal.message)),
        };
        if peer.is_some() && peers::among(peer, &id.tenancy, answers)?.is_empty() {
            return Some(Found::nowhere("there is no such peer".into()));
        }
        let provenance =
            peer.and_then(|_| instances.first::<Instance>()?.service.as_ref()?.provenance.as_deref().cloned());
        let members = pick(&instances, if is_far && peer.is_none() { Side::Wan } else { Side::Lan });
        let is_doubtful = is_local && answers.status().cut_off_from.iter().any(|lag| is_about(lag, id));
        let mut found = Found { endpoints: members, provenance, is_doubtful };
        match gateways {
            Some(gateways) if gateways.is_empty() => {
                found.endpoints = Err(format!("it has no healthy {} mesh gateway", mode.as_str()))
            }
            // Otherwise a call fails over, and is not sent to a gateway that has nowhere to send it.
            Some(gateways) if found.serves() => found.endpoints = Ok(gateways),
            Some(_) => found.endpoints = found.endpoints.map(|_| Arc::default()),
            None => {}
        }
        if is_remote || peer.is_some() && !is_local {
            found.endpoints = found.endpoints.map(|gateways| looked_up(&gateways, answers));
        }
        Some(found)
    }

    /// The healthy mesh gateways of a tenancy's partition in one datacenter.
    pub(in crate::mesh::proxycfg) fn gateways_in(
        &self,
        datacenter: &str,
        tenancy: &Option<Tenancy>,
        answers: &mut dyn Answers,
    ) -> Option<Arc<Vec<Endpoint>>> {
        let is_far = datacenter != self.roots.datacenter;
        // This datacenter's own state goes by way of the primary, which may be out of reach.
        if !is_far
            && let listed = answers.ask(Query::mesh_gateways().within(tenancy))?
            && !listed.is_filtered()
        {
            let healthy = || listed.rows::<Instance>().filter(|gateway| gateway.health() != Health::Critical);
            return listed.memo((), || Some(healthy().map(Endpoint::from).collect()));
        }
        let (states, side) = (states(answers)?, if is_far { Side::Wan } else { Side::Lan });
        let gateways = states.get(datacenter).into_iter().flat_map(|state| state.gateways_for(tenancy));
        Some(Arc::new(gateways.map(|it| Endpoint { weight: it.weight(), ..side.address_of(it).into() }).collect()))
    }

    fn is_far(&self, id: &TargetId) -> bool {
        id.datacenter != self.roots.datacenter
    }
}

/// By datacenter. The node asks, since a service's token may read nothing outside its own partition.
pub(in crate::mesh::proxycfg) fn states(answers: &mut dyn Answers) -> Option<Arc<BTreeMap<String, FederationState>>> {
    by_name(&answers.ask_as(Credential::node().into(), Query::resources::<FederationState>())?.ok()?)
}

fn is_about(lag: &Lag, id: &TargetId) -> bool {
    lag.datacenter == id.datacenter || lag.peer.is_some() && lag.peer == Scope::Partition.clip(id.tenancy.as_ref())
}

fn looked_up(gateways: &[Endpoint], answers: &mut dyn Answers) -> Arc<Vec<Endpoint>> {
    let (mut all, by_name): (Vec<_>, Vec<_>) = gateways.iter().cloned().partition(Endpoint::is_dialable);
    for gateway in by_name {
        let addresses = answers.addresses_of(&gateway.address).into_iter();
        all.extend(addresses.map(|ip| Endpoint { address: ip.to_string(), ..gateway.clone() }));
    }
    Arc::new(all)
}

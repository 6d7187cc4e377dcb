//! `exported-services`, `sameness-group`, and what the two come to.

use std::collections::BTreeSet;

use legation_proto::{
    Access, Problems, Refusal, Resource, ResourceType, Resources, Scope, Subject, Tenancy,
    acl::Authorizer,
    names::{self, WILDCARD, fold},
};

use super::{
    ComputedExports, Consumer, Export, ExportedServices, GroupMember, SamenessGroup,
    routing::{at_most, label, stand_alone},
    service_id::ServiceId,
};

const MAX_SERVICES: usize = 4096;
const MAX_CONSUMERS: usize = 256;
/// As many places as a resolver may fail over to.
const MAX_MEMBERS: usize = 64;
const DEFAULT_FOR_FAILOVER: &str = "default-for-failover";

impl ResourceType for ExportedServices {
    const TYPE_NAME: &'static str = "mesh.v1.ExportedServices";
    const SCOPE: Scope = Scope::Partition;

    fn validate(&self, _: &str, problems: &mut Problems) {
        at_most("Services", self.services.len(), MAX_SERVICES, problems);
        for (number, service) in self.services.iter().take(MAX_SERVICES).enumerate() {
            let at = format!("Services[{number}]");
            problems.name(&format!("{at}.Name"), &service.name);
            label(&format!("{at}.Namespace"), &service.namespace, problems);
            problems.require((1..=MAX_CONSUMERS).contains(&service.consumers.len()), || {
                format!("{at} needs 1 to {MAX_CONSUMERS} Consumers")
            });
            for (number, Consumer { peer, partition, sameness_group }) in service.consumers.iter().enumerate() {
                let names = [("Peer", peer), ("Partition", partition), ("SamenessGroup", sameness_group)];
                one_of(&format!("{at}.Consumers[{number}]"), &names, problems);
            }
        }
    }

    fn authorize(resource: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        caller.require(Subject::Mesh.at(access).within(&resource.tenancy))
    }

    fn prepare(&mut self, resource: &mut Resource, _: Option<&Self>, _: &dyn Resources) -> Result<(), Refusal> {
        let partition = name_in(&resource.tenancy);
        if !names::same(&resource.name, &partition) {
            return Err(Refusal::invalid(format!("Name must be that of its partition, {partition:?}")));
        }
        stand_alone(resource)
    }
}

/// The name of a partition's `ExportedServices`, and of its `ComputedExports`.
pub fn name_in(tenancy: &Option<Tenancy>) -> String {
    Tenancy::folded(tenancy.as_ref()).partition_name().into()
}

impl ResourceType for SamenessGroup {
    const TYPE_NAME: &'static str = "mesh.v1.SamenessGroup";
    const SCOPE: Scope = Scope::Partition;
    const REPLICATED: bool = true;

    fn validate(&self, name: &str, problems: &mut Problems) {
        label("Name", name, problems);
        problems.require((1..=MAX_MEMBERS).contains(&self.members.len()), || {
            format!("a group needs 1 to {MAX_MEMBERS} Members")
        });
        let mut seen = BTreeSet::new();
        for (number, GroupMember { partition, peer }) in self.members.iter().take(MAX_MEMBERS).enumerate() {
            let at = format!("Members[{number}]");
            one_of(&at, &[("Partition", partition), ("Peer", peer)], problems);
            problems.require(seen.insert([fold(partition), fold(peer)]), || format!("{at} is listed twice"));
        }
    }

    /// Chains are compiled from it, so anyone may read it.
    fn authorize(resource: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        super::defaults::authorize_shared(resource, access, caller)
    }

    fn prepare(&mut self, resource: &mut Resource, _: Option<&Self>, all: &dyn Resources) -> Result<(), Refusal> {
        let mut defaults = all.with_term(Self::TYPE_NAME, &resource.tenancy, DEFAULT_FOR_FAILOVER).into_iter();
        match defaults.find(|other| self.default_for_failover && !names::same(&other.name, &resource.name)) {
            Some(other) => {
                Err(Refusal::invalid(format!("the group {:?} is the DefaultForFailover already", other.name)))
            }
            None => stand_alone(resource),
        }
    }

    fn terms(&self) -> Vec<String> {
        Vec::from_iter(self.default_for_failover.then(|| DEFAULT_FOR_FAILOVER.into()))
    }
}

impl SamenessGroup {
    /// Where each member has what is in the namespace of `home`, in order and each once.
    pub fn places(&self, home: &Option<Tenancy>) -> Vec<Option<Tenancy>> {
        let own = Tenancy::folded(home.as_ref());
        let place = |GroupMember { partition, peer }: &GroupMember| {
            let partition = if partition.is_empty() { &own.partition } else { partition }.clone();
            Tenancy::canonical(Some(&Tenancy { partition, peer: peer.clone(), ..own.clone() }))
        };
        let local = self.include_local.then(GroupMember::default);
        let mut seen = BTreeSet::new();
        local.iter().chain(&self.members).map(place).filter(|place| seen.insert(place.clone())).collect()
    }
}

impl ResourceType for ComputedExports {
    const TYPE_NAME: &'static str = "mesh.v1.ComputedExports";
    const SCOPE: Scope = Scope::Partition;

    fn validate(&self, _: &str, _: &mut Problems) {}

    fn authorize(resource: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        authorize_derived(resource, access, caller)
    }
}

impl ComputedExports {
    /// Those of a tenancy's partition.
    pub fn of(tenancy: &Option<Tenancy>, all: &dyn Resources) -> Self {
        let found = all.find(Self::TYPE_NAME, &Tenancy::partition_in(tenancy), &name_in(tenancy));
        found.and_then(Resource::data_as).unwrap_or_default()
    }

    /// The peers whose calls may reach a service.
    pub fn callers_of<'a>(&'a self, service: &'a ServiceId) -> impl Iterator<Item = &'a String> {
        let covering = self.exports.iter().filter(|export| export.covers(service));
        covering.flat_map(|export| export.peers.iter().chain(&export.redirected_peers))
    }
}

impl Export {
    /// Where it is, in the partition of `home`.
    pub fn tenancy(&self, home: &Option<Tenancy>) -> Option<Tenancy> {
        Tenancy::written(home.as_ref().map_or("", |home| &home.partition), &self.namespace)
    }

    fn covers(&self, service: &ServiceId) -> bool {
        self.tenancy(&service.tenancy) == service.tenancy && [WILDCARD, &service.name].contains(&self.name.as_str())
    }
}

/// For what the servers derive about a partition's peers, which each of its proxies needs.
pub(crate) fn authorize_derived(resource: &Resource, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
    let tenancy = &resource.tenancy;
    match access {
        Access::Read if caller.runs_a_service_in(tenancy) || caller.allows(Subject::Peering.read().within(tenancy)) => {
            Ok(())
        }
        Access::Read => caller.require(Subject::Mesh.read().within(tenancy)),
        _ => Err(kept_by_servers(resource)),
    }
}

/// The refusal of a write to what only servers write.
pub fn kept_by_servers(resource: &Resource) -> Refusal {
    Refusal::denied(format!("Permission denied: only the servers write a {}", resource.type_name))
}

fn one_of(at: &str, names: &[(&str, &String)], problems: &mut Problems) {
    problems.require(names.iter().filter(|(_, name)| !name.is_empty()).count() == 1, || {
        format!("{at} needs exactly one of {}", Vec::from_iter(names.iter().map(|(key, _)| *key)).join(", "))
    });
    names.iter().for_each(|(key, name)| label(&format!("{at}.{key}"), name, problems));
}

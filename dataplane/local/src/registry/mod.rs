//! What is registered on this node. It knows nothing of health, time or disks.
//!
//! Each id here is a [key](crate::key), but for that inside a `Service`.

mod edit;
mod guard;
mod index;
mod restore;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;
use std::sync::Arc;

use imbl::OrdMap;
use legation_proto::{Credential, Service, Tenancy};

use crate::definition::{CheckDefinition, CheckKind};
use crate::keys;
pub(crate) use crate::settings::Origin;
use crate::settings::{CheckSettings, Policy};
pub(crate) use edit::Edit;
use index::Index;

/// The services and check definitions of a node. A clone costs O(1).
#[derive(Clone, Debug)]
pub(crate) struct Registry {
    node: String,
    partition: Option<Tenancy>,
    sidecar_ports: RangeInclusive<u16>,
    settings: CheckSettings,
    pub(crate) services: OrdMap<String, ServiceEntry>,
    pub(crate) checks: OrdMap<String, CheckEntry>,
    services_by_port: Index<u32>,
    checks_by_service: Index<String>,
    aliases_by_target: Index<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ServiceEntry {
    pub(crate) service: Arc<Service>,
    pub(crate) origin: Origin,
    /// It came from a `sidecar_service`, and leaves with its parent.
    pub(crate) is_sidecar: bool,
    /// With `enable_tag_override`: the registered tags have yet to reach the catalog, whose own win after that.
    pub(crate) tags_pending: bool,
    /// Its own, or that of the request that registered it.
    pub(crate) token: Option<Credential>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CheckEntry {
    pub(crate) definition: Arc<CheckDefinition>,
    pub(crate) origin: Origin,
    pub(crate) policy: Policy,
}

/// What is stored as one file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Owner {
    /// A service with its checks, so that a crash cannot leave it looking healthy for lack of them.
    Service(String),
    NodeCheck(String),
}

/// All that has to be remembered about one owner.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Record {
    pub(crate) service: Option<ServiceEntry>,
    pub(crate) checks: Vec<Arc<CheckDefinition>>,
    /// The port of a sidecar that a file defines.
    pub(crate) sidecar_port: Option<u32>,
}

impl Owner {
    fn of(check: &CheckDefinition) -> Self {
        match check.service_id.as_str() {
            "" => Self::NodeCheck(check.id.clone()),
            service_id => Self::Service(service_id.to_owned()),
        }
    }
}

impl Registry {
    pub(crate) fn new(node: String, sidecar_ports: RangeInclusive<u16>, settings: CheckSettings) -> Self {
        Self {
            node,
            partition: None,
            sidecar_ports,
            settings,
            services: OrdMap::new(),
            checks: OrdMap::new(),
            services_by_port: Index::default(),
            checks_by_service: Index::default(),
            aliases_by_target: Index::default(),
        }
    }

    pub(crate) fn in_partition(self, partition: Option<Tenancy>) -> Self {
        Self { partition, ..self }
    }

    /// The tenancy of what has this key.
    pub(crate) fn tenancy_of(&self, key: &str) -> Option<Tenancy> {
        Tenancy::written(self.partition.as_ref().map_or("", |own| &own.partition), keys::split(key).0)
    }

    /// The service as it is on this node.
    fn adopt(&self, mut service: Service) -> Service {
        service.node.clone_from(&self.node);
        service.settle_in(self.tenancy_of(&keys::of_service(&service)));
        service
    }

    pub(crate) fn node(&self) -> &str {
        &self.node
    }

    /// The ids of a service's checks. The empty id gives the node's own.
    pub(crate) fn checks_of(&self, service_id: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.checks_by_service.get(service_id.to_owned())
    }

    /// The ids of the local aliases that follow a service. Every alias follows the node, which is the empty id.
    pub(crate) fn aliases_of(&self, service_id: &str) -> Vec<&str> {
        match service_id {
            "" => self.aliases_by_target.all().collect(),
            _ => self.aliases_by_target.get(service_id.to_owned()).collect(),
        }
    }

    /// What the disk should hold for `owner`, if anything.
    pub(crate) fn record(&self, owner: &Owner) -> Option<Record> {
        let (service, check_ids) = match owner {
            Owner::Service(id) => (self.services.get(id), self.checks_of(id).collect()),
            Owner::NodeCheck(id) => (None, vec![id.as_str()]),
        };
        let checks = check_ids.into_iter().filter_map(|id| self.checks.get(id));
        let checks = checks.filter(|check| check.origin == Origin::Api && Owner::of(&check.definition) == *owner);
        let from_file = service.filter(|entry| entry.origin == Origin::File);
        let record = Record {
            service: service.filter(|entry| entry.origin == Origin::Api).cloned(),
            checks: checks.map(|check| check.definition.clone()).collect(),
            sidecar_port: from_file.filter(|entry| entry.is_sidecar).map(|entry| entry.service.port),
        };
        (record != Record::default()).then_some(record)
    }

    fn insert_service(&mut self, entry: ServiceEntry) {
        let id = keys::of_service(&entry.service).into_owned();
        self.remove_service(&id);
        self.services_by_port.insert(entry.service.port, &id);
        self.services.insert(id, entry);
    }

    fn remove_service(&mut self, id: &str) {
        if let Some(entry) = self.services.remove(id) {
            self.services_by_port.remove(entry.service.port, id);
        }
    }

    fn insert_check(&mut self, entry: CheckEntry) {
        let CheckDefinition { id, service_id, kind, .. } = &*entry.definition;
        self.checks_by_service.insert(service_id.clone(), id);
        if let CheckKind::LocalAlias(target) = kind {
            self.aliases_by_target.insert(target.clone(), id);
        }
        self.checks.insert(id.clone(), entry);
    }

    fn remove_check(&mut self, id: &str) -> Option<Arc<CheckDefinition>> {
        let definition = self.checks.remove(id)?.definition;
        self.checks_by_service.remove(definition.service_id.clone(), id);
        if let CheckKind::LocalAlias(target) = &definition.kind {
            self.aliases_by_target.remove(target.clone(), id);
        }
        Some(definition)
    }
}

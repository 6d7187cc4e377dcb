//! The services and checks of a set of config files.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::net::IpAddr;

use legation_hcl::{Decode, Fault, Faults, Fields, Input, Located, Position};
use legation_proto::{Service, ServiceAddress, Tenancy};

use super::{CheckDefinition, ServiceDefinition, other_partition};
use crate::keys::{self, Quoted};

/// What config files define under `service`, `services`, `check` and `checks`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definitions {
    pub(crate) services: Vec<Located<ServiceDefinition>>,
    pub(crate) checks: Vec<Located<CheckDefinition>>,
}

impl Definitions {
    /// The keys of a configuration that hold definitions.
    pub const KEYS: [&str; 4] = ["service", "services", "check", "checks"];

    /// Reads those four keys from the top level of a configuration.
    pub fn read(fields: &mut Fields) -> Self {
        let services = ["service", "services"].into_iter().flat_map(|key| fields.list_with(key, Located::decode));
        let services = services.collect();
        let checks = ["check", "checks"].into_iter().flat_map(|key| fields.list_with(key, Located::decode)).collect();
        Self { services, checks }
    }

    /// Gives this tagged address to each sidecar that has none of that name.
    pub fn tag_sidecars(&mut self, name: &str, address: IpAddr) {
        for sidecar in self.services.iter_mut().filter_map(|service| service.value.sidecar.as_mut()) {
            let tagged = || ServiceAddress { address: address.to_string(), port: 0 };
            sidecar.service.tagged_addresses.entry(name.into()).or_insert_with(tagged);
        }
    }

    /// The proxies, sidecars and gateways among them, each under its [qualified](keys::qualified) id.
    ///
    /// A sidecar's port is not settled until it is registered.
    pub fn proxies(&self) -> Vec<Service> {
        let registrations = self.services.iter().flat_map(|Located { value, .. }| {
            std::iter::once(value.main.clone()).chain(value.sidecar.clone().map(|sidecar| sidecar.with_port(1)))
        });
        let proxies = registrations.map(|registration| registration.service).filter(Service::is_proxy);
        let proxies = proxies.map(|proxy| Service { id: keys::qualified(&proxy.tenancy, &proxy.id), ..proxy });
        BTreeMap::from_iter(proxies.map(|proxy| (proxy.id.clone(), proxy))).into_values().collect()
    }

    /// Where the script and Docker checks are defined, with their ids.
    pub fn scripts(&self) -> impl Iterator<Item = (&Position, &str)> {
        let of_services = self.services.iter().flat_map(|Located { value, position }| {
            value.registrations().flat_map(|each| &each.checks).map(move |check| (position, check))
        });
        let checks = of_services.chain(self.checks.iter().map(|check| (&check.position, &check.value)));
        checks.filter(|(_, check)| check.is_script()).map(|(position, check)| (position, check.id()))
    }

    /// A fault for each definition that names another partition than the node's.
    pub fn partition_faults(&self, partition: &Option<Tenancy>) -> Faults {
        let of_services = self.services.iter().map(|service| (service.value.tenancy(), &service.position));
        let mut faults = Faults::default();
        for (written, position) in of_services.chain(self.checks.iter().map(|it| (&it.value.tenancy, &it.position))) {
            if let Some(fault) = other_partition(written, partition) {
                faults.push(Fault::new(position.clone(), fault));
            }
        }
        faults
    }

    /// The faults that only show once all the files are put together.
    pub fn faults(&self) -> Faults {
        let mut faults = Faults::default();
        let (mut services, mut checks) = (Ids::new("service"), Ids::new("check"));
        for Located { value, position } in &self.services {
            let sidecar = value.sidecar.clone().map(|sidecar| sidecar.with_port(1));
            // The sidecar and checks of a repeated service would only repeat the fault.
            for registration in std::iter::once(&value.main).chain(&sidecar) {
                if !services.claim(&keys::of_service(&registration.service), position, &mut faults) {
                    break;
                }
                for check in &registration.checks {
                    checks.claim(&keys::key(&registration.service.tenancy, &check.id), position, &mut faults);
                }
            }
        }
        for Located { value, position } in &self.checks {
            let CheckDefinition { id, service_id, .. } = &value.clone().keyed();
            checks.claim(id, position, &mut faults);
            if !service_id.is_empty() && !services.defined.contains_key(service_id) {
                let (id, service) = (&value.id, Quoted(service_id));
                let message = format!("the check {id:?} is of the service {service}, which no file defines");
                faults.push(Fault::new(position.clone(), message));
            }
        }
        faults
    }
}

/// A configuration that holds nothing but definitions.
impl Decode for Definitions {
    fn decode(input: &Input) -> Option<Self> {
        input.fields(Self::read)
    }
}

struct Ids<'a> {
    what: &'static str,
    defined: BTreeMap<String, &'a Position>,
}

impl<'a> Ids<'a> {
    fn new(what: &'static str) -> Self {
        Self { what, defined: BTreeMap::new() }
    }

    /// Takes the id, or adds a fault and gives false.
    fn claim(&mut self, id: &str, position: &'a Position, faults: &mut Faults) -> bool {
        match self.defined.entry(id.to_owned()) {
            Entry::Vacant(free) => {
                free.insert(position);
                true
            }
            Entry::Occupied(first) => {
                let message = format!("the {} id {} is already used at {}", self.what, Quoted(id), first.get());
                faults.push(Fault::new(position.clone(), message));
                false
            }
        }
    }
}

//! Which names need a virtual IP, and how instances show it.

use legation_proto::{
    InstancesQuery, Service, ServiceAddress, ServiceKind, Tenancy, VirtualIp, names::fold, query::Kind,
};

use super::{Tables, list};
use crate::{
    key::{Key, Space},
    record::Record,
};

/// The entries that lead calls from a name to instances, so that it needs none of its own.
const ROUTING_TYPES: [&str; 3] = ["mesh.v1.ServiceRouter", "mesh.v1.ServiceSplitter", "mesh.v1.ServiceResolver"];

/// The key of a service's [`VirtualIp`].
pub(crate) fn key(tenancy: &Option<Tenancy>, service: &str) -> Key {
    Key::new(Space::VirtualIp, tenancy, &[&fold(service)])
}

/// The list of the [`VirtualIp`] that has this address.
pub(crate) fn holder_of(address: &str) -> Key {
    Key::new(Space::HolderOf, &None, &[address])
}

/// The service that needs one for as long as this record exists.
pub(crate) fn needed_by(record: &Record) -> Option<(&Option<Tenancy>, &str)> {
    match record {
        Record::Service(service) => Some((&service.tenancy, service.mesh_destination()?)),
        Record::GatewayService(link) => Some((&link.tenancy, &link.service)),
        Record::Resource(entry) if ROUTING_TYPES.contains(&entry.type_name.as_str()) => {
            Some((&entry.tenancy, &entry.name))
        }
        _ => None,
    }
}

impl Tables {
    pub(crate) fn needs_virtual_ip(&self, tenancy: &Option<Tenancy>, service: &str) -> bool {
        let in_mesh = Kind::Instances(InstancesQuery { service: service.into(), mesh: true, with_checks: false });
        self.key_if_inhabited(Key::query(&list::query(tenancy, in_mesh))).is_some()
            || self.links_to(tenancy, service, ServiceKind::TerminatingGateway).next().is_some()
            || ROUTING_TYPES.iter().any(|type_name| self.resource(type_name, tenancy, service).is_some())
    }

    /// An instance as callers see it. What is stored stays as it was registered, for anti-entropy to compare.
    ///
    /// The address outlasts every instance that shows it, so no row changes by it.
    pub(super) fn with_virtual_ip(&self, service: &Service) -> Service {
        let mut shown = service.clone();
        if let Some(ip) =
            service.mesh_destination().and_then(|name| self.get::<VirtualIp>(&key(&service.tenancy, name)))
        {
            let address = ServiceAddress { address: ip.address.clone(), port: service.port };
            shown.tagged_addresses.insert(VirtualIp::TAG.into(), address);
        }
        shown
    }
}

//! The config entries that a chain is compiled from.

use std::collections::BTreeMap;

use legation_proto::Resource;

use crate::mesh::{
    ProxyDefaults, SamenessGroup, ServiceDefaults, ServiceResolver, ServiceRouter, ServiceSplitter,
    service_id::ServiceId,
};

/// Entries of one partition, decoded. A chain ignores those that it does not read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entries {
    pub(super) routers: BTreeMap<ServiceId, ServiceRouter>,
    pub(super) splitters: BTreeMap<ServiceId, ServiceSplitter>,
    pub(super) resolvers: BTreeMap<ServiceId, ServiceResolver>,
    pub(super) defaults: BTreeMap<ServiceId, ServiceDefaults>,
    pub(super) proxies: ProxyDefaults,
    /// By their folded names.
    pub(super) groups: BTreeMap<String, SamenessGroup>,
}

impl Entries {
    /// Adds an entry, in place of any of its type and name. A resource of another type is ignored.
    pub fn insert(&mut self, entry: &Resource) {
        let service = ServiceId::of(entry);
        if let Some(router) = entry.data_as() {
            self.routers.insert(service, router);
        } else if let Some(splitter) = entry.data_as() {
            self.splitters.insert(service, splitter);
        } else if let Some(resolver) = entry.data_as() {
            self.resolvers.insert(service, resolver);
        } else if let Some(defaults) = entry.data_as() {
            self.defaults.insert(service, defaults);
        } else if let Some(proxies) = entry.data_as() {
            self.proxies = proxies;
        } else if let Some(group) = entry.data_as() {
            self.groups.insert(service.name, group);
        }
    }
}

impl<'a> FromIterator<&'a Resource> for Entries {
    fn from_iter<I: IntoIterator<Item = &'a Resource>>(resources: I) -> Self {
        let mut entries = Self::default();
        resources.into_iter().for_each(|resource| entries.insert(resource));
        entries
    }
}

//! The config entries that a chain is compiled from.

use std::{collections::BTreeMap, fmt};

use legation_proto::{Resource, Tenancy, names::fold};

use crate::mesh::{ProxyDefaults, SamenessGroup, ServiceDefaults, ServiceResolver, ServiceRouter, ServiceSplitter};

/// A service, as its entries are keyed.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ServiceId {
    /// In canonical form.
    pub tenancy: Option<Tenancy>,
    /// Folded.
    pub name: String,
}

impl ServiceId {
    /// The service of this name, in any spelling.
    pub fn new(tenancy: &Option<Tenancy>, name: &str) -> Self {
        Self { tenancy: Tenancy::canonical(tenancy.as_ref()), name: fold(name) }
    }

    /// The service that an entry is named for.
    pub fn of(entry: &Resource) -> Self {
        Self::new(&entry.tenancy, &entry.name)
    }

    /// Whether one of its entries means its own partition by this name, which may be empty.
    pub fn is_in_partition(&self, partition: &str) -> bool {
        partition.is_empty()
            || Tenancy::partition_in(&Tenancy::written(partition, "")) == Tenancy::partition_in(&self.tenancy)
    }

    /// The service that one of this one's entries means by these names, either of which may be empty.
    pub fn naming(&self, service: &str, namespace: &str) -> Self {
        let mut tenancy = self.tenancy.clone().unwrap_or_default();
        if !namespace.is_empty() {
            tenancy.namespace = namespace.into();
        }
        Self::new(&Some(tenancy), if service.is_empty() { &self.name } else { service })
    }
}

impl fmt::Display for ServiceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.name)?;
        match self.tenancy.as_ref().filter(|tenancy| !tenancy.namespace.is_empty()) {
            Some(tenancy) => write!(f, " in namespace {:?}", tenancy.namespace),
            None => Ok(()),
        }
    }
}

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

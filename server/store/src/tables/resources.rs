//! Finding resources without reading any others.

use std::sync::Arc;

use legation_proto::{Resource, ResourceType, Tenancy, names::fold};
use legation_resources::tenancy::Partition;

use super::{Tables, lists};
use crate::{
    Store,
    key::{Key, Space},
};

impl Tables {
    pub(crate) fn with_term(&self, type_name: &str, tenancy: &Option<Tenancy>, term: &str) -> Vec<&Resource> {
        self.listed::<Resource>(lists::with_term(tenancy, type_name, term)).map(|resource| &**resource).collect()
    }
}

impl Store {
    /// The resource whose row has this key.
    pub fn resource_at(&self, key: &[u8]) -> Option<&Arc<Resource>> {
        self.tables.get(&key.into())
    }

    /// The resources of a type whose names start with a prefix, in any letter case.
    pub fn resources_under<'a>(
        &'a self,
        type_name: &str,
        tenancy: &Option<Tenancy>,
        prefix: &str,
    ) -> impl Iterator<Item = &'a Resource> + use<'a> {
        let named = Key::new(Space::Resource, tenancy, &[type_name, &fold(prefix)]);
        // Without the byte that ends a name, a key is a prefix of the longer names' keys.
        self.tables.under::<Resource>(named[..named.len() - 1].into()).map(|resource| &**resource)
    }

    /// The resources that this one owns.
    pub fn owned_by<'a>(&'a self, owner: &Resource) -> impl Iterator<Item = &'a Resource> + use<'a> {
        self.tables.listed::<Resource>(lists::owned_by(&owner.uid)).map(|resource| &**resource)
    }

    /// The resources that have this one among their references. It need not exist.
    pub fn followers_of<'a>(&'a self, resource: &Resource) -> impl Iterator<Item = &'a Resource> + use<'a> {
        let list = lists::following(&resource.tenancy, &resource.type_name, &resource.name);
        self.tables.listed::<Resource>(list).map(|resource| &**resource)
    }

    /// The tenancy of each partition.
    pub fn partitions(&self) -> impl Iterator<Item = Option<Tenancy>> {
        let all = self.resources_under(Partition::TYPE_NAME, &None, "");
        all.map(|partition| Tenancy::partition_in(&Tenancy::written(&partition.name, "")))
    }

    /// Every resource, of every type and tenancy.
    pub fn all_resources(&self) -> impl Iterator<Item = &Resource> {
        self.tables.under::<Resource>(Key::space(Space::Resource)).map(|resource| &**resource)
    }
}

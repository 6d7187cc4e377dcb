//! The key of a service's config entries.

use std::fmt;

use legation_proto::{Resource, Tenancy, names::fold};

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

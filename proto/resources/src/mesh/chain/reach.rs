//! Which entries a chain reads, under any overrides.

use std::collections::{BTreeMap, BTreeSet};

use legation_proto::{Resource, ResourceType, Scope, Tenancy};

use super::ServiceId;
use crate::mesh::{
    ProxyDefaults, SamenessGroup, ServiceDefaults, ServiceResolver, ServiceRouter, ServiceSplitter,
    routing::{Link, Stage, Steering},
};

/// The types of the entries that are named for a service, and that its chain reads.
pub const SERVICE_ENTRIES: [&str; 4] =
    [ServiceRouter::TYPE_NAME, ServiceSplitter::TYPE_NAME, ServiceResolver::TYPE_NAME, ServiceDefaults::TYPE_NAME];

/// The types of the entries that every chain of a partition reads.
pub const SHARED_ENTRIES: [&str; 2] = [ProxyDefaults::TYPE_NAME, SamenessGroup::TYPE_NAME];

/// The other services to which an entry sends calls.
pub fn leads_to(entry: &Resource) -> BTreeSet<ServiceId> {
    let own = ServiceId::of(entry);
    steps(entry).into_iter().map(|(service, _)| service).filter(|service| *service != own).collect()
}

/// The entries that a service's chain reads, each once, beside its partition's sameness groups. `find` looks one up by its type, tenancy and name.
pub fn entries_of<'a>(
    service: &ServiceId,
    find: impl Fn(&str, &Option<Tenancy>, &str) -> Option<&'a Resource>,
) -> Vec<&'a Resource> {
    let (mut found, mut seen) = (BTreeMap::new(), BTreeSet::new());
    let mut pending = vec![(service.clone(), Stage::Router)];
    while let Some((service, stage)) = pending.pop() {
        if !seen.insert((service.clone(), stage)) {
            continue;
        }
        for type_name in types_read_from(stage) {
            let Some(entry) = find(type_name, &service.tenancy, &service.name) else { continue };
            found.insert((service.clone(), type_name), entry);
            pending.extend(steps(entry).into_iter().filter_map(|(next, at)| match (stage, at) {
                // What is failed over to is redirected, but does not fail over in its turn.
                (Stage::Fallback, Stage::Fallback) => None,
                (Stage::Fallback, _) => Some((next, Stage::Fallback)),
                _ => Some((next, at)),
            }));
        }
    }
    let proxies = find(ProxyDefaults::TYPE_NAME, &Scope::Partition.clip(service.tenancy.as_ref()), ProxyDefaults::NAME);
    found.into_values().chain(proxies).collect()
}

fn types_read_from(stage: Stage) -> &'static [&'static str] {
    match stage {
        Stage::Router => &SERVICE_ENTRIES,
        Stage::Splitter => &SERVICE_ENTRIES[1..],
        Stage::Resolver | Stage::Fallback => &SERVICE_ENTRIES[2..],
    }
}

fn steps(entry: &Resource) -> Vec<(ServiceId, Stage)> {
    fn of<T: Steering>(entry: &Resource) -> Option<Vec<(ServiceId, Stage)>> {
        let (data, own) = (entry.data_as::<T>()?, ServiceId::of(entry));
        let step = |link: Link| (own.naming(link.service, link.namespace), link.stage);
        Some(data.links().into_iter().filter(|link| own.is_in_partition(link.partition)).map(step).collect())
    }
    of::<ServiceRouter>(entry)
        .or_else(|| of::<ServiceSplitter>(entry))
        .or_else(|| of::<ServiceResolver>(entry))
        .unwrap_or_default()
}

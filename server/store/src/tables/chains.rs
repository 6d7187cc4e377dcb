//! The entries that each discovery chain reads.
//!
//! A service with entries of its own has a list of all that its chain reads. The others have nothing stored: they share
//! the list of the service with no name, which holds the partition's proxy defaults and sameness groups.

use std::collections::{BTreeMap, BTreeSet};

use legation_proto::{Query, Refusal, Resource, ResourceType, Scope, Tenancy, query::Kind};
use legation_resources::mesh::{
    SamenessGroup, ServiceRouter,
    chain::{self, SERVICE_ENTRIES, SHARED_ENTRIES, ServiceId},
};
use prost::Message;

use super::{Tables, list::List};
use crate::{
    key::{Key, Space},
    record::Stored,
};

/// The keys of the rows that were written, by the answers that they are in.
type Changed = BTreeMap<Query, BTreeSet<Key>>;

/// The lists that an entry is in whatever other entries there are. [`Tables::relist_chains`] adds the rest.
pub(super) fn lists_of(entry: &Resource) -> Vec<List> {
    if SHARED_ENTRIES.contains(&entry.type_name.as_str()) {
        return vec![List::Answer(query_of(&shared(&entry.tenancy)))];
    } else if !SERVICE_ENTRIES.contains(&entry.type_name.as_str()) {
        return Vec::new();
    }
    let onward = chain::leads_to(entry).into_iter().chain([shared(&entry.tenancy)]);
    let onward = onward.map(|service| List::Internal(leading_to(&service)));
    onward.chain([List::Answer(query_of(&ServiceId::of(entry)))]).collect()
}

/// If this is the key of a chain's answer, that of the list which it falls back on.
pub(super) fn shared_list_behind(key: &Key) -> Option<Key> {
    let query = Query::decode(key.is_in(Space::Query).then(|| &key[1..])?).ok()?;
    Some(Key::query(&query_of(&shared(&service_in(&query)?.tenancy))))
}

/// Whether a change to the first answer is a change to the second, because every chain in a partition has its rows.
pub(crate) fn is_shared_by(changed: &Query, other: &Query) -> bool {
    service_in(other).is_some_and(|service| !service.name.is_empty() && query_of(&shared(&service.tenancy)) == *changed)
}

fn shared(tenancy: &Option<Tenancy>) -> ServiceId {
    ServiceId { tenancy: Scope::Partition.clip(tenancy.as_ref()), name: String::new() }
}

fn query_of(service: &ServiceId) -> Query {
    Query { tenancy: service.tenancy.clone(), kind: Some(Kind::ChainEntries(service.name.clone())) }
}

fn service_in(query: &Query) -> Option<ServiceId> {
    let Some(Kind::ChainEntries(name)) = &query.kind else { return None };
    Some(ServiceId::new(&query.tenancy, name))
}

/// The list of the entries that send calls to a service.
fn leading_to(service: &ServiceId) -> Key {
    Key::new(Space::LeadingTo, &service.tenancy, &[&service.name])
}

impl Tables {
    /// The list that answers a query for a chain's entries.
    pub(super) fn list_of_chain(&self, query: &Query) -> Key {
        let own = self.key_if_inhabited(Key::query(query)).cloned();
        own.unwrap_or_else(|| Key::query(&query_of(&shared(&query.tenancy))))
    }

    /// Refuses writes that have left some chain unable to compile.
    pub(crate) fn check_chains(&self, changed: &Changed) -> Result<(), Refusal> {
        self.chains_affected(changed).iter().try_for_each(|service| {
            chain::check(service, &self.entries_read_by(service)).map_err(|error| {
                Refusal::invalid(format!("this would break the discovery chain of {service}: {error}"))
            })
        })
    }

    /// Brings the chains' lists up to date with some writes, and adds the rows that this changes to them.
    pub(crate) fn relist_chains(&mut self, changed: &mut Changed) {
        let affected = self.chains_affected(changed);
        if affected.is_empty() {
            return;
        }
        let written = changed.iter().filter(|(query, _)| service_in(query).is_some()).flat_map(|(_, keys)| keys);
        let written: BTreeSet<_> = written.cloned().collect();
        for service in affected {
            let rows = self.relist(&service, &written);
            if !rows.is_empty() {
                changed.entry(query_of(&service)).or_default().extend(rows);
            }
        }
    }

    /// Makes the chains' lists, once a snapshot's records are all loaded.
    pub(crate) fn list_all_chains(&mut self) {
        let entries = self.under::<Resource>(Key::space(Space::Resource));
        let entries = entries.filter(|entry| SERVICE_ENTRIES.contains(&entry.type_name.as_str()));
        for service in BTreeSet::from_iter(entries.map(|entry| ServiceId::of(entry))) {
            self.relist(&service, &BTreeSet::new());
        }
    }

    /// Returns the keys that came or went, and those of `written` that stayed.
    fn relist(&mut self, service: &ServiceId, written: &BTreeSet<Key>) -> Vec<Key> {
        let list = Key::query(&query_of(service));
        let before: BTreeSet<_> = self.keys_in(list.clone()).cloned().collect();
        let after: BTreeSet<_> = self.entries_read_by(service).into_iter().map(Stored::key).collect();
        for key in before.difference(&after) {
            self.lists.remove(&(list.clone(), key.clone()));
        }
        for key in after.difference(&before) {
            self.lists.insert((list.clone(), key.clone()));
        }
        before.symmetric_difference(&after).chain(after.intersection(written)).cloned().collect()
    }

    /// None, if the service has no entry of its own.
    fn entries_read_by(&self, service: &ServiceId) -> Vec<&Resource> {
        let mut entries =
            chain::entries_of(service, |type_name, tenancy, name| self.resource(type_name, tenancy, name));
        if entries.iter().all(|entry| SHARED_ENTRIES.contains(&entry.type_name.as_str())) {
            return Vec::new();
        }
        let groups = Query::resources::<SamenessGroup>().within(&Scope::Partition.clip(service.tenancy.as_ref()));
        entries.extend(self.listed::<Resource>(Key::query(&groups)).map(|group| &**group));
        entries
    }

    /// The services whose entries were written, and those whose calls can reach them.
    fn chains_affected(&self, changed: &Changed) -> BTreeSet<ServiceId> {
        self.chains_reading(changed.keys().filter_map(service_in).collect())
    }

    pub(crate) fn chains_reading(&self, mut pending: Vec<ServiceId>) -> BTreeSet<ServiceId> {
        let (mut affected, mut followed) = (BTreeSet::new(), BTreeSet::new());
        while let Some(service) = pending.pop() {
            if !followed.insert(service.clone()) {
                continue;
            }
            for entry in self.listed::<Resource>(leading_to(&service)) {
                // No chain but its own reads a router.
                if entry.type_name == ServiceRouter::TYPE_NAME || service.name.is_empty() {
                    affected.insert(ServiceId::of(entry));
                } else {
                    pending.push(ServiceId::of(entry));
                }
            }
        }
        affected.extend(followed.into_iter().filter(|service| !service.name.is_empty()));
        affected
    }
}

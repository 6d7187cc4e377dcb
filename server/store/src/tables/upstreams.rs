//! The services that intentions let a caller reach.
//!
//! A list for each caller would take callers times services of memory. So an answer is worked out when it is read, and
//! a change names the rows that it may bear on: those of one caller, or with [`of_anyone`] those of all.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound::{Excluded, Unbounded},
};

use legation_proto::{
    AclMode, Query, Resource, ResourceType, Scope, Tenancy, VirtualIp,
    names::{WILDCARD, fold},
    query::Kind,
};
use legation_resources::mesh::{
    IntentionAction, IntentionSource, ServiceIntentions,
    intentions::{Breadth, Intentions, Party, Verdict},
};

use super::{Tables, list, virtual_ips};
use crate::{
    key::{Key, Space},
    record::Record,
};

/// Stands for the query of every caller in a partition.
pub(crate) fn of_anyone(tenancy: &Option<Tenancy>) -> Query {
    list::query(&partition(tenancy), Kind::UpstreamsOf(WILDCARD.into()))
}

pub(crate) fn is_of_anyone(query: &Query) -> bool {
    matches!(&query.kind, Some(Kind::UpstreamsOf(caller)) if caller == WILDCARD)
}

/// The queries among `live` for the upstreams of a partition's services. It takes two steps for each tenancy.
pub(crate) fn in_partition<'a, T>(of: &Option<Tenancy>, live: &'a BTreeMap<Query, T>) -> Vec<&'a Query> {
    let (mut found, mut next) = (Vec::new(), live.range(Query { tenancy: of.clone(), kind: None }..).next());
    while let Some((Query { tenancy, .. }, _)) = next.filter(|(query, _)| Tenancy::partition_in(&query.tenancy) == *of)
    {
        let from = live.range(Query { tenancy: tenancy.clone(), kind: Some(Kind::UpstreamsOf(String::new())) }..);
        let is_wanted = |query: &&Query| query.tenancy == *tenancy && matches!(query.kind, Some(Kind::UpstreamsOf(_)));
        found.extend(from.map(|(query, _)| query).take_while(is_wanted));
        let mut just_above = tenancy.clone().unwrap_or_default();
        just_above.peer.push('\0');
        next = live.range(Query { tenancy: Some(just_above), kind: None }..).next();
    }
    found
}

pub(crate) fn partition(tenancy: &Option<Tenancy>) -> Option<Tenancy> {
    Scope::Partition.clip(tenancy.as_ref())
}

/// The lists of the callers that an entry of intentions does not deny outright.
pub(super) fn lists_of(resource: &Resource) -> Vec<Key> {
    let entry = resource.data_as::<ServiceIntentions>().unwrap_or_default();
    local_callers(&entry).filter(|source| admits(source)).map(|source| admitting(&source.name)).collect()
}

pub(crate) fn local_callers(entry: &ServiceIntentions) -> impl Iterator<Item = &IntentionSource> {
    entry.callers().filter(|source| source.peer.is_empty())
}

pub(crate) fn admits(source: &IntentionSource) -> bool {
    source.action() != IntentionAction::Deny
}

/// The list of the entries that admit a caller of this name, in any tenancy.
fn admitting(caller: &str) -> Key {
    Key::new(Space::Admitting, &None, &[&fold(caller)])
}

pub(crate) fn may_call(intentions: &Intentions, tenancy: &Option<Tenancy>, caller: &str) -> bool {
    intentions.decide(tenancy, caller).verdict != Verdict::Deny
}

impl Tables {
    /// The intentions toward a service, or with no name toward one that has no entry of its own.
    pub(crate) fn intentions_toward(&self, tenancy: &Option<Tenancy>, service: Option<&str>) -> Intentions {
        let destination = Party::new(tenancy, service.unwrap_or_default());
        let entries = Breadth::ALL.map(|breadth| {
            let party = destination.widened(breadth);
            let (tenancy, name) = party.entry_key();
            self.resource(ServiceIntentions::TYPE_NAME, &tenancy, name).and_then(Resource::data_as).unwrap_or_default()
        });
        Intentions::new(entries, self.grants.acl_mode() != Some(AclMode::Deny))
    }

    /// Whether the [`VirtualIp`] with this key is in the caller's answer.
    pub(super) fn is_upstream(&self, tenancy: &Option<Tenancy>, caller: &str, key: &Key) -> bool {
        self.get::<VirtualIp>(key).is_some_and(|to| {
            partition(&to.tenancy) == partition(tenancy)
                && (&to.tenancy, to.service.as_str()) != (tenancy, caller)
                && may_call(&self.intentions_toward(&to.tenancy, Some(&to.service)), tenancy, caller)
        })
    }

    /// The keys of the caller's answer. A service's intentions are decoded only if something could let the caller in.
    pub(super) fn upstreams_after<'a>(
        &'a self,
        tenancy: &Option<Tenancy>,
        caller: &str,
        after: Key,
    ) -> impl Iterator<Item = &'a Key> + Send + use<'a> {
        let entries = [caller, WILDCARD].map(admitting).into_iter().flat_map(|list| self.listed::<Resource>(list));
        let admitted = BTreeSet::from_iter(entries.map(|entry| virtual_ips::key(&entry.tenancy, &entry.name)));
        let (tenancy, caller) = (tenancy.clone(), caller.to_owned());
        let mut open: Option<(&'a Option<Tenancy>, bool)> = None;
        let rest = self.records.range((Excluded(after.max(Key::space(Space::VirtualIp))), Unbounded));
        rest.take_while(|(key, _)| key.is_in(Space::VirtualIp)).filter_map(move |(key, record)| {
            let Record::VirtualIp(to) = record else { return None };
            // Keys sort by tenancy, so this is worked out once for each.
            open.take_if(|(of, _)| *of != &to.tenancy);
            let (_, is_open) = *open.get_or_insert_with(|| {
                (&to.tenancy, may_call(&self.intentions_toward(&to.tenancy, None), &tenancy, &caller))
            });
            ((is_open || admitted.contains(key)) && self.is_upstream(&tenancy, &caller, key)).then_some(key)
        })
    }
}

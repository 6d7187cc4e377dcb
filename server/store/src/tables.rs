//! The records, and all that is derived from them.

mod answers;
pub(crate) mod chains;
pub(crate) mod gateways;
pub(crate) mod grants;
pub(crate) mod list;
pub(crate) mod lists;
mod marks;
mod resources;
mod summaries;
pub(crate) mod timeline;
pub(crate) mod upstreams;
pub(crate) mod virtual_ips;

use std::{ops::Bound, sync::Arc};

use imbl::{OrdMap, OrdSet};
use legation_proto::{Query, Resource, Tenancy, query::Kind};

pub(crate) use self::marks::Marks;
use self::{grants::Grants, list::List, summaries::Summaries};
use crate::{
    key::{Key, Space, under},
    record::{Record, Stored},
};

#[derive(Clone, Default)]
pub(crate) struct Tables {
    records: OrdMap<Key, Record>,
    /// The one secondary index: the key of a list, and the key of something in it.
    lists: OrdSet<(Key, Key)>,
    summaries: Summaries,
    grants: Grants,
    timeline: timeline::Extent,
    pub(crate) marks: Marks,
}

impl Tables {
    pub(crate) fn records(&self) -> impl Iterator<Item = &Record> {
        self.records.values()
    }

    pub(crate) fn get<T: Stored>(&self, key: &Key) -> Option<&Arc<T>> {
        self.records.get(key).and_then(T::in_record)
    }

    pub(crate) fn record(&self, key: &Key) -> Option<&Record> {
        self.records.get(key)
    }

    /// The values whose keys have this prefix.
    pub(crate) fn under<T: Stored>(&self, prefix: Key) -> impl Iterator<Item = &Arc<T>> {
        under(&self.records, prefix).filter_map(|(_, record)| T::in_record(record))
    }

    /// The values in a list.
    pub(crate) fn listed<T: Stored>(&self, list: Key) -> impl Iterator<Item = &Arc<T>> {
        self.keys_in(list).filter_map(|key| self.get(key))
    }

    /// The resource with this name or alias.
    pub(crate) fn resource(&self, type_name: &str, tenancy: &Option<Tenancy>, name: &str) -> Option<&Resource> {
        self.listed::<Resource>(lists::known_as(tenancy, type_name, name)).next().map(|resource| &**resource)
    }

    /// The resources that have expired by this time, oldest first.
    pub(crate) fn expired(&self, unix_millis: u64) -> impl Iterator<Item = &Arc<Resource>> {
        let [start, end] = [0, unix_millis.saturating_add(1)].map(|time| (lists::expiring_at(time), Key::default()));
        self.lists.range(start..end).filter_map(|(_, key)| self.get(key))
    }

    fn keys_in(&self, list: Key) -> impl Iterator<Item = &Key> {
        self.keys_after(list, Key::default())
    }

    fn keys_after(&self, list: Key, after: Key) -> impl Iterator<Item = &Key> {
        let rest = self.lists.range((Bound::Excluded((list.clone(), after)), Bound::Unbounded));
        rest.take_while(move |(of, _)| *of == list).map(|(_, key)| key)
    }

    fn key_if_inhabited(&self, list: Key) -> Option<&Key> {
        self.lists.range((list.clone(), Key::default())..).next().map(|(of, _)| of).filter(|&of| *of == list)
    }

    /// Stores or removes a record, and returns the old one. Each answer that listed either of them is reported to
    /// `changed`, with the key of its row.
    pub(crate) fn replace(
        &mut self,
        key: &Key,
        new: Option<&Record>,
        mut changed: impl FnMut(Query, Key),
    ) -> Option<Record> {
        let old = match new {
            Some(new) => self.records.insert(key.clone(), new.clone()),
            None => self.records.remove(key),
        };
        let (before, after) = (lists::of(old.as_ref()), lists::of(new));
        for list in before.iter().filter(|list| !after.contains(list)) {
            let list_key = list.key();
            self.lists.remove(&(list_key.clone(), key.clone()));
            if let List::Presence(query) = list
                && self.key_if_inhabited(list_key.clone()).is_none()
            {
                changed(query.clone(), list_key);
            }
        }
        for list in after.iter().filter(|list| !before.contains(list)) {
            let list_key = list.key();
            // All the entries of a list share one copy of its key.
            let shared = self.key_if_inhabited(list_key.clone()).cloned();
            if let (List::Presence(query), None) = (list, &shared) {
                changed(query.clone(), list_key.clone());
            }
            self.lists.insert((shared.unwrap_or(list_key), key.clone()));
        }
        if !old.as_ref().zip(new).is_some_and(|(old, new)| old.looks_like(new)) {
            for list in before.into_iter().chain(after) {
                if let List::Answer(query) = list {
                    changed(query, key.clone());
                }
            }
        }
        // No list holds a KV entry, since its queries are ranges of the records themselves.
        if let Some(Record::KvEntry(entry)) = new.or(old.as_ref()) {
            changed(Query { tenancy: entry.tenancy.clone(), kind: Some(Kind::KvKey(entry.key.clone())) }, key.clone());
        }
        self.summarize(old.as_ref(), new, changed);
        self.grants.replace(old.as_ref(), new);
        self.timeline.replace(old.as_ref(), new);
        old
    }

    /// Adds a record without noting a change to any answer.
    pub(crate) fn load(&mut self, record: &Record) {
        self.replace(&record.key(), Some(record), |_, _| {});
    }

    /// The same records, as if all had been written at this index and nothing had come before.
    pub(crate) fn restamped(&self, index: u64) -> Self {
        let mut tables = self.clone();
        tables.records =
            self.records.iter().map(|(key, record)| (key.clone(), record.clone().restamped(index))).collect();
        tables.grants.restamp(index);
        tables.marks = Marks { floor: index, ..Marks::default() };
        for (list, _) in self.lists.iter().take_while(|(list, _)| list.is_in(Space::Query)) {
            tables.marks.standing.insert(list.clone(), index);
        }
        tables.marks.standing.extend(self.answered_by_gateways().map(|query| (Key::query(&query), index)));
        tables
    }
}

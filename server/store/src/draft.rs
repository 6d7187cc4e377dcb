//! The writes of one command, which take effect together or not at all.

mod gateways;
mod mesh;
mod support;
mod timeline;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use legation_proto::{All, Check, Query, Refusal, Resource, Resources, Service, Tenancy, query::Kind};

use crate::{
    Member, Regrant, Touch, Touched,
    key::{Key, Space},
    record::{Record, Stamped, Stored},
    tables::{Tables, grants::regrant, list, lists},
};

/// The tables while they are written on.
///
/// It keeps what it replaces and not a copy of the tables, which would make every write copy its path through them.
pub(crate) struct Draft {
    tables: Tables,
    replaced: Vec<(Key, Option<Record>)>,
    changed: BTreeMap<Query, BTreeSet<Key>>,
    regrants: Vec<Regrant>,
    pub(crate) index: u64,
    pub(crate) unix_millis: u64,
}

impl Draft {
    pub(crate) fn new(tables: Tables, index: u64, unix_millis: u64) -> Self {
        Self { tables, replaced: Vec::new(), changed: BTreeMap::new(), regrants: Vec::new(), index, unix_millis }
    }

    pub(crate) fn tables(&self) -> &Tables {
        &self.tables
    }

    pub(crate) fn get<T: Stored>(&self, key: &Key) -> Option<Arc<T>> {
        self.tables.get(key).cloned()
    }

    /// The values whose keys have this prefix, detached so that the caller can write as it goes through them.
    pub(crate) fn under<T: Stored>(&self, prefix: Key) -> Vec<Arc<T>> {
        self.tables.under(prefix).cloned().collect()
    }

    /// The values in a list, detached in the same way.
    pub(crate) fn listed<T: Stored>(&self, list: Key) -> Vec<Arc<T>> {
        self.tables.listed(list).cloned().collect()
    }

    /// Stamps and stores a value, unless it is there already.
    pub(crate) fn put<T: Stamped>(&mut self, mut value: T) {
        let key = value.key();
        let mut create_index = self.index;
        if let Some(old) = self.tables.get::<T>(&key) {
            create_index = old.create_index();
            value.stamp(create_index, old.modify_index());
            if value == **old {
                return;
            }
        }
        value.stamp(create_index, self.index);
        self.replace(&key, Some(value.into()));
    }

    /// Stores a value as it is.
    pub(crate) fn insert(&mut self, value: impl Stored) {
        self.replace(&value.key(), Some(value.into()));
    }

    pub(crate) fn remove(&mut self, key: &Key) {
        self.replace(key, None);
    }

    fn replace(&mut self, key: &Key, new: Option<Record>) {
        let mut note = |query: Query, key| {
            // Such a row is reported only as it comes or goes, so a second report undoes the first.
            if !matches!(query.kind, Some(Kind::NodeSuffix(_))) || self.changed.remove(&query).is_none() {
                self.changed.entry(query).or_default().insert(key);
            }
        };
        let old = self.tables.replace(key, new.as_ref(), &mut note);
        for record in old.iter().chain(&new) {
            rows_showing(&self.tables, record, &mut note);
        }
        self.regrants.extend(regrant(old.as_ref(), new.as_ref()));
        self.replaced.push((key.clone(), old));
    }

    /// Refuses the writes so far if they break a discovery chain.
    pub(crate) fn check_chains(&self) -> Result<(), Refusal> {
        self.tables.check_chains(&self.changed)
    }

    /// The tables as they were.
    pub(crate) fn undo(mut self) -> Tables {
        for (key, old) in self.replaced.into_iter().rev() {
            self.tables.replace(&key, old.as_ref(), |_, _| {});
        }
        self.tables
    }

    /// The tables with the writes in them. The rows that changed are added to `touched`.
    pub(crate) fn commit(mut self, touched: &mut Touched) -> Tables {
        self.settle_gateways();
        self.settle_mesh();
        self.extend_timeline();
        let Self { mut tables, mut changed, regrants, index, .. } = self;
        tables.relist_chains(&mut changed);
        touched.regrants.extend(regrants);
        for (query, keys) in changed {
            tables.mark(&query, index);
            touched.rows.extend(keys.iter().map(|key| Touch { query: query.clone(), key: key.to_bytes(), index }));
        }
        tables
    }
}

impl Resources for Draft {
    fn find(&self, type_name: &str, tenancy: &Option<Tenancy>, name: &str) -> Option<&Resource> {
        self.tables.resource(type_name, tenancy, name)
    }

    fn with_term(&self, type_name: &str, tenancy: &Option<Tenancy>, term: &str) -> Vec<&Resource> {
        self.tables.with_term(type_name, tenancy, term)
    }

    fn unix_millis(&self) -> u64 {
        self.unix_millis
    }
}

/// Reports the rows of the instances and members that a node or a check is a part of.
fn rows_showing(tables: &Tables, record: &Record, note: &mut impl FnMut(Query, Key)) {
    match record {
        Record::Node(node) => {
            for service in tables.under::<Service>(Key::of_node(Space::Service, &node.tenancy, &node.name)) {
                lists::showing_node(service).for_each(|query| note(query, service.key()));
            }
            for check in tables.under::<Check>(Key::of_node(Space::Check, &node.tenancy, &node.name)) {
                note(list::query(&node.tenancy, Kind::ChecksWithNodes(All {})), check.key());
            }
            if let Some(member) = tables.get::<Member>(&Key::of_node(Space::Member, &node.tenancy, &node.name)) {
                note(list::query(&node.tenancy, Kind::Members(All {})), member.key());
            }
        }
        Record::Check(check) => {
            let Check { tenancy, node, service_id, .. } = &**check;
            let services = match service_id.as_str() {
                "" => Key::of_node(Space::Service, tenancy, node),
                id => Key::on_node(Space::Service, tenancy, node, id),
            };
            let is_its = |service: &&Arc<Service>| service_id.is_empty() || service.tenancy == *tenancy;
            for service in tables.under::<Service>(services).filter(is_its) {
                lists::showing_checks(service).for_each(|query| note(query, service.key()));
            }
        }
        _ => {}
    }
}

//! The index of an answer, which must outlast the rows that were deleted from it.

use imbl::OrdMap;
use legation_proto::{KvEntry, Query, query::Kind};

use super::{Tables, chains, upstreams};
use crate::key::{Key, Space, shared_len, under};

#[derive(Clone)]
pub(crate) struct Marks {
    /// When each answer that has rows last changed. KV entries carry their own index, so a KV key here is a prefix of
    /// some entry, and stands for the tombstones that were pruned from under it.
    pub(crate) standing: OrdMap<Key, u64>,
    /// When each empty answer lost its last row, and when each missing KV entry was deleted.
    pub(crate) tombstones: OrdMap<Key, u64>,
    /// The least index of an empty answer, which no pruned tombstone is above.
    pub(crate) floor: u64,
}

impl Default for Marks {
    fn default() -> Self {
        Self { standing: OrdMap::new(), tombstones: OrdMap::new(), floor: 1 }
    }
}

impl Marks {
    /// The tombstones from this index or before.
    pub(crate) fn tombstones_through(&self, through: u64) -> impl Iterator<Item = (&Key, u64)> {
        self.tombstones.iter().map(|(key, &index)| (key, index)).filter(move |&(_, index)| index <= through)
    }

    fn of_list(&self, key: &Key) -> u64 {
        self.standing.get(key).copied().unwrap_or_else(|| self.of_empty(key))
    }

    fn of_empty(&self, key: &Key) -> u64 {
        self.tombstones.get(key).map_or(self.floor, |&index| index.max(self.floor))
    }
}

impl Tables {
    pub(crate) fn index_of(&self, query: &Query) -> u64 {
        match &query.kind {
            Some(Kind::KvKey(key)) => {
                let key = Key::kv(&query.tenancy, key);
                self.get::<KvEntry>(&key).map_or_else(|| self.marks.of_empty(&key), |entry| entry.modify_index)
            }
            Some(Kind::KvTree(prefix) | Kind::KvKeys(prefix)) => self.index_of_tree(Key::kv(&query.tenancy, prefix)),
            Some(Kind::ChainEntries(_)) => {
                let emptied = self.marks.tombstones.get(&Key::query(query)).copied().unwrap_or_default();
                self.marks.of_list(&self.list_of_chain(query)).max(emptied)
            }
            // No list holds its rows, so its marks are all tombstones.
            Some(Kind::UpstreamsOf(_)) => {
                let [own, shared] = [query, &upstreams::of_anyone(&query.tenancy)].map(Key::query);
                self.marks.of_empty(&own).max(self.marks.of_empty(&shared))
            }
            _ => self.marks.of_list(&Key::query(query)),
        }
    }

    fn index_of_tree(&self, prefix: Key) -> u64 {
        let Marks { standing, tombstones, floor } = &self.marks;
        let written = self.under::<KvEntry>(prefix.clone()).map(|entry| entry.modify_index).max();
        let deleted = under(standing, prefix.clone()).chain(under(tombstones, prefix)).map(|(_, &index)| index);
        deleted.fold(written.unwrap_or(*floor), u64::max)
    }

    /// Notes that an answer changed at this index.
    pub(crate) fn mark(&mut self, query: &Query, index: u64) {
        let (key, empty) = if let Some(Kind::KvKey(key)) = &query.kind {
            let key = Key::kv(&query.tenancy, key);
            (key.clone(), !self.records.contains_key(&key))
        } else {
            let key = Key::query(query);
            let empty = self.keys_in(key.clone()).chain(self.gateways_in(query)).next().is_none();
            if empty {
                self.marks.standing.remove(&key);
            } else {
                self.marks.standing.insert(key.clone(), index);
            }
            (key, empty)
        };
        if empty {
            self.marks.tombstones.insert(key, index);
        } else {
            self.marks.tombstones.remove(&key);
        }
    }

    /// Forgets the tombstones up to this index, and says whether the floor rose.
    ///
    /// No answer with rows is moved, but for the one that a partition's services with no entries share.
    pub(crate) fn prune_tombstones(&mut self, through: u64) -> bool {
        let before = self.marks.clone();
        for (key, index) in before.tombstones_through(through) {
            self.marks.tombstones.remove(key);
            self.marks.floor = self.marks.floor.max(index);
            if let Some(prefix) = self.longest_inhabited_prefix(key) {
                let mark = self.marks.standing.entry(prefix).or_insert(index);
                *mark = index.max(*mark);
            }
            if let Some(mark) = chains::shared_list_behind(key).and_then(|list| self.marks.standing.get_mut(&list)) {
                *mark = index.max(*mark);
            }
        }
        // The deletion that emptied such a prefix left a later mark of its own.
        for (prefix, _) in under(&before.standing, Key::space(Space::Kv)) {
            if self.under::<KvEntry>(prefix.clone()).next().is_none() {
                self.marks.standing.remove(prefix);
            }
        }
        self.marks.floor > before.floor
    }

    /// The longest prefix of a KV key that some entry has. Only a neighbour in key order can have it.
    fn longest_inhabited_prefix(&self, key: &Key) -> Option<Key> {
        let neighbours = [self.records.get_prev(key), self.records.get_next(key)].into_iter().flatten();
        let shared = neighbours.map(|(neighbour, _)| shared_len(key, neighbour)).max()?;
        Some(Key::from(&key[..shared])).filter(|prefix| prefix.is_in(Space::Kv))
    }
}

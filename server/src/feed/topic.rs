//! One query's answer, encoded once for all its subscribers.

use std::collections::BTreeSet;

use bytes::Bytes;
use imbl::OrdMap;
use legation_proto::{Position, Query, Row};
use legation_store::{Store, Touch};
use prost::Message;

use super::{LinkId, subscription::Delta};

/// Encoded rows by key. A clone is a frozen copy that shares them.
pub(super) type Rows = OrdMap<Bytes, Bytes>;

#[derive(Debug)]
pub(super) struct Topic {
    pub(super) rows: Rows,
    pub(super) position: Position,
    /// Each link, with the id that it gave its subscription.
    pub(super) subscribers: BTreeSet<(LinkId, u64)>,
}

impl Topic {
    pub(super) fn load(store: &Store, query: &Query) -> Self {
        Self {
            rows: store.rows(query).map(|(key, row)| (key, encode(&row))).collect(),
            position: Position { epoch: store.position().epoch, index: store.index_of(query) },
            subscribers: BTreeSet::new(),
        }
    }

    /// Reads one row again, and says what changed, if anything did.
    pub(super) fn refresh(&mut self, store: &Store, query: &Query, touch: &Touch) -> Option<Delta> {
        let row = store.row(query, &touch.key).as_ref().map(encode);
        let rose = touch.index > self.position.index;
        self.position.index = self.position.index.max(touch.index);
        if self.rows.get(&touch.key) == row.as_ref() {
            return rose.then(Delta::new);
        }
        match row {
            Some(row) => self.rows.insert(touch.key.clone(), row),
            None => self.rows.remove(&touch.key),
        };
        Some(vec![touch.key.clone()])
    }

    /// Reads every row again, and says what changed, if anything did.
    pub(super) fn reload(&mut self, store: &Store, query: &Query) -> Option<Delta> {
        let Self { rows, position, .. } = Self::load(store, query);
        let gone = self.rows.keys().filter(|key| !rows.contains_key(*key));
        let set = rows.iter().filter(|(key, row)| self.rows.get(*key) != Some(row)).map(|(key, _)| key);
        let delta: Delta = gone.chain(set).cloned().collect();
        if delta.is_empty() && position == self.position {
            return None;
        }
        (self.rows, self.position) = (rows, position);
        Some(delta)
    }
}

fn encode(row: &Row) -> Bytes {
    row.encode_to_vec().into()
}

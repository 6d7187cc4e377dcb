//! One query's answer, encoded once for all its subscribers.
//!
//! Its rows are read only when someone needs them all, and then a few at a time, since every link waits meanwhile.

use std::{cell::OnceCell, collections::BTreeSet};

use bytes::Bytes;
use imbl::OrdMap;
use legation_proto::{Position, Query, Row, limits::CHUNK_BYTES};
use legation_store::{Grant, Shown, Store, Touch};
use prost::Message;

use super::LinkId;

/// About a millisecond's work.
pub(super) const LOAD_STEP_BYTES: usize = 4 * CHUNK_BYTES;

/// Encoded rows by key. A clone is a frozen copy that shares them.
pub(crate) type Rows = OrdMap<Bytes, Bytes>;

/// What has changed in a topic.
pub(super) enum Delta<'a> {
    Index,
    Row(ChangedRow<'a>),
    Everything,
}

/// A row, whose two forms are read only if some subscriber may not see everything.
pub(super) struct ChangedRow<'a> {
    pub(super) key: Bytes,
    source: Source<'a>,
    forms: OnceCell<Box<[Row]>>,
}

/// Before the change, and after it.
enum Source<'a> {
    Stores([&'a Store; 2]),
    Encoded([Option<&'a Bytes>; 2]),
}

impl<'a> ChangedRow<'a> {
    /// A row of another datacenter, as it was and as it is.
    pub(super) fn mirrored(key: &Bytes, forms: [Option<&'a Bytes>; 2]) -> Self {
        Self { key: key.clone(), source: Source::Encoded(forms), forms: OnceCell::new() }
    }

    /// Whether a subscriber saw the row or sees it now. If not, even its key must not be sent.
    pub(super) fn concerns(&self, query: &Query, grant: &Grant) -> bool {
        let read = || match &self.source {
            Source::Stores(stores) => stores.iter().filter_map(|at| at.row(query, &self.key)).collect(),
            Source::Encoded(rows) => rows.iter().flatten().filter_map(|row| Row::decode(&row[..]).ok()).collect(),
        };
        grant.sees_all(query)
            || self.forms.get_or_init(read).iter().any(|row| grant.shows_in(query, row) != Shown::Hidden)
    }
}

/// The default is that of another datacenter, before its first answer.
#[derive(Debug, Default)]
pub(super) struct Topic {
    /// Those that have been read or have changed, each as it is now.
    pub(super) rows: Rows,
    /// The key after which rows may be missing.
    unread_after: Option<Bytes>,
    pub(super) position: Position,
    /// Each link, with the id that it gave its subscription.
    pub(super) subscribers: BTreeSet<(LinkId, u64)>,
}

impl Topic {
    pub(super) fn new(store: &Store, query: &Query) -> Self {
        let position = position_of(store, query);
        Self { rows: Rows::new(), unread_after: Some(Bytes::new()), position, subscribers: BTreeSet::new() }
    }

    pub(super) fn is_answered(&self) -> bool {
        self.position != Position::default()
    }

    /// Reads some of the rows that are missing, and says whether it has them all now.
    pub(super) fn load_more(&mut self, store: &Store, query: &Query) -> bool {
        let Some(after) = self.unread_after.take() else { return true };
        let mut bytes = 0;
        for (key, row) in store.rows_after(query, &after) {
            let row = encode(&row);
            bytes += key.len() + row.len();
            self.rows.insert(key.clone(), row);
            if bytes >= LOAD_STEP_BYTES {
                self.unread_after = Some(key);
                return false;
            }
        }
        true
    }

    /// Reads one row again from the later of two stores, and says what changed, if anything did.
    pub(super) fn refresh<'a>(&mut self, stores: [&'a Store; 2], query: &Query, touch: &Touch) -> Option<Delta<'a>> {
        let row = stores[1].row(query, &touch.key).as_ref().map(encode);
        let rose = touch.index > self.position.index;
        self.position.index = self.position.index.max(touch.index);
        if self.unread_after.is_none() && self.rows.get(&touch.key) == row.as_ref() {
            return rose.then_some(Delta::Index);
        }
        match row {
            Some(row) => self.rows.insert(touch.key.clone(), row),
            None => self.rows.remove(&touch.key),
        };
        Some(Delta::Row(ChangedRow { key: touch.key.clone(), source: Source::Stores(stores), forms: OnceCell::new() }))
    }

    /// Starts afresh, unless the answer's position shows that it has not changed.
    pub(super) fn review(&mut self, store: &Store, query: &Query) -> Option<Delta<'static>> {
        let position = position_of(store, query);
        (position != self.position).then(|| {
            (self.rows, self.unread_after, self.position) = (Rows::new(), Some(Bytes::new()), position);
            Delta::Everything
        })
    }
}

fn position_of(store: &Store, query: &Query) -> Position {
    Position { epoch: store.position().epoch, index: store.index_of(query) }
}

pub(super) fn encode(row: &Row) -> Bytes {
    row.encode_to_vec().into()
}

//! What one subscriber has yet to be sent of one topic: a set of keys, never a queue of changes.

use std::{collections::BTreeSet, ops::Bound};

use bytes::Bytes;
use legation_proto::{Position, Query, RowChange, Update, limits::CHUNK_BYTES};

use super::topic::{Rows, Topic};

/// The keys of the rows that changed. With none, only the index did.
pub(super) type Delta = Vec<Bytes>;

/// Rows that come and go while a subscriber stalls would grow its set for ever. Once the set is this much larger than
/// the topic, a snapshot takes its place.
const SPARE_KEYS: usize = 256;

/// Orders the things that a link owes, by when it came to owe them.
pub(super) type Debt = u64;

#[derive(Debug)]
pub(super) struct Subscription {
    query: Query,
    /// A fetch: it ends with its snapshot.
    pub(super) once: bool,
    /// The answer that the subscriber came with.
    known: Option<Position>,
    owed: Option<(Debt, Keys)>,
    transfer: Option<Transfer>,
}

#[derive(Debug)]
enum Keys {
    /// Every row from here on.
    From(Bound<Bytes>),
    Listed(BTreeSet<Bytes>),
}

/// A snapshot or delta on its way out, from a frozen copy of the topic.
#[derive(Debug)]
struct Transfer {
    debt: Debt,
    keys: Keys,
    rows: Rows,
    position: Position,
}

impl Subscription {
    pub(super) fn new(query: Query, known: Option<Position>) -> Self {
        Self { query: query.canonical(), once: false, known, owed: None, transfer: None }
    }

    pub(super) fn once(query: Query) -> Self {
        Self { once: true, ..Self::new(query, None) }
    }

    pub(super) fn query(&self) -> &Query {
        &self.query
    }

    pub(super) fn into_query(self) -> Query {
        self.query
    }

    /// What it is owed, oldest first.
    pub(super) fn debts(&self) -> impl Iterator<Item = Debt> {
        self.transfer.iter().map(|transfer| transfer.debt).chain(self.owed.iter().map(|(debt, _)| *debt))
    }

    pub(super) fn owe_snapshot(&mut self, debt: Debt) {
        self.owed = Some((debt, Keys::From(Bound::Unbounded)));
    }

    /// Adds changed rows to what it is owed, taking a new debt only if none is open.
    pub(super) fn owe(&mut self, delta: &Delta, topic: &Topic, new_debt: impl FnOnce() -> Debt) {
        let (_, keys) = self.owed.get_or_insert_with(|| (new_debt(), Keys::Listed(BTreeSet::new())));
        if let Keys::Listed(listed) = keys {
            listed.extend(delta.iter().cloned());
            if listed.len() > topic.rows.len() + SPARE_KEYS {
                *keys = Keys::From(Bound::Unbounded);
            }
        }
    }

    /// The next chunk, and the debt that it settles if it is the last.
    pub(super) fn next_chunk(&mut self, id: u64, topic: &Topic) -> Option<(Update, Option<Debt>)> {
        let mut transfer = self.transfer.take().or_else(|| self.begin(topic))?;
        let mut update =
            Update { id, reset: matches!(transfer.keys, Keys::From(Bound::Unbounded)), ..Update::default() };
        let mut bytes = 0;
        while let Some(change) = transfer.peek() {
            bytes += change.key.len() + change.row.len();
            if bytes > CHUNK_BYTES && !update.rows.is_empty() {
                self.transfer = Some(transfer);
                return Some((update, None));
            }
            transfer.pass(&change.key);
            update.rows.push(change);
        }
        update.position = Some(transfer.position);
        Some((update, Some(transfer.debt)))
    }

    fn begin(&mut self, topic: &Topic) -> Option<Transfer> {
        let (debt, keys) = self.owed.take()?;
        let keys = if self.known.take() == Some(topic.position) { Keys::Listed(BTreeSet::new()) } else { keys };
        Some(Transfer { debt, keys, rows: topic.rows.clone(), position: topic.position })
    }
}

impl Transfer {
    fn peek(&self) -> Option<RowChange> {
        let (key, row) = match &self.keys {
            Keys::From(start) => self
                .rows
                .range::<_, Bytes>((start.as_ref(), Bound::Unbounded))
                .next()
                .map(|(key, row)| (key, Some(row)))?,
            Keys::Listed(keys) => keys.first().map(|key| (key, self.rows.get(key)))?,
        };
        Some(RowChange { key: key.clone(), row: row.cloned().unwrap_or_default() })
    }

    fn pass(&mut self, key: &Bytes) {
        match &mut self.keys {
            Keys::From(start) => *start = Bound::Excluded(key.clone()),
            Keys::Listed(keys) => drop(keys.remove(key)),
        }
    }
}

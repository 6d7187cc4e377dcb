//! What one subscriber has yet to be sent of one topic: a set of keys, never a queue of changes.

use std::{collections::BTreeSet, ops::Bound};

use bytes::Bytes;
use legation_proto::{Position, Query, RowChange, Update, limits::CHUNK_BYTES};

use super::topic::{Rows, Topic};

/// What has changed in a topic.
pub(super) enum Delta {
    Index,
    Row(Bytes),
    Everything,
}

/// Rows that come and go while a subscriber stalls would grow its set for ever. Once the set is this much larger than
/// the topic, a snapshot takes its place.
const SPARE_KEYS: usize = 256;

/// Orders the things that a link owes, by when it came to owe them.
pub(super) type Debt = u64;

/// The debts that a link has yet to settle.
#[derive(Debug, Default)]
pub(super) struct Debts {
    pub(super) last: Debt,
    open: BTreeSet<Debt>,
}

impl Debts {
    fn take(&mut self) -> Debt {
        self.last += 1;
        self.open.insert(self.last);
        self.last
    }

    fn settle(&mut self, debt: Option<Debt>) {
        debt.inspect(|debt| _ = self.open.remove(debt));
    }

    pub(super) fn settled_through(&self, debt: Debt) -> bool {
        self.open.first().is_none_or(|&oldest| oldest > debt)
    }
}

#[derive(Debug)]
pub(super) struct Subscription {
    query: Query,
    /// A fetch: it ends with its snapshot.
    pub(super) once: bool,
    /// The answer that the subscriber came with.
    known: Option<Position>,
    /// Whether the subscriber has an answer that it may be showing. Until then nothing that it is owed is a debt, so
    /// a large first answer holds up no barrier.
    shown: bool,
    owed: Option<(Option<Debt>, Keys)>,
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
    debt: Option<Debt>,
    keys: Keys,
    rows: Rows,
    position: Position,
}

impl Subscription {
    pub(super) fn new(query: Query, known: Option<Position>) -> Self {
        Self { query: query.canonical(), once: false, known, shown: known.is_some(), owed: None, transfer: None }
    }

    pub(super) fn once(query: Query) -> Self {
        Self { once: true, ..Self::new(query, None) }
    }

    pub(super) fn query(&self) -> &Query {
        &self.query
    }

    /// Ends it, and with it its debts.
    pub(super) fn end(self, debts: &mut Debts) -> Query {
        debts.settle(self.transfer.and_then(|transfer| transfer.debt));
        debts.settle(self.owed.and_then(|(debt, _)| debt));
        self.query
    }

    pub(super) fn is_owed(&self) -> bool {
        self.transfer.is_some() || self.owed.is_some()
    }

    /// Adds to what it is owed, taking a new debt only if none is open.
    pub(super) fn owe(&mut self, delta: &Delta, topic: &Topic, debts: &mut Debts) {
        let shown = self.shown;
        let (_, keys) = self.owed.get_or_insert_with(|| (shown.then(|| debts.take()), Keys::Listed(BTreeSet::new())));
        match (delta, &mut *keys) {
            (Delta::Index, _) => {}
            (Delta::Row(key), Keys::Listed(listed)) if listed.len() < topic.rows.len() + SPARE_KEYS => {
                listed.insert(key.clone());
            }
            _ => *keys = Keys::From(Bound::Unbounded),
        }
    }

    /// Whether its next chunk starts a snapshot.
    pub(super) fn needs_every_row(&self, topic: &Topic) -> bool {
        self.transfer.is_none() && matches!(self.owed, Some((_, Keys::From(_)))) && self.known != Some(topic.position)
    }

    pub(super) fn next_chunk(&mut self, id: u64, topic: &Topic, debts: &mut Debts) -> Option<Update> {
        let mut transfer = self.transfer.take().or_else(|| self.begin(topic))?;
        let mut update =
            Update { id, reset: matches!(transfer.keys, Keys::From(Bound::Unbounded)), ..Update::default() };
        let mut bytes = 0;
        while let Some(change) = transfer.peek() {
            bytes += change.key.len() + change.row.len();
            if bytes > CHUNK_BYTES && !update.rows.is_empty() {
                self.transfer = Some(transfer);
                return Some(update);
            }
            transfer.pass(&change.key);
            update.rows.push(change);
        }
        debts.settle(transfer.debt);
        match (std::mem::replace(&mut self.shown, true) || self.once, &mut self.owed) {
            // Barriers have passed this first answer, so it is not whole without what changed on its way.
            (false, Some((debt, _))) => *debt = Some(debts.take()),
            _ => update.position = Some(transfer.position),
        }
        Some(update)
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

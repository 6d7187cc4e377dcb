//! What one subscriber has yet to be sent of one topic: a set of keys, never a queue of changes.

use std::{collections::BTreeSet, ops::Bound, sync::Arc};

use bytes::Bytes;
use legation_proto::{Bearer, Position, Query, Refusal, Row, RowChange, Update, limits::CHUNK_BYTES, query};
use legation_store::{Grant, Shown, Store};
use prost::Message;

use super::{
    holders::Holder,
    topic::{Delta, Rows, Topic, encode},
};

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
    holder: Holder,
    /// Why its holder may have no answer, if so. It stays, and is answered if that changes.
    refusal: Option<Box<Refusal>>,
    /// Whether a row has been kept from it since its last snapshot began.
    filtered: bool,
    /// A fetch: it ends with its snapshot.
    pub(super) once: bool,
    /// The answer that the subscriber came with.
    known: Option<Position>,
    /// Whether the subscriber has an answer that it may be showing. Until then nothing that it is owed is a debt, so
    /// a large first answer holds up no barrier.
    shown: bool,
    /// Whether its snapshot waits for news from another datacenter.
    deferred: bool,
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
    pub(super) fn new(query: Query, holder: Holder, known: Option<Position>) -> Self {
        let (refusal, shown) = (holder.grant.may_ask(&query).err().map(Box::new), known.is_some());
        Self {
            query,
            holder,
            refusal,
            filtered: false,
            once: false,
            known,
            shown,
            deferred: false,
            owed: None,
            transfer: None,
        }
    }

    pub(super) fn once(query: Query, holder: Holder) -> Self {
        Self { once: true, ..Self::new(query, holder, None) }
    }

    pub(super) fn query(&self) -> &Query {
        &self.query
    }

    pub(super) fn bearer(&self) -> &Bearer {
        &self.holder.bearer
    }

    /// The other datacenter whose answer it follows. Permissions are the same everywhere, so they are worked out here.
    pub(super) fn datacenter(&self) -> Option<&str> {
        let datacenter = self.bearer().datacenter.as_str();
        (!datacenter.is_empty() && !matches!(self.query.kind, Some(query::Kind::Permissions(_)))).then_some(datacenter)
    }

    /// Whether its subscriber has nothing to go on with, and this server nothing to send.
    pub(super) fn is_stranded(&self, topic: &Topic) -> bool {
        !self.shown && self.refusal.is_none() && !topic.is_answered()
    }

    /// Ends its debts.
    pub(super) fn end(&mut self, debts: &mut Debts) {
        debts.settle(self.transfer.take().and_then(|transfer| transfer.debt));
        debts.settle(self.owed.take().and_then(|(debt, _)| debt));
    }

    pub(super) fn is_owed(&self) -> bool {
        self.transfer.is_some() || self.owed.is_some()
    }

    pub(super) fn is_filtered(&self) -> bool {
        self.filtered
    }

    /// Adds to what it is owed, taking a new debt only if none is open.
    pub(super) fn owe(&mut self, delta: &Delta, topic: &Topic, debts: &mut Debts) {
        // When its answer changes is no business of someone who may not have it.
        if self.refusal.is_some() && !matches!(delta, Delta::Everything) {
            return;
        }
        let shown = self.shown;
        let (_, keys) = self.owed.get_or_insert_with(|| (shown.then(|| debts.take()), Keys::Listed(BTreeSet::new())));
        match (delta, &mut *keys) {
            _ if std::mem::take(&mut self.deferred) => *keys = Keys::From(Bound::Unbounded),
            (Delta::Index, _) => {}
            (Delta::Row(row), _) if !row.concerns(&self.query, &self.holder.grant) => self.filtered = true,
            (Delta::Row(row), Keys::Listed(listed)) if listed.len() < topic.rows.len() + SPARE_KEYS => {
                listed.insert(row.key.clone());
            }
            _ => *keys = Keys::From(Bound::Unbounded),
        }
    }

    /// Starts afresh with other permissions. What was on its way was chosen under the old ones, so it stops.
    pub(super) fn regrant(&mut self, grant: Arc<Grant>, debts: &mut Debts) {
        self.refusal = grant.may_ask(&self.query).err().map(Box::new);
        (self.holder.grant, self.known) = (grant, None);
        let older = self.transfer.take().and_then(|transfer| transfer.debt);
        let newer = self.owed.take().and_then(|(debt, _)| debt);
        debts.settle(older.and(newer));
        let debt = older.or(newer).or_else(|| self.shown.then(|| debts.take()));
        self.owed = Some((debt, Keys::From(Bound::Unbounded)));
    }

    /// Whether its next chunk starts a snapshot.
    pub(super) fn needs_every_row(&self, topic: &Topic) -> bool {
        let starts = self.transfer.is_none() && matches!(self.owed, Some((_, Keys::From(_))));
        starts && self.refusal.is_none() && self.known != Some(self.position(topic))
    }

    pub(super) fn next_chunk(&mut self, id: u64, topic: &Topic, store: &Store, debts: &mut Debts) -> Option<Update> {
        let mut transfer = self.transfer.take().or_else(|| self.begin(topic, store, debts))?;
        let reset = matches!(transfer.keys, Keys::From(Bound::Unbounded));
        let mut update = Update { id, reset, refusal: self.refusal.as_deref().cloned(), ..Update::default() };
        let (mut bytes, sees_all) = (0, self.holder.grant.sees_all(&self.query));
        self.filtered &= !reset;
        while let Some(change) = transfer.peek() {
            let size = change.key.len() + change.row.len();
            if bytes > 0 && bytes + size > CHUNK_BYTES {
                self.transfer = Some(transfer);
                return Some(update);
            }
            bytes += size;
            transfer.pass(&change.key);
            update.rows.extend(if sees_all { Some(change) } else { self.sift(change, &transfer.keys) });
        }
        debts.settle(transfer.debt);
        match (std::mem::replace(&mut self.shown, true) || self.once, &mut self.owed) {
            // Barriers have passed this first answer, so it is not whole without what changed on its way.
            (false, Some((debt, _))) => *debt = Some(debts.take()),
            _ => (update.position, update.filtered) = (Some(transfer.position), self.filtered),
        }
        Some(update)
    }

    /// What its holder may see of a row. In a delta, one that is hidden now was not before, and so is removed.
    fn sift(&mut self, change: RowChange, keys: &Keys) -> Option<RowChange> {
        if change.row.is_empty() {
            return Some(change);
        }
        let row = Row::decode(change.row.clone()).unwrap_or_default();
        match self.holder.grant.shows_in(&self.query, &row) {
            Shown::Whole => Some(change),
            Shown::Redacted(row) => Some(RowChange { row: encode(&row), ..change }),
            Shown::Hidden => {
                self.filtered = true;
                matches!(keys, Keys::Listed(_)).then(|| RowChange { row: Bytes::new(), ..change })
            }
        }
    }

    fn position(&self, topic: &Topic) -> Position {
        let granted = self.holder.grant.index_for(&self.query);
        match self.datacenter() {
            // The two datacenters' indexes do not compare, so other permissions make it another epoch.
            Some(_) => Position { epoch: topic.position.epoch ^ granted, ..topic.position },
            None => Position { index: topic.position.index.max(granted), ..topic.position },
        }
    }

    fn begin(&mut self, topic: &Topic, store: &Store, debts: &mut Debts) -> Option<Transfer> {
        let ((debt, keys), position) = (self.owed.take()?, self.position(topic));
        // Another server may have been further on with that datacenter, and no index may fall.
        let is_behind = self.known.is_some_and(|known| known.epoch == position.epoch && known.index > position.index);
        if self.datacenter().is_some() && self.refusal.is_none() && (!topic.is_answered() || is_behind) {
            self.deferred = true;
            debts.settle(debt);
            return None;
        }
        let keys = if self.known.take() == Some(position) { Keys::Listed(BTreeSet::new()) } else { keys };
        Some(match (&self.refusal, &self.query.kind) {
            (Some(_), _) => Transfer { debt, keys, rows: Rows::new(), position: Position { index: 1, ..position } },
            // The one answer that is different for each subscriber.
            (None, Some(query::Kind::Permissions(_))) => {
                let row = store.permissions(self.bearer()).map(|own| (Bytes::from_static(b"own"), encode(&own.into())));
                Transfer { debt, keys, rows: row.into_iter().collect(), position }
            }
            (None, _) => Transfer { debt, keys, rows: topic.rows.clone(), position },
        })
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

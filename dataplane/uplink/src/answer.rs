//! A query's rows at one index.

use std::{
    any::Any,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use imbl::{OrdMap, ordmap::DiffItem};
use legation_proto::{Position, Row, RowChange, RowType, Rows};
use parking_lot::Mutex;
use prost::{DecodeError, Message};

const MEMOS: usize = 8;
const SCRATCH_ROWS: usize = 256;

/// A query's rows at one index, in the order that the API lists them. Clones share the rows.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub(crate) position: Position,
    rows: OrdMap<Bytes, Arc<Entry>>,
    /// The size of the rows when they are encoded.
    pub(crate) bytes: usize,
    pub(crate) filtered: bool,
    /// What has been made of these rows: each a key and an `Arc`, oldest first.
    memos: Arc<Mutex<Vec<Box<dyn Any + Send>>>>,
}

/// A row, with room for its JSON. It is shared by every answer in which the row is unchanged.
#[derive(Debug)]
pub struct Entry {
    encoded: Bytes,
    /// Decoded on first use, since an instance then takes ten times the room.
    row: OnceLock<Box<Row>>,
    json: OnceLock<Bytes>,
}

impl Answer {
    /// Rows that came whole, and from no view.
    pub fn of_rows(Rows { rows, filtered }: Rows) -> Self {
        let entry = |row: Row| Arc::new(Entry::new(row.encode_to_vec().into(), Box::new(row).into()));
        let keyed = (0u64..).zip(rows).map(|(place, row)| (Bytes::copy_from_slice(&place.to_be_bytes()), entry(row)));
        let rows: OrdMap<_, Arc<Entry>> = keyed.collect();
        Self { bytes: rows.values().map(|entry| entry.encoded.len()).sum(), rows, filtered, ..Self::default() }
    }

    /// The index at which the store gave these rows. It is never 0.
    pub fn index(&self) -> u64 {
        self.position.index
    }

    /// Whether rows have been left out that the credential may not see.
    pub fn is_filtered(&self) -> bool {
        self.filtered
    }

    /// Every row.
    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.rows.values()
    }

    /// The rows of one type.
    pub fn rows<'a, T: RowType + 'a>(&'a self) -> impl Iterator<Item = &'a T> {
        self.entries().filter_map(|entry| entry.get())
    }

    /// The first row of one type, for queries that have at most one.
    pub fn first<T: RowType>(&self) -> Option<&T> {
        self.rows().next()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The same rows, for a reader who should leave nothing behind: what is decoded or rendered goes with the copy.
    ///
    /// A large answer is not copied, since each change would then cost the decoding of all its rows.
    pub fn scratch(&self) -> Self {
        if self.rows.len() > SCRATCH_ROWS {
            return self.clone();
        }
        let copy = |entry: &Entry| Arc::new(Entry::new(entry.encoded.clone(), OnceLock::new()));
        let rows = self.rows.iter().map(|(key, entry)| (key.clone(), copy(entry))).collect();
        Self { rows, memos: Arc::default(), ..*self }
    }

    /// Each row that differs from an earlier answer's, as it was and as it is. What the two share is not visited.
    pub fn changes_since<'a>(
        &'a self,
        earlier: &'a Self,
    ) -> impl Iterator<Item = (Option<&'a Entry>, Option<&'a Entry>)> {
        earlier.rows.diff(&self.rows).map(|change| match change {
            DiffItem::Add(_, new) => (None, Some(&**new)),
            DiffItem::Update { old: (_, old), new: (_, new) } => (Some(&**old), Some(&**new)),
            DiffItem::Remove(_, old) => (Some(&**old), None),
        })
    }

    /// What `make` gives for these rows, kept under `key` until they change. Only the latest few are kept.
    pub fn memo<K, V>(&self, key: K, make: impl FnOnce() -> Option<V>) -> Option<Arc<V>>
    where
        K: PartialEq + Send + 'static,
        V: Send + Sync + 'static,
    {
        let of_key =
            |memo: &dyn Any| memo.downcast_ref::<(K, Arc<V>)>().filter(|it| it.0 == key).map(|it| it.1.clone());
        if let Some(made) = self.memos.lock().iter().find_map(|memo| of_key(memo.as_ref())) {
            return Some(made);
        }
        let (made, mut memos) = (Arc::new(make()?), self.memos.lock());
        if memos.len() == MEMOS {
            memos.remove(0);
        }
        memos.push(Box::new((key, made.clone())));
        Some(made)
    }

    /// Sets or removes a row. One that `earlier` also has is shared with it, so its JSON outlives a snapshot.
    pub(crate) fn apply(&mut self, change: &RowChange, earlier: Option<&Self>) -> Result<(), DecodeError> {
        match Arc::get_mut(&mut self.memos) {
            Some(own) => own.get_mut().clear(),
            None => self.memos = Arc::default(),
        }
        if change.row.is_empty() {
            self.bytes -= self.rows.remove(&change.key).map_or(0, |old| old.encoded.len());
            return Ok(());
        }
        // Copy, or each row would keep alive the whole buffer that it arrived in.
        let key = Bytes::copy_from_slice(&change.key);
        let entry = match earlier.and_then(|earlier| earlier.rows.get(&key)) {
            Some(entry) if entry.encoded == change.row => entry.clone(),
            _ => {
                Row::decode(change.row.clone())?;
                Arc::new(Entry::new(Bytes::copy_from_slice(&change.row), OnceLock::new()))
            }
        };
        self.bytes += entry.encoded.len();
        self.bytes -= self.rows.insert(key, entry).map_or(0, |old| old.encoded.len());
        Ok(())
    }

    /// The changes that build these rows from none.
    pub(crate) fn changes(&self) -> impl Iterator<Item = RowChange> {
        self.rows.iter().map(|(key, entry)| RowChange { key: key.clone(), row: entry.encoded.clone() })
    }
}

impl Entry {
    fn new(encoded: Bytes, row: OnceLock<Box<Row>>) -> Self {
        Self { encoded, row, json: OnceLock::new() }
    }

    /// The row.
    pub fn row(&self) -> &Row {
        // It was decoded once as it arrived, so this cannot fail.
        self.row.get_or_init(|| Box::new(Row::decode(self.encoded.clone()).unwrap_or_default()))
    }

    /// The row's value, if it is of this type.
    pub fn get<T: RowType>(&self) -> Option<&T> {
        T::in_row(self.row())
    }

    /// The row's JSON, rendered on first use. Every reader of one query must render it alike.
    pub fn json(&self, render: impl FnOnce() -> Bytes) -> &Bytes {
        self.json.get_or_init(render)
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.encoded == other.encoded || self.row() == other.row()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_checked_as_it_arrives_and_stays_encoded_until_it_is_read_in_place() {
        let row = Row { kind: Some(legation_proto::row::Kind::KvEntry(Default::default())) };
        let (mut answer, key) = (Answer::default(), Bytes::from_static(b"k"));
        assert!(answer.apply(&RowChange { key: key.clone(), row: Bytes::from_static(b"\xff") }, None).is_err());
        answer.apply(&RowChange { key, row: row.encode_to_vec().into() }, None).unwrap();
        let is_decoded = || answer.entries().any(|entry| entry.row.get().is_some());
        assert!(answer.scratch().entries().map(|entry| entry.row()).eq([&row]) && !is_decoded());
        assert!(answer.entries().map(|entry| entry.row()).eq([&row]) && is_decoded());
    }

    #[test]
    fn a_memo_lasts_for_as_long_as_its_rows() {
        let mut answer = Answer::default();
        let earlier = answer.clone();
        let memo = |answer: &Answer, key: u8, value: u8| *answer.memo(key, || Some(value)).unwrap();
        assert_eq!([memo(&answer, 0, 1), memo(&earlier, 0, 2), memo(&answer, 1, 3)], [1, 1, 3]);
        answer.apply(&RowChange::default(), None).unwrap();
        assert_eq!([memo(&answer, 0, 4), memo(&earlier, 0, 5)], [4, 1]);
    }
}

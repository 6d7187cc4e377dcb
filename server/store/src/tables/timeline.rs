//! The timeline's entries, which all partitions keep in one series so that one limit bounds them.

use std::sync::Arc;

use legation_proto::{
    Transition,
    limits::{TIMELINE_BYTES, TIMELINE_ENTRIES},
};
use prost::Message;

use super::Tables;
use crate::{
    key::Key,
    record::{Record, Stored, transition_key},
};

/// How much the timeline holds.
#[derive(Clone, Default)]
pub(super) struct Extent {
    entries: usize,
    bytes: usize,
}

impl Extent {
    pub(super) fn replace(&mut self, old: Option<&Record>, new: Option<&Record>) {
        if let Some(new) = new.and_then(Transition::in_record) {
            (self.entries, self.bytes) = (self.entries + 1, self.bytes + new.encoded_len());
        }
        if let Some(old) = old.and_then(Transition::in_record) {
            (self.entries, self.bytes) = (self.entries - 1, self.bytes - old.encoded_len());
        }
    }
}

impl Tables {
    pub(crate) fn last_transition(&self) -> Option<&Arc<Transition>> {
        self.records.get_prev(&transition_key(u64::MAX)).and_then(|(_, record)| Transition::in_record(record))
    }

    /// The oldest entry's key, if the timeline is over a limit.
    pub(crate) fn surplus_transition(&self) -> Option<Key> {
        let is_over = self.timeline.entries > TIMELINE_ENTRIES || self.timeline.bytes > TIMELINE_BYTES;
        is_over.then(|| self.records.get_next(&transition_key(0)).map(|(key, _)| key.clone()))?
    }
}

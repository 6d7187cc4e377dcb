//! The sizes of the entries in the log, which compaction goes by.

use std::collections::VecDeque;

use crate::types::{Command, Payload};

/// Roughly what an entry costs beyond its command, in framing and in the records around it.
const OVERHEAD: u64 = 64;

/// Roughly how many bytes an entry takes.
pub(crate) fn weight(payload: &Payload) -> u64 {
    match payload {
        Payload::Normal(Command::Machine(command)) => OVERHEAD + command.len() as u64,
        _ => OVERHEAD,
    }
}

/// Running totals over a run of consecutive entries.
#[derive(Default)]
pub(crate) struct Ledger {
    first: u64,
    /// For each entry, the bytes that were pushed before it.
    offsets: VecDeque<u64>,
    total: u64,
}

impl Ledger {
    pub(crate) fn push(&mut self, index: u64, bytes: u64) {
        if self.offsets.is_empty() {
            self.first = index;
        }
        self.offsets.push_back(self.total);
        self.total += bytes;
    }

    /// Forgets the entries from `index` on.
    pub(crate) fn truncate(&mut self, index: u64) {
        self.total -= self.bytes_from(index);
        self.offsets.truncate(self.position(index));
    }

    /// Forgets the entries before `index`.
    pub(crate) fn purge(&mut self, index: u64) {
        self.offsets.drain(..self.position(index));
        self.first = self.first.max(index);
    }

    pub(crate) fn first(&self) -> u64 {
        self.first
    }

    /// The index after the last entry.
    pub(crate) fn end(&self) -> u64 {
        self.first + self.offsets.len() as u64
    }

    /// The bytes of the entries from `index` on.
    pub(crate) fn bytes_from(&self, index: u64) -> u64 {
        self.offsets.get(self.position(index)).map_or(0, |offset| self.total - offset)
    }

    /// The lowest index from which the entries weigh at most `bytes`.
    pub(crate) fn start_of_last(&self, bytes: u64) -> u64 {
        self.first + self.offsets.partition_point(|offset| self.total - offset > bytes) as u64
    }

    fn position(&self, index: u64) -> usize {
        (index.clamp(self.first, self.end()) - self.first) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_follow_truncation_and_purging() {
        let mut ledger = Ledger::default();
        for (index, bytes) in (5..).zip([1, 10, 100, 1000]) {
            ledger.push(index, bytes);
        }
        assert_eq!([0, 6, 8, 9].map(|index| ledger.bytes_from(index)), [1111, 1110, 1000, 0]);
        assert_eq!([0, 1099, 1100, 5000].map(|bytes| ledger.start_of_last(bytes)), [9, 8, 7, 5]);

        ledger.truncate(8);
        ledger.purge(6);
        ledger.push(8, 7);
        assert_eq!((ledger.first(), ledger.end(), ledger.bytes_from(0)), (6, 9, 117));

        ledger.purge(50);
        assert_eq!((ledger.first(), ledger.end(), ledger.bytes_from(0)), (50, 50, 0));
    }
}

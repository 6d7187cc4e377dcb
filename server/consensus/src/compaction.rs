//! When to take a snapshot, and how much of the log to keep behind it.

use std::time::Duration;

use openraft::{Instant as _, LogIdOptionExt};
use tokio::time::sleep;

use crate::{Compaction, Extent, server::Shared, storage::Ledger, types::Metrics};

const PERIOD: Duration = Duration::from_millis(250);

/// How long the log is held for a silent follower, which may be restarting or installing a snapshot.
const PATIENCE: Duration = Duration::from_secs(60);

impl Compaction {
    /// `covered` is the first index that the snapshot lacks.
    fn wants_snapshot(&self, log: &Ledger, covered: u64, snapshot_bytes: u64) -> bool {
        let (entries, bytes) = (log.end().saturating_sub(covered), log.bytes_from(covered));
        (entries >= self.snapshot_after.entries || bytes >= self.snapshot_after.bytes) && bytes >= snapshot_bytes / 4
    }

    /// The first index to keep, given the first that a follower still needs.
    fn keep_from(&self, log: &Ledger, covered: u64, needed: Option<u64>) -> u64 {
        let start_of = |tail: Extent| log.end().saturating_sub(tail.entries).max(log.start_of_last(tail.bytes));
        let held = needed.map_or(u64::MAX, |needed| needed.max(start_of(self.hold)));
        start_of(self.keep).min(held).min(covered)
    }
}

/// On a leader, the first index that a follower which still answers has yet to store.
fn needed_by_followers(metrics: &Metrics) -> Option<u64> {
    let (replication, heartbeats) = (metrics.replication.as_ref()?, metrics.heartbeat.as_ref()?);
    let answers = |id| heartbeats.get(id).copied().flatten().is_some_and(|at| at.elapsed() < PATIENCE);
    replication.iter().filter(|(id, _)| answers(id)).map(|(_, matched)| matched.next_index()).min()
}

/// Compacts the log until Raft stops.
pub(crate) async fn run(server: &Shared) -> Option<()> {
    let (policy, storage) = (server.config.compaction, &server.storage);
    loop {
        sleep(PERIOD).await;
        let metrics = server.metrics();
        let (covered, needed) = (metrics.snapshot.next_index(), needed_by_followers(&metrics));
        let snapshot_bytes = storage.snapshots.size();
        let plan = |log: &Ledger| {
            (policy.wants_snapshot(log, covered, snapshot_bytes), log.first(), policy.keep_from(log, covered, needed))
        };
        let (due, first, keep_from) = storage.log.with_ledger(plan).ok()?;
        if (due && metrics.last_applied > metrics.snapshot) || storage.snapshots.is_suspect() {
            server.raft.trigger().snapshot().await.ok()?;
        }
        if keep_from > first {
            server.raft.trigger().purge_log(keep_from - 1).await.ok()?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICY: Compaction = Compaction {
        snapshot_after: Extent { entries: 100, bytes: 10_000 },
        keep: Extent { entries: 10, bytes: 5_000 },
        hold: Extent { entries: 500, bytes: 50_000 },
    };

    fn log(entries: u64, bytes_each: u64) -> Ledger {
        let mut ledger = Ledger::default();
        (0..entries).for_each(|index| ledger.push(index, bytes_each));
        ledger
    }

    #[test]
    fn a_snapshot_is_due_after_enough_entries_or_enough_bytes() {
        assert!(!POLICY.wants_snapshot(&log(149, 1), 50, 0));
        assert!(POLICY.wants_snapshot(&log(150, 1), 50, 0));
        assert!(!POLICY.wants_snapshot(&log(59, 1000), 50, 0));
        assert!(POLICY.wants_snapshot(&log(60, 1000), 50, 0));
    }

    #[test]
    fn a_large_state_is_written_less_often() {
        assert!(!POLICY.wants_snapshot(&log(24, 1000), 0, 100_000));
        assert!(POLICY.wants_snapshot(&log(25, 1000), 0, 100_000));
    }

    #[test]
    fn the_tail_that_is_kept_is_bounded_by_entries_and_by_bytes() {
        assert_eq!(POLICY.keep_from(&log(1000, 1), 1000, None), 990);
        assert_eq!(POLICY.keep_from(&log(1000, 1000), 1000, None), 995);
    }

    #[test]
    fn nothing_is_dropped_that_the_snapshot_lacks() {
        assert_eq!(POLICY.keep_from(&log(1000, 1000), 3, None), 3);
    }

    #[test]
    fn the_log_is_held_for_a_follower_up_to_a_limit() {
        assert_eq!(POLICY.keep_from(&log(1000, 1), 1000, Some(700)), 700);
        assert_eq!(POLICY.keep_from(&log(1000, 1), 1000, Some(0)), 500);
        assert_eq!(POLICY.keep_from(&log(1000, 1000), 1000, Some(0)), 950);
    }
}

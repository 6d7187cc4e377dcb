//! When this server last knew of a leader that had a quorum.

use std::{
    sync::OnceLock,
    time::{Duration, Instant},
};

use openraft::{Instant as _, alias::WatchReceiverOf, rt::WatchReceiver};
use parking_lot::Mutex;

use crate::{
    limits::LEADER_SILENCE,
    types::{Metrics, Types},
};

/// A leader measures it from its followers' answers, and passes its own reading on with every append. So a leader
/// that is cut off with a minority cannot make its followers' data look fresh.
#[derive(Default)]
pub(crate) struct Contact {
    latest: Mutex<Option<Instant>>,
    /// Set late, because Raft is built from a network that needs this.
    metrics: OnceLock<WatchReceiverOf<Types, Metrics>>,
}

impl Contact {
    pub(crate) fn follow(&self, metrics: WatchReceiverOf<Types, Metrics>) {
        self.metrics.get_or_init(|| metrics);
    }

    /// Notes that a leader had a quorum `age` ago.
    pub(crate) fn record(&self, age: Duration) {
        let mut latest = self.latest.lock();
        *latest = Instant::now().checked_sub(age).max(*latest);
    }

    pub(crate) fn age(&self) -> Option<Duration> {
        if let Some(age) = self.own_quorum_age() {
            self.record(age);
        }
        self.latest.lock().map(|at| at.elapsed())
    }

    pub(crate) fn is_recent(&self) -> bool {
        self.age().is_some_and(|age| age < LEADER_SILENCE)
    }

    /// On a leader, how long ago a quorum last answered it.
    pub(crate) fn own_quorum_age(&self) -> Option<Duration> {
        let metrics = self.metrics.get()?.borrow_watched();
        if !metrics.state.is_leader() {
            return None;
        }
        if metrics.membership_config.voter_ids().eq([metrics.id]) {
            return Some(Duration::ZERO);
        }
        metrics.last_quorum_acked.map(|at| at.elapsed())
    }
}

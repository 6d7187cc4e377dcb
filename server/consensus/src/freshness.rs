//! When a follower's machine last had all that was committed.
//!
//! Hearing from the leader does not show that: heartbeats also reach a follower whose disk has stalled, or that is far
//! behind.

use std::time::{Duration, Instant};

use crate::limits::LEADER_SILENCE;

/// What arrives this soon after a silence may have waited in a buffer for all of it.
const BACKLOG: Duration = Duration::from_millis(250);

/// A leader had committed up to `index` at `at`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim {
    pub index: Option<u64>,
    pub at: Instant,
}

/// Keeps only the oldest and the newest claim that the machine has yet to reach, so it is bounded and never starves.
#[derive(Debug, Default)]
pub(crate) struct Freshness {
    current_at: Option<Instant>,
    oldest: Option<Claim>,
    newest: Option<Claim>,
    heard_at: Option<Instant>,
    doubted_until: Option<Instant>,
}

impl Freshness {
    pub(crate) fn record(&mut self, claim: Claim, published: Option<u64>, now: Instant) {
        if self.heard_at.replace(now).is_some_and(|heard_at| now > heard_at + LEADER_SILENCE) {
            self.doubted_until = Some(now + BACKLOG);
        }
        if self.doubted_until.is_some_and(|until| now < until) {
            return;
        }
        self.current_at(published);
        *(if self.oldest.is_none() { &mut self.oldest } else { &mut self.newest }) = Some(claim);
    }

    pub(crate) fn current_at(&mut self, published: Option<u64>) -> Option<Instant> {
        while let Some(claim) = self.oldest.take_if(|claim| claim.index <= published) {
            self.current_at = self.current_at.max(Some(claim.at));
            self.oldest = self.newest.take();
        }
        self.current_at
    }

    /// Notes that this server led with a quorum at this time.
    pub(crate) fn led_at(&mut self, at: Instant) {
        self.current_at = self.current_at.max(Some(at));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heartbeats_do_not_make_a_stalled_follower_fresh() {
        let (start, mut freshness) = (Instant::now(), Freshness::default());
        let at = |second| start + Duration::from_secs(second);
        for second in 0..10 {
            freshness.record(Claim { index: Some(5 + second), at: at(second) }, Some(6), at(second));
        }
        assert_eq!(freshness.current_at(Some(6)), Some(at(1)));
        assert_eq!(freshness.current_at(Some(13)), Some(at(2)));
        assert_eq!(freshness.current_at(Some(14)), Some(at(9)));
    }

    #[test]
    fn what_waited_for_a_frozen_follower_does_not_make_it_fresh() {
        let (start, mut freshness) = (Instant::now(), Freshness::default());
        let mut hear = |millis| {
            let now = start + Duration::from_millis(millis);
            freshness.record(Claim { index: Some(1), at: now }, Some(1), now);
            freshness.current_at(Some(1)).map(|at| (at - start).as_millis())
        };
        assert_eq!([0, 8000, 8001, 8300].map(&mut hear), [Some(0), Some(0), Some(0), Some(8300)]);
    }
}

//! When a follower's machine last had all that was committed.
//!
//! Hearing from the leader does not show that: heartbeats also reach a follower whose disk has stalled, or that is far
//! behind.

use std::time::Instant;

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
}

impl Freshness {
    pub(crate) fn record(&mut self, claim: Claim, published: Option<u64>) {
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
    use std::time::Duration;

    use super::*;

    #[test]
    fn heartbeats_do_not_make_a_stalled_follower_fresh() {
        let (start, mut freshness) = (Instant::now(), Freshness::default());
        let at = |second| start + Duration::from_secs(second);
        for second in 0..10 {
            freshness.record(Claim { index: Some(5 + second), at: at(second) }, Some(6));
        }
        assert_eq!(freshness.current_at(Some(6)), Some(at(1)));
        assert_eq!(freshness.current_at(Some(13)), Some(at(2)));
        assert_eq!(freshness.current_at(Some(14)), Some(at(9)));
    }
}

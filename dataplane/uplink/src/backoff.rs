//! How long to wait between searches for a server.

use std::time::{Duration, Instant};

const FIRST: Duration = Duration::from_millis(100);

/// The longest waits: while no caller waits, and while one does, whose deadline matters more than sparing the servers.
#[derive(Clone, Copy, PartialEq)]
struct Limits {
    idle: Duration,
    busy: Duration,
}

/// Well inside the grace that a new leader grants every node.
const USUAL: Limits = Limits { idle: Duration::from_secs(3), busy: Duration::from_millis(500) };
/// When a server has more new links than it can take. It holds nodes' health for as long as they keep returning.
const CROWDED: Limits = Limits { idle: Duration::from_secs(10), busy: Duration::from_secs(3) };

/// Exponential, with full jitter.
pub(crate) struct Backoff {
    ceiling: Duration,
    limits: Limits,
    since: Instant,
    /// The share of the ceiling to wait.
    jitter: f64,
}

impl Backoff {
    pub(crate) fn new(now: Instant) -> Self {
        Self { ceiling: Duration::ZERO, limits: USUAL, since: now, jitter: 0.0 }
    }

    pub(crate) fn reset(&mut self) {
        (self.ceiling, self.limits) = (Duration::ZERO, USUAL);
    }

    /// Once a server is crowded, a later timeout is taken for more of the same.
    pub(crate) fn grow(&mut self, now: Instant, is_crowded: bool) {
        let is_crowded = is_crowded || self.limits == CROWDED;
        let (least, limits) = if is_crowded { (CROWDED.idle / 2, CROWDED) } else { (FIRST, USUAL) };
        let ceiling = (self.ceiling * 2).clamp(least, limits.idle);
        *self = Self { ceiling, limits, since: now, jitter: rand::random() };
    }

    /// When the next search may begin.
    pub(crate) fn due(&self, has_callers: bool) -> Instant {
        self.since
            + self.ceiling.min(if has_callers { self.limits.busy } else { self.limits.idle }).mul_f64(self.jitter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_crowded_server_is_left_alone_for_longer_than_seconds() {
        let (now, mut longest) = (Instant::now(), Vec::new());
        let mut backoff = Backoff::new(now);
        for is_crowded in [false, false, true, true, false] {
            backoff.grow(now, is_crowded);
            backoff.jitter = 1.0;
            longest.push([false, true].map(|has_callers| (backoff.due(has_callers) - now).as_millis()));
        }
        assert_eq!(longest, [[100, 100], [200, 200], [5000, 3000], [10_000, 3000], [10_000, 3000]]);
        backoff.reset();
        (0..9).for_each(|_| backoff.grow(now, false));
        assert_eq!(backoff.ceiling, USUAL.idle);
    }
}

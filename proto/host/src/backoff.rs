//! Pauses between attempts.

use std::time::Duration;

/// Delays that double up to a limit. Each is cut by up to half at random, so that hosts do not retry in step.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    /// Starts from the first delay.
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { next: first, longest }
    }

    /// How long to wait before the next attempt.
    pub fn next_delay(&mut self) -> Duration {
        let delay = self.next;
        self.next = self.longest.min(delay * 2);
        rand::random_range(delay / 2..=delay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_limit() {
        let mut backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(10));
        for most in [2, 4, 8, 10, 10].map(Duration::from_secs) {
            assert!((most / 2..=most).contains(&backoff.next_delay()));
        }
    }
}

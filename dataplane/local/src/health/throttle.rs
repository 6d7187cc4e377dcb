//! Keeps a check whose output always changes from always writing to the catalog.

use std::time::{Duration, Instant};

/// Lets one change of output through in each interval, and the latest of the rest at its end.
pub(super) struct Throttle {
    interval: Duration,
    closed_until: Option<Instant>,
    /// What the catalog has, while newer output waits.
    held_at: Option<String>,
}

impl Throttle {
    pub(super) fn new(interval: Duration) -> Self {
        Self { interval, closed_until: None, held_at: None }
    }

    /// The output that the catalog should have, if that is not the latest.
    pub(super) fn held_at(&self) -> Option<&str> {
        self.held_at.as_deref()
    }

    /// Takes a change of the output alone.
    pub(super) fn handle_output(&mut self, old: String, new: &str, now: Instant) {
        self.held_at = Some(self.held_at.take().unwrap_or(old)).filter(|reported| reported != new);
        self.handle_time(now);
    }

    /// Takes a change of status, which is written at once and takes its output along.
    pub(super) fn handle_status(&mut self) {
        self.held_at = None;
    }

    pub(super) fn handle_time(&mut self, now: Instant) {
        if self.closed_until.is_none_or(|until| until <= now) && self.held_at.take().is_some() {
            self.closed_until = Some(now + self.interval);
        }
    }

    /// When [`Self::handle_time`] next has something to do.
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.closed_until.filter(|_| self.held_at.is_some())
    }
}

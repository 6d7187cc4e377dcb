//! When to probe.

use std::time::Duration;

use legation_proto::Health;
use tokio::time::Instant;

use crate::definition::Probe;

/// The time that each check has to itself, among those that start together.
const START_SLOT: Duration = Duration::from_millis(50);
/// How long a target is taken to be starting up, unless it answers sooner.
const STARTUP: Duration = Duration::from_secs(30);
const STARTUP_INTERVAL: Duration = Duration::from_millis(500);

/// A check's turn among those that start together.
#[derive(Clone, Copy)]
pub(crate) struct Turn {
    pub(crate) place: usize,
    pub(crate) of: usize,
}

impl Turn {
    /// The wait for the first probe. A few checks start almost at once, and many are spread over their interval.
    pub(super) fn delay(self, interval: Duration) -> Duration {
        START_SLOT.min(interval / self.of as u32) * self.place as u32
    }
}

/// Probes come quickly while a target starts up, so that it takes traffic soon after it listens.
pub(super) struct Pace {
    interval: Duration,
    starting_until: Instant,
}

impl Pace {
    pub(super) fn new(probe: &Probe, now: Instant) -> Self {
        // A program may be costly, or do more than look, so it runs no more often than it was meant to.
        let startup = if probe.target.starts_a_process() { Duration::ZERO } else { STARTUP };
        Self { interval: probe.interval, starting_until: now + startup }
    }

    /// When to probe again, after one that `began` then gave `result`, and left the check in `status`.
    pub(super) fn next(&mut self, began: Instant, result: Health, status: Health) -> Instant {
        if result != Health::Critical {
            self.starting_until = began;
        }
        // Haste while the check is still healthy would use up the failures that it is allowed.
        let hurry = began < self.starting_until && status == Health::Critical;
        began + if hurry { self.interval.min(STARTUP_INTERVAL) } else { self.interval }
    }
}

#[cfg(test)]
mod tests {
    use legation_proto::Health::{Critical, Passing};

    use super::*;
    use crate::testing::probe;

    const INTERVAL: Duration = Duration::from_secs(10);

    #[test]
    fn probes_hurry_only_while_a_critical_check_has_never_passed_and_not_for_long() {
        let start = Instant::now();
        let pace = |keys| Pace::new(&probe(&format!(r#"{keys} interval = "10s""#)), start);
        let wait = |pace: &mut Pace, at: Duration, result, status| pace.next(start + at, result, status) - (start + at);

        let mut tcp = pace(r#"tcp = ":1""#);
        assert_eq!(wait(&mut tcp, Duration::ZERO, Critical, Passing), INTERVAL);
        assert_eq!(wait(&mut tcp, INTERVAL, Critical, Critical), STARTUP_INTERVAL);
        assert_eq!(wait(&mut tcp, STARTUP, Critical, Critical), INTERVAL);

        let mut tcp = pace(r#"tcp = ":1""#);
        assert_eq!(wait(&mut tcp, Duration::ZERO, Passing, Passing), INTERVAL);
        assert_eq!(wait(&mut tcp, INTERVAL, Critical, Critical), INTERVAL);

        assert_eq!(wait(&mut pace(r#"args = ["false"]"#), Duration::ZERO, Critical, Critical), INTERVAL);
    }

    #[test]
    fn checks_that_start_together_take_turns_within_their_interval() {
        let millis = |place, of| Turn { place, of }.delay(INTERVAL).as_millis();
        assert_eq!([millis(0, 1), millis(1, 3), millis(2, 3)], [0, 50, 100]);
        assert_eq!([millis(1, 1000), millis(500, 1000), millis(999, 1000)], [10, 5000, 9990]);
    }
}

//! Waiting on conditions, never on the clock.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long any wait may take. It only decides how soon a failure shows, so it allows for a very busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

const POLL: Duration = Duration::from_millis(50);

/// Waits until `probe` holds.
#[track_caller]
pub fn eventually(what: &str, probe: impl FnMut() -> bool) {
    eventually_eq(what, probe, true);
}

/// Waits until `probe` gives `expected`. A failure shows what it gave last.
#[track_caller]
pub fn eventually_eq<T: PartialEq<U> + Debug, U: Debug>(what: &str, probe: impl FnMut() -> T, expected: U) {
    let last = poll(probe, |seen| *seen == expected);
    assert!(last == expected, "{what}: still {last:?} after {PATIENCE:?}, and not {expected:?}");
}

/// Waits until `probe` gives something, and returns it.
#[track_caller]
pub fn eventually_some<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(found) = poll(probe, Option::is_some) else { panic!("{what}: not within {PATIENCE:?}") };
    found
}

/// Checks again and again, for `duration`, that `probe` holds.
#[track_caller]
pub fn throughout(duration: Duration, what: &str, mut probe: impl FnMut() -> bool) {
    let start = Instant::now();
    while start.elapsed() < duration {
        assert!(probe(), "{what}: not so after {:?}", start.elapsed());
        sleep(POLL);
    }
}

fn poll<T>(mut probe: impl FnMut() -> T, done: impl Fn(&T) -> bool) -> T {
    let start = Instant::now();
    loop {
        let seen = probe();
        if done(&seen) || start.elapsed() > PATIENCE {
            return seen;
        }
        sleep(POLL);
    }
}

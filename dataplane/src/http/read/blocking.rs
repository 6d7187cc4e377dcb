//! How long a blocking query waits, and what ends the wait.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::http::{error::Result, params::Params, reply::Reply};

const DEFAULT_WAIT: Duration = Duration::from_secs(5 * 60);
const MAX_WAIT: Duration = Duration::from_secs(10 * 60);
/// Up to this fraction of a wait is added to it, so that clients which began together drift apart.
const JITTER: f64 = 1.0 / 16.0;

/// The time that a request's `?wait` allows.
#[derive(Clone, Copy, Debug)]
pub(in crate::http) struct Wait {
    deadline: Instant,
}

impl Wait {
    pub(in crate::http) fn new(params: &Params) -> Result<Self> {
        let asked = params.duration("wait")?.filter(|wait| !wait.is_zero());
        let wait = asked.map_or(DEFAULT_WAIT, |wait| wait.min(MAX_WAIT));
        Ok(Self { deadline: Instant::now() + wait + wait.mul_f64(JITTER * rand::random::<f64>()) })
    }

    /// The event, unless the time runs out or the dataplane stops first.
    pub(in crate::http) async fn until<T>(self, stop: &CancellationToken, event: impl Future<Output = T>) -> Option<T> {
        stop.run_until_cancelled(timeout_at(self.deadline, event)).await?.ok()
    }
}

/// What a blocked client knows already.
///
/// It keeps rows, which it shares with their view, and not a reply, which would be a copy for each client.
pub(super) struct Seen<T> {
    index: u64,
    /// The rows at that index, if they have come this way.
    rows: Option<T>,
}

impl<T> Seen<T> {
    pub(super) fn at(index: u64) -> Self {
        Self { index, rows: None }
    }

    /// The reply for these rows, if they are past the client's index and its own part of them may have changed.
    pub(super) fn news(&mut self, index: u64, rows: T, render: impl Fn(&T) -> Reply) -> Option<Reply> {
        if index > self.index {
            let reply = render(&rows);
            if !self.rows.as_ref().is_some_and(|seen| render(seen).says_the_same_as(&reply)) {
                return Some(reply);
            }
        }
        if index >= self.index {
            self.rows = Some(rows);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether each answer wakes a client that blocks at the index, and asks only for capitals.
    fn wakes<const N: usize>(index: u64, answers: [(u64, &str); N]) -> [bool; N] {
        let capitals = |rows: &&str| Reply::text(rows.replace(char::is_lowercase, ""));
        let mut seen = Seen::at(index);
        answers.map(|(index, rows)| seen.news(index, rows, capitals).is_some())
    }

    #[test]
    fn a_client_sleeps_through_changes_that_it_does_not_select() {
        assert_eq!(wakes(5, [(5, "A"), (6, "Ab"), (7, "Ac"), (8, "AB")]), [false, false, false, true]);
    }

    #[test]
    fn a_client_that_is_behind_is_answered_at_once() {
        assert_eq!(wakes(5, [(6, "A")]), [true]);
    }

    #[test]
    fn a_future_index_is_waited_for() {
        assert_eq!(wakes(9, [(5, "A"), (6, "B"), (9, "C"), (10, "Cd"), (11, "D")]), [false, false, false, false, true]);
    }

    #[test]
    fn a_client_whose_answer_never_came_this_way_is_woken_to_be_safe() {
        assert_eq!(wakes(6, [(5, "A"), (7, "A")]), [false, true]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_wait_has_a_default_a_cap_and_jitter() {
        for (query, least) in [
            ("", DEFAULT_WAIT),
            ("wait=0", DEFAULT_WAIT),
            ("wait=1h", MAX_WAIT),
            ("wait=1.6s", Duration::from_millis(1600)),
        ] {
            let wait = Wait::new(&Params::parse(query)).unwrap().deadline - Instant::now();
            assert!((least..=least + least / 16).contains(&wait), "{query}: {wait:?}");
        }
    }
}

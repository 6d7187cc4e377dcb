//! When to offer rejected listeners again.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// Envoy logs every rejection, so a shorter pause fills the log, and a longer one leaves a freed port unused.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A timer whose pauses double for as long as it is needed.
#[derive(Debug, Default)]
pub(crate) struct Retry {
    /// When it is next due, and the pause that leads there.
    next: Option<(Instant, Duration)>,
}

impl Retry {
    pub(crate) fn set_needed(&mut self, needed: bool) {
        self.next = needed.then(|| self.next.unwrap_or_else(|| after(FIRST_PAUSE)));
    }

    /// Waits for the next retry, and for ever if none is needed. Dropping the future loses nothing.
    pub(crate) async fn due(&mut self) {
        let Some((due, pause)) = self.next else { return std::future::pending().await };
        sleep_until(due).await;
        self.next = Some(after(LONGEST_PAUSE.min(pause * 2)));
    }
}

fn after(pause: Duration) -> (Instant, Duration) {
    (Instant::now() + pause, pause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn pauses_double_up_to_a_limit_and_start_over_after_a_success() {
        let (mut retry, mut pauses) = (Retry::default(), Vec::new());
        for round in 0..9 {
            retry.set_needed(round != 8);
            retry.set_needed(true);
            let began = Instant::now();
            retry.due().await;
            pauses.push(began.elapsed().as_millis());
        }
        assert_eq!(pauses, [500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000, 500]);
    }
}

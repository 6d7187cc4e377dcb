//! Lets a caller wait until anti-entropy has dealt with the local state as it is now.

use tokio::sync::watch;

/// Numbers the waits, so that any number of them take no memory.
#[derive(Default)]
pub(crate) struct Rounds {
    pub(super) asked: watch::Sender<u64>,
    /// The last wait whose state the catalog has. While writes fail, every wait counts as over.
    pub(super) done: watch::Sender<u64>,
}

impl Rounds {
    pub(crate) async fn next(&self) {
        let mut round = 0;
        self.asked.send_modify(|asked| {
            *asked += 1;
            round = *asked;
        });
        // The channel cannot close while `self` holds its sender.
        let _ = self.done.subscribe().wait_for(|&done| done >= round).await;
    }
}

//! The timers behind heartbeats and elections.
//!
//! openraft's own timers are tied to its timeouts. It gives up on a heartbeat when the next is due, and waits a whole
//! election timeout *after* the leader's lease has run out. To fail over within a second they would leave a busy
//! server a fraction of that to answer, so its timeouts are set long, and the timing that matters is done here.

use std::time::Duration;

use tokio::time::sleep;

use crate::{
    limits::{HEARTBEAT, LEASE},
    server::Shared,
};

/// How long a leader without a quorum alternately sends and withholds heartbeats.
const PHASE: Duration = Duration::from_secs(2);

/// Runs until Raft stops.
pub(crate) async fn run(server: &Shared) -> Option<()> {
    loop {
        // Uneven, so that two followers seldom stand at once.
        sleep(HEARTBEAT.mul_f64(rand::random_range(0.5..1.0))).await;
        let silence = server.contact.age();
        // Without a leader an election is under way, and openraft starts another if that one comes to nothing.
        let Some(leader) = server.leader() else { continue };
        if leader == server.id {
            if may_send_heartbeats(silence.unwrap_or_default()) {
                server.raft.trigger().heartbeat().await.ok()?;
            }
        } else if silence.is_none_or(|silence| silence >= LEASE) && !server.leaving.initialized() {
            // A pre-vote, which openraft skips while the lease holds, and which disturbs nobody if it is refused.
            server.raft.trigger().elect(true).await.ok()?;
        }
    }
}

/// A leader that has lost its quorum never steps down, and its heartbeats would keep the followers that it still
/// reaches from electing another.
fn may_send_heartbeats(without_quorum: Duration) -> bool {
    (without_quorum.as_secs() / PHASE.as_secs()).is_multiple_of(2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leader_without_a_quorum_falls_silent_for_longer_than_its_lease_and_then_tries_again() {
        let sends = [0, 1999, 2000, 3999, 4000].map(|millis| may_send_heartbeats(Duration::from_millis(millis)));
        assert_eq!(sends, [true, true, false, false, true]);
        assert!(PHASE > 2 * LEASE);
    }
}

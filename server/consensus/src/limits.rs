//! The sizes and times that the parts of this crate must agree on.

use std::time::Duration;

/// The largest command that can be proposed.
pub const MAX_COMMAND_BYTES: usize = 3 << 20;

/// How long a proposal, a read barrier or an operator's request waits for a leader with a quorum.
pub const REQUEST_DEADLINE: Duration = Duration::from_millis(4500);

/// A batch is closed once it is this large, so the largest is this and one more command.
pub(crate) const BATCH_BYTES: usize = 512 << 10;

const _: () = assert!(BATCH_BYTES + MAX_COMMAND_BYTES < 4 << 20, "a batch must fit tonic's message limit");

/// Without word of a quorum for this long, a server reports that there is no leader.
pub(crate) const LEADER_SILENCE: Duration = Duration::from_millis(1500);

/// The longest gap between a leader's heartbeats.
pub(crate) const HEARTBEAT: Duration = Duration::from_millis(100);

/// How long a follower stays loyal to a silent leader, and a leader takes writes without word from a quorum. It is
/// nearly all of a failover. Less would have a busy machine elect for no reason.
pub(crate) const LEASE: Duration = Duration::from_millis(800);

/// openraft's settings.
pub(crate) fn raft_config() -> openraft::Config {
    let config = openraft::Config {
        cluster_name: "legation".into(),
        // `pulse` sends the heartbeats, which leaves this as the time within which one must be answered.
        enable_heartbeat: false,
        heartbeat_interval: 500,
        // The time within which a vote must be answered, and before a failed election is tried again.
        election_timeout_min: 600,
        election_timeout_max: LEASE.as_millis() as u64,
        enable_pre_vote: Some(true),
        // A leader that resumed its term after a restart could serve reads from before its last commit.
        enable_leader_restore: Some(false),
        // A follower that was put back to an older copy of its disk has already forgotten whatever it is going to.
        // Without this it would also never catch up.
        allow_log_reversion: Some(true),
        backoff: "25ms 50ms 100ms ...250ms".into(),
        max_payload_entries: 4096,
        // `compaction` decides both, since openraft cannot count bytes.
        snapshot_policy: openraft::SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        ..Default::default()
    };
    config.validate().expect("the settings are constants, and every test starts with them")
}

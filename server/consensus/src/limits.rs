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

/// Also the time within which a heartbeat must be answered, and so a bound on the round trip between servers.
pub(crate) const HEARTBEAT: Duration = Duration::from_millis(150);

/// openraft's settings.
///
/// A follower stands for election once the leader's lease, which is `election_timeout_max`, and then its own random
/// timeout have both run out: after 850 to 1000 ms of silence, or five missed heartbeats.
pub(crate) fn raft_config() -> openraft::Config {
    let config = openraft::Config {
        cluster_name: "legation".into(),
        heartbeat_interval: HEARTBEAT.as_millis() as u64,
        election_timeout_min: 350,
        election_timeout_max: 500,
        enable_pre_vote: Some(true),
        // A leader that resumed its term after a restart could serve reads from before its last commit.
        enable_leader_restore: Some(false),
        backoff: "25ms 50ms 100ms ...250ms".into(),
        max_payload_entries: 4096,
        // `compaction` decides both, since openraft cannot count bytes.
        snapshot_policy: openraft::SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        ..Default::default()
    };
    config.validate().expect("the settings are constants, and every test starts with them")
}

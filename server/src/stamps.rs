//! The times and ids that a server adds before it proposes, so that applying is deterministic.

use std::time::{SystemTime, UNIX_EPOCH};

use legation_proto::{Command, ResourceOp, command::Kind};
use legation_store::version_needed;
use uuid::Uuid;

/// Stamps a command with the time, and with the cluster version that it needs.
pub(crate) fn command(kind: Kind) -> Command {
    Command { unix_millis: unix_millis(), version: version_needed(&kind), kind: Some(kind), ..Command::default() }
}

pub(crate) fn unix_millis() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

pub(crate) fn unix_seconds() -> i64 {
    (unix_millis() / 1000) as i64
}

/// Epoch 0 is that of a dataplane that has seen nothing.
pub(crate) fn new_epoch() -> u64 {
    rand::random_range(1..=u64::MAX)
}

/// The uid that a caller gives is a condition, and never the uid of a new resource.
pub(crate) fn separate_uids(op: &mut ResourceOp) {
    let given = op.resource.as_mut().map(|it| std::mem::replace(&mut it.uid, Uuid::new_v4().to_string()));
    if let Some(given) = given.filter(|given| !given.is_empty()) {
        op.expected_uid = given;
    }
}

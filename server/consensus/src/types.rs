//! The types with which openraft is instantiated.

use std::{fmt, net::SocketAddr};

use bytes::Bytes;
use legation_proto::SetAutopilotConfiguration;
use openraft::alias;
use uuid::Uuid;

use crate::storage::Replica;

/// A server's Raft id. It is random for each data directory, so a wiped server is a new server.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ServerId(pub u64);

impl ServerId {
    /// Never zero, which stands for no id on the wire.
    pub(crate) fn random() -> Self {
        Self(rand::random_range(1..=u64::MAX))
    }
}

impl From<u64> for ServerId {
    fn from(id: u64) -> Self {
        Self(id)
    }
}

/// Stretched to a UUID, which is what clients of the operator API expect.
impl fmt::Display for ServerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&Uuid::from_u64_pair(self.0, !self.0), f)
    }
}

impl fmt::Debug for ServerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What the cluster records about a server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Node {
    pub name: String,
    pub address: SocketAddr,
    pub version: u32,
    pub release: String,
}

impl Default for Node {
    fn default() -> Self {
        Self { name: String::new(), address: ([0, 0, 0, 0], 0).into(), version: 0, release: String::new() }
    }
}

/// What a log entry asks for.
#[derive(Clone, PartialEq)]
pub(crate) enum Command {
    Machine(Bytes),
    Autopilot(SetAutopilotConfiguration),
}

/// Leaves out the bytes, which may be secret: openraft logs entries.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Machine(command) => write!(f, "{} bytes", command.len()),
            Self::Autopilot(change) => write!(f, "{change:?}"),
        }
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

openraft::declare_raft_types!(pub(crate) Types: D = Command, R = Bytes, NodeId = ServerId, Node = Node);

pub(crate) type Raft = openraft::Raft<Types, Replica>;
pub(crate) type Metrics = openraft::RaftMetrics<Types>;
pub(crate) type Entry = alias::EntryOf<Types>;
pub(crate) type Payload = alias::PayloadOf<Types>;
pub(crate) type LeaderId = alias::LeaderIdOf<Types>;
pub(crate) type LogId = alias::LogIdOf<Types>;
pub(crate) type Vote = alias::VoteOf<Types>;
pub(crate) type Membership = openraft::Membership<ServerId, Node>;
pub(crate) type StoredMembership = alias::StoredMembershipOf<Types>;
pub(crate) type SnapshotMeta = alias::SnapshotMetaOf<Types>;

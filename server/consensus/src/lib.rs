//! A replicated log: Raft with its storage and network, gossip among the servers, and the autopilot that turns what
//! gossip sees into Raft's membership.
//!
//! [`Consensus`] feeds committed commands to a [`Machine`], and knows nothing of what they mean. [`recover()`] rebuilds
//! a cluster from one server's disk.

mod cluster;
mod compaction;
mod config;
mod consensus;
mod contact;
mod error;
mod freshness;
mod history;
mod limits;
mod machine;
mod member;
mod net;
mod operator;
mod pulse;
mod recover;
mod requests;
mod server;
mod service;
mod status;
mod storage;
mod swim;
#[cfg(test)]
mod tests;
mod types;
mod wire;

pub use config::{Compaction, Config, Extent};
pub use consensus::Consensus;
pub use error::{Failure, StorageError, Unavailable};
pub use limits::{MAX_COMMAND_BYTES, REQUEST_DEADLINE};
pub use machine::Machine;
pub use recover::{Damage, OnDamage, RecoverError, Recovery, recover};
pub use status::{Indexes, Server, Status};
pub use swim::{Swim, Swimmer, next_generation};
pub use types::ServerId;

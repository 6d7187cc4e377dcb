//! Whole servers in one process, on the real link over loopback.

mod admission;
mod durability;
pub(crate) mod files;
mod harness;
mod membership;
mod recovery;
mod replication;
pub(crate) mod toy;

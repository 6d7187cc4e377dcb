//! What a server is started with.

use std::{net::SocketAddr, path::PathBuf};

use legation_link::ServerName;

use crate::types::Node;

/// The settings of one server.
#[derive(Clone, Debug)]
pub struct Config {
    /// Its name, which no other live server of the cluster may have.
    pub name: String,
    /// Where the other servers reach its link. It may change from one start to the next.
    pub address: SocketAddr,
    /// An existing folder, which the caller has locked. The log and the snapshot go under `raft/` in it, or with
    /// `None` stay in memory.
    pub data_dir: Option<PathBuf>,
    /// How many blank servers must meet to found a cluster. With 0, this one only joins.
    pub bootstrap_expect: u32,
    /// Where to look for other servers.
    pub join: Vec<ServerName>,
    /// Servers of other datacenters are refused. A data directory stays with the one that it was made for.
    pub datacenter: String,
    /// The highest cluster version that this server supports, which every server's [`Status`](crate::Status) shows.
    pub version: u32,
    /// The bounds on the log.
    pub compaction: Compaction,
}

impl Config {
    /// A server in `dc1` that founds a cluster by itself, and keeps nothing.
    pub fn new(name: impl Into<String>, address: SocketAddr) -> Self {
        Self {
            name: name.into(),
            address,
            data_dir: None,
            bootstrap_expect: 1,
            join: Vec::new(),
            datacenter: "dc1".into(),
            version: 1,
            compaction: Compaction::default(),
        }
    }

    pub(crate) fn node(&self) -> Node {
        let release = env!("CARGO_PKG_VERSION").into();
        Node { name: self.name.clone(), address: self.address, version: self.version, release }
    }
}

/// An amount of log, which is reached when either number is.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// A number of entries.
    pub entries: u64,
    /// Their size.
    pub bytes: u64,
}

/// The bounds on the log.
#[derive(Clone, Copy, Debug)]
pub struct Compaction {
    /// How much the log grows between snapshots. Less makes restarts quicker, and the disk busier.
    ///
    /// The log also grows by a quarter of the last snapshot's size, so that a large state is not written out
    /// over and over for the sake of small changes.
    pub snapshot_after: Extent,
    /// How much every server keeps, so that a follower that is slightly behind needs no snapshot from a new leader.
    pub keep: Extent,
    /// How much a leader holds for a follower that is catching up. It must cover the writes that arrive while a
    /// snapshot is sent and installed, or that follower is sent one snapshot after another.
    pub hold: Extent,
}

impl Default for Compaction {
    fn default() -> Self {
        Self {
            snapshot_after: Extent { entries: 32_768, bytes: 32 << 20 },
            keep: Extent { entries: 8_192, bytes: 16 << 20 },
            hold: Extent { entries: 2_000_000, bytes: 1 << 30 },
        }
    }
}

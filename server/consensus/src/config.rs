//! What a server is started with.

use std::{net::SocketAddr, path::PathBuf};

use legation_link::ServerName;

use crate::{Compaction, types::Node};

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

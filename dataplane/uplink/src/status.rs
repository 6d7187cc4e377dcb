//! What a dataplane can tell of its servers.

use std::net::SocketAddr;

use legation_proto::{Lag, ServerList};

/// What is known of the cluster and the link.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    /// Unknown until a server has been reached, in this run or an earlier one.
    pub datacenter: Option<String>,
    /// The servers and their leader, as last heard.
    pub servers: ServerList,
    /// The server that holds the feed.
    pub server: Option<SocketAddr>,
    /// Whether the feed has been current with a leader in the last few seconds.
    pub in_touch: bool,
    /// The other datacenters and the peers that its server has not been current with in that time.
    pub cut_off_from: Vec<Lag>,
}

impl Status {
    /// Whether there is a leader, as far as this dataplane can tell now.
    pub fn known_leader(&self) -> bool {
        self.in_touch && self.server.is_some() && self.servers.servers.iter().any(|server| server.leader)
    }
}

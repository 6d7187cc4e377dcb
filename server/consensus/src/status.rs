//! The cluster as one server sees it.

use std::{net::SocketAddr, time::Duration};

use openraft::rt::WatchReceiver;
use tokio::time::sleep;

use crate::{ServerId, member::Roster, server::Shared, types::Metrics};

const PERIOD: Duration = Duration::from_millis(100);

/// Who leads, and who belongs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    /// This server.
    pub id: ServerId,
    /// The leader, for as long as it is known to have a quorum.
    pub leader: Option<ServerId>,
    /// Whether `leader` is this server.
    pub is_leader: bool,
    /// The Raft term.
    pub term: u64,
    /// The voters and learners, by name. It is empty until this server belongs to a cluster.
    pub servers: Vec<Server>,
    /// The log index of that configuration.
    pub configuration_index: u64,
}

/// A voter or a learner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    /// Its Raft id.
    pub id: ServerId,
    /// Its name.
    pub name: String,
    /// Where its link listens.
    pub address: SocketAddr,
    /// Whether it counts towards the quorum.
    pub voter: bool,
    /// What gossip says.
    pub alive: bool,
    /// The highest cluster version that it supports, or did when it was last seen.
    pub version: u32,
    /// The release that it runs, or did then.
    pub release: String,
}

/// How far one server's log reaches. Each is 0 while there is no such entry.
#[derive(Clone, Copy, Debug)]
pub struct Indexes {
    /// Its last entry.
    pub last: u64,
    /// The last that the machine has applied.
    pub applied: u64,
    /// The last that its snapshot covers.
    pub snapshot: u64,
}

impl Indexes {
    pub(crate) fn of(server: &Shared) -> Self {
        let metrics = server.raft.metrics();
        let metrics = metrics.borrow_watched();
        let [applied, snapshot] = [metrics.last_applied, metrics.snapshot].map(|id| id.map_or(0, |id| id.index));
        Self { last: metrics.last_log_index.unwrap_or_default(), applied, snapshot }
    }
}

impl Status {
    pub(crate) fn new(metrics: &Metrics, roster: &Roster, has_quorum: bool) -> Self {
        let membership = &metrics.membership_config;
        let servers = membership.nodes().map(|(&id, recorded)| {
            // Gossip is ahead of the log, which cannot be corrected without a quorum.
            let node = roster.get(&id).map_or(recorded, |member| &member.node);
            // Halfway through its promotion, a server cannot yet make up for the loss of another.
            let voter = membership.get_joint_config().iter().all(|voters| voters.contains(&id));
            let alive = roster.contains_key(&id);
            let (name, release) = (node.name.clone(), node.release.clone());
            Server { id, name, address: node.address, voter, alive, version: node.version, release }
        });
        let mut servers: Vec<_> = servers.collect();
        servers.sort_by(|a, b| a.name.cmp(&b.name));
        let leader = metrics.current_leader.filter(|_| has_quorum);
        Self {
            id: metrics.id,
            leader,
            is_leader: leader == Some(metrics.id),
            term: metrics.current_term,
            servers,
            configuration_index: membership.log_id().map_or(0, |id| id.index),
        }
    }

    /// The leader's entry in `servers`.
    pub fn leading_server(&self) -> Option<&Server> {
        self.servers.iter().find(|server| Some(server.id) == self.leader)
    }

    /// The servers in the form that dataplanes and operators get.
    pub fn server_list(&self) -> legation_proto::ServerList {
        let servers = self.servers.iter().map(|server| legation_proto::Server {
            id: server.id.to_string(),
            name: server.name.clone(),
            address: server.address.to_string(),
            voter: server.voter,
            leader: Some(server.id) == self.leader,
            alive: server.alive,
            build: server.release.clone(),
        });
        legation_proto::ServerList { servers: servers.collect(), index: self.configuration_index, ..Default::default() }
    }
}

/// Keeps the status current.
pub(crate) async fn run(server: &Shared) {
    let (mut roles, mut everything) = (server.raft.server_metrics(), server.raft.metrics());
    let mut roster = server.gossip.roster();
    loop {
        let has_leader = refresh(server);
        tokio::select! {
            Ok(()) = roles.changed() => {}
            Ok(()) = roster.changed() => {}
            // These change with every write, and matter here only for the first sign of a quorum.
            Ok(()) = everything.changed(), if !has_leader => {}
            () = sleep(PERIOD) => {}
        }
    }
}

/// Publishes the status if it has changed, and says whether there is a leader.
fn refresh(server: &Shared) -> bool {
    let new = server.current_status();
    let has_leader = new.leader.is_some();
    server.status.send_if_modified(|old| {
        match (new.leader == old.leader, new.leader) {
            (true, _) => {}
            (false, None) => tracing::warn!(term = new.term, "the cluster has no leader"),
            (false, Some(id)) => {
                let leader = new.leading_server().map_or_else(|| id.to_string(), |server| server.name.clone());
                tracing::info!(leader, term = new.term, "the cluster has a leader");
            }
        }
        // The supervisor has the last word once the server is stopping.
        let is_news = *old != new && !server.stop.is_cancelled();
        if is_news {
            *old = new;
        }
        is_news
    });
    has_leader
}

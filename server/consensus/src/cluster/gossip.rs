//! Gossip among the servers. Its packets travel as calls on the link, so they pass wherever Raft's do.

use std::{ops::Deref, sync::Arc, time::Duration};

use bytes::Bytes;

use crate::{
    Swim,
    member::Member,
    net::{Peers, Target},
    wire::pb,
};

const PROBE_PERIOD: Duration = Duration::from_secs(1);

pub(crate) struct Gossip {
    /// Random for each run of the process.
    pub boot: u64,
    pool: Swim<Member>,
    peers: Arc<Peers>,
}

impl Gossip {
    pub(crate) fn new(own: Member, peers: Arc<Peers>) -> Self {
        Self { boot: rand::random(), pool: Swim::new(own, PROBE_PERIOD), peers }
    }

    pub(super) async fn leave(&self) {
        self.pool.leave(|to, packet| self.send(to, packet)).await;
    }

    pub(crate) async fn run(&self) {
        self.pool.run(|to, packet| self.send(to, packet)).await;
    }

    async fn send(&self, to: Member, data: Bytes) {
        let target = Target::new(to.id, to.node.address);
        let _ = self.peers.call(target, |mut client| async move { client.gossip(pb::Packet { data }).await }).await;
    }
}

impl Deref for Gossip {
    type Target = Swim<Member>;

    fn deref(&self) -> &Swim<Member> {
        &self.pool
    }
}

//! The faults, each of which lasts until the cluster has got some work done in spite of it.

use legation_e2e::{Cluster, Node, Sandbox, Signal};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};

#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    /// `kill -9` of as many servers as can be spared, the leader among them.
    KillMinority,
    /// `kill -9` of every server.
    KillAll,
    /// `SIGSTOP` of such a minority, so that its leader wakes up deposed.
    FreezeMinority,
    /// `SIGSTOP` of a dataplane, so that it wakes up with old views.
    FreezeDataplane,
    /// A partition that leaves such a minority and a dataplane on one side.
    SplitOffMinority,
    /// The leader can send to the other servers, but hears nothing from them.
    DeafenLeader,
    /// The leader and one follower lose each other, while both reach everyone else.
    CutOneLink,
}

impl Fault {
    pub(super) const OF_PROCESSES: &[Self] =
        &[Self::KillMinority, Self::KillAll, Self::FreezeMinority, Self::FreezeDataplane];
    pub(super) const OF_THE_NETWORK: &[Self] = &[Self::SplitOffMinority, Self::DeafenLeader, Self::CutOneLink];
}

pub(super) struct Nemesis<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) dataplanes: &'a [Node],
    pub(super) sandbox: Option<&'a Sandbox>,
    pub(super) random: StdRng,
}

impl<'a> Nemesis<'a> {
    /// Brings the fault about, calls `meanwhile`, and mends it.
    pub(super) fn inflict(&mut self, fault: Fault, meanwhile: impl FnOnce()) {
        let (servers, dataplanes) = (self.leader_first(), self.dataplanes);
        let (minority, majority) = servers.split_at(servers.len() / 2);
        let dataplane = dataplanes.choose(&mut self.random).unwrap();
        match fault {
            Fault::KillMinority => killed(minority, meanwhile),
            Fault::KillAll => killed(&servers, || ()),
            Fault::FreezeMinority => frozen(minority, meanwhile),
            Fault::FreezeDataplane => frozen(&[dataplane], meanwhile),
            Fault::SplitOffMinority => {
                let others = dataplanes.iter().filter(|other| other.ip() != dataplane.ip());
                let (near, far) = ([minority, &[dataplane]].concat(), [majority, &Vec::from_iter(others)].concat());
                self.partitioned(|network| network.split(&near, &far), meanwhile);
            }
            Fault::DeafenLeader => self.partitioned(|network| network.cut(&servers[1..], &servers[..1]), meanwhile),
            Fault::CutOneLink => self.partitioned(|network| network.split(&servers[..1], &servers[1..2]), meanwhile),
        }
    }

    fn leader_first(&mut self) -> Vec<&'a Node> {
        let leader = self.cluster.wait_for_leader(&self.dataplanes[0]);
        let mut servers = self.cluster.servers_but(leader);
        servers.shuffle(&mut self.random);
        servers.insert(0, leader);
        servers
    }

    fn partitioned(&self, cut: impl FnOnce(&Sandbox), meanwhile: impl FnOnce()) {
        let network = self.sandbox.expect("faults of the network need a sandbox");
        cut(network);
        meanwhile();
        network.heal();
    }
}

fn killed(nodes: &[&Node], meanwhile: impl FnOnce()) {
    nodes.iter().for_each(|node| node.kill());
    meanwhile();
    nodes.iter().for_each(|node| node.restart());
}

fn frozen(nodes: &[&Node], meanwhile: impl FnOnce()) {
    nodes.iter().for_each(|node| node.signal(Signal::STOP));
    meanwhile();
    nodes.iter().for_each(|node| node.signal(Signal::CONT));
}

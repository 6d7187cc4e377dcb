//! Either product's servers, and the edges that applications talk to: dataplanes, or Consul's client agents.

use std::cell::Cell;

use legation_e2e::{Cluster, Node, eventually, eventually_eq, eventually_some, port};

use crate::consul::Consul;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Product {
    Legation,
    Consul,
}

/// The server that an edge talks to. A follower adds a hop, so leaving it to chance would make runs differ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Via {
    Leader,
    Follower,
}

pub(crate) struct Deployment {
    servers: Servers,
    edges: Cell<usize>,
}

enum Servers {
    Legation(Cluster),
    Consul(Consul),
}

impl Deployment {
    pub(crate) fn start(product: Product, servers: usize) -> Self {
        let servers = match product {
            Product::Legation => Servers::Legation(Cluster::start(servers)),
            Product::Consul => Servers::Consul(Consul::start(servers)),
        };
        Self { servers, edges: Cell::new(0) }
    }

    pub(crate) fn servers(&self) -> &[Node] {
        match &self.servers {
            Servers::Legation(cluster) => &cluster.servers,
            Servers::Consul(consul) => &consul.servers,
        }
    }

    /// The servers and these edges.
    pub(crate) fn with<'a>(&'a self, edges: impl IntoIterator<Item = &'a Node>) -> Vec<&'a Node> {
        self.servers().iter().chain(edges).collect()
    }

    /// Starts an edge, and waits until it knows every server for a voter.
    pub(crate) fn edge(&self) -> Node {
        let name = format!("edge{}", self.edges.replace(self.edges.get() + 1));
        let edge = match &self.servers {
            Servers::Legation(cluster) => cluster.dataplane_named(&name).start(),
            Servers::Consul(consul) => consul.client(&name),
        };
        eventually_eq("the voters", || edge.voters().len(), self.servers().len());
        edge
    }

    /// Starts an edge again and again, until it picks the right kind of server.
    pub(crate) fn edge_via(&self, via: Via) -> Node {
        let mut edge = self.edge();
        eventually("an edge picks the wanted server", || {
            let is_placed = self.via(&edge) == Some(via);
            match &self.servers {
                _ if is_placed => {}
                // A dataplane's choice follows from its identity, so it takes a new one.
                Servers::Legation(_) => drop(std::mem::replace(&mut edge, self.edge()).stop()),
                // An agent takes the first server that gossip names. Dead agents would keep that order from changing.
                Servers::Consul(_) => Consul::restart(&edge),
            }
            is_placed
        });
        edge
    }

    fn via(&self, edge: &Node) -> Option<Via> {
        let leader = eventually_some("a leader", || edge.http().try_json("/v1/status/leader").filter(|at| at != ""));
        let server = match &self.servers {
            Servers::Legation(cluster) => cluster.server_of(edge),
            Servers::Consul(consul) => consul.server_of(edge)?,
        };
        Some(if leader == server.at(port::LINK).to_string() { Via::Leader } else { Via::Follower })
    }
}

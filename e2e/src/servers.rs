//! Which server has which part, and what can be done to all of them at once.

use std::fs;

use serde_json::Value;

use crate::{Cluster, Node, eventually_some, port};

impl Cluster {
    /// Waits until `dataplane` names a running leader.
    #[track_caller]
    pub fn wait_for_leader(&self, dataplane: &Node) -> &Node {
        eventually_some("a leader", || self.leader(dataplane))
    }

    /// The server that `dataplane` last linked to, which may have died since.
    #[track_caller]
    pub fn server_of(&self, dataplane: &Node) -> &Node {
        eventually_some(&format!("a server for {}", dataplane.name()), || {
            let log = dataplane.log();
            let line = log.lines().rfind(|line| line.contains("linked to a server"))?;
            self.servers.iter().find(|server| line.contains(&server.at(port::LINK).to_string()))
        })
    }

    /// Every server but this one.
    pub fn servers_but(&self, server: &Node) -> Vec<&Node> {
        self.servers.iter().filter(|other| other.ip() != server.ip()).collect()
    }

    /// Kills every server.
    pub fn kill_servers(&self) {
        self.servers.iter().for_each(Node::kill);
    }

    /// Kills every server that runs, starts them all, and waits until they are ready.
    #[track_caller]
    pub fn restart_servers(&self) {
        self.kill_servers();
        self.servers.iter().for_each(Node::restart);
        self.servers.iter().for_each(Node::wait_ready);
    }
}

impl Node {
    /// Kills it, and deletes its data directory.
    #[track_caller]
    pub fn wipe(&self) {
        self.kill();
        fs::remove_dir_all(self.data_dir()).expect("it has a data directory");
    }

    /// The Raft configuration as this dataplane gives it, in order of name, or nothing if it cannot.
    pub fn raft_servers(&self) -> Vec<Value> {
        let configuration = self.http().try_json("/v1/operator/raft/configuration").unwrap_or_default();
        let mut servers = configuration["Servers"].as_array().cloned().unwrap_or_default();
        servers.sort_by_key(|server| server["Node"].to_string());
        servers
    }

    /// The names of the voters among [`Self::raft_servers`].
    pub fn voters(&self) -> Vec<String> {
        let voters = self.raft_servers().into_iter().filter(|server| server["Voter"] == true);
        voters.filter_map(|server| Some(server["Node"].as_str()?.into())).collect()
    }
}

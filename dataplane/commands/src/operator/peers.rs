//! `operator raft list-peers`.

use serde::Deserialize;
use serde_json::Value;

use crate::{Client, Report, Result, Run, text};

#[derive(clap::Args)]
pub(crate) struct List {
    /// Add the last index of each server's log, and how far that is behind the leader's
    #[arg(long)]
    detailed: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Configuration {
    servers: Vec<Server>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Server {
    node: String,
    #[serde(rename = "ID")]
    id: String,
    address: String,
    leader: bool,
    voter: bool,
    protocol_version: String,
}

impl Run for List {
    async fn run(self, client: &Client) -> Result<Report> {
        let reply = client.get("operator/raft/configuration").send().await?;
        let (Configuration { servers }, mut json): (_, Value) = (reply.json()?, reply.json()?);
        let mut header = vec!["Node", "ID", "Address", "State", "Voter", "RaftProtocol"];
        let mut rows: Vec<_> = servers.iter().map(Server::row).collect();
        if self.detailed {
            let state: Value = client.get("operator/autopilot/state").send().await?.json()?;
            let last_index = |server: &Server| state["Servers"][server.id.as_str()]["LastIndex"].as_u64();
            let leaders = servers.iter().find(|server| server.leader).and_then(last_index);
            header.extend(["LastIndex", "TrailsLeaderBy"]);
            for (place, (server, row)) in servers.iter().zip(&mut rows).enumerate() {
                let own = last_index(server);
                let behind = leaders.zip(own).map(|(leaders, own)| leaders.saturating_sub(own));
                row.extend([own, behind].map(|count| count.map_or("-".to_owned(), |count| count.to_string())));
                json["Servers"][place]["LastIndex"] = own.into();
            }
        }
        Ok(Report::new(text::table(&header, rows), json))
    }
}

impl Server {
    fn row(&self) -> Vec<String> {
        let Self { node, id, address, leader, voter, protocol_version } = self;
        let state = if *leader { "leader" } else { "follower" };
        vec![node.clone(), id.clone(), address.clone(), state.into(), voter.to_string(), protocol_version.clone()]
    }
}

//! How to reach the servers, and with which secrets.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use legation_host::Settings;
use legation_link::{DEFAULT_PORT, ServerName};
use legation_proto::names;
use legation_uplink::Enrolment;

use super::{Mode, NodeConfig, template};

/// The port on which Consul's agents join, and which `retry_join` therefore often names.
const CONSUL_GOSSIP_PORT: &str = ":8301";

#[derive(Debug)]
pub(crate) struct ServersConfig {
    pub(crate) names: Vec<ServerName>,
    pub(crate) datacenter: Option<String>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "The servers")]
pub(super) struct ServersFlags {
    /// A server to start from, which tells of the rest; may be repeated [default: 127.0.0.1:8300]
    #[arg(long, value_name = "HOST[:PORT]")]
    server: Vec<String>,
    /// Refuse servers of any other datacenter [default: whichever the servers are in]
    #[arg(long, value_name = "NAME")]
    datacenter: Option<String>,
}

impl ServersConfig {
    /// All that a node's link to these servers needs.
    pub(crate) fn link(
        &self,
        node: &NodeConfig,
        enrolment: &Option<Enrolment>,
        data_dir: &Option<PathBuf>,
    ) -> legation_uplink::Config {
        legation_uplink::Config {
            node: node.name.clone(),
            servers: self.names.clone(),
            enrolment: enrolment.clone(),
            data_dir: data_dir.clone(),
            datacenter: self.datacenter.clone(),
        }
    }
}

impl ServersFlags {
    pub(super) fn read(&self, settings: &mut Settings, mode: Mode) -> ServersConfig {
        ServersConfig {
            names: self.read_names(settings, mode),
            datacenter: settings.one("datacenter", &self.datacenter, "datacenter").parse_with(names::parse_datacenter),
        }
    }

    fn read_names(&self, settings: &mut Settings, mode: Mode) -> Vec<ServerName> {
        let server = settings.many("server", &self.server, ["retry_join", "start_join"]);
        let mut names = server.parse_all_with(parse_servers).concat();
        names.iter().for_each(|name| mode.check_loopback(server.place(), name, name.is_loopback()));
        if server.is_from_file() {
            names = names.into_iter().flat_map(with_link_port).collect();
        }
        if names.is_empty() {
            names.push(SocketAddr::from((Ipv4Addr::LOCALHOST, DEFAULT_PORT)).into());
        }
        names
    }
}

fn parse_servers(text: &str) -> Result<Vec<ServerName>, String> {
    // The text is not shown, since it often holds the cloud's credentials.
    if text.contains("provider=") {
        return Err("cloud auto-join is not supported: give the servers' addresses, or a DNS name for them".into());
    }
    let parse = |word: &str| word.parse::<ServerName>().map_err(|error| error.to_string());
    template::expand(text)?.split_whitespace().map(parse).collect()
}

/// A file that was written for Consul means the host's usual port, but a server may really listen on 8301: try both.
fn with_link_port(name: ServerName) -> impl Iterator<Item = ServerName> {
    let usual = name.to_string().strip_suffix(CONSUL_GOSSIP_PORT).and_then(|host| host.parse().ok());
    usual.into_iter().chain([name])
}

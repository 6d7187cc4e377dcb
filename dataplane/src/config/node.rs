//! Who this node is.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr},
};

use legation_host::{Settings, linux};
use legation_local::decode::locality;
use legation_proto::{Locality, Node, Problems};
use uuid::Uuid;

use super::{Mode, listeners::parse_ip};

#[derive(Debug)]
pub(crate) struct NodeConfig {
    pub(crate) name: String,
    pub(crate) address: IpAddr,
    pub(crate) meta: BTreeMap<String, String>,
    pub(crate) locality: Option<Locality>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "This node")]
pub(super) struct NodeFlags {
    /// Its name, which no other node may have [default: the hostname]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// The address at which others reach its services [required; with --dev, 127.0.0.1]
    #[arg(long, value_name = "IP")]
    advertise: Option<String>,
    /// A pair for its metadata in the catalog; may be repeated
    #[arg(long, value_name = "KEY:VALUE")]
    node_meta: Vec<String>,
}

impl NodeFlags {
    pub(super) fn read(&self, settings: &mut Settings, mode: Mode) -> Option<NodeConfig> {
        let name = settings.one("node", &self.node, "node_name").parse_with(parse_name);
        let (address, meta) = (self.read_address(settings, mode), self.read_meta(settings));
        let locality = settings.files().nonzero("locality").and_then(|input| locality(&input));
        Some(NodeConfig { name: name.unwrap_or_else(linux::hostname), address: address?, meta, locality })
    }

    fn read_address(&self, settings: &mut Settings, mode: Mode) -> Option<IpAddr> {
        let advertise = settings.one("advertise", &self.advertise, "advertise_addr");
        if mode == Mode::Normal {
            let hint = "the IP address at which others reach this node";
            return advertise.required_because(hint).parse_with(parse_reachable);
        }
        let address = advertise.parse_with(parse_reachable).unwrap_or(Ipv4Addr::LOCALHOST.into());
        mode.check_loopback(advertise.place(), address, address.is_loopback());
        Some(address)
    }

    /// Flags add to the files' pairs, and win key by key.
    fn read_meta(&self, settings: &mut Settings) -> BTreeMap<String, String> {
        let from_files = settings.files().with("node_meta", |input| {
            let meta = input.map(|value| value.literal())?;
            input.accept(check_meta(&meta)).map(|()| meta)
        });
        let flag = settings.repeated_flag("node-meta", &self.node_meta);
        let mut meta = from_files.unwrap_or_default();
        meta.extend(flag.parse_all_with(parse_pair));
        flag.place().accept(check_meta(&meta));
        meta
    }
}

impl NodeConfig {
    /// The node as the catalog should list it.
    pub(crate) fn to_node(&self, id: Uuid) -> Node {
        let address = self.address.to_string();
        let by_family = if self.address.is_ipv4() { ["lan_ipv4", "wan_ipv4"] } else { ["lan_ipv6", "wan_ipv6"] };
        let tags = ["lan", "wan"].into_iter().chain(by_family);
        Node {
            name: self.name.clone(),
            id: id.to_string(),
            tagged_addresses: tags.map(|tag| (tag.to_owned(), address.clone())).collect(),
            address,
            meta: self.meta.clone(),
            locality: self.locality.clone(),
            empty_meta: self.meta.is_empty(),
            build: env!("CARGO_PKG_VERSION").into(),
            ..Node::default()
        }
    }
}

fn parse_name(name: &str) -> Result<String, String> {
    check(|problems| problems.name("the node's name", name)).map(|()| name.to_owned())
}

fn parse_reachable(text: &str) -> Result<IpAddr, String> {
    match parse_ip(text)? {
        ip if ip.is_unspecified() => Err(format!("no one can reach {ip}: give one of this machine's own addresses")),
        ip => Ok(ip),
    }
}

fn parse_pair(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once([':', '=']).ok_or_else(|| format!("{text:?} is not KEY:VALUE"))?;
    Ok((key.to_owned(), value.to_owned()))
}

fn check_meta(meta: &BTreeMap<String, String>) -> Result<(), String> {
    check(|problems| problems.meta(meta))
}

fn check(rules: impl FnOnce(&mut Problems)) -> Result<(), String> {
    let mut problems = Problems::default();
    rules(&mut problems);
    problems.into_result().map_err(|refusal| refusal.message)
}

//! Who this node is.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr},
};

use legation_hcl::Input;
use legation_host::{Settings, linux};
use legation_proto::{Locality, Node, Problems, Tenancy};
use uuid::Uuid;

use super::{
    Mode,
    interfaces::{Interface, advertisable},
    listeners::parse_ip,
    template,
};

/// The keys that each set one of the node's tagged addresses, with their tags.
const TAGGED_KEYS: [(&str, &str); 5] = [
    ("advertise_addr_ipv4", "lan_ipv4"),
    ("advertise_addr_ipv6", "lan_ipv6"),
    ("advertise_addr_wan", "wan"),
    ("advertise_addr_wan_ipv4", "wan_ipv4"),
    ("advertise_addr_wan_ipv6", "wan_ipv6"),
];

#[derive(Debug)]
pub(crate) struct NodeConfig {
    pub(crate) name: String,
    /// In canonical form.
    pub(crate) partition: Option<Tenancy>,
    pub(crate) address: IpAddr,
    pub(crate) meta: BTreeMap<String, String>,
    /// Those that were given, which win over those that follow from the address.
    pub(crate) tagged_addresses: BTreeMap<String, String>,
    pub(crate) locality: Option<Locality>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "This node")]
pub(super) struct NodeFlags {
    /// Its name, which no other node may have [default: the hostname]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// The partition that it is in, and that its requests are about unless they name another [default: default]
    #[arg(long, value_name = "NAME")]
    partition: Option<String>,
    /// The address at which others reach its services [default: the machine's one private IPv4 address; with --dev, 127.0.0.1]
    #[arg(long, value_name = "IP")]
    pub(super) advertise: Option<String>,
    /// A pair for its metadata in the catalog; may be repeated
    #[arg(long, value_name = "KEY:VALUE")]
    node_meta: Vec<String>,
}

impl NodeFlags {
    pub(super) fn read(&self, settings: &mut Settings, mode: Mode) -> Option<NodeConfig> {
        let (name, partition) = read_identity(settings, &self.node, &self.partition);
        let (address, meta) = (self.read_address(settings, mode), self.read_meta(settings));
        let tagged_addresses = read_tagged_addresses(settings);
        let locality = settings.files().with("locality", legation_local::decode::locality);
        let locality = locality.filter(|locality| *locality != Locality::default());
        Some(NodeConfig { name, partition, address: address?, meta, tagged_addresses, locality })
    }

    fn read_address(&self, settings: &mut Settings, mode: Mode) -> Option<IpAddr> {
        let advertise = settings.one("advertise", &self.advertise, "advertise_addr");
        let bind = settings.files().nonzero("bind_addr");
        let bound = bind.as_ref().and_then(|input| input.accept(parse_one(input.text()?)));
        let (address, place) = match (&bind, bound) {
            _ if advertise.is_given() => (advertise.parse_with(parse_reachable)?, advertise.place()),
            (Some(_), None) => return None,
            (Some(place), Some(ip)) if !ip.is_unspecified() => (ip, place),
            _ if mode == Mode::Dev => return Some(Ipv4Addr::LOCALHOST.into()),
            _ => {
                let found = only_own_address(bound.is_some_and(|ip| ip.is_ipv6()));
                return found.map_err(|hint| drop(advertise.required_because(&hint))).ok();
            }
        };
        mode.check_loopback(place, address, address.is_loopback());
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
        let mut tagged_addresses = self.tagged_addresses.clone();
        for network in ["lan", "wan"] {
            let address = tagged_addresses.entry(network.into()).or_insert_with(|| address.clone()).clone();
            if let Ok(ip) = address.parse::<IpAddr>() {
                let family = if ip.is_ipv4() { "ipv4" } else { "ipv6" };
                tagged_addresses.entry(format!("{network}_{family}")).or_insert(address);
            }
        }
        Node {
            tenancy: self.partition.clone(),
            name: self.name.clone(),
            id: id.to_string(),
            tagged_addresses,
            address,
            meta: self.meta.clone(),
            locality: self.locality.clone(),
            empty_meta: self.meta.is_empty(),
            build: env!("CARGO_PKG_VERSION").into(),
            ..Node::default()
        }
    }
}

/// A node's name and its partition.
pub(super) fn read_identity(
    settings: &mut Settings,
    name: &Option<String>,
    partition: &Option<String>,
) -> (String, Option<Tenancy>) {
    let name = settings.one("node", name, "node_name").parse_with(parse_name);
    let partition = settings.one("partition", partition, "partition").parse_with(parse_partition);
    (name.unwrap_or_else(linux::hostname), partition.flatten())
}

fn parse_name(name: &str) -> Result<String, String> {
    check(|problems| problems.name("the node's name", name)).map(|()| name.to_owned())
}

fn parse_partition(name: &str) -> Result<Option<Tenancy>, String> {
    let written = Tenancy::written(name, "");
    check(|problems| problems.tenancy(written.as_ref())).map(|()| Tenancy::canonical(written.as_ref()))
}

fn read_tagged_addresses(settings: &mut Settings) -> BTreeMap<String, String> {
    let files = settings.files();
    let mut tagged: BTreeMap<_, _> = files.or_default("tagged_addresses");
    let ip = |input: &Input| input.accept(parse_reachable(input.text()?));
    for (key, tag) in TAGGED_KEYS {
        tagged.extend(files.nonzero(key).as_ref().and_then(ip).map(|ip| (tag.to_owned(), ip.to_string())));
    }
    tagged
}

/// The error is a hint for whoever has to choose.
fn only_own_address(ipv6: bool) -> Result<IpAddr, String> {
    match advertisable(&Interface::all().unwrap_or_default(), ipv6).as_slice() {
        [] => Err("the IP address at which others reach this node".into()),
        [only] => Ok(*only),
        several => Err(format!("the one of {several:?} at which others reach this node")),
    }
}

fn parse_one(text: &str) -> Result<IpAddr, String> {
    parse_ip(template::expand(text)?.trim())
}

fn parse_reachable(text: &str) -> Result<IpAddr, String> {
    match parse_one(text)? {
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

//! This machine's addresses.

use std::{fs, io, net::IpAddr};

use if_addrs::IfAddr;
use ipnet::IpNet;

/// The special-purpose networks that routers forward, though not across the internet.
const PRIVATE: [&str; 6] =
    ["10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "198.18.0.0/15", "fc00::/7"];
/// Those that they do not forward at all.
const LOCAL: [&str; 11] = [
    "0.0.0.0/8",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "240.0.0.0/4",
    "::/127",
    "2001:db8::/32",
    "fe80::/10",
];

/// One address of one interface.
#[derive(Clone, Debug)]
pub(super) struct Interface {
    pub(super) name: String,
    /// The address, with the length of its network's prefix.
    pub(super) network: IpNet,
    pub(super) is_up: bool,
    pub(super) has_default_route: bool,
}

/// How far an address is good.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    Local,
    Private,
    Public,
}

impl Interface {
    pub(super) fn all() -> io::Result<Vec<Self>> {
        let routes = fs::read_to_string("/proc/net/route").unwrap_or_default();
        let default =
            routes.lines().find_map(|line| line.split_once("\t00000000\t").filter(|(name, _)| !name.contains('\t')));
        let interfaces = if_addrs::get_if_addrs()?.into_iter().filter_map(|found| {
            let prefix = match &found.addr {
                IfAddr::V4(address) => address.prefixlen,
                IfAddr::V6(address) => address.prefixlen,
            };
            Some(Self {
                network: IpNet::new(found.ip(), prefix).ok()?,
                is_up: found.is_oper_up(),
                has_default_route: default.is_some_and(|(name, _)| name == found.name),
                name: found.name,
            })
        });
        Ok(interfaces.collect())
    }

    pub(super) fn ip(&self) -> IpAddr {
        self.network.addr()
    }

    pub(super) fn reach(&self) -> Reach {
        let is_in = |networks: &[&str]| {
            networks.iter().any(|network| network.parse::<IpNet>().is_ok_and(|network| network.contains(&self.ip())))
        };
        match (is_in(&LOCAL), is_in(&PRIVATE)) {
            (true, _) => Reach::Local,
            (_, true) => Reach::Private,
            _ => Reach::Public,
        }
    }
}

/// What a node that is bound to every address could advertise: its private IPv4 addresses, or its public IPv6 ones.
pub(super) fn advertisable(interfaces: &[Interface], ipv6: bool) -> Vec<IpAddr> {
    let reach = if ipv6 { Reach::Public } else { Reach::Private };
    let fitting = interfaces.iter().filter(|each| each.is_up && each.ip().is_ipv6() == ipv6 && each.reach() == reach);
    fitting.map(Interface::ip).collect()
}

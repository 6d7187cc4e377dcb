//! What is redirected, and how each firewall spells that. A rule holds numbers and addresses, and no user's text.

use std::{
    net::{Ipv4Addr, SocketAddrV4},
    str::FromStr,
};

use ipnet::Ipv4Net;
use legation_host::exclusions;

/// The table of nftables that holds the rules and nothing else.
pub(super) const TABLE: &str = "ip legation";
pub(super) const IPV6_TABLE: &str = "ip6 legation";
/// The chains of iptables that hold them, each after the built-in chain that leads to it.
pub(super) const CHAINS: [(&str, &str); 2] = [("PREROUTING", "LEGATION_INBOUND"), ("OUTPUT", "LEGATION_OUTBOUND")];

const LOOPBACK: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(127, 0, 0, 0), 8);
pub(super) const DNS_PORT: u16 = 53;

/// The first and the last of a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ports(pub(super) u16, pub(super) u16);

pub(super) enum Dns {
    /// Every query goes to this server.
    Server(SocketAddrV4),
    /// Those that are sent to this address go to this port of it, so a resolver's other servers stay in reach.
    Port(SocketAddrV4),
}

pub(super) struct Redirection {
    pub(super) inbound_port: u16,
    pub(super) outbound_port: u16,
    pub(super) open_inbound: Vec<Ports>,
    pub(super) open_outbound: Vec<Ports>,
    pub(super) open_networks: Vec<Ipv4Net>,
    pub(super) free_uids: Vec<u32>,
    pub(super) dns: Option<Dns>,
}

/// Those for inbound connections, and those for outbound ones. The first that matches decides.
pub(super) type Rules = [Vec<Rule>; 2];

pub(super) enum Rule {
    SpareUid(u32),
    SpareNetwork(Ipv4Net),
    SparePorts(Ports),
    Dns {
        protocol: &'static str,
        sent_to: Ipv4Net,
        server: SocketAddrV4,
    },
    /// Takes only a connection's first packet, so one that was open before the rules came is not cut.
    Redirect(u16),
}

impl Redirection {
    pub(super) fn rules(self) -> Rules {
        let inbound = self.open_inbound.into_iter().map(Rule::SparePorts).chain([Rule::Redirect(self.inbound_port)]);
        let dns = self.dns.map(|dns| match dns {
            Dns::Server(server) => (Ipv4Net::default(), server),
            Dns::Port(server) => (Ipv4Net::from(*server.ip()), server),
        });
        let dns = dns.map(|(sent_to, server)| ["udp", "tcp"].map(|protocol| Rule::Dns { protocol, sent_to, server }));
        // The users come first, or the dataplane's questions to its recursors would come back to it.
        let outbound = (self.free_uids.into_iter().map(Rule::SpareUid))
            .chain(dns.into_iter().flatten())
            .chain([LOOPBACK].into_iter().chain(self.open_networks).map(Rule::SpareNetwork))
            .chain(self.open_outbound.into_iter().map(Rule::SparePorts))
            .chain([Rule::Redirect(self.outbound_port)]);
        [inbound.collect(), outbound.collect()]
    }
}

impl Rule {
    fn for_nftables(&self) -> String {
        match self {
            Self::SpareUid(uid) => format!("meta skuid {uid} return"),
            Self::SpareNetwork(network) => format!("ip daddr {network} return"),
            Self::SparePorts(ports) => format!("tcp dport {} return", ports.joined_by('-')),
            Self::Dns { protocol, sent_to, server } => {
                format!("ip daddr {sent_to} {protocol} dport {DNS_PORT} dnat to {server}")
            }
            Self::Redirect(port) => format!("tcp flags & (syn | ack) == syn redirect to :{port}"),
        }
    }

    fn for_iptables(&self) -> String {
        match self {
            Self::SpareUid(uid) => format!("-m owner --uid-owner {uid} -j RETURN"),
            Self::SpareNetwork(network) => format!("-d {network} -j RETURN"),
            Self::SparePorts(ports) => format!("-p tcp --dport {} -j RETURN", ports.joined_by(':')),
            Self::Dns { protocol, sent_to, server } => {
                format!("-d {sent_to} -p {protocol} --dport {DNS_PORT} -j DNAT --to-destination {server}")
            }
            Self::Redirect(port) => format!("-p tcp --syn -j REDIRECT --to-ports {port}"),
        }
    }
}

/// Removes the table, which is first made since there may be none.
pub(super) fn nftables_removal(table: &str) -> String {
    format!("table {table}\ndelete table {table}\n")
}

/// A transaction of `nft` after which no other host opens a connection by IPv6, but to these ports.
pub(super) fn ipv6_closure(open: &[Ports]) -> String {
    let spared =
        String::from_iter(open.iter().map(|&ports| format!("    {}\n", Rule::SparePorts(ports).for_nftables())));
    let rules = format!("    iifname lo return\n{spared}    tcp flags & (syn | ack) == syn drop\n");
    let chain = format!("  chain inbound {{\n    type filter hook input priority 0;\n{rules}  }}\n");
    format!("{}table {IPV6_TABLE} {{\n{chain}}}\n", nftables_removal(IPV6_TABLE))
}

/// One transaction of `nft`, which replaces the table.
pub(super) fn for_nftables(rules: &Rules) -> String {
    let chain = |((name, hook), rules): ((&str, &str), &Vec<Rule>)| {
        let rules = String::from_iter(rules.iter().map(|rule| format!("    {}\n", rule.for_nftables())));
        format!("  chain {name} {{\n    type nat hook {hook} priority -100;\n{rules}  }}\n")
    };
    let chains =
        String::from_iter([("inbound", "prerouting"), ("outbound", "output")].into_iter().zip(rules).map(chain));
    format!("{}table {TABLE} {{\n{chains}}}\n", nftables_removal(TABLE))
}

/// One transaction of `iptables-restore --noflush`, in which naming a chain empties it. `more` ends it.
pub(super) fn for_iptables(rules: &Rules, more: &str) -> String {
    let mut script = String::from_iter(CHAINS.map(|(_, chain)| format!(":{chain} - [0:0]\n")));
    for ((_, chain), rules) in CHAINS.iter().zip(rules) {
        script.extend(rules.iter().map(|rule| format!("-A {chain} {}\n", rule.for_iptables())));
    }
    format!("*nat\n{script}{more}COMMIT\n")
}

impl Ports {
    fn joined_by(self, mark: char) -> String {
        let Self(first, last) = self;
        if first == last { first.to_string() } else { format!("{first}{mark}{last}") }
    }
}

impl FromStr for Ports {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let ports = exclusions::port_range(text).map(|range| Self(*range.start(), *range.end()));
        ports.ok_or("expected a port from 1 to 65535, or a range such as 8000:8010")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ports_and_ranges_are_read() {
        let read = ["80", "1:65535", "8-9"].map(str::parse);
        assert_eq!(read, [Ok(Ports(80, 80)), Ok(Ports(1, 65535)), Ok(Ports(8, 9))]);
        for text in ["", "0", "65536", "9:8", "1:2:3", "ssh", "80 accept", "80\n81"] {
            assert!(text.parse::<Ports>().is_err(), "{text:?}");
        }
    }
}

//! What a name asks for.

use std::net::IpAddr;

use hickory_proto::rr::Name;
use legation_proto::{Query, names, query::Kind};

use super::{
    place::{self, KINDS, MARKS, Place},
    records::Zone,
};

/// In `_web._tcp.service.consul`, the protocol that stands for any tag. Any other protocol is a tag.
const ANY_TAG: &str = "tcp";

/// The meaning of a name. Names in it are folded.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Lookup {
    /// `consul`
    Apex,
    /// A name with no records of its own, but with names under it, such as `service.consul`.
    Branch,
    Service(ServiceLookup),
    /// `NAME.query.consul` or `_NAME._tcp.query.consul`
    Prepared(String),
    /// `NAME.virtual.consul`
    Virtual(String),
    /// `NAME.node.consul`
    Node(String),
    /// `HEX.addr.consul`
    Address(IpAddr),
    /// A name that cannot exist.
    Nothing,
    /// `1.0.0.127.in-addr.arpa`, or the like in `ip6.arpa`.
    Reverse(IpAddr),
    /// Such a name with only the start of an address.
    ReverseBranch,
    /// A name that is another server's.
    Outside,
}

/// `[TAG.]NAME.service.consul`, `_NAME._TAG[.service].consul`, `NAME.connect.consul` or `NAME.ingress.consul`.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct ServiceLookup {
    pub(super) name: String,
    pub(super) tag: Option<String>,
    pub(super) wanted: Wanted,
}

/// Which instances stand for a service.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Wanted {
    Own,
    /// Those that take its mesh traffic.
    Mesh,
    /// The ingress gateways that lead to it.
    Ingress,
}

impl ServiceLookup {
    pub(super) fn query(&self) -> Query {
        match self.wanted {
            Wanted::Own => Query::health(&self.name),
            Wanted::Mesh => Query::mesh_health(&self.name),
            Wanted::Ingress => Query::new(Kind::IngressOf(self.name.clone())),
        }
    }
}

impl Lookup {
    /// Reads a name, and the place that it names.
    pub(super) fn of<'z>(name: &Name, zone: &Zone<'z>) -> (Self, Place<'z>) {
        let Some(domain) = zone.config.domain_of(name) else { return (Self::beyond_the_zone(name), Place::default()) };
        let labels = name.iter().take(name.iter().len() - domain.iter().len());
        let labels: Vec<_> = labels.map(|label| names::fold(&String::from_utf8_lossy(label))).collect();
        let labels: Vec<_> = labels.iter().map(String::as_str).collect();
        match place::split(&labels, zone) {
            _ if labels.is_empty() => (Self::Apex, Place::default()),
            Some((rest, place)) => (Self::within_datacenter(rest), place),
            None => (Self::Nothing, Place::default()),
        }
    }

    /// Reads a name that is in none of the zone's domains.
    pub(super) fn beyond_the_zone(name: &Name) -> Self {
        match name.parse_arpa_name() {
            Ok(network) if network.prefix_len() == network.max_prefix_len() => Self::Reverse(network.addr()),
            Ok(_) => Self::ReverseBranch,
            Err(_) => Self::Outside,
        }
    }

    fn within_datacenter(labels: &[&str]) -> Self {
        match labels {
            [] => Self::Branch,
            [only] if KINDS.contains(only) || MARKS.contains(only) || only.starts_with('_') => Self::Branch,
            [name, tag] | [name, tag, "service"] if name.starts_with('_') && tag.starts_with('_') => {
                Self::service(&name[1..], Some(&tag[1..]).filter(|&tag| tag != ANY_TAG), Wanted::Own)
            }
            [tag, "service" | "query"] if tag.starts_with('_') => Self::Branch,
            [name, "service"] => Self::service(name, None, Wanted::Own),
            [tag @ .., name, "service"] => Self::service(name, Some(&tag.join(".")), Wanted::Own),
            [name, "connect"] => Self::service(name, None, Wanted::Mesh),
            [name, "ingress"] => Self::service(name, None, Wanted::Ingress),
            [name, "virtual"] => Self::Virtual((*name).into()),
            [name, "_tcp", "query"] if name.starts_with('_') => Self::Prepared(name[1..].into()),
            [name @ .., "query"] => Self::Prepared(name.join(".")),
            [name @ .., "node"] => Self::Node(name.join(".")),
            [hex, "addr"] => address_from_hex(hex).map_or(Self::Nothing, Self::Address),
            _ => Self::Nothing,
        }
    }

    fn service(name: &str, tag: Option<&str>, wanted: Wanted) -> Self {
        if name.is_empty() {
            return Self::Nothing;
        }
        Self::Service(ServiceLookup { name: name.into(), tag: tag.map(str::to_owned), wanted })
    }
}

fn address_from_hex(label: &str) -> Option<IpAddr> {
    let octets = hex::decode(label).ok()?;
    let v4 = <[u8; 4]>::try_from(octets.as_slice()).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(octets.as_slice()).map(IpAddr::from)).ok()
}

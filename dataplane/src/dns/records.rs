//! The zone's names and records.

use std::net::IpAddr;

use hickory_proto::rr::{
    Name, RData, Record, RecordType,
    rdata::{CNAME, NS, PTR, SOA, SRV, TXT},
};
use legation_proto::{Instance, Node, Service, Tenancy, names};

use super::{DnsConfig, Soa};

const SRV_PRIORITY: u16 = 1;
/// The value of a meta key with this prefix is a TXT record by itself, without the key.
const BARE_TEXT_PREFIX: &str = "rfc1035-";
const TXT_STRING_BYTES: usize = 255;

/// What the zone's own records are made from.
#[derive(Clone, Copy)]
pub(super) struct Zone<'a> {
    pub(super) config: &'a DnsConfig,
    /// The one of the zone's names that the question used.
    pub(super) domain: &'a Name,
    pub(super) datacenter: &'a str,
    /// The other datacenters, nearest first.
    pub(super) others: &'a [String],
    /// The one of those that is being asked about, if any.
    pub(super) abroad: Option<&'a str>,
    /// The node that is answering.
    pub(super) node: &'a str,
    /// Its partition, in which names are unless they say otherwise.
    pub(super) partition: &'a Option<Tenancy>,
    pub(super) serial: u32,
}

/// The address of a node or service, which is free text in the catalog.
pub(super) enum Host {
    Ip(IpAddr),
    Name(Name),
}

impl Host {
    pub(super) fn parse(address: &str) -> Option<Self> {
        match address.trim_matches(['[', ']']).parse() {
            Ok(ip) => Some(Self::Ip(ip)),
            Err(_) => name_of(address.strip_suffix('.').unwrap_or(address).split('.')).map(Self::Name),
        }
    }
}

impl<'a> Zone<'a> {
    pub(super) fn datacenter_named(&self, name: &str) -> Option<&'a str> {
        self.others.iter().map(String::as_str).chain([self.datacenter]).find(|known| *known == name)
    }

    /// The SOA of the zone at `apex`, which is this one or a reverse zone.
    pub(super) fn soa(&self, apex: &Name) -> Record {
        let Soa { refresh, retry, expire, min_ttl } = self.config.soa;
        let soa = SOA::new(self.own("ns"), self.own("hostmaster"), self.serial, refresh, retry, expire, min_ttl);
        record(apex, min_ttl, RData::SOA(soa))
    }

    pub(super) fn name_server(&self) -> Record {
        let server =
            self.name_in(self.node.split('.').chain(["node"]), self.partition).unwrap_or_else(|| self.own("ns"));
        record(self.domain, self.config.node_ttl, RData::NS(NS(server)))
    }

    /// `None` if the node's name is too long for DNS, or has an empty label.
    pub(super) fn node_name(&self, node: &Node) -> Option<Name> {
        self.name_in(node.name.split('.').chain(["node"]), &node.tenancy)
    }

    pub(super) fn service_name(&self, service: &Service) -> Option<Name> {
        self.name_in([service.name.as_str(), "service"], &service.tenancy)
    }

    /// Where partitions are in use, a name says which it is in, so that any dataplane gives the same answer for it.
    fn name_in<'l>(&'l self, labels: impl IntoIterator<Item = &'l str>, tenancy: &'l Option<Tenancy>) -> Option<Name> {
        let (namespace, partition) =
            tenancy.as_ref().map_or(("", names::DEFAULT), |it| (it.namespace.as_str(), it.partition_name()));
        let namespace = (!namespace.is_empty()).then_some([namespace, "ns"]);
        let partition = (partition != names::DEFAULT || self.partition.is_some()).then_some([partition, "ap"]);
        let peer = Tenancy::peer_in(tenancy).map(|peer| [peer, "peer"]);
        let mark = namespace.or(partition).or(peer).map(|_| "dc");
        let place = namespace.into_iter().chain(partition).chain(peer).flatten();
        let datacenter = [self.abroad.unwrap_or(self.datacenter)].into_iter().chain(mark);
        self.name(labels.into_iter().chain(place).chain(datacenter.filter(|_| peer.is_none() || self.abroad.is_some())))
    }

    pub(super) fn address_name(&self, ip: IpAddr) -> Option<Name> {
        let hex = match ip {
            IpAddr::V4(ip) => hex::encode(ip.octets()),
            IpAddr::V6(ip) => hex::encode(ip.octets()),
        };
        self.name([&hex, "addr", self.abroad.unwrap_or(self.datacenter)])
    }

    fn name<'l>(&self, labels: impl IntoIterator<Item = &'l str>) -> Option<Name> {
        name_of(labels)?.append_domain(self.domain).ok()
    }

    fn own(&self, label: &str) -> Name {
        self.name([label]).unwrap_or_else(|| self.domain.clone())
    }
}

/// Whether a question of this type is answered by this address.
pub(super) fn asks_for(kind: RecordType, ip: IpAddr) -> bool {
    matches!((kind, ip), (RecordType::ANY, _) | (RecordType::A, IpAddr::V4(_)) | (RecordType::AAAA, IpAddr::V6(_)))
}

pub(super) fn address(owner: &Name, ttl: u32, ip: IpAddr) -> Record {
    record(owner, ttl, ip.into())
}

pub(super) fn alias(owner: &Name, ttl: u32, target: Name) -> Record {
    record(owner, ttl, RData::CNAME(CNAME(target)))
}

/// It is never cached, since an address passes from one owner to the next.
pub(super) fn pointer(owner: &Name, target: Name) -> Record {
    record(owner, 0, RData::PTR(PTR(target)))
}

pub(super) fn srv(owner: &Name, ttl: u32, instance: &Instance, target: Name) -> Record {
    let narrow = |number: u32| number.try_into().unwrap_or(u16::MAX);
    let port = instance.service.as_ref().map_or(0, |service| service.port);
    record(owner, ttl, RData::SRV(SRV::new(SRV_PRIORITY, narrow(instance.weight()), narrow(port), target)))
}

/// One pair of a node's meta, as RFC 1464 writes attributes.
pub(super) fn meta(owner: &Name, ttl: u32, key: &str, value: &str) -> Option<Record> {
    let is_bare = key.to_ascii_lowercase().starts_with(BARE_TEXT_PREFIX);
    // Keys hold nothing that needs quoting.
    let text = if is_bare { value.to_owned() } else { format!("{key}={}", value.replace('`', "``")) };
    // A TXT record has at least one string.
    let strings = if text.is_empty() { vec![&[][..]] } else { text.as_bytes().chunks(TXT_STRING_BYTES).collect() };
    TXT::try_new(strings.into_iter()).ok().map(|text| record(owner, ttl, RData::TXT(text)))
}

fn record(owner: &Name, ttl: u32, data: RData) -> Record {
    Record::from_rdata(owner.clone(), ttl, data)
}

/// Labels are taken as bytes, since hickory's text forms refuse or rewrite much that the catalog allows.
fn name_of<'a>(labels: impl IntoIterator<Item = &'a str>) -> Option<Name> {
    labels.into_iter().try_fold(Name::root(), |name, label| name.append_label(label.as_bytes()).ok())
}

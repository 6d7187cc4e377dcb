//! From a question and the catalog's rows to records.

mod instances;
mod virtual_ip;

use std::{collections::BTreeSet, net::IpAddr, sync::Arc};

use hickory_proto::rr::{Name, Record, RecordType};
use legation_proto::{Credential, Node, Query, RowType, Service, Tenancy, query::Kind};
use legation_uplink::Asker;
use rand::Rng;

pub(super) use self::instances::Recipe;
use super::{
    lookup::Lookup,
    place::Place,
    ready_made::{ReadyMade, Sample},
    records::{self, Host, Zone, asks_for},
};

/// How many CNAMEs within the zone are followed, which also ends a loop of them.
const MAX_ALIASES: usize = 3;
/// `in-addr.arpa` and `ip6.arpa`.
const REVERSE_ZONE_LABELS: usize = 2;

/// The rows that are at hand.
pub(super) trait Catalog {
    type Rows: Rows;

    /// `None` if the query's rows are not loaded. They are those that DNS's token sees, unless a credential is lent.
    fn get(&self, query: Query, asker: &Asker) -> Option<Self::Rows>;

    /// Whether it is no use waiting for them.
    fn is_refused(&self, query: Query, asker: &Asker) -> bool;
}

/// The rows of one query.
pub(super) trait Rows {
    fn of_type<'a, T: RowType + 'a>(&'a self) -> impl Iterator<Item = &'a T>;

    /// Whether some were left out, since the credential may not see them.
    fn is_filtered(&self) -> bool;

    /// The records that `make` gives for these rows, which may be kept from an earlier call with the same recipe.
    fn ready_made(&self, recipe: Recipe, make: impl FnOnce() -> Option<ReadyMade>) -> Option<Arc<ReadyMade>>;
}

/// The question cannot be answered without the rows of this query, as this asker gets them.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct NotLoaded(pub(super) Box<Query>, pub(super) Box<Asker>);

/// The records of a reply, grouped by what may be left out of it.
#[derive(Debug, Default)]
pub(super) struct Resolution {
    /// The name has no records of any type, and no names under it.
    pub(super) no_such_name: bool,
    /// The CNAMEs that lead to the answers.
    pub(super) aliases: Vec<Record>,
    /// Nearest first or in random order, so that any first few are a fair sample.
    pub(super) answers: Vec<Answer>,
    /// In place of those, and of their meta.
    pub(super) sample: Option<Sample>,
    /// The aliases end at this name, whose addresses only a recursor can find.
    pub(super) elsewhere: Option<Name>,
    /// There are more answers than the reply has room for.
    pub(super) partial: bool,
    /// The answers are no sample, and a part of them would mislead.
    pub(super) indivisible: bool,
    pub(super) authority: Option<Record>,
    /// Node meta that was not asked for.
    pub(super) meta: Vec<Record>,
}

/// A record, with the addresses of the name that it points at.
#[derive(Debug)]
pub(super) struct Answer {
    pub(super) record: Record,
    pub(super) glue: Vec<Record>,
}

#[derive(Clone, Copy)]
struct Question<'a> {
    name: &'a Name,
    kind: RecordType,
    max_answers: usize,
    aliases_left: usize,
    /// For the records that answer it.
    ttl: u32,
}

pub(super) struct Resolver<'a, C, R> {
    pub(super) zone: Zone<'a>,
    pub(super) catalog: &'a C,
    pub(super) random: R,
}

impl Resolution {
    fn of(records: impl IntoIterator<Item = Record>) -> Self {
        let answers = records.into_iter().map(|record| Answer { record, glue: Vec::new() }).collect();
        Self { answers, ..Self::default() }
    }

    fn absent(has_names_under_it: bool) -> Self {
        Self { no_such_name: !has_names_under_it, ..Self::default() }
    }

    /// Adds what a recursor found for the name that lies [elsewhere](Self::elsewhere).
    pub(super) fn complete(&mut self, found: Vec<Record>) {
        let (addresses, aliases): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|record| record.record_type().is_ip_addr());
        self.aliases.extend(aliases);
        self.answers.extend(Self::of(addresses).answers);
    }

    fn is_empty(&self) -> bool {
        self.aliases.is_empty() && self.answers.is_empty() && self.sample.is_none()
    }
}

impl<C: Catalog, R: Rng> Resolver<'_, C, R> {
    /// Answers a question about a name in the zone, or about an address.
    pub(super) fn resolve(
        &mut self,
        name: &Name,
        kind: RecordType,
        max_answers: usize,
    ) -> Result<Resolution, NotLoaded> {
        let mut resolution = self.answer(Question { name, kind, max_answers, aliases_left: MAX_ALIASES, ttl: 0 })?;
        if resolution.is_empty() {
            let apex = self.zone.config.domain_of(name).cloned().unwrap_or_else(|| name.trim_to(REVERSE_ZONE_LABELS));
            resolution.authority = Some(self.zone.soa(&apex));
        }
        if !self.zone.config.additional_meta {
            resolution.meta.clear();
        }
        Ok(resolution)
    }

    fn answer(&mut self, question: Question) -> Result<Resolution, NotLoaded> {
        let (lookup, place) = Lookup::of(question.name, &self.zone);
        // An alias leads to a name that says for itself where to look.
        let outer = std::mem::replace(&mut self.zone.abroad, place.abroad);
        let resolution = self.look_up(question, lookup, place);
        self.zone.abroad = outer;
        resolution
    }

    fn look_up(&mut self, question: Question, lookup: Lookup, place: Place) -> Result<Resolution, NotLoaded> {
        let config = self.zone.config;
        let tenancy =
            &Tenancy::of_peer(&Tenancy::filled(place.tenancy.as_ref(), self.zone.partition.as_ref()), &place.peer);
        match lookup {
            Lookup::Node(_) | Lookup::Virtual(_) | Lookup::Prepared(_) if place.sameness_group.is_some() => {
                Ok(Resolution::absent(false))
            }
            Lookup::Prepared(_) if !place.peer.is_empty() => Ok(Resolution::absent(false)),
            Lookup::Apex => Ok(self.apex(question.kind)),
            Lookup::Branch | Lookup::ReverseBranch => Ok(Resolution::absent(true)),
            Lookup::Nothing => Ok(Resolution::absent(false)),
            Lookup::Address(ip) => Ok(self.addresses(Question { ttl: config.node_ttl, ..question }, [ip])),
            Lookup::Node(node) => self.node(Question { ttl: config.node_ttl, ..question }, tenancy, node),
            Lookup::Service(service) => {
                let question = Question { ttl: config.ttl_of_service(&service.name), ..question };
                match &place.sameness_group {
                    Some(group) => self.first_member(question, tenancy, &service, group),
                    None => self.service(question, tenancy, &service),
                }
            }
            Lookup::Virtual(service) => self.virtual_ip(question, tenancy, service),
            Lookup::Prepared(name) => self.prepared(question, tenancy, &name),
            Lookup::Reverse(ip) => self.reverse(question, ip),
            Lookup::Outside => Ok(Resolution { elsewhere: Some(question.name.clone()), ..Resolution::default() }),
        }
    }

    fn apex(&self, kind: RecordType) -> Resolution {
        match kind {
            RecordType::SOA | RecordType::ANY => Resolution {
                authority: Some(self.zone.name_server()),
                ..Resolution::of([self.zone.soa(self.zone.domain)])
            },
            RecordType::NS => Resolution::of([self.zone.name_server()]),
            _ => Resolution::default(),
        }
    }

    /// The first node at an address, or else the first service.
    fn reverse(&self, question: Question, ip: IpAddr) -> Result<Resolution, NotLoaded> {
        let rows = self.rows(Query::at_address(ip).within(self.zone.partition))?;
        let nodes = rows.of_type::<Node>().filter_map(|node| self.zone.node_name(node));
        let services = rows.of_type::<Service>().filter_map(|service| self.zone.service_name(service));
        let Some(target) = nodes.chain(services).next() else { return Ok(Resolution::absent(false)) };
        let is_asked_for = matches!(question.kind, RecordType::PTR | RecordType::ANY);
        Ok(Resolution::of(is_asked_for.then(|| records::pointer(question.name, target))))
    }

    fn node(&mut self, question: Question, tenancy: &Option<Tenancy>, name: String) -> Result<Resolution, NotLoaded> {
        let rows = self.rows(Query::new(Kind::NodeServices(name.clone())).within(tenancy))?;
        let Some(node) = rows.of_type::<Node>().next() else {
            let under = self.rows(Query::new(Kind::NodeSuffix(name)).within(tenancy))?;
            return Ok(Resolution::absent(under.of_type::<Node>().next().is_some()));
        };
        let meta = meta_of(question.name, question.ttl, node);
        if question.kind == RecordType::TXT {
            return Ok(Resolution { indivisible: true, ..Resolution::of(meta) });
        }
        let mut resolution = self.hosts(question, Host::parse(&node.address))?;
        if question.kind == RecordType::ANY {
            resolution.answers.extend(Resolution::of(meta).answers);
        } else if !resolution.is_empty() {
            resolution.meta.extend(meta);
        }
        Ok(resolution)
    }

    /// A CNAME cannot stand beside other records, so one hostname is given, and only if no host has an IP address.
    fn hosts(&mut self, question: Question, hosts: impl IntoIterator<Item = Host>) -> Result<Resolution, NotLoaded> {
        let (mut ips, mut hostname) = (Vec::new(), None);
        for host in hosts {
            match host {
                Host::Ip(ip) => ips.push(ip),
                Host::Name(name) => hostname = Some(name),
            }
        }
        let Some(target) = hostname.filter(|_| ips.is_empty()) else { return Ok(self.addresses(question, ips)) };
        let mut resolution = self.follow(Question { name: &target, ..question })?;
        resolution.aliases.insert(0, records::alias(question.name, question.ttl, target));
        Ok(resolution)
    }

    /// One record for each distinct address of the family that was asked for.
    fn addresses(&self, question: Question, ips: impl IntoIterator<Item = IpAddr>) -> Resolution {
        let mut seen = BTreeSet::new();
        let wanted = ips.into_iter().filter(|&ip| asks_for(question.kind, ip) && seen.insert(ip));
        let mut wanted = wanted.take(self.zone.config.a_record_limit);
        let given = wanted.by_ref().take(question.max_answers);
        let resolution = Resolution::of(given.map(|ip| records::address(question.name, question.ttl, ip)));
        Resolution { partial: wanted.next().is_some(), ..resolution }
    }

    /// The addresses of a hostname, as far as the zone has them.
    fn follow(&mut self, question: Question) -> Result<Resolution, NotLoaded> {
        let wants_addresses = matches!(question.kind, RecordType::A | RecordType::AAAA | RecordType::ANY);
        if !wants_addresses || question.aliases_left == 0 {
            return Ok(Resolution::default());
        }
        let Resolution { aliases, mut answers, elsewhere, partial, .. } =
            self.answer(Question { aliases_left: question.aliases_left - 1, ..question })?;
        answers.retain(|answer| answer.record.record_type().is_ip_addr());
        Ok(Resolution { aliases, answers, elsewhere, partial, ..Resolution::default() })
    }

    fn rows(&self, query: Query) -> Result<C::Rows, NotLoaded> {
        self.rows_as(query, None)
    }

    fn rows_as(&self, query: Query, lent: Option<Credential>) -> Result<C::Rows, NotLoaded> {
        let asker = Asker { lent, datacenter: self.zone.abroad.unwrap_or_default().into() };
        self.catalog.get(query.clone(), &asker).ok_or_else(|| NotLoaded(query.into(), asker.into()))
    }
}

fn meta_of(owner: &Name, ttl: u32, node: &Node) -> impl Iterator<Item = Record> {
    node.meta.iter().filter_map(move |(key, value)| records::meta(owner, ttl, key, value))
}

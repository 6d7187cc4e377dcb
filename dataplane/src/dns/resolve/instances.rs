//! The records of a service's instances, whether a name or a prepared query picks them.

use std::{collections::BTreeSet, net::IpAddr, sync::Arc, time::Duration};

use hickory_proto::rr::{Name, Record, RecordType};
use legation_proto::{
    Credential, Health, Instance, Query, Resource, Tenancy,
    names::{fold, same},
    query::Kind,
};
use legation_resources::{
    discovery::{Resolved, Stop, resolve},
    mesh::SamenessGroup,
};
use rand::{
    Rng,
    seq::{SliceRandom, index},
};

use super::{Answer, Catalog, MAX_ALIASES, NotLoaded, Question, Resolution, Resolver, Rows, meta_of};
use crate::{
    dns::{
        lookup::ServiceLookup,
        ready_made::{ReadyMade, Sample},
        records::{self, Host, Zone, asks_for},
    },
    near::Near,
    prepared::{self, is_under},
};

/// How many addresses go beside an SRV record whose target is itself a service.
const MAX_GLUE: usize = 3;
/// Resolvers take any TTL above this for zero.
const MAX_TTL: u32 = i32::MAX.unsigned_abs();

/// All that a service's records depend on, beside its rows.
#[derive(PartialEq)]
pub(in crate::dns) struct Recipe {
    kind: RecordType,
    tag: Option<String>,
    ttl: u32,
    only_passing: bool,
    with_meta: bool,
    domain: Name,
}

impl<C: Catalog, R: Rng> Resolver<'_, C, R> {
    pub(super) fn service(
        &mut self,
        question: Question,
        tenancy: &Option<Tenancy>,
        lookup: &ServiceLookup,
    ) -> Result<Resolution, NotLoaded> {
        let rows = self.rows(lookup.query().within(tenancy))?;
        let worst = if self.zone.config.only_passing { Health::Passing } else { Health::Warning };
        let healthy = || rows.of_type::<Instance>().filter(move |instance| instance.health() >= worst);
        let is_tagged = |instance: &&Instance| {
            lookup.tag.as_ref().is_none_or(|wanted| tags_of(instance).any(|tag| same(tag, wanted)))
        };
        if let Some(recipe) = self.recipe(question, lookup)
            && let Some(records) = rows.ready_made(recipe, || self.make_ready(question, healthy().filter(is_tagged)))
        {
            return Ok(self.sample(question, records));
        }
        let mut instances: Vec<_> = healthy().filter(is_tagged).collect();
        if instances.is_empty() {
            let has_tags_under = |wanted: &String| healthy().flat_map(tags_of).any(|tag| is_under(tag, wanted));
            return Ok(Resolution::absent(lookup.tag.as_ref().is_some_and(has_tags_under)));
        }
        instances.shuffle(&mut self.random);
        self.instances(question, instances)
    }

    /// The service in the first member of a sameness group that has a healthy instance of it.
    pub(super) fn first_member(
        &mut self,
        question: Question,
        tenancy: &Option<Tenancy>,
        lookup: &ServiceLookup,
        group: &str,
    ) -> Result<Resolution, NotLoaded> {
        let found = self.rows(Query::resource::<SamenessGroup>(group).within(&Tenancy::partition_in(tenancy)))?;
        let group: SamenessGroup = found.of_type().find_map(Resource::data_as).unwrap_or_default();
        for member in group.places(tenancy) {
            let resolution = self.service(question, &member, lookup)?;
            if !resolution.no_such_name {
                return Ok(resolution);
            }
        }
        Ok(Resolution::absent(false))
    }

    /// Ready-made records point at the question for their name, so they cannot end a chain of aliases.
    fn recipe(&self, Question { kind, ttl, aliases_left, .. }: Question, lookup: &ServiceLookup) -> Option<Recipe> {
        let Zone { config, domain, .. } = self.zone;
        let (only_passing, with_meta) = (config.only_passing, config.additional_meta);
        ((kind == RecordType::SRV || kind.is_ip_addr()) && aliases_left == MAX_ALIASES && config.compression)
            .then(|| Recipe { kind, tag: lookup.tag.clone(), ttl, only_passing, with_meta, domain: domain.clone() })
    }

    /// `None` if there are no records, or an instance has a hostname, which leads to other rows.
    fn make_ready<'i>(&self, question: Question, instances: impl Iterator<Item = &'i Instance>) -> Option<ReadyMade> {
        let (Question { name, kind, ttl, .. }, mut made, mut seen) = (question, ReadyMade::default(), BTreeSet::new());
        for instance in instances {
            let Host::Ip(ip) = Host::parse(instance.address())? else { return None };
            if kind == RecordType::SRV {
                let target = self.name_at(instance, ip)?;
                let glue = [records::address(&target, ttl, ip)];
                made.push(&records::srv(name, ttl, instance, target), &glue, &self.meta_beside(instance, ttl))?;
            } else if asks_for(kind, ip) && seen.insert(ip) {
                made.push(&records::address(name, ttl, ip), &[], &[])?;
            }
        }
        made.finish()
    }

    fn sample(&mut self, question: Question, of: Arc<ReadyMade>) -> Resolution {
        let wanted = if question.kind.is_ip_addr() { of.len().min(self.zone.config.a_record_limit) } else { of.len() };
        let order = index::sample(&mut self.random, of.len(), wanted.min(question.max_answers)).into_vec();
        Resolution { partial: order.len() < wanted, sample: Some(Sample { of, order }), ..Resolution::default() }
    }

    pub(super) fn prepared(
        &mut self,
        question: Question,
        tenancy: &Option<Tenancy>,
        name: &str,
    ) -> Result<Resolution, NotLoaded> {
        // A query shows itself, and lends its token, only where it is kept.
        let (all, home) = (|| prepared::stored().within(tenancy), self.zone.abroad);
        let stored = self.rows(all())?;
        let absent = || Ok(Resolution::absent(prepared::has_names_under(stored.of_type::<Resource>(), name)));
        let as_itself = || self.rows_as(all(), Some(Credential::prepared_query(name).within(tenancy)));
        let hidden = (stored.is_filtered() && home.is_none()).then(as_itself).transpose()?;
        let resolved =
            resolve(hidden.as_ref().unwrap_or(&stored).of_type(), name).ok().filter(|it| !it.query.service.is_empty());
        let Some(Resolved { query, .. }) = resolved else { return absent() };
        let near = (!query.near.is_empty()).then(|| self.near(&query.service_tenancy, &query.near)).transpose()?;
        let ttl = match query.dns_ttl_nanos {
            Some(nanos) => Duration::from_nanos(nanos).as_secs().try_into().unwrap_or(MAX_TTL).min(MAX_TTL),
            None => self.zone.config.ttl_of_service(&fold(&query.service)),
        };
        let (zone, lent) = (self.zone, prepared::lent_by(&query, tenancy, name).filter(|_| home.is_none()));
        let others = prepared::others(home.unwrap_or(zone.datacenter), zone.datacenter, zone.others.to_vec());
        for (tried, Stop { datacenter, candidates }) in query.stops(&others).into_iter().enumerate() {
            self.zone.abroad = zone.datacenter_named(&datacenter).or(home).filter(|it| *it != zone.datacenter);
            let candidates = match self.rows_as(candidates, lent.clone()) {
                Err(NotLoaded(query, asker)) if tried > 0 && self.catalog.is_refused(Query::clone(&query), &asker) => {
                    continue;
                }
                candidates => candidates?,
            };
            let instances = prepared::pick(&query, candidates.of_type(), near.as_ref(), &mut self.random);
            if !instances.is_empty() {
                return self.instances(Question { ttl, ..question }, instances);
            }
        }
        absent()
    }

    fn near(&self, tenancy: &Option<Tenancy>, name: &str) -> Result<Near, NotLoaded> {
        let name = Near::meant_by(name, self.zone.node);
        Ok(Near::new(name, self.rows(Query::new(Kind::NodeServices(name.into())).within(tenancy))?.of_type().next()))
    }

    /// The records of some instances, in their order.
    fn instances(&mut self, question: Question, mut instances: Vec<&Instance>) -> Result<Resolution, NotLoaded> {
        if question.kind == RecordType::SRV {
            let partial = instances.len() > question.max_answers;
            instances.truncate(question.max_answers);
            return Ok(Resolution { partial, ..self.locations(question, &instances)? });
        }
        self.hosts(question, instances.iter().filter_map(|instance| Host::parse(instance.address())))
    }

    /// An SRV record for each instance.
    fn locations(&mut self, question: Question, instances: &[&Instance]) -> Result<Resolution, NotLoaded> {
        let mut resolution = Resolution::default();
        let mut described = BTreeSet::new();
        for instance in instances {
            let Some((target, glue)) = self.target(question, instance)? else { continue };
            resolution
                .answers
                .push(Answer { record: records::srv(question.name, question.ttl, instance, target), glue });
            if instance.node.as_ref().is_some_and(|node| described.insert(&node.name)) {
                resolution.meta.extend(self.meta_beside(instance, question.ttl));
            }
        }
        Ok(resolution)
    }

    /// The meta of an instance's node, to go with its SRV record.
    fn meta_beside(&self, instance: &Instance, ttl: u32) -> Vec<Record> {
        let node = instance.node.as_ref().filter(|node| self.zone.config.additional_meta && !node.meta.is_empty());
        node.and_then(|node| Some(meta_of(&self.zone.node_name(node)?, ttl, node).collect())).unwrap_or_default()
    }

    /// The name of the node, unless the instance has an address of its own.
    fn name_at(&self, instance: &Instance, ip: IpAddr) -> Option<Name> {
        let is_at_node = instance.service.as_ref().is_none_or(|service| service.address.is_empty());
        let node = instance.node.as_ref().filter(|_| is_at_node);
        node.and_then(|node| self.zone.node_name(node)).or_else(|| self.zone.address_name(ip))
    }

    /// The name that an instance's SRV record points at, with that name's addresses.
    fn target(&mut self, question: Question, instance: &Instance) -> Result<Option<(Name, Vec<Record>)>, NotLoaded> {
        Ok(match Host::parse(instance.address()) {
            Some(Host::Ip(ip)) => {
                self.name_at(instance, ip).map(|name| (name.clone(), vec![records::address(&name, question.ttl, ip)]))
            }
            Some(Host::Name(name)) => {
                let found =
                    self.follow(Question { name: &name, kind: RecordType::ANY, max_answers: MAX_GLUE, ..question })?;
                let addresses = found.answers.into_iter().map(|answer| answer.record);
                Some((name, found.aliases.into_iter().chain(addresses).collect()))
            }
            None => None,
        })
    }
}

fn tags_of(instance: &Instance) -> impl Iterator<Item = &String> {
    instance.service.iter().flat_map(|service| &service.tags)
}

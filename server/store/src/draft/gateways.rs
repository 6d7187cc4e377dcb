//! Keeps the [`GatewayService`]s in step with gateways' entries and, for a wildcard, with the catalog.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter::zip,
    sync::Arc,
};

use legation_proto::{
    All, GatewayService, InstancesQuery, Query, Resource, ResourceType, Service, ServiceKind, Tenancy,
    names::{WILDCARD, fold},
    query::Kind,
};
use legation_resources::mesh::{
    ProxyDefaults, ServiceDefaults,
    chain::ServiceId,
    defaults::{protocol_of, stored},
};

use super::Draft;
use crate::{
    key::{Key, Space},
    record::{Record, Stored},
    tables::{gateways, list},
};

impl Draft {
    pub(super) fn settle_gateways(&mut self) {
        let (entries, services) = self.bearing_on_gateways();
        for entry in entries.values() {
            self.relink(entry, None);
        }
        for service in services {
            for entry in self.listed::<Resource>(gateways::fronting(&service.tenancy, WILDCARD)) {
                self.relink(&entry, Some(&service));
            }
        }
        for (query, key) in self.rows_of_gateways() {
            self.changed.entry(query).or_default().insert(key);
        }
    }

    /// The entries whose links may all have changed, and the services that a wildcard may have gained or lost.
    fn bearing_on_gateways(&self) -> (BTreeMap<Key, Arc<Resource>>, BTreeSet<ServiceId>) {
        let (mut entries, mut services) = (BTreeMap::new(), BTreeSet::new());
        let written = self.replaced.iter().filter(|(key, _)| key.is_in(Space::Service) || key.is_in(Space::Resource));
        for record in written.flat_map(|(key, old)| old.iter().chain(self.tables.record(key))) {
            match record {
                Record::Service(service) => _ = services.insert(ServiceId::new(&service.tenancy, service.identity())),
                Record::Resource(entry) if entry.type_name == ServiceDefaults::TYPE_NAME => {
                    services.insert(ServiceId::of(entry));
                }
                Record::Resource(entry) if entry.type_name == ProxyDefaults::TYPE_NAME => {
                    let all = self.tables.listed::<Resource>(gateways::entries_in(&entry.tenancy));
                    entries.extend(all.map(|entry| (entry.key(), entry.clone())));
                }
                Record::Resource(entry) if gateways::kind_of(entry).is_some() => {
                    entries.insert(entry.key(), entry.clone());
                }
                _ => {}
            }
        }
        (entries, services)
    }

    /// Brings the links of the entry under this one's key up to date: all of them, or those to one service.
    fn relink(&mut self, entry: &Resource, only: Option<&ServiceId>) {
        let listed = self.get::<Resource>(&entry.key()).map(|entry| gateways::listed_by(&entry)).unwrap_or_default();
        let (wildcards, named): (Vec<_>, Vec<_>) = listed.into_iter().partition(|link| link.service == WILDCARD);
        let matched = wildcards.iter().flat_map(|wildcard| {
            let candidates = only.map_or_else(|| self.services_in(&wildcard.tenancy), |only| [only.clone()].into());
            let covered = candidates.into_iter().filter(|service| self.is_covered_by(wildcard, service));
            covered.map(|service| GatewayService { service: service.name, from_wildcard: true, ..wildcard.clone() })
        });
        let is_wanted =
            |link: &GatewayService| only.is_none_or(|it| (&it.tenancy, &it.name) == (&link.tenancy, &link.service));
        let wanted: BTreeMap<_, _> = matched.chain(named).filter(is_wanted).map(|link| (link.key(), link)).collect();

        let (gateway, kind) = (ServiceId::of(entry), gateways::kind_of(entry));
        let list = match only {
            Some(service) => gateways::fronting(&service.tenancy, &service.name),
            None => Key::query(&list::query(&gateway.tenancy, Kind::GatewayServices(gateway.name.clone()))),
        };
        for link in self.listed::<GatewayService>(list) {
            let is_its = (&link.gateway_tenancy, &link.gateway) == (&gateway.tenancy, &gateway.name);
            if is_its && Some(link.gateway_kind()) == kind && !wanted.contains_key(&link.key()) {
                self.remove(&link.key());
            }
        }
        wanted.into_values().for_each(|link| self.put(link));
    }

    fn services_in(&self, tenancy: &Option<Tenancy>) -> BTreeSet<ServiceId> {
        let registered = self.tables.listed::<Service>(Key::query(&list::query(tenancy, Kind::AllInstances(All {}))));
        let defaults =
            self.tables.listed::<Resource>(Key::query(&Query::resources::<ServiceDefaults>().within(tenancy)));
        let registered = registered.map(|service| ServiceId::new(&service.tenancy, service.identity()));
        registered.chain(defaults.map(|entry| ServiceId::of(entry))).collect()
    }

    /// An ingress gateway's wildcard is for what is in the mesh, and a terminating gateway's for what is not.
    fn is_covered_by(&self, wildcard: &GatewayService, service: &ServiceId) -> bool {
        let instances = |query: Query| self.tables.listed::<Service>(Key::query(&query.within(&service.tenancy)));
        let is_in_mesh = instances(Query::mesh_health(&service.name)).next().is_some();
        let is_destination = || {
            stored::<ServiceDefaults>(self, &service.tenancy, &service.name).is_some_and(|it| it.destination.is_some())
        };
        match wildcard.gateway_kind() {
            _ if service.tenancy != wildcard.tenancy || service.name == WILDCARD => false,
            ServiceKind::IngressGateway => is_in_mesh && protocol_of(service, self) == wildcard.protocol(),
            _ => !is_in_mesh && (instances(Query::health(&service.name)).any(|it| !it.is_proxy()) || is_destination()),
        }
    }

    /// The rows that have changed in the answers in which gateways stand for services.
    fn rows_of_gateways(&self) -> Vec<(Query, Key)> {
        let (mut rows, mut gone, mut come) = (Vec::new(), Vec::new(), Vec::new());
        for (key, old) in self.replaced.iter().filter(|(key, _)| key.is_in(Space::GatewayService)) {
            match (old.as_ref().and_then(GatewayService::in_record), self.tables.get::<GatewayService>(key)) {
                (Some(old), None) => gone.push(old),
                (None, Some(new)) => come.push(new),
                _ => {}
            }
        }
        // A gateway stands for a service once, on however many ports.
        let left = BTreeSet::from_iter(gone.iter().map(|link| ends(link)));
        let linked_before_and_now = |link: &GatewayService| {
            let all = self.tables.links_to(&link.tenancy, &link.service, link.gateway_kind());
            let twins = Vec::from_iter(all.filter(|other| ends(other) == ends(link)));
            [left.contains(&ends(link)) || twins.iter().any(|twin| twin.create_index < self.index), !twins.is_empty()]
        };
        let mut report = |link: &GatewayService, with_checks, keys: &mut dyn Iterator<Item = &Key>| {
            let Some(query) = gateways::showing(link, with_checks) else { return };
            let linked = linked_before_and_now(link);
            let shown = keys.filter(|key| zip(linked, self.gateway_before_and_now(link, key)).any(|(a, b)| a && b));
            rows.extend(shown.map(|key| (query.clone(), key.clone())));
        };
        for link in gone.iter().chain(&come).filter(|link| linked_before_and_now(link) != [true, true]) {
            for with_checks in [false, true] {
                report(link, with_checks, &mut self.tables.gateways_of(link));
            }
        }
        for (Query { tenancy, kind }, keys) in &self.changed {
            let Some(Kind::Instances(InstancesQuery { service, mesh: false, with_checks })) = kind else { continue };
            let links = self.tables.listed(Key::query(&list::query(tenancy, Kind::GatewayServices(service.clone()))));
            let gone = gone.iter().copied().filter(|link| (&link.gateway_tenancy, &link.gateway) == (tenancy, service));
            links.chain(gone).for_each(|link| report(link, *with_checks, &mut keys.iter()));
        }
        rows
    }

    /// Whether an instance was one of a link's gateway, and whether it is.
    fn gateway_before_and_now(&self, link: &GatewayService, instance: &Key) -> [bool; 2] {
        let now = self.tables.record(instance);
        let before = self.replaced.iter().find(|(key, _)| key == instance).map_or(now, |(_, old)| old.as_ref());
        let is_its = |it: &Arc<Service>| it.kind == link.gateway_kind && fold(&it.name) == link.gateway;
        [before, now].map(|record| record.and_then(Service::in_record).is_some_and(is_its))
    }
}

/// What links of one gateway to one service have in common.
fn ends(link: &GatewayService) -> (i32, [(&Option<Tenancy>, &str); 2]) {
    (link.gateway_kind, [(&link.gateway_tenancy, &link.gateway), (&link.tenancy, &link.service)])
}

//! What follows in the mesh from a command as a whole: virtual IPs come and go, and callers' upstreams change.
//!
//! It is settled at the end, so a service keeps its address through a change that replaces its only instance.

use std::{collections::BTreeSet, sync::Arc};

use legation_proto::{
    Query, Resource, ResourceType, Tenancy, VirtualIp,
    names::{WILDCARD, fold},
    query::Kind,
};
use legation_resources::{
    acl::Mode,
    mesh::{
        ComputedExports, ServiceIntentions,
        intentions::{Breadth, Party},
    },
};

use super::Draft;
use crate::{
    key::{Key, Space},
    record::{Record, Stored},
    stored::VirtualIpCounter,
    tables::{Tables, list, upstreams, virtual_ips},
};

impl Draft {
    pub(super) fn settle_mesh(&mut self) {
        let (mut services, mut rows, mut regrants) = (BTreeSet::new(), Vec::new(), false);
        let is_of_mesh =
            |key: &Key| [Space::Service, Space::Resource, Space::GatewayService].into_iter().any(|it| key.is_in(it));
        for (key, old) in self.replaced.iter().filter(|(key, _)| is_of_mesh(key)) {
            let records = [old.as_ref(), self.tables.record(key)];
            let needed = records.into_iter().flatten().filter_map(virtual_ips::needed_by);
            services.extend(needed.map(|(tenancy, service)| (tenancy.clone(), fold(service))));
            rows.extend(rejudged(&self.tables, records));
            regrants |= records.into_iter().flatten().any(exports_to_partitions);
        }
        // Every grant rests on the mode, so this is what has them all worked out again, at a higher index.
        if regrants && let Some(mode) = self.tables.resource(Mode::TYPE_NAME, &None, Mode::NAME) {
            self.insert(Resource { modify_index: self.index, ..mode.clone() });
        }
        for (tenancy, service) in services {
            if let Some(ip) =
                self.settle_virtual_ip(tenancy, service).filter(|ip| Tenancy::peer_in(&ip.tenancy).is_none())
            {
                rows.extend(callers_of(&self.tables, &ip).into_iter().map(|query| (query, ip.key())));
            }
        }
        for (query, key) in rows {
            self.changed.entry(query).or_default().insert(key);
        }
    }

    /// Gives a service its address or takes it away, and returns it if it did either.
    fn settle_virtual_ip(&mut self, tenancy: Option<Tenancy>, service: String) -> Option<VirtualIp> {
        let key = virtual_ips::key(&tenancy, &service);
        match (self.get::<VirtualIp>(&key), self.tables.needs_virtual_ip(&tenancy, &service)) {
            (Some(ip), false) => {
                self.remove(&key);
                Some(Arc::unwrap_or_clone(ip))
            }
            (None, true) => {
                let ip = VirtualIp { tenancy, service, address: self.take_address()? };
                self.insert(ip.clone());
                Some(ip)
            }
            (Some(_), true) | (None, false) => None,
        }
    }

    fn take_address(&mut self) -> Option<String> {
        let first = next_serial(&self.tables);
        let serials = (0..VirtualIp::COUNT).map(|step| first.wrapping_add(step));
        let (serial, address) = serials
            .map(|serial| (serial, VirtualIp::numbered(serial).to_string()))
            .find(|(_, address)| self.tables.listed::<VirtualIp>(virtual_ips::holder_of(address)).next().is_none())?;
        self.insert(VirtualIpCounter { next_serial: serial.wrapping_add(1) });
        Some(address)
    }

    /// Keeps a restored backup from giving out again what has been given out since it was made.
    pub(crate) fn keep_virtual_ip_counter_of(&mut self, live: &Tables) {
        if next_serial(live) > next_serial(&self.tables) {
            self.insert(VirtualIpCounter { next_serial: next_serial(live) });
        }
    }
}

fn next_serial(tables: &Tables) -> u64 {
    tables.get::<VirtualIpCounter>(&Key::space(Space::VirtualIpCounter)).map_or(0, |counter| counter.next_serial)
}

fn exports_to_partitions(record: &Record) -> bool {
    let exports = Resource::in_record(record).and_then(|resource| resource.data_as::<ComputedExports>());
    exports.is_some_and(|all| all.exports.iter().any(|export| !export.partitions.is_empty()))
}

/// The query that a source of an intention stands for.
fn query_of(source: &Party) -> Query {
    match source.breadth() {
        Breadth::Service => list::query(&source.tenancy(), Kind::UpstreamsOf(source.name.clone())),
        Breadth::Namespace | Breadth::Partition => upstreams::of_anyone(&source.tenancy()),
    }
}

/// The queries whose answers may hold a service.
fn callers_of(tables: &Tables, to: &VirtualIp) -> BTreeSet<Query> {
    let intentions = tables.intentions_toward(&to.tenancy, Some(&to.service));
    let unnamed = Some(Tenancy { namespace: WILDCARD.into(), ..to.tenancy.clone().unwrap_or_default() });
    if upstreams::may_call(&intentions, &unnamed, WILDCARD) {
        return [upstreams::of_anyone(&to.tenancy)].into();
    }
    let admitted = intentions.by_precedence().map(|intention| intention.source).filter(|it| upstreams::admits(it));
    admitted.filter(|source| source.peer.is_empty()).map(|source| query_of(&source.party())).collect()
}

/// The rows of upstreams that may change as one record replaces another.
fn rejudged(tables: &Tables, records: [Option<&Record>; 2]) -> Vec<(Query, Key)> {
    let [old, new] = records.map(|record| record.and_then(Resource::in_record));
    let Some(entry) = old.or(new) else { return Vec::new() };
    match entry.type_name.as_str() {
        Mode::TYPE_NAME => {
            let all = tables.under::<VirtualIp>(Key::space(Space::VirtualIp));
            let all = all.filter(|to| Tenancy::peer_in(&to.tenancy).is_none());
            all.map(|to| (upstreams::of_anyone(&to.tenancy), to.key())).collect()
        }
        ServiceIntentions::TYPE_NAME => {
            let [before, after] = [old, new].map(|entry| {
                let entry = entry.and_then(|entry| entry.data_as::<ServiceIntentions>()).unwrap_or_default();
                BTreeSet::from_iter(
                    upstreams::local_callers(&entry).map(|source| (upstreams::admits(source), source.party())),
                )
            });
            let callers = BTreeSet::from_iter(before.symmetric_difference(&after).map(|(_, source)| query_of(source)));
            let destination = Party::destination_of(entry);
            let candidates = match destination.breadth() {
                Breadth::Service => virtual_ips::key(&entry.tenancy, &entry.name),
                Breadth::Namespace => Key::new(Space::VirtualIp, &entry.tenancy, &[]),
                Breadth::Partition => Key::space(Space::VirtualIp),
            };
            let services = tables.under::<VirtualIp>(candidates);
            let services = services.filter(|to| destination.covers(&Party::new(&to.tenancy, &to.service)));
            services.flat_map(|to| callers.iter().map(|query| (query.clone(), to.key()))).collect()
        }
        _ => Vec::new(),
    }
}

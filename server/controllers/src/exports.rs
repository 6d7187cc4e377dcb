//! Works out who may call each of a partition's exported services.

use std::collections::{BTreeMap, BTreeSet};

use legation_proto::{
    Protocol, Query, Resource, ResourceType, RowType, Tenancy,
    names::{WILDCARD, fold},
};
use legation_resources::mesh::{
    ComputedExports, Consumer, Export, ExportedServices, SamenessGroup, ServiceResolver,
    chain::{self, Entries, Next, Request, ServiceId, Target as Instances, TargetId},
    defaults::stored,
    exports::name_in,
};
use legation_store::Store;

use crate::{Controller, Dependency, Plan, Target, condition};

/// Keeps a partition's [`ComputedExports`], in which no consumer is a group.
pub(crate) struct Exports;

#[derive(Default)]
struct Consumers {
    peers: BTreeSet<String>,
    partitions: BTreeSet<String>,
    redirected_peers: BTreeSet<String>,
}

impl Controller for Exports {
    type Subject = ExportedServices;
    const NAME: &'static str = "exports";
    const DEPENDENCIES: &'static [Dependency] =
        &[Dependency::on::<SamenessGroup>(of_partition), Dependency::on::<ServiceResolver>(of_partition)];

    fn reconcile(
        &self,
        entry: &Resource,
        data: ExportedServices,
        store: &Store,
        plan: &mut Plan,
    ) -> Result<(), String> {
        let (home, mut all, mut missing) = (ServiceId::of(entry), BTreeMap::<_, Consumers>::new(), BTreeSet::new());
        for service in &data.services {
            let consumers = all.entry(home.naming(&service.name, &service.namespace)).or_default();
            for consumer in &service.consumers {
                let places = places_of(consumer, &entry.tenancy, store);
                missing.extend(places.is_none().then(|| format!("{:?}", consumer.sameness_group)));
                for place in places.into_iter().flatten().filter(|place| *place != entry.tenancy) {
                    match Tenancy::peer_in(&place) {
                        Some(peer) => consumers.peers.insert(peer.into()),
                        None => consumers.partitions.insert(name_in(&place)),
                    };
                }
            }
        }
        let redirected =
            all.iter().flat_map(|(service, to)| redirects(service, store).map(|it| (it, to.peers.clone())));
        for (target, peers) in Vec::from_iter(redirected) {
            all.entry(target).or_default().redirected_peers.extend(peers);
        }
        let exports = all.into_iter().map(|(service, consumers)| Export {
            namespace: service.tenancy.unwrap_or_default().namespace,
            name: service.name,
            peers: consumers.peers.into_iter().collect(),
            partitions: consumers.partitions.into_iter().collect(),
            redirected_peers: consumers.redirected_peers.into_iter().collect(),
        });
        plan.own([(fold(&entry.name), ComputedExports { exports: exports.collect() })]);
        plan.report(if missing.is_empty() {
            condition("ResolvedRefs", true, "ResolvedRefs", "every consumer is known")
        } else {
            let groups = Vec::from_iter(missing).join(", ");
            condition("ResolvedRefs", false, "GroupNotFound", format!("there is no sameness-group {groups}"))
        });
        Ok(())
    }
}

fn of_partition(resource: &Resource, _: &Store) -> Vec<Target> {
    vec![Target::named(&Tenancy::partition_in(&resource.tenancy), &name_in(&resource.tenancy))]
}

/// Nothing, for a group that does not exist.
fn places_of(consumer: &Consumer, home: &Option<Tenancy>, store: &Store) -> Option<Vec<Option<Tenancy>>> {
    let Consumer { peer, partition, sameness_group } = consumer;
    Some(match (peer.is_empty(), partition.is_empty()) {
        (false, _) => vec![Tenancy::of_peer(home, peer)],
        (_, false) => vec![Tenancy::partition_in(&Tenancy::written(partition, ""))],
        _ => stored::<SamenessGroup>(store, home, sameness_group)?.places(home),
    })
}

/// The other services that calls to an exported name, or to any under a wildcard, end at.
fn redirects<'a>(exported: &'a ServiceId, store: &'a Store) -> impl Iterator<Item = ServiceId> {
    let prefix = if exported.name == WILDCARD { "" } else { &exported.name };
    let resolved = store.resources_under(ServiceResolver::TYPE_NAME, &exported.tenancy, prefix).map(ServiceId::of);
    resolved.filter(move |service| prefix.is_empty() || service == exported).filter_map(|service| {
        Some(exported_target(&service, store)?.0.service_id()).filter(|target| *target != service)
    })
}

/// Where a peer's calls to a service end, if that is in its own partition and datacenter.
///
/// No gateway reads those calls, so only redirects and the default subset bear on them.
pub fn exported_target(service: &ServiceId, store: &Store) -> Option<(TargetId, Instances)> {
    let rows = Vec::from_iter(store.rows(&Query::chain_entries(&service.name).within(&service.tenancy)));
    let entries: Entries = rows.iter().filter_map(|(_, row)| Resource::in_row(row)).collect();
    let request = Request {
        tenancy: service.tenancy.clone(),
        service: service.name.clone(),
        datacenter: store.ca().map(|(roots, _)| roots.datacenter.clone()).unwrap_or_default(),
        protocol: Some(Protocol::Tcp),
        ..Request::default()
    };
    let mut chain = chain::compile(&entries, &request).ok()?;
    let Next::Target(id) = chain.next else { return None };
    let is_here = Tenancy::of_peer(&id.tenancy, "") == id.tenancy
        && Tenancy::partition_in(&id.tenancy) == Tenancy::partition_in(&service.tenancy)
        && id.datacenter == request.datacenter;
    chain.targets.remove_entry(&id).filter(|_| is_here)
}

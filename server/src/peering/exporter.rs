//! What a peer has yet to be told. It learns of the services that are exported to it, and of no other.
//!
//! For the mesh it gets no sidecar, but each mesh gateway as the way to each service.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use legation_controllers::exported_target;
use legation_proto::{
    All, Check, Exports, Health, Instance, Node, OVERALL_CHECK, PeerTrust, Provenance, Proxy, Query, ResourceId,
    Service, ServiceKind, ServiceSummary, Tenancy, VirtualIp,
    limits::CHUNK_BYTES,
    names::{SIDECAR_SUFFIX, WILDCARD, fold},
    query::Kind,
};
use legation_resources::mesh::{ComputedExports, chain::ServiceId, defaults::protocol_of};
use legation_store::Store;
use prost::Message;

use super::orders::hash;
use crate::batches::Batches;

pub(super) struct Exporter {
    partition: Option<Tenancy>,
    peer: String,
    /// Absent until the first news.
    trust: Option<PeerTrust>,
    services: BTreeMap<ServiceId, Sent>,
}

#[derive(Default)]
struct Sent {
    /// The queries that its instances were made from, each with its index then.
    sources: Vec<(Query, u64)>,
    /// The digest of each, by its node and id.
    instances: BTreeMap<(String, String), Bytes>,
}

impl Exporter {
    pub(super) fn new(peering: &ResourceId) -> Self {
        Self { partition: peering.tenancy.clone(), peer: fold(&peering.name), trust: None, services: BTreeMap::new() }
    }

    /// What has changed since the last call.
    pub(super) fn news(&mut self, store: &Store) -> Vec<Exports> {
        let (gateways, mut earlier) = (gateways(store, &self.partition), std::mem::take(&mut self.services));
        let (mut gone, mut changed) = (Vec::new(), Vec::new());
        for service in self.exported(store) {
            let is_current = |sent: &Sent| sent.sources.iter().all(|(query, index)| store.index_of(query) == *index);
            let sent = match earlier.remove(&service) {
                Some(sent) if is_current(&sent) => sent,
                before => {
                    let (sources, instances) = instances_of(&service, &gateways, store);
                    let (mut before, mut sent) = (before.unwrap_or_default(), Sent { sources, ..Sent::default() });
                    for instance in instances {
                        let Some(key) = instance.service.as_ref().map(|it| (fold(&it.node), it.id.clone())) else {
                            continue;
                        };
                        let digest = hash(&instance.encode_to_vec());
                        changed.extend((before.instances.remove(&key).as_ref() != Some(&digest)).then_some(instance));
                        sent.instances.insert(key, digest);
                    }
                    gone.extend(before.into_gone(&service));
                    sent
                }
            };
            self.services.insert(service, sent);
        }
        gone.extend(earlier.into_iter().flat_map(|(service, sent)| sent.into_gone(&service)));

        let (mut batches, trust) = (Batches::<Exports>::of(CHUNK_BYTES), trust(store, &gateways));
        let earlier_trust = self.trust.replace(trust.clone());
        if earlier_trust.as_ref() != Some(&trust) {
            batches.with_room_for(&trust).trust = Some(trust.clone());
        }
        // An id that has passed from one service to another is in both lists.
        gone.into_iter().for_each(|service| batches.with_room_for(&service).gone.push(service));
        changed.into_iter().for_each(|instance| batches.with_room_for(&instance).instances.push(instance));
        if earlier_trust.is_none() {
            batches.with_room_for(&All {}).complete = true;
        }
        batches.into_list()
    }

    fn exported(&self, store: &Store) -> BTreeSet<ServiceId> {
        let mut services = BTreeSet::new();
        for export in
            ComputedExports::of(&self.partition, store).exports.iter().filter(|it| it.peers.contains(&self.peer))
        {
            let tenancy = export.tenancy(&self.partition);
            if export.name != WILDCARD {
                services.insert(ServiceId::new(&tenancy, &export.name));
                continue;
            }
            let named = store
                .values::<ServiceSummary>(&Query::new(Kind::ServiceNames(All {})).within(&tenancy))
                .map(|it| it.name);
            let in_mesh = store.values::<VirtualIp>(&Query::new(Kind::MeshServices(false)).within(&tenancy));
            let in_mesh = in_mesh.filter(|ip| ip.tenancy == tenancy).map(|ip| ip.service);
            services.extend(named.chain(in_mesh).map(|name| ServiceId::new(&tenancy, &name)));
        }
        services
    }
}

impl Sent {
    fn into_gone(self, service: &ServiceId) -> impl Iterator<Item = Service> + use<> {
        let tenancy = namespace_of(service);
        self.instances.into_keys().map(move |(node, id)| Service {
            tenancy: tenancy.clone(),
            node,
            id,
            ..Service::default()
        })
    }
}

/// A partition's mesh gateways, in any health.
pub(super) fn gateways(store: &Store, partition: &Option<Tenancy>) -> Vec<Instance> {
    store.values(&Query::mesh_gateways().within(partition)).collect()
}

fn trust(store: &Store, gateways: &[Instance]) -> PeerTrust {
    let roots = store.ca().into_iter().flat_map(|(roots, _)| &roots.roots);
    PeerTrust {
        root_pems: roots.map(|root| root.certificate_pem.clone()).collect(),
        gateways: gateways.iter().filter(|it| it.health() != Health::Critical).map(Instance::wan_address).collect(),
    }
}

/// A service's instances as a peer sees them, after what they were made from.
fn instances_of(service: &ServiceId, gateways: &[Instance], store: &Store) -> (Vec<(Query, u64)>, Vec<Instance>) {
    let own = Query::health(&service.name).within(&service.tenancy);
    let plain = store.values::<Instance>(&own).filter_map(|instance| {
        let (health, mut exported) = (instance.health(), instance.service.filter(|it| !it.is_proxy())?);
        exported.tagged_addresses.remove(VirtualIp::TAG);
        Some(dressed(service, instance.node?, Service { connect_native: false, ..exported }, health))
    });
    let mut instances = Vec::from_iter(plain);
    let mut sources = vec![
        own,
        Query::chain_entries(&service.name).within(&service.tenancy),
        Query::mesh_gateways().within(&service.tenancy),
    ];
    if let (Some((id, target)), Some((roots, _))) = (exported_target(service, store), store.ca()) {
        let members = Query::mesh_health(&id.service).within(&id.tenancy);
        let best = store.values::<Instance>(&members).map(|member| member.health()).max();
        let best =
            best.map(|it| if target.subset.only_passing && it != Health::Passing { Health::Critical } else { it });
        let name = roots.server_name(id.tenancy.as_ref(), &id.service);
        let provenance = Provenance {
            server_name: if id.subset.is_empty() { name } else { format!("{}.{name}", id.subset) },
            spiffe_id: roots.spiffe_id(id.tenancy.as_ref(), &id.service),
            protocol: protocol_of(service, store).into(),
        };
        instances.extend(gateways.iter().filter_map(|gateway| way_through(gateway, service, &provenance, best?)));
        sources.push(members);
    }
    (sources.into_iter().map(|query| (query.clone(), store.index_of(&query))).collect(), instances)
}

fn way_through(gateway: &Instance, service: &ServiceId, provenance: &Provenance, health: Health) -> Option<Instance> {
    let (own, address, name) =
        (gateway.service.as_ref()?, gateway.wan_address(), format!("{}{SIDECAR_SUFFIX}", service.name));
    let proxy = Service {
        node: own.node.clone(),
        id: format!("{name}-{}", own.id),
        name,
        kind: ServiceKind::ConnectProxy.into(),
        address: address.address,
        port: address.port,
        proxy: Some(Proxy { destination_service_name: service.name.clone(), ..Proxy::default() }.into()),
        provenance: Some(provenance.clone().into()),
        ..Service::default()
    };
    Some(dressed(service, gateway.node.clone()?, proxy, health.min(gateway.health())))
}

/// With no partition, no index of this cluster's, and one check.
fn dressed(of: &ServiceId, node: Node, service: Service, health: Health) -> Instance {
    Instance {
        node: Some(Node { tenancy: None, create_index: 0, modify_index: 0, ..node }),
        service: Some(Service { tenancy: namespace_of(of), create_index: 0, modify_index: 0, ..service }),
        checks: vec![Check { id: OVERALL_CHECK.into(), status: health.into(), ..Check::default() }],
    }
}

fn namespace_of(service: &ServiceId) -> Option<Tenancy> {
    Tenancy::written("", &service.tenancy.as_ref()?.namespace)
}

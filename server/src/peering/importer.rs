//! Turning what a peer sends into commands. A peer is trusted with its own names, and with nothing else.

use std::collections::BTreeSet;

use legation_proto::{
    All, CaRoots, Change, Check, Exports, Import, Instance, OVERALL_CHECK, PeerIdentity, Provenance, Proxy, Query,
    Refusal, RefusalCode, Resource, ResourceId, Service, ServiceKind, Tenancy, Validate, Verb, command::Kind,
    limits::CHANGE_BYTES, names::fold, query,
};
use legation_resources::{mesh::defaults::stored, peering::TrustBundle};
use legation_store::Store;

use crate::{acl, batches::Batches};

/// Of one peer.
const MAX_INSTANCES: usize = 250_000;
/// TLS's limit on a server name.
const NAME_BYTES: usize = 255;

/// A namespace, a node and an id.
type Key = (String, String, String);

pub(super) struct Importer {
    peering: ResourceId,
    remote: PeerIdentity,
    /// What this stream has brought and not taken away.
    live: BTreeSet<Key>,
    /// How many instances earlier streams left in the store, which go only once this one is complete.
    inherited: usize,
    is_complete: bool,
}

impl Importer {
    pub(super) fn new(peering: &ResourceId, remote: PeerIdentity, store: &Store) -> Self {
        let inherited = store.rows(&imports_of(peering)).count();
        Self { peering: peering.clone(), remote, live: BTreeSet::new(), inherited, is_complete: false }
    }

    /// Whether the store has had all that the peer exports.
    pub(super) fn is_complete(&self) -> bool {
        self.is_complete
    }

    pub(super) fn take(&mut self, exports: Exports, store: &Store) -> Result<Vec<Kind>, Refusal> {
        let Exports { trust, mut gone, instances, complete, .. } = exports;
        gone.retain(|service| self.live.remove(&key(service)));
        let admit = |instance| {
            self.admit(instance)
                .inspect_err(|fault| tracing::warn!(peer = self.peering.name, "leaving out an instance: {fault}"))
        };
        let instances = Vec::from_iter(instances.into_iter().flat_map(admit));
        self.live.extend(instances.iter().flat_map(|instance| &instance.service).map(key));
        if self.live.len() > MAX_INSTANCES || !self.is_complete && self.inherited + self.live.len() > 2 * MAX_INSTANCES
        {
            return Err(Refusal::new(
                RefusalCode::TooLarge,
                format!("the peer exports over {MAX_INSTANCES} instances"),
            ));
        }
        if complete && !std::mem::replace(&mut self.is_complete, true) {
            let stored = store.values::<Instance>(&imports_of(&self.peering)).filter_map(|instance| instance.service);
            gone.extend(stored.filter(|it| !self.live.contains(&key(it))));
        }

        let mut batches = Batches::<Import>::of(CHANGE_BYTES);
        for Service { tenancy, node, id, .. } in gone {
            let service = Service { tenancy, node, id, ..Service::default() };
            batches.with_room_for(&service).gone.push(service);
        }
        instances.into_iter().for_each(|instance| batches.with_room_for(&instance).instances.push(instance));
        let imports = batches
            .into_list()
            .into_iter()
            .map(|it| Kind::Import(Import { peering: Some(self.peering.clone()), ..it }.into()));
        let bundle = trust.map(|trust| TrustBundle { identity: Some(self.remote.clone()), trust: Some(trust) });
        Ok(bundle.and_then(|bundle| self.storing(&bundle, store)).into_iter().chain(imports).collect())
    }

    fn storing(&self, bundle: &TrustBundle, store: &Store) -> Option<Kind> {
        let ResourceId { tenancy, name, .. } = &self.peering;
        let resource =
            Resource { tenancy: tenancy.clone(), owner: Some(self.peering.clone()), ..Resource::new(name, bundle) };
        (stored(store, tenancy, name).as_ref() != Some(bundle))
            .then(|| Kind::Change(Change::new([acl::write(Verb::Set, resource)])))
    }

    /// Holds it to the rules for a registration, and keeps only what an exporter sends.
    fn admit(&self, instance: Instance) -> Result<Instance, Refusal> {
        let status = instance.health().into();
        let (node, mut service) = (instance.node.unwrap_or_default(), instance.service.unwrap_or_default());
        let (provenance, destination) = (service.provenance.take(), service.mesh_destination().map(str::to_owned));
        (service.node, service.connect_native) = (node.name.clone(), false);
        service.set_kind(if provenance.is_some() { ServiceKind::ConnectProxy } else { ServiceKind::Typical });
        service.proxy = provenance
            .as_ref()
            .map(|_| Proxy { destination_service_name: destination.unwrap_or_default(), ..Proxy::default() }.into());
        node.validate().and(service.validate())?;
        if provenance.as_ref().is_some_and(|provenance| !self.is_its_own(provenance)) {
            return Err(Refusal::invalid(format!("{:?} has a name that is not the peer's to give", service.id)));
        }
        let check = Check {
            node: node.name.clone(),
            id: format!("{}:{OVERALL_CHECK}", service.id),
            name: OVERALL_CHECK.into(),
            status,
            service_id: service.id.clone(),
            service_name: service.name.clone(),
            service_tags: service.tags.clone(),
            ..Check::default()
        };
        Ok(Instance { node: Some(node), service: Some(Service { provenance, ..service }), checks: vec![check] })
    }

    /// With another server name, calls could be led through this cluster's gateways to anywhere that they reach.
    fn is_its_own(&self, Provenance { server_name, spiffe_id, .. }: &Provenance) -> bool {
        let PeerIdentity { trust_domain, datacenter, partition, .. } = &self.remote;
        let names = CaRoots::naming(trust_domain, datacenter).server_names_in(partition);
        let is_plain = |name: &str, most| name.len() <= most && name.bytes().all(|byte| byte.is_ascii_graphic());
        is_plain(server_name, NAME_BYTES)
            && is_plain(spiffe_id, 16 * NAME_BYTES)
            && server_name.ends_with(names.trim_start_matches('*'))
            && spiffe_id.starts_with(&format!("spiffe://{trust_domain}/"))
    }
}

fn imports_of(peering: &ResourceId) -> Query {
    Query::new(query::Kind::AllInstances(All {})).within(&Tenancy::of_peer(&peering.tenancy, &peering.name))
}

fn key(service: &Service) -> Key {
    (Tenancy::folded(service.tenancy.as_ref()).namespace, fold(&service.node), service.id.clone())
}

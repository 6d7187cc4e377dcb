//! Which proxies a config entry bears on.
//!
//! It may include a proxy that the entry leaves as it is, which its dataplane then reports as current. It must never
//! leave out one that changes, so a type that it does not know bears on all.

use legation_proto::{ProxyMode, Resource, ResourceId, ResourceType, Resources, Scope, Service, Tenancy};
use legation_resources::mesh::{
    IngressGateway, JwtProvider, Mesh, ProxyDefaults, ServiceDefaults, ServiceIntentions, TerminatingGateway,
    chain::{SERVICE_ENTRIES, ServiceId, leads_to},
    defaults::Defaults,
    intentions::{Breadth, Intentions, Party, Verdict},
};
use legation_store::Store;

pub(super) struct Affected<'a> {
    entry: &'a ResourceId,
    /// Whom the entry is named for.
    party: Party,
    /// The services whose callers it bears on, each with its intentions.
    callees: Vec<(ServiceId, Intentions)>,
    /// Intentions for a wildcard, or for a name whose calls go elsewhere, where only its callers can enforce a denial.
    bears_on_the_denied: bool,
    store: &'a Store,
}

impl<'a> Affected<'a> {
    pub(super) fn by(entry: &'a ResourceId, store: &'a Store) -> Self {
        let own = ServiceId::new(&entry.tenancy, &entry.name);
        let is_of_chain = SERVICE_ENTRIES.contains(&entry.type_name.as_str());
        let callees = if is_of_chain { store.chains_reading(own) } else { [own].into() };
        let callees = callees.into_iter().map(|callee| {
            let intentions = store.intentions_toward(&callee);
            (callee, intentions)
        });
        let party = Party::destination_of(&entry.clone().into());
        let mut own_entries = SERVICE_ENTRIES.iter().filter_map(|kind| store.find(kind, &entry.tenancy, &entry.name));
        let bears_on_the_denied =
            party.breadth() > Breadth::Service || !is_of_chain && own_entries.any(|it| !leads_to(it).is_empty());
        Self { entry, party, callees: callees.collect(), bears_on_the_denied, store }
    }

    pub(super) fn includes(&self, proxy: &Service) -> bool {
        let is_its_own = || self.party.covers(&Party::new(&proxy.tenancy, proxy.identity()));
        match self.entry.type_name.as_str() {
            IngressGateway::TYPE_NAME | TerminatingGateway::TYPE_NAME if is_its_own() => true,
            IngressGateway::TYPE_NAME => false,
            // A gateway's services follow from many entries, and there are few gateways.
            _ if proxy.kind().is_gateway() => self.is_in_partition(&proxy.tenancy),
            ServiceIntentions::TYPE_NAME => is_its_own() || self.infers_a_callee(proxy),
            JwtProvider::TYPE_NAME => {
                let intentions = self.store.intentions_toward(&ServiceId::new(&proxy.tenancy, proxy.identity()));
                self.is_in_partition(&proxy.tenancy) && intentions.named.judges_requests()
            }
            Mesh::TYPE_NAME => self.is_in_partition(&proxy.tenancy),
            ProxyDefaults::TYPE_NAME => {
                self.is_in_partition(&proxy.tenancy) || upstreams(proxy).any(|to| self.is_in_partition(&to.tenancy))
            }
            kind if SERVICE_ENTRIES.contains(&kind) => {
                kind == ServiceDefaults::TYPE_NAME && is_its_own()
                    || upstreams(proxy).any(|to| self.callees.iter().any(|(callee, _)| *callee == to))
                    || self.infers_a_callee(proxy)
            }
            _ => true,
        }
    }

    fn is_in_partition(&self, tenancy: &Option<Tenancy>) -> bool {
        Scope::Partition.clip(tenancy.as_ref()) == Scope::Partition.clip(self.entry.tenancy.as_ref())
    }

    /// A transparent proxy has an upstream for each service in its partition that it may call.
    fn infers_a_callee(&self, proxy: &Service) -> bool {
        let may_call = |(_, intentions): &(ServiceId, Intentions)| {
            intentions.decide(&proxy.tenancy, proxy.identity()).verdict != Verdict::Deny
        };
        self.is_in_partition(&proxy.tenancy)
            && (self.bears_on_the_denied || self.callees.iter().any(may_call))
            && self.is_transparent(proxy)
    }

    fn is_transparent(&self, proxy: &Service) -> bool {
        let defaults = Defaults {
            service: self.stored(&proxy.tenancy, proxy.identity()),
            proxy: self.stored(&proxy.tenancy, ProxyDefaults::NAME),
            ..Defaults::default()
        };
        proxy.proxy.as_ref().is_some_and(|own| defaults.beneath(own).mode() == ProxyMode::Transparent)
    }

    fn stored<T: ResourceType>(&self, tenancy: &Option<Tenancy>, name: &str) -> T {
        let found = self.store.find(T::TYPE_NAME, &T::SCOPE.clip(tenancy.as_ref()), name);
        found.and_then(Resource::data_as).unwrap_or_default()
    }
}

fn upstreams(proxy: &Service) -> impl Iterator<Item = ServiceId> {
    let all = proxy.proxy.iter().flat_map(|proxy| &proxy.upstreams);
    all.map(|upstream| ServiceId::new(&upstream.destination_tenancy, &upstream.destination_name))
}

//! Peerings, and what proxies know of each peer.

use legation_proto::{
    Access, PeerIdentity, Problems, Refusal, RefusalCode, Resource, ResourceType, Resources, Scope, Subject, Tenancy,
    acl::Authorizer, names,
};

use crate::mesh::{exports::authorize_derived, gateways::certificates::check_chain};

messages!("peering.v1");
legation_proto::opaque!(Peering);

/// As many as a CA keeps.
const MAX_ROOTS: usize = 64;
const MAX_GATEWAYS: usize = 1024;
const MAX_ADDRESSES: usize = 1024;

impl Peering {
    /// Whether its peer's exports are kept.
    pub fn stands(&self) -> bool {
        self.remote.is_some() && self.state() != PeeringState::Terminated
    }
}

impl ResourceType for Peering {
    const TYPE_NAME: &'static str = "peering.v1.Peering";
    const SCOPE: Scope = Scope::Partition;
    const WRITTEN_BY_SERVERS: bool = true;

    fn validate(&self, name: &str, problems: &mut Problems) {
        if let Err(refusal) = Tenancy::require_name("peer", name) {
            problems.require(false, || refusal.message);
        }
        self.remote.iter().for_each(|remote| validate_identity(remote, problems));
        let listed = self.route.as_ref().map_or(0, |route| route.addresses.len().max(route.ca_pins.len()));
        problems.require(listed <= MAX_ADDRESSES, || format!("the peer has over {MAX_ADDRESSES} addresses"));
    }

    fn authorize(resource: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        caller.require(Subject::Peering.at(access).within(&resource.tenancy))
    }

    fn authorize_list(tenancy: &Option<Tenancy>, caller: &Authorizer) -> Result<(), Refusal> {
        caller.require(Subject::Peering.read().within(tenancy))
    }

    fn redact(&mut self, _: &mut Resource, _: &Authorizer) {
        (self.token_digest, self.secret_digest, self.secret) = Default::default();
    }

    /// A certificate names its trust domain and nothing more of its cluster, so each must mean one peer.
    fn prepare(&mut self, resource: &mut Resource, old: Option<&Self>, all: &dyn Resources) -> Result<(), Refusal> {
        let Some(PeerIdentity { trust_domain, .. }) = &self.remote else { return Ok(()) };
        let conflict = |message| Err(Refusal::new(RefusalCode::Conflict, message));
        let earlier = old.filter(|old| old.stands()).and_then(|old| old.remote.as_ref());
        if earlier.is_some_and(|earlier| earlier.trust_domain != *trust_domain) {
            return conflict(format!("the peering {:?} is with another cluster: delete it first", resource.name));
        }
        let mut others = all.with_term(Self::TYPE_NAME, &resource.tenancy, trust_domain).into_iter();
        match others.find(|other| self.stands() && !names::same(&other.name, &resource.name)) {
            Some(other) => conflict(format!("the two clusters are peered already, as {:?}", other.name)),
            None => Ok(()),
        }
    }

    fn terms(&self) -> Vec<String> {
        self.remote.iter().filter(|_| self.stands()).map(|remote| remote.trust_domain.clone()).collect()
    }
}

impl ResourceType for TrustBundle {
    const TYPE_NAME: &'static str = "peering.v1.TrustBundle";
    const SCOPE: Scope = Scope::Partition;

    /// Envoy would reject a proxy's whole trust for one bad root, and a peer is not trusted with that.
    fn validate(&self, _: &str, problems: &mut Problems) {
        validate_identity(&self.identity.clone().unwrap_or_default(), problems);
        let trust = self.trust.clone().unwrap_or_default();
        problems.require((1..=MAX_ROOTS).contains(&trust.root_pems.len()), || {
            format!("a peer must have 1 to {MAX_ROOTS} roots")
        });
        for fault in trust.root_pems.iter().take(MAX_ROOTS).filter_map(|pem| check_chain(pem).err()) {
            problems.require(false, || format!("a root of the peer {fault}"));
        }
        problems.require(trust.gateways.len() <= MAX_GATEWAYS, || format!("the peer has over {MAX_GATEWAYS} gateways"));
    }

    fn authorize(resource: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        authorize_derived(resource, access, caller)
    }
}

/// All of it goes into server names and the patterns of SPIFFE ids.
fn validate_identity(PeerIdentity { id, trust_domain, datacenter, partition }: &PeerIdentity, problems: &mut Problems) {
    problems.name("the peer's id", id);
    let is_domain = trust_domain.strip_suffix(".consul").is_some_and(Tenancy::is_name);
    problems.require(is_domain && names::fold(trust_domain) == *trust_domain, || {
        "the peer's trust domain is not valid".into()
    });
    problems.require(names::parse_datacenter(datacenter).is_ok_and(|folded| folded == *datacenter), || {
        "the peer's datacenter is not valid".into()
    });
    problems.tenancy(Tenancy::written(partition, "").as_ref());
}

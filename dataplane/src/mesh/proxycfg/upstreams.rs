//! Where a proxy's calls go: each destination's chain, and the instances at its ends.
//!
//! A join runs for every change of any one instance. So what is made of an answer is kept with that answer, and a
//! destination that has not changed costs a few lookups.

pub(super) mod members;
mod prepared_query;
pub(super) mod way;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use legation_proto::{
    CaRoots, MeshGatewayMode, Protocol, Proxy, Query, Refusal, Resource, Subject, Tenancy, UpstreamKind,
    acl::Authorizer, names,
};
use legation_resources::mesh::chain::{self, Chain, Next, Request, Resolution, Target, TargetId};
use legation_resources::mesh::defaults::Defaults;
use legation_xds::{Destination, Endpoint, Nearness, Outside, Sidecar, Upstream};

pub(crate) use self::members::Subset;
use self::way::Found;
use super::answers::{Answers, all};
use crate::mesh::missing::Missing;
use crate::near::Distance;

pub(super) const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A target's endpoints, or why it has none.
type Endpoints = Result<Arc<Vec<Endpoint>>, String>;

/// The proxy that makes the calls.
pub(super) struct Caller<'a> {
    pub(super) sidecar: &'a Sidecar,
    pub(super) token: &'a Authorizer,
    pub(super) defaults: &'a Defaults,
    pub(super) roots: &'a CaRoots,
    /// Its registration's, over its defaults.
    pub(super) settings: Proxy,
}

impl<'a> Caller<'a> {
    pub(super) fn new(sidecar: &'a Sidecar, token: &'a Authorizer, defaults: &'a Defaults, roots: &'a CaRoots) -> Self {
        Self { sidecar, token, defaults, roots, settings: defaults.beneath(sidecar.registered()) }
    }

    /// Asks about every destination, even once one has turned out to be incomplete.
    pub(super) fn follow_all(&self, all: &[Destination], answers: &mut dyn Answers) -> Result<Vec<Upstream>, Missing> {
        let follow = |destination: &Destination| {
            let mut request = destination.chain_request(&self.sidecar.tenancy, self.defaults, &self.roots.datacenter);
            if request.mesh_gateway == MeshGatewayMode::Unspecified {
                request.mesh_gateway = self.settings.mesh_gateway.unwrap_or_default().mode();
            }
            match destination.kind {
                UpstreamKind::Service => self.follow_chain(destination, &request, answers),
                UpstreamKind::PreparedQuery => prepared_query::follow(self, destination, &request, answers),
            }
        };
        Vec::from_iter(all.iter().map(follow)).into_iter().collect()
    }

    pub(super) fn may_read(&self, to: &Destination) -> Result<(), Refusal> {
        require_readable(to, self.token)
    }

    fn follow_chain(
        &self,
        to: &Destination,
        request: &Request,
        answers: &mut dyn Answers,
    ) -> Result<Upstream, Missing> {
        // The servers would refuse it, and a refusal is not kept for a restart without them.
        if let Err(refusal) = self.may_read(to) {
            return Ok(nowhere(to, request, refusal.message));
        }
        // No entry here steers a peer's service.
        let chain = if Tenancy::peer_in(&to.tenancy).is_some() {
            Arc::new(unsteered(to, request, vec![named_by(to, request)]))
        } else {
            let entries = answers.ask(Query::chain_entries(&to.name).within(&to.tenancy)).ok_or(Missing::Chains)?;
            let compile = || Some(chain::compile(&entries.rows::<Resource>().collect(), request).map(Arc::new));
            match &*entries.memo(request.clone(), compile).ok_or(Missing::Chains)? {
                Ok(chain) => chain.clone(),
                Err(error) => return Ok(nowhere(to, request, error.to_string())),
            }
        };
        let found = all(chain.targets.iter().map(|(id, target)| {
            let outcome = answers.ask_as(self.asker_of(id), Query::mesh_health(&id.service).within(&id.tenancy))?;
            let locality = self.sidecar.locality.clone().filter(|_| target.prefers_local);
            let pick = |instances: &_, side| members::of(instances, &target.subset, &id.datacenter, side, locality);
            Some((id.clone(), self.reach(id, target.mesh_gateway, outcome, pick, answers)?))
        }));
        Ok(upstream(to, request, chain, found.ok_or(Missing::Instances)?))
    }
}

/// An upstream for each address outside the mesh that a service stands for. They all go to its terminating gateways.
pub(super) fn by_address(whole: &Upstream) -> Vec<Upstream> {
    let (Upstream { destination, chain, endpoints, .. }, id) = (whole, &whole.chain.service);
    let Some((target, outside)) = chain.targets.get(id).and_then(|it| Some((it, it.destination.as_ref()?))) else {
        return Vec::new();
    };
    let narrowed = |(subset, address): (String, &str)| {
        let one = TargetId { subset: subset.clone(), ..id.clone() };
        let chain = Chain {
            service: one.clone(),
            protocol: chain.protocol,
            routes: Vec::new(),
            next: Next::Target(one.clone()),
            resolutions: [(
                one.clone(),
                Resolution { failover: Vec::new(), ..chain.resolutions.get(id).cloned().unwrap_or_default() },
            )]
            .into(),
            targets: [(one.clone(), Target { destination: None, ..target.clone() })].into(),
        };
        Upstream {
            destination: destination.narrowed_to(Outside { subset, address: address.into(), port: outside.port }),
            chain: Arc::new(chain),
            endpoints: [(one, endpoints.get(id).cloned().unwrap_or_default())].into(),
            warnings: Vec::new(),
        }
    };
    outside.subsets().map(narrowed).collect()
}

/// Anyone may run a prepared query.
pub(super) fn require_readable(to: &Destination, token: &Authorizer) -> Result<(), Refusal> {
    match to.kind {
        UpstreamKind::Service => token.require(Subject::Service.read().of(&to.name).within(&to.tenancy)),
        UpstreamKind::PreparedQuery => Ok(()),
    }
}

pub(crate) fn nearness(distance: Distance) -> Nearness {
    match distance {
        Distance::SameNode | Distance::SameZone => Nearness::Zone,
        Distance::SameRegion => Nearness::Region,
        Distance::Unknown => Nearness::Elsewhere,
    }
}

fn nowhere(to: &Destination, request: &Request, reason: String) -> Upstream {
    let id = named_by(to, request);
    let chain = Arc::new(unsteered(to, request, vec![id.clone()]));
    upstream(to, request, chain, vec![(id, Found::nowhere(reason))])
}

fn named_by(to: &Destination, request: &Request) -> TargetId {
    target(&to.tenancy, &to.name, &request.datacenter)
}

fn target(tenancy: &Option<Tenancy>, service: &str, datacenter: &str) -> TargetId {
    let tenancy = Tenancy::canonical(tenancy.as_ref());
    TargetId { tenancy, service: names::fold(service), subset: String::new(), datacenter: datacenter.into() }
}

/// A chain that no entry steers. It leads to the first of some targets, and fails over to the others.
fn unsteered(to: &Destination, request: &Request, targets: Vec<TargetId>) -> Chain {
    let connect_timeout = request.connect_timeout.unwrap_or(DEFAULT_CONNECT_TIMEOUT);
    let target = Target { connect_timeout, mesh_gateway: request.mesh_gateway, ..Target::default() };
    let (first, failover) = (targets.first().cloned().unwrap_or_default(), targets.iter().skip(1).cloned().collect());
    Chain {
        service: named_by(to, request),
        protocol: request.protocol.unwrap_or(Protocol::Tcp),
        routes: Vec::new(),
        next: Next::Target(first.clone()),
        resolutions: [(first, Resolution { is_default: true, failover, ..Resolution::default() })].into(),
        targets: targets.into_iter().map(|id| (id, target.clone())).collect(),
    }
}

fn upstream(to: &Destination, request: &Request, mut chain: Arc<Chain>, found: Vec<(TargetId, Found)>) -> Upstream {
    let (mut endpoints, mut warnings) = (BTreeMap::new(), Vec::new());
    let is_sure = |id: &TargetId| found.iter().any(|(other, it)| other == id && it.serves() && !it.is_doubtful);
    let has_spare = |id: &TargetId| {
        let mut tiers = chain.resolutions.iter().map(|(first, it)| [first].into_iter().chain(&it.failover));
        tiers.any(|tiers| tiers.skip_while(|tier| *tier != id).any(is_sure))
    };
    let given_up = Vec::from_iter(found.iter().map(|(id, it)| it.is_doubtful && has_spare(id)));
    for ((id, Found { endpoints: found, provenance, .. }), is_given_up) in found.into_iter().zip(given_up) {
        let found = if is_given_up { Err("its cluster is out of reach".into()) } else { found };
        if let Some(provenance) = provenance {
            let chain = Arc::make_mut(&mut chain);
            if id == chain.service {
                chain.protocol = request.protocol.unwrap_or(provenance.protocol().max(Protocol::Tcp));
            }
            chain.targets.entry(id.clone()).or_default().provenance = Some(provenance);
        }
        let found = found.unwrap_or_else(|reason| {
            let subset = if id.subset.is_empty() { String::new() } else { format!("the subset {:?} of ", id.subset) };
            let place =
                Tenancy::peer_in(&id.tenancy).or((id.datacenter != request.datacenter).then_some(&id.datacenter));
            let place = place.map(|place| format!(" in {place}")).unwrap_or_default();
            warnings.push(format!("the upstream {:?} cannot reach {subset}{:?}{place}: {reason}", to.name, id.service));
            Arc::default()
        });
        endpoints.insert(id, found);
    }
    Upstream { destination: to.clone(), chain, endpoints, warnings }
}

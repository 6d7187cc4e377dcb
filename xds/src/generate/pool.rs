//! Which clusters an upstream has, and what they are called.
//!
//! No two upstreams share a cluster, since each has its own protocol, timeout and limits.

use legation_proto::{CaRoots, Protocol, Tenancy, UpstreamKind};
use legation_resources::mesh::chain::{Next, Resolution, Target, TargetId};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{Base, Destination, Upstream};

const RESERVED_IN_LABEL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// One cluster: a target that calls are sent to, and behind it those that it fails over to.
pub(super) struct Pool<'a> {
    pub(super) upstream: &'a Upstream,
    pub(super) resolution: &'a Resolution,
    pub(super) name: String,
    /// It changes with the identities that the cluster accepts, so that the cluster which is being replaced never gets
    /// endpoints that it would refuse.
    pub(super) endpoints_name: String,
    /// In order of preference.
    pub(super) tiers: Vec<Tier<'a>>,
}

pub(super) struct Tier<'a> {
    pub(super) id: &'a TargetId,
    pub(super) target: &'a Target,
    pub(super) server_name: String,
}

impl<'a> Pool<'a> {
    pub(super) fn all_of(upstream: &'a Upstream, roots: &CaRoots) -> Vec<Self> {
        let chain = &*upstream.chain;
        let tier = |id| Some(Tier { id, target: chain.targets.get(id)?, server_name: server_name(id, roots) });
        let pool = |(id, resolution): (&'a TargetId, &'a Resolution)| {
            let tiers = Vec::from_iter([id].into_iter().chain(&resolution.failover).filter_map(tier));
            // A chain for TCP has one resolution, and its cluster keeps the name of what is called.
            let named_for = if chain.protocol.is_http() { id } else { &chain.service };
            let name = cluster_name(upstream, named_for, roots);
            let others = tiers
                .iter()
                .enumerate()
                .filter(|(rank, tier)| *rank > 0 || tier.id != named_for || tier.target.provenance.is_some());
            let endpoints_name = others.fold(name.clone(), |name, (rank, tier)| {
                let asked_for = tier.target.provenance.as_ref().map_or(&tier.server_name, |it| &it.server_name);
                format!("{name}{}{asked_for}", if rank == 0 { '=' } else { '>' })
            });
            Self { upstream, resolution, name, endpoints_name, tiers }
        };
        chain.resolutions.iter().map(pool).collect()
    }
}

/// Tells a destination from every other, and has no dot.
pub(super) fn label(destination: &Destination) -> String {
    let Tenancy { partition, namespace, peer } = destination.tenancy.clone().unwrap_or_default();
    let subset = destination.outside.as_ref().map_or("", |outside| &outside.subset);
    let parts = [&destination.name, &namespace, &partition, &peer, &destination.datacenter, subset];
    let label = parts.map(|part| utf8_percent_encode(part, RESERVED_IN_LABEL).to_string()).join("+");
    match destination.kind {
        UpstreamKind::Service => label.trim_end_matches('+').into(),
        UpstreamKind::PreparedQuery => format!("query={}", label.trim_end_matches('+')),
    }
}

/// The target's server name, after the upstream's label unless the name itself says whose it is.
pub(super) fn cluster_name(upstream: &Upstream, target: &TargetId, roots: &CaRoots) -> String {
    let (to, server_name) = (&upstream.destination, server_name(target, roots));
    let is_plain = to.kind == UpstreamKind::Service && to.datacenter.is_empty() && to.outside.is_none();
    // The service `v1.api` has the server name of a subset of `api`.
    if is_plain && (&to.tenancy, &to.name) == (&target.tenancy, &target.service) && !to.name.contains('.') {
        return server_name;
    }
    format!("{}~{server_name}", label(&upstream.destination))
}

/// What callers ask for. A peer has its own names, so for an imported service this is only what Envoy shows.
pub(super) fn server_name(target: &TargetId, roots: &CaRoots) -> String {
    if let Some(place) = target.tenancy.as_ref().filter(|place| !place.peer.is_empty()) {
        let (service, namespace) = (utf8_percent_encode(&target.service, RESERVED_IN_LABEL), place.namespace_name());
        return format!(
            "{service}.{namespace}.{}.{}.external.{}",
            place.partition_name(),
            place.peer,
            roots.trust_domain
        );
    }
    let name = home_of(target, roots).server_name(target.tenancy.as_ref(), &target.service);
    if target.subset.is_empty() { name } else { format!("{}.{name}", target.subset) }
}

pub(super) fn spiffe_id(target: &TargetId, roots: &CaRoots) -> String {
    home_of(target, roots).spiffe_id(target.tenancy.as_ref(), &target.service)
}

fn home_of(target: &TargetId, roots: &CaRoots) -> CaRoots {
    CaRoots::naming(&roots.trust_domain, &target.datacenter)
}

/// For a filter that calls an upstream: the cluster that gets most of its unrouted calls, and what that speaks.
pub(super) fn cluster_of(proxy: &Base, tenancy: &Option<Tenancy>, name: &str) -> Option<(String, Protocol)> {
    let wanted = Destination::service(tenancy.as_ref(), name);
    let upstream = proxy.upstreams.iter().find(|upstream| upstream.destination.is(&wanted))?;
    let target = match &upstream.chain.next {
        Next::Target(target) => target,
        Next::Split(_, shares) => &shares.iter().max_by_key(|share| share.weight)?.target,
    };
    let named_for = if upstream.chain.protocol.is_http() { target } else { &upstream.chain.service };
    Some((cluster_name(upstream, named_for, &proxy.identity.roots), upstream.chain.protocol))
}

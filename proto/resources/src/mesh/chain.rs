//! The discovery chain: where the calls to one service end up, once its router, splitters and resolvers have spoken.

mod compile;
mod entries;
mod error;
mod limits;
mod reach;
mod shares;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt, time::Duration};

use legation_proto::{MeshGatewayMode, Protocol, Provenance, Tenancy};

pub use self::{
    compile::{Request, check, compile},
    entries::Entries,
    error::ChainError,
    reach::{SERVICE_ENTRIES, SHARED_ENTRIES, entries_of, leads_to},
};
pub use super::service_id::ServiceId;
use super::{Destination, HeaderChanges, LoadBalancer, Route, Subset, intentions::Party, routing::WHOLE};

/// A compiled chain. Every [`TargetId`] in it is a key of `targets`, and each that a [`Next`] names of `resolutions`.
#[derive(Clone, Debug, PartialEq)]
pub struct Chain {
    /// The service that is called, with no subset.
    pub service: TargetId,
    /// That of every service in it. Never unspecified.
    pub protocol: Protocol,
    /// If the service has a router and the protocol allows one, its routes, and last a route for everything else.
    pub routes: Vec<(Route, Next)>,
    /// Where a call goes that no route of the router's own takes.
    pub next: Next,
    /// How each target that calls are sent to is called.
    pub resolutions: BTreeMap<TargetId, Resolution>,
    /// Those targets, and the ones that they fail over to.
    pub targets: BTreeMap<TargetId, Target>,
}

impl Chain {
    /// The routes that its router gives, without the last one for everything else.
    pub fn written_routes(&self) -> &[(Route, Next)] {
        self.routes.split_last().map_or(&[], |(_, written)| written)
    }
}

/// A step after the router.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// The splitter of a service, with any that it leads to flattened into it.
    Split(TargetId, Vec<Share>),
    /// One target.
    Target(TargetId),
}

/// One leg of a split.
#[derive(Clone, Debug, PartialEq)]
pub struct Share {
    /// In hundredths of a percent. Those of a split add up to 10,000.
    pub weight: u32,
    /// Where it goes.
    pub target: TargetId,
    /// What all the splitters on its way do to requests.
    pub request_headers: HeaderChanges,
    /// What they do to responses.
    pub response_headers: HeaderChanges,
}

impl Share {
    /// The one leg of a call that is not split.
    pub fn whole(target: TargetId) -> Self {
        let (request_headers, response_headers) = Default::default();
        Self { weight: WHOLE, target, request_headers, response_headers }
    }

    /// Its weight, as it was written.
    pub fn percent(&self) -> f64 {
        f64::from(self.weight) / 100.0
    }
}

/// Names a set of instances, after redirects and the default subset.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TargetId {
    /// In canonical form. It names a peer if that is where they are.
    pub tenancy: Option<Tenancy>,
    /// Folded.
    pub service: String,
    /// Empty for all of its instances.
    pub subset: String,
    /// Never empty.
    pub datacenter: String,
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tenancy, service, subset, datacenter } = self;
        let of = if subset.is_empty() { "" } else { " of " };
        write!(f, "{subset}{of}{} in {datacenter}", Party::new(tenancy, service))
    }
}

/// What a resolver says of calls to one target.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resolution {
    /// Whether the service has no resolver, or an empty one.
    pub is_default: bool,
    /// If none is set, Envoy's own applies.
    pub request_timeout: Option<Duration>,
    /// How an instance is picked.
    pub load_balancer: Option<LoadBalancer>,
    /// Where calls go while the target has no healthy instance, in order.
    pub failover: Vec<TargetId>,
}

/// How to find and reach the instances of one target.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Target {
    /// Which of the service's instances count.
    pub subset: Subset,
    /// Never zero.
    pub connect_timeout: Duration,
    /// Whether instances near the caller come first.
    pub prefers_local: bool,
    /// How it is reached from another datacenter.
    pub mesh_gateway: MeshGatewayMode,
    /// The server name to send in place of the mesh's own, or empty.
    pub external_sni: String,
    /// The places outside the mesh that it stands for, if it has no instances of its own.
    pub destination: Option<Destination>,
    /// What its peer says of it, if it is imported. Compiling leaves this out, since no entry has it.
    pub provenance: Option<Provenance>,
}

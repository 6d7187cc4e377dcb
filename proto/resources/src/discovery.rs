//! Prepared queries.

mod lookup;
mod template;
#[cfg(test)]
mod tests;

use std::fmt;

use legation_proto::{
    Access, Problems, Query, Refusal, Resource, ResourceType, Resources, Scope, Subject, Tenancy, acl::Authorizer,
    limits::PREPARED_QUERY_BYTES, names::fold,
};
use prost::Message;
use uuid::Uuid;

pub use self::{
    lookup::{Resolved, Unresolved, find, resolve},
    template::check as check_template,
};
use crate::acl::Token;

messages!("discovery.v1");

/// As many places as a resolver may fail over to.
const MAX_FAILOVERS: usize = 64;

/// One place in which a query looks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stop {
    /// Folded. Empty for the query's own.
    pub datacenter: String,
    /// The read that gives the instances among which it picks there.
    pub candidates: Query,
}

impl PreparedQuery {
    /// Where it looks, in order, until it finds an instance. `others` are the other datacenters, nearest first. One
    /// that is not among them is passed over.
    pub fn stops(&self, others: &[String]) -> Vec<Stop> {
        let query = if self.mesh { Query::mesh_health(&self.service) } else { Query::health(&self.service) };
        let stop = |datacenter: &str, peer: &str| Stop {
            datacenter: fold(datacenter),
            candidates: query.clone().within(&Tenancy::of_peer(&self.service_tenancy, peer)),
        };
        let named = others.iter().take(self.failover_nearest as usize).chain(&self.failover_datacenters);
        let targets = self.failover_targets.iter().map(|target| stop(&target.datacenter, &target.peer));
        let mut stops = vec![stop("", &self.peer)];
        for next in named.map(|name| stop(name, "")).chain(targets) {
            let is_known = next.datacenter.is_empty() || others.contains(&next.datacenter);
            if is_known && !stops.contains(&next) && stops.len() <= MAX_FAILOVERS {
                stops.push(next);
            }
        }
        stops
    }

    /// Leaves only a sign of the token that it runs with, if it has one.
    pub fn hide_token(&mut self) {
        if !self.token.is_empty() {
            self.token = Token::HIDDEN.into();
        }
    }
}

impl fmt::Debug for PreparedQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { template, service, tags, .. } = self;
        let mut query = f.debug_struct("PreparedQuery");
        query.field("template", template).field("service", service).field("tags", tags).finish_non_exhaustive()
    }
}

impl ResourceType for PreparedQuery {
    const TYPE_NAME: &'static str = "discovery.v1.PreparedQuery";
    const SCOPE: Scope = Scope::Namespace;

    fn validate(&self, _: &str, problems: &mut Problems) {
        problems.name("the query's service", &self.service);
        problems.tenancy(self.service_tenancy.as_ref());
        for peer in self.failover_targets.iter().map(|target| &target.peer).chain([&self.peer]) {
            problems.tenancy_or_peer(Tenancy::of_peer(&None, peer).as_ref());
        }
        problems.require(self.failover_targets.iter().all(|it| it.datacenter.is_empty() != it.peer.is_empty()), || {
            "each of the Failover's Targets needs a Datacenter or a Peer, and not both".into()
        });
        let has_datacenters = self.failover_nearest > 0 || !self.failover_datacenters.is_empty();
        problems.require(self.failover_targets.is_empty() || !has_datacenters, || {
            "a Failover with Targets takes neither NearestN nor Datacenters".into()
        });
        problems.require(self.failover_targets.len().max(self.failover_datacenters.len()) <= MAX_FAILOVERS, || {
            format!("a query can fail over to {MAX_FAILOVERS} places at most")
        });
        problems.require(self.encoded_len() <= PREPARED_QUERY_BYTES, || {
            format!("the query is over {PREPARED_QUERY_BYTES} bytes")
        });
        // Keeping the old one would let any writer point it at another service.
        problems.require(self.token != Token::HIDDEN, || "the Token is hidden: give it again, or leave it out".into());
        if let Err(fault) = check_template(self) {
            problems.require(false, || fault);
        }
    }

    /// Rules go by the name that people know it by. One with no such name is guarded by its id being unknown, and
    /// takes what its session does or, as it would last for ever without one, a rule for the empty name.
    fn authorize(resource: &Resource, data: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        // An id is looked up before any name, so one that could pass for a name takes that name's rule.
        if access == Access::Write && Uuid::try_parse(&resource.name).is_err() {
            caller.require(Subject::Query.write().of(&resource.name).within(&resource.tenancy))?;
        }
        match (&resource.alias, data, access) {
            (Some(name), ..) => caller.require(Subject::Query.at(access).of(name).within(&resource.tenancy)),
            (None, Some(_), Access::Read) => caller.require(Subject::Acl.write()),
            (None, Some(_), _) if resource.session.is_empty() => {
                caller.require(Subject::Query.write().of("").within(&resource.tenancy))
            }
            (None, Some(_), _) => caller.require(Subject::Session.write().of_any().within(&resource.tenancy)),
            (None, None, _) => Ok(()),
        }
    }

    fn prepare(&mut self, resource: &mut Resource, _: Option<&Self>, _: &dyn Resources) -> Result<(), Refusal> {
        self.service_tenancy = Tenancy::filled(self.service_tenancy.as_ref(), resource.tenancy.as_ref());
        Ok(())
    }

    fn redact(&mut self, _: &mut Resource, caller: &Authorizer) {
        if !caller.allows(Subject::Acl.write()) {
            self.hide_token();
        }
    }
}

//! What the rest of the dataplane sees of this node.

use std::net::SocketAddr;
use std::sync::Arc;

use imbl::OrdMap;
use legation_proto::acl::Authorizer;
use legation_proto::{Access, Check, Refusal, Service};

use crate::keys;
use crate::registry::Registry;

/// The services and checks of this node at one moment. They are found by [key](crate::key).
#[derive(Clone, Debug)]
pub struct LocalState {
    pub(crate) registry: Registry,
    pub(crate) checks: OrdMap<String, Arc<Check>>,
    /// The same checks as the catalog should have them, with output that may be older.
    pub(crate) reported: OrdMap<String, Arc<Check>>,
    /// The checks that are run through a proxy.
    pub(crate) exposed: OrdMap<String, Exposure>,
}

impl LocalState {
    /// Every service, by id.
    pub fn services(&self) -> impl Iterator<Item = &Arc<Service>> {
        self.registry.services.values().map(|entry| &entry.service)
    }

    /// The service with this id.
    pub fn service(&self, id: &str) -> Option<&Arc<Service>> {
        self.registry.services.get(id).map(|entry| &entry.service)
    }

    /// The service that an Envoy or an operator names by its [qualified](crate::qualified) id.
    pub fn proxy(&self, name: &str) -> Option<&Arc<Service>> {
        let in_namespace = |(namespace, id)| self.service(&keys::in_namespace(namespace, id));
        self.service(name).or_else(|| in_namespace(name.split_once('/')?))
    }

    /// Refuses a caller who may not read a service and its checks or, for the empty id, the node's own checks.
    pub fn require_readable(&self, caller: &Authorizer, service_id: &str) -> Result<(), Refusal> {
        self.registry.require(caller, Access::Read, service_id)
    }

    /// Every check, by id.
    pub fn checks(&self) -> impl Iterator<Item = &Check> {
        self.checks.values().map(Arc::as_ref)
    }

    /// The check with this id.
    pub fn check(&self, id: &str) -> Option<&Check> {
        self.checks.get(id).map(Arc::as_ref)
    }

    /// The checks of one service, by id. The empty id gives the node's own.
    pub fn checks_of(&self, service_id: &str) -> impl Iterator<Item = &Check> + use<'_> {
        self.registry.checks_of(service_id).filter_map(|id| self.check(id))
    }

    /// The same, as the catalog should have them.
    pub(crate) fn reported_of(&self, service_id: &str) -> impl Iterator<Item = &Check> + use<'_> {
        self.registry.checks_of(service_id).filter_map(|id| self.reported.get(id)).map(Arc::as_ref)
    }
}

/// Where a check is exposed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Exposure {
    pub(crate) proxy_id: String,
    pub(crate) listener: SocketAddr,
}

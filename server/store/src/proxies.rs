//! The catalog's proxies, and the store as a change would leave it.

use std::collections::BTreeSet;

use legation_proto::{Change, Instance, Node, Outcome, Service, Tenancy};
use legation_resources::mesh::{chain::ServiceId, intentions::Intentions};

use crate::{
    Grant, Member, Store, Touched,
    draft::Draft,
    key::{Key, Space},
    ops,
};

impl Store {
    /// Every proxy, in every tenancy. It takes a look at every service.
    pub fn proxies(&self) -> impl Iterator<Item = &Service> {
        let services = self.tables.under::<Service>(Key::space(Space::Service));
        services.map(|service| &**service).filter(|it| it.is_proxy() && Tenancy::peer_in(&it.tenancy).is_none())
    }

    /// The service, and those whose chains read its entries, or would if it had any.
    pub fn chains_reading(&self, service: ServiceId) -> BTreeSet<ServiceId> {
        self.tables.chains_reading(vec![service])
    }

    /// The intentions that bear on calls to a service.
    pub fn intentions_toward(&self, service: &ServiceId) -> Intentions {
        self.tables.intentions_toward(&service.tenancy, Some(&service.name))
    }

    /// The dataplane of a service's node, if it has one.
    pub fn member_of(&self, service: &Service) -> Option<&Member> {
        self.tables.get::<Member>(&Key::of_node(Space::Member, &service.tenancy, &service.node)).map(|it| &**it)
    }

    /// A service with its node.
    pub fn instance_of(&self, service: &Service) -> Instance {
        let node = self.tables.get::<Node>(&Key::of_node(Space::Node, &service.tenancy, &service.node));
        Instance { node: node.map(|node| Node::clone(node)), service: Some(service.clone()), checks: Vec::new() }
    }

    /// Like [`Self::rehearse`], with a copy of the store that has the change unless it is refused.
    pub fn supposing(&self, change: Change, grant: &Grant, unix_millis: u64) -> (Outcome, Self) {
        let mut draft = Draft::new(self.tables.clone(), self.index + 1, unix_millis);
        let outcome = Outcome { index: self.index, ..ops::run(&mut draft, change, grant) };
        let tables = if outcome.refusals.is_empty() { draft.commit(&mut Touched::default()) } else { draft.undo() };
        (outcome, Self { tables, ..self.clone() })
    }
}

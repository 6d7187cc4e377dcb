//! What it takes to read or write a node, a service or a check.
//!
//! A write needs permission on what it replaces as well as on what it stores. Whoever may write a node may delete
//! anything on it.

use legation_proto::{Check, Node, Refusal, Service, ServiceKind, Subject, Tenancy, Verb};

use crate::{
    Grant,
    draft::Draft,
    key::{Key, Space},
};

pub(super) fn node(
    node: &Node,
    verb: Verb,
    current: Option<&Node>,
    draft: &Draft,
    grant: &Grant,
) -> Result<(), Refusal> {
    if verb == Verb::Get {
        return grant.require(Subject::Node.read().of(&node.name).within(&node.tenancy));
    }
    // A registration repeats its node, which takes no permission while that changes nothing.
    let is_repeated = |&Node { create_index, modify_index, empty_meta, .. }: &Node| {
        current == Some(&Node { create_index, modify_index, empty_meta, ..node.clone() })
    };
    if current.is_some_and(|current| verb == Verb::Ensure || verb == Verb::Set && is_repeated(current)) {
        return Ok(());
    }
    write_node(grant, &node.tenancy, &node.name)?;
    draft.renamed_by(node).map_or(Ok(()), |renamed| write_node(grant, &renamed.tenancy, &renamed.name))
}

pub(super) fn service(service: &Service, verb: Verb, current: Option<&Service>, grant: &Grant) -> Result<(), Refusal> {
    let Service { tenancy, node, .. } = service;
    let replaced = || current.map_or(Ok(()), |current| write_service(grant, tenancy, &current.name));
    match verb {
        Verb::Unspecified | Verb::Get => grant.require(Subject::Node.read().of(node).within(tenancy)),
        Verb::Delete | Verb::DeleteCas => or_the_node(replaced(), grant, tenancy, node),
        Verb::Set | Verb::Cas | Verb::Ensure => {
            write_service(grant, tenancy, &service.name)?;
            // Every proxy sends its calls for other clusters to whatever is of this kind.
            if service.kind() == ServiceKind::MeshGateway {
                grant.require(Subject::Mesh.write().within(tenancy))?;
            }
            service.mesh_destination().map_or(Ok(()), |destination| write_service(grant, tenancy, destination))?;
            replaced()
        }
    }
}

pub(super) fn check(
    check: &Check,
    verb: Verb,
    current: Option<&Check>,
    draft: &Draft,
    grant: &Grant,
) -> Result<(), Refusal> {
    let Check { tenancy, node, .. } = check;
    let write = |check: &Check| {
        if check.service_id.is_empty() {
            return write_node(grant, tenancy, node);
        }
        match draft.get::<Service>(&Key::on_node(Space::Service, tenancy, node, &check.service_id)) {
            Some(service) => write_service(grant, tenancy, &service.name),
            None => grant.require(Subject::Service.write().of_any().within(tenancy)),
        }
    };
    let replaced = || or_the_node(current.map_or(Ok(()), write), grant, tenancy, node);
    match verb {
        Verb::Unspecified | Verb::Get => grant.require(Subject::Node.read().of(node).within(tenancy)),
        Verb::Delete | Verb::DeleteCas => replaced(),
        Verb::Set | Verb::Cas | Verb::Ensure => write(check).and_then(|()| replaced()),
    }
}

impl Draft {
    /// A dataplane may take the name of one that has failed, but not that of a node that someone registered.
    pub(super) fn authorize_join(&self, node: &Node, grant: &Grant) -> Result<(), Refusal> {
        let holder = self.node(&node.tenancy, &node.name).filter(|holder| holder.id != node.id);
        if holder.is_none() || self.member(&node.tenancy, &node.name).is_some() {
            return Ok(());
        }
        write_node(grant, &node.tenancy, &node.name).map_err(|_| {
            let name = &node.name;
            Refusal::denied(format!(
                "Permission denied: the node {name:?} is in the catalog already: deregister it first"
            ))
        })
    }
}

fn write_node(grant: &Grant, tenancy: &Option<Tenancy>, name: &str) -> Result<(), Refusal> {
    grant.require(Subject::Node.write().of(name).within(tenancy))
}

fn write_service(grant: &Grant, tenancy: &Option<Tenancy>, name: &str) -> Result<(), Refusal> {
    grant.require(Subject::Service.write().of(name).within(tenancy))
}

fn or_the_node(
    first: Result<(), Refusal>,
    grant: &Grant,
    tenancy: &Option<Tenancy>,
    node: &str,
) -> Result<(), Refusal> {
    first.or_else(|refusal| write_node(grant, tenancy, node).map_err(|_| refusal))
}

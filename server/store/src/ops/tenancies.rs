//! Partitions and namespaces: what may be written into one, and what comes and goes with it.
//!
//! One is emptied in the change that deletes it, so no change of leader can leave any of it behind.

use legation_proto::{
    All, KvEntry, Node, Op, Problems, Refusal, Resource, ResourceType, Scope, Service, Session, SessionVerb, Tenancy,
    names::{DEFAULT, same},
    op::Kind,
    query,
};
use legation_resources::{
    hooks_of,
    tenancy::{Namespace, Partition, require_existing},
};

use super::verbs::Entity;
use crate::{
    Touched,
    draft::Draft,
    key::{Key, Space},
    record::Stored,
    stored::LockDelay,
    tables::{Tables, list, lists},
};

/// The uid of the default partition. A default namespace's follows from its partition's.
const DEFAULT_UID: &str = "00000000-0000-0000-0000-000000000000";

/// Leaves an operation as much of its tenancy as counts, and refuses a write into one that does not exist.
pub(super) fn place(op: &mut Op, draft: &Draft) -> Result<(), Refusal> {
    if op.tenancy_mut().is_none_or(|tenancy| tenancy.is_none()) {
        return Ok(());
    }
    let (scope, needs_tenancy) = (scope_of(op), needs_tenancy(op));
    let Some(tenancy) = op.tenancy_mut() else { return Ok(()) };
    *tenancy = scope.clip(tenancy.as_ref());
    let mut problems = Problems::default();
    problems.tenancy(tenancy.as_ref());
    problems.into_result()?;
    if needs_tenancy { require_existing(tenancy, draft) } else { Ok(()) }
}

fn scope_of(op: &Op) -> Scope {
    match &op.kind {
        Some(Kind::Node(_) | Kind::Join(_) | Kind::Leave(_) | Kind::Fire(_)) => Scope::Partition,
        Some(Kind::Check(op)) if op.verb().stores() && op.check.iter().all(|check| check.service_id.is_empty()) => {
            Scope::Partition
        }
        Some(Kind::Resource(op)) => {
            let hooks = op.resource.as_ref().and_then(|resource| hooks_of(&resource.type_name).ok());
            hooks.map_or(Scope::Namespace, |hooks| hooks.scope())
        }
        Some(Kind::Kv(_) | Kind::Service(_) | Kind::Check(_) | Kind::Session(_)) | None => Scope::Namespace,
    }
}

/// A session or a node whose tenancy has gone is simply gone too, which is what its holder expects to hear.
fn needs_tenancy(op: &Op) -> bool {
    match &op.kind {
        Some(Kind::Session(op)) => op.verb() == SessionVerb::Create,
        Some(Kind::Leave(_)) => false,
        _ => !op.is_read_only(),
    }
}

impl Tables {
    /// The tables of a new store, which hold the default partition and its default namespace.
    pub(crate) fn founded(index: u64) -> Self {
        let mut draft = Draft::new(Self::default(), index, 0);
        let data = Partition { description: "The default partition".into() };
        let partition = Resource { uid: DEFAULT_UID.into(), generation: index, ..Resource::new(DEFAULT, &data) };
        draft.furnish(&partition);
        draft.put(partition);
        draft.commit(&mut Touched::default())
    }
}

impl Draft {
    /// Follows a write of any resource. A new partition gets its default namespace.
    pub(super) fn furnish(&mut self, resource: &Resource) {
        if resource.type_name != Partition::TYPE_NAME {
            return;
        }
        let namespace = Resource {
            tenancy: inside_partition(resource),
            uid: format!("{}-{DEFAULT}", resource.uid),
            generation: self.index,
            ..Resource::new(DEFAULT, &Namespace { description: "The default namespace".into() })
        };
        if self.get::<Resource>(&namespace.key()).is_none() {
            self.put(namespace);
        }
    }

    /// Follows a delete of any resource.
    pub(super) fn evict(&mut self, resource: &Resource) {
        match resource.type_name.as_str() {
            // A default namespace goes only with its partition, which empties it.
            _ if same(&resource.name, DEFAULT) => {}
            Namespace::TYPE_NAME => self.empty_namespace(&Namespace::inside(resource)),
            Partition::TYPE_NAME => {
                let partition = inside_partition(resource);
                // The other namespaces are among the resources that have the default one's tenancy.
                self.empty_namespace(&partition);
                self.under::<Node>(Key::new(Space::Node, &partition, &[])).iter().for_each(|node| node.delete(self));
                self.remove_events_of(&partition);
            }
            _ => {}
        }
    }

    fn empty_namespace(&mut self, tenancy: &Option<Tenancy>) {
        let all = |space| Key::new(space, tenancy, &[]);
        self.under::<Resource>(all(Space::Resource)).iter().for_each(|resource| resource.delete(self));
        self.under::<KvEntry>(Key::kv(tenancy, "")).iter().for_each(|entry| self.remove(&entry.key()));
        self.under::<Session>(all(Space::Session)).iter().for_each(|session| self.end_session(session));
        self.under::<LockDelay>(all(Space::LockDelay)).iter().for_each(|delay| self.remove(&delay.key()));
        let in_partition = self.listed::<Service>(Key::query(&list::query(tenancy, query::Kind::AllInstances(All {}))));
        in_partition.iter().filter(|service| service.tenancy == *tenancy).for_each(|service| service.delete(self));
        self.forget_timeline_of(tenancy);
    }

    /// Removes the member that has this node's id in another partition, which its heartbeats would keep alive.
    pub(super) fn leave_other_partitions(&mut self, node: &Node) {
        for partition in self.under::<Resource>(Key::new(Space::Resource, &None, &[Partition::TYPE_NAME])) {
            for earlier in self.listed::<Node>(lists::node_with_id(&inside_partition(&partition), &node.id)) {
                if earlier.tenancy != node.tenancy && self.member(&earlier.tenancy, &earlier.name).is_some() {
                    earlier.delete(self);
                }
            }
        }
    }
}

fn inside_partition(partition: &Resource) -> Option<Tenancy> {
    Tenancy::canonical(Tenancy::written(&partition.name, "").as_ref())
}

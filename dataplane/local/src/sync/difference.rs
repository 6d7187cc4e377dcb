//! What the catalog needs, for its copy of this node to equal the local state.

use std::collections::BTreeMap;
use std::sync::Arc;

use legation_proto::{Change, Check, Health, LIVENESS_CHECK, Node, Op, Row, Service, Verb, limits, row};
use prost::Message;

use crate::LocalState;
use crate::registry::ServiceEntry;

/// The size past which a change takes no further service, so that a large node does not hold up the log.
const BATCH_BYTES: usize = 256 * 1024;
/// The size past which it takes nothing more at all. One more operation still fits the link.
const FULL_BYTES: usize = limits::CHANGE_BYTES / 2;

/// The catalog's rows about one node.
#[derive(Default)]
pub(crate) struct CatalogNode<'a> {
    pub(crate) node: Option<&'a Node>,
    pub(crate) services: BTreeMap<&'a str, &'a Service>,
    pub(crate) checks: BTreeMap<&'a str, &'a Check>,
}

impl<'a> FromIterator<&'a Row> for CatalogNode<'a> {
    fn from_iter<I: IntoIterator<Item = &'a Row>>(rows: I) -> Self {
        let mut catalog = Self::default();
        for row in rows {
            match &row.kind {
                Some(row::Kind::Node(node)) => catalog.node = Some(node),
                Some(row::Kind::Service(service)) => drop(catalog.services.insert(&service.id, service)),
                Some(row::Kind::Check(check)) => drop(catalog.checks.insert(&check.id, check)),
                _ => {}
            }
        }
        catalog
    }
}

/// The next change to write, or `None` if the two agree. A large difference takes several.
///
/// A service goes in one change with its checks, and after the node's, so it never looks healthier than it is.
pub(super) fn next_change(node: &Node, local: &LocalState, catalog: &CatalogNode) -> Option<Change> {
    // Whatever another holder of the name has left goes when we take the name over.
    let nothing = CatalogNode::default();
    let catalog = if catalog.node.is_some_and(|held| held.id == node.id) { catalog } else { &nothing };

    let join = (!is_member(node, catalog)).then(|| Op::join(node.clone()));
    let own = join.into_iter().chain(set_checks(local, "", catalog)).collect::<Vec<_>>();
    let services = local.registry.services.iter().map(|(id, entry)| {
        set_service(entry, catalog).into_iter().chain(set_checks(local, id, catalog)).collect::<Vec<_>>()
    });
    let removals = removals(node, local, catalog).map(|op| vec![op]);

    let (mut ops, mut bytes) = (Vec::new(), 0);
    for group in std::iter::once(own).chain(services).chain(removals) {
        if bytes >= BATCH_BYTES {
            break;
        }
        for op in group {
            if bytes < FULL_BYTES {
                bytes += op.encoded_len();
                ops.push(op);
            }
        }
    }
    (!ops.is_empty()).then(|| Change::new(ops))
}

/// The services with `enable_tag_override` whose tags are the catalog's from now on, and those tags.
pub(super) fn tags_to_adopt(
    node: &Node,
    local: &LocalState,
    catalog: &CatalogNode,
) -> Vec<(Arc<Service>, Vec<String>)> {
    if catalog.node.is_none_or(|held| held.id != node.id) {
        return Vec::new();
    }
    let overridable = local.registry.services.values().filter(|entry| entry.service.enable_tag_override);
    let adopted = overridable.filter_map(|entry| {
        let tags = &catalog.services.get(entry.service.id.as_str())?.tags;
        let agree = *tags == entry.service.tags;
        let (arrived, overridden) = (entry.tags_pending && agree, !entry.tags_pending && !agree);
        (arrived || overridden).then(|| (entry.service.clone(), tags.clone()))
    });
    adopted.collect()
}

fn is_member(node: &Node, catalog: &CatalogNode) -> bool {
    let is_alive = catalog.checks.get(LIVENESS_CHECK).is_some_and(|check| check.status() == Health::Passing);
    is_alive && catalog.node.is_some_and(|held| Node { create_index: 0, modify_index: 0, ..held.clone() } == *node)
}

fn set_service(entry: &ServiceEntry, catalog: &CatalogNode) -> Option<Op> {
    let mut wanted = Service { weights: Some(entry.service.effective_weights()), ..Service::clone(&entry.service) };
    if let Some(&held) = catalog.services.get(wanted.id.as_str()) {
        if wanted.enable_tag_override && !entry.tags_pending {
            wanted.tags.clone_from(&held.tags);
        }
        if wanted == (Service { create_index: 0, modify_index: 0, ..held.clone() }) {
            return None;
        }
    }
    Some(Op::service(Verb::Set, wanted))
}

fn set_checks<'a>(
    local: &'a LocalState,
    service_id: &str,
    catalog: &'a CatalogNode,
) -> impl Iterator<Item = Op> + use<'a> {
    let differs = |check: &&Check| catalog.checks.get(check.id.as_str()).is_none_or(|held| !same_check(check, held));
    let set = |check: &Check| Op::check(Verb::Set, Check { service_tags: Vec::new(), ..check.clone() });
    local.reported_of(service_id).filter(differs).map(set)
}

/// Leaves out what the store fills in: the indexes, and the names and tags that it copies.
fn same_check(ours: &Check, held: &Check) -> bool {
    fn owned(check: &Check) -> impl PartialEq {
        let Check { name, status, notes, output, service_id, kind, interval_nanos, timeout_nanos, definition, .. } =
            check;
        (name, status, notes, output, service_id, kind, interval_nanos, timeout_nanos, definition)
    }
    owned(ours) == owned(held)
}

/// Services go first and take their checks along, so that none is left without them for a moment.
fn removals<'a>(node: &'a Node, local: &'a LocalState, catalog: &'a CatalogNode) -> impl Iterator<Item = Op> {
    let services = catalog.services.keys().filter(|id| local.service(id).is_none());
    let services = services.map(|&id| Service { node: node.name.clone(), id: id.into(), ..Service::default() });
    let owner_stays = |check: &Check| check.service_id.is_empty() || local.service(&check.service_id).is_some();
    let checks = catalog
        .checks
        .iter()
        .filter(move |(id, check)| **id != LIVENESS_CHECK && local.check(id).is_none() && owner_stays(check));
    let checks = checks.map(|(&id, _)| Check { node: node.name.clone(), id: id.into(), ..Check::default() });
    services.map(|service| Op::service(Verb::Delete, service)).chain(checks.map(|check| Op::check(Verb::Delete, check)))
}

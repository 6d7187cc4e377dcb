//! Which lists each record is in. A query that shows stored values as they are needs only its line here.

use std::net::IpAddr;

use legation_proto::{
    All, Check, InstancesQuery, Query, Resource, ResourceQuery, ResourceType, Scope, Service, ServiceKind, Session,
    Tenancy, names::fold, query::Kind,
};
use legation_resources::{hooks_of, mesh::ServiceIntentions};

use super::{
    chains, gateways,
    list::{List, query},
    upstreams, virtual_ips,
};
use crate::{
    key::{Key, Space},
    record::Record,
};

/// No DNS name has more labels.
const MAX_SUFFIXES: usize = 127;

pub(super) fn of(record: Option<&Record>) -> Vec<List> {
    match record {
        Some(Record::Node(node)) => {
            let with_id = (!node.id.is_empty()).then(|| Kind::NodeWithId(node.id.clone()));
            let kinds =
                [Kind::Nodes(All {}), Kind::NodeContents(node.name.clone()), Kind::NodeServices(node.name.clone())];
            let suffixes = node.name.match_indices('.').take(MAX_SUFFIXES).map(|(dot, _)| &node.name[dot + 1..]);
            let under = suffixes.map(|suffix| List::Presence(query(&node.tenancy, Kind::NodeSuffix(suffix.into()))));
            answers(&node.tenancy, kinds.into_iter().chain(with_id).chain(at(&node.address))).chain(under).collect()
        }
        Some(Record::Service(service)) => {
            let kinds = [Kind::NodeContents(service.node.clone()), Kind::NodeServices(service.node.clone())];
            let instances = showing_node(service).map(List::Answer);
            answers(&service.tenancy, kinds.into_iter().chain(at(&service.address))).chain(instances).collect()
        }
        Some(Record::Check(check)) => of_check(check),
        Some(Record::Session(session)) => of_session(session),
        Some(Record::Resource(resource)) => of_resource(resource),
        Some(Record::Member(member)) => answers(&member.tenancy, [Kind::Members(All {})]).collect(),
        Some(Record::Event(event)) => answers(&event.tenancy, [Kind::Events(All {})]).collect(),
        Some(Record::Transition(transition)) => answers(&transition.tenancy, [Kind::Timeline(All {})]).collect(),
        Some(Record::VirtualIp(ip)) => {
            let holder = List::Internal(virtual_ips::holder_of(&ip.address));
            let is_imported = Tenancy::peer_in(&ip.tenancy).is_some();
            let all = List::Answer(query(&Tenancy::partition_in(&ip.tenancy), Kind::MeshServices(is_imported)));
            answers(&ip.tenancy, [Kind::VirtualIp(ip.service.clone())]).chain([holder, all]).collect()
        }
        Some(Record::GatewayService(link)) => vec![
            List::Answer(query(&link.gateway_tenancy, Kind::GatewayServices(link.gateway.clone()))),
            List::Internal(gateways::fronting(&link.tenancy, &link.service)),
        ],
        Some(Record::Authority(_)) => answers(&None, [Kind::CaRoots(All {})]).collect(),
        Some(Record::KvEntry(entry)) if !entry.session.is_empty() => {
            vec![List::Internal(held_by(&entry.tenancy, &entry.session))]
        }
        Some(Record::KvEntry(_) | Record::Renewal(_) | Record::LockDelay(_) | Record::VirtualIpCounter(_)) | None => {
            Vec::new()
        }
    }
}

/// An address is free text, in which one IP address has several spellings.
fn at(address: &str) -> Option<Kind> {
    Query::at_address(address.trim_matches(['[', ']']).parse::<IpAddr>().ok()?).kind
}

fn of_check(check: &Check) -> Vec<List> {
    let kinds = [
        Kind::AllChecks(All {}),
        Kind::ChecksWithStatus(check.status),
        Kind::ChecksWithNodes(All {}),
        Kind::NodeContents(check.node.clone()),
        Kind::NodeChecks(check.node.clone()),
    ];
    let of_service = (!check.service_id.is_empty()).then(|| Kind::ServiceChecks(check.service_name.clone()));
    let siblings = List::Internal(checks_of(&check.tenancy, &check.node, &check.service_id));
    answers(&check.tenancy, kinds.into_iter().chain(of_service)).chain([siblings]).collect()
}

fn of_session(session: &Session) -> Vec<List> {
    let kinds = [Kind::Sessions(All {}), Kind::Session(session.id.clone()), Kind::NodeSessions(session.node.clone())];
    let on_checks =
        session.checks().map(|(tenancy, check)| List::Internal(sessions_on(&tenancy, &session.node, check)));
    answers(&session.tenancy, kinds).chain(on_checks).collect()
}

fn of_resource(resource: &Resource) -> Vec<List> {
    let Resource { tenancy, type_name, name, alias, session, expires_unix_millis, owner, .. } = resource;
    let names = || [name].into_iter().chain(alias);
    let named = |name: &String| Kind::Resource(ResourceQuery { type_name: type_name.clone(), name: name.clone() });
    let kinds = names().filter(|name| !name.is_empty()).map(named).chain([Kind::Resources(type_name.clone())]);
    let owned = owner.iter().map(|owner| List::Answer(query(&None, Kind::OwnedBy(owner.uid.clone()))));
    let intentions = (type_name == ServiceIntentions::TYPE_NAME).then(|| List::Answer(Query::intentions()));
    let references = hooks_of(type_name).map(|hooks| hooks.references(resource)).unwrap_or_default();
    let terms = hooks_of(type_name).map(|hooks| hooks.terms(resource)).unwrap_or_default();
    let is_replicated = hooks_of(type_name).is_ok_and(|hooks| hooks.is_replicated(resource));
    let replicated = is_replicated.then(|| List::Answer(Query::new(Kind::Replicated(All {}))));
    let internal = names()
        .map(|name| known_as(tenancy, type_name, name))
        .chain(references.iter().map(|to| following(&to.tenancy, to.type_name, &to.name)))
        .chain(terms.iter().map(|term| with_term(tenancy, type_name, term)))
        .chain(upstreams::lists_of(resource))
        .chain(gateways::lists_of(resource))
        .chain((!session.is_empty()).then(|| held_by(tenancy, session)))
        .chain((*expires_unix_millis > 0).then(|| expiring_at(*expires_unix_millis)));
    answers(tenancy, kinds)
        .chain(owned)
        .chain(intentions)
        .chain(replicated)
        .chain(internal.map(List::Internal))
        .chain(chains::lists_of(resource))
        .collect()
}

fn answers(tenancy: &Option<Tenancy>, kinds: impl IntoIterator<Item = Kind>) -> impl Iterator<Item = List> {
    kinds.into_iter().map(|kind| List::Answer(query(tenancy, kind)))
}

/// The queries that show a service with its node.
pub(crate) fn showing_node(service: &Service) -> impl Iterator<Item = Query> {
    let all = query(&service.tenancy, Kind::AllInstances(All {}));
    instances(service, false).chain(showing_checks(service)).chain([all])
}

/// The queries that show a service with its checks and its node's.
pub(crate) fn showing_checks(service: &Service) -> impl Iterator<Item = Query> {
    let is_mesh_gateway = service.kind() == ServiceKind::MeshGateway;
    instances(service, true).chain(is_mesh_gateway.then(|| Query::mesh_gateways().within(&service.tenancy)))
}

fn instances(service: &Service, with_checks: bool) -> impl Iterator<Item = Query> {
    let names = [(Some(service.name.as_str()), false), (service.mesh_destination(), true)];
    names.into_iter().filter_map(move |(name, mesh)| {
        Some(query(&service.tenancy, Kind::Instances(InstancesQuery { service: name?.into(), mesh, with_checks })))
    })
}

/// The list of the node with this id.
pub(crate) fn node_with_id(tenancy: &Option<Tenancy>, id: &str) -> Key {
    Key::query(&query(tenancy, Kind::NodeWithId(id.into())))
}

/// The list of a node's sessions, in every namespace.
pub(crate) fn sessions_of(tenancy: &Option<Tenancy>, node: &str) -> Key {
    Key::query(&query(tenancy, Kind::NodeSessions(node.into())))
}

/// The list of one service's checks or, for an empty id, those of the whole node.
pub(crate) fn checks_of(tenancy: &Option<Tenancy>, node: &str, service_id: &str) -> Key {
    let scope = if service_id.is_empty() { Scope::Partition } else { Scope::Namespace };
    Key::on_node(Space::ChecksOf, &scope.clip(tenancy.as_ref()), node, service_id)
}

/// The list of the sessions that end with a check.
pub(crate) fn sessions_on(tenancy: &Option<Tenancy>, node: &str, check_id: &str) -> Key {
    Key::on_node(Space::SessionsOn, tenancy, node, check_id)
}

/// The list of the resource that has this name or alias.
pub(crate) fn known_as(tenancy: &Option<Tenancy>, type_name: &str, name: &str) -> Key {
    Key::new(Space::KnownAs, tenancy, &[type_name, &fold(name)])
}

/// The list of the KV entries that a session has locked, and the resources that end with it.
pub(crate) fn held_by(tenancy: &Option<Tenancy>, session: &str) -> Key {
    Key::new(Space::HeldBy, tenancy, &[session])
}

/// The list of the resources that their type indexes under this word.
pub(crate) fn with_term(tenancy: &Option<Tenancy>, type_name: &str, term: &str) -> Key {
    Key::new(Space::Term, tenancy, &[type_name, term])
}

/// The list of the resources whose owner has this uid.
pub(crate) fn owned_by(uid: &str) -> Key {
    Key::query(&query(&None, Kind::OwnedBy(uid.into())))
}

/// The list of the resources that refer to one.
pub(crate) fn following(tenancy: &Option<Tenancy>, type_name: &str, name: &str) -> Key {
    Key::new(Space::Following, tenancy, &[type_name, &fold(name)])
}

/// The list of the resources that expire at this time. These keys sort by time.
pub(crate) fn expiring_at(unix_millis: u64) -> Key {
    Key::new(Space::Expiring, &None, &[&format!("{unix_millis:016x}")])
}

//! Each datacenter's federation state, which its leader keeps in the primary.

use std::time::Duration;

use legation_proto::{
    Bearer, Change, Check, Instance, OVERALL_CHECK, Op, Query, Refusal, RequestId, Resource, ResourceType, Service,
    Verb, WanMember, Write, call, reply,
};
use legation_resources::{federation::FederationState, mesh::defaults::stored};
use legation_store::Store;
use tokio::time::sleep;

use crate::{
    caller::{Caller, unknown},
    calls,
    server::Server,
};

pub(super) const TYPE_NAME: &str = FederationState::TYPE_NAME;
const REVIEW_INTERVAL: Duration = Duration::from_millis(250);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

pub(super) fn of(store: &Store, datacenter: &str) -> Option<FederationState> {
    stored(store, &None, datacenter)
}

pub(super) fn all(store: &Store) -> impl Iterator<Item = (String, FederationState)> {
    store.resources_under(TYPE_NAME, &None, "").filter_map(|state| Some((state.name.clone(), state.data_as()?)))
}

pub(super) fn own_servers(server: &Server) -> Vec<WanMember> {
    let datacenter = server.published.read(|store| store.ca().map(|(roots, _)| roots.datacenter.clone()));
    let datacenter = server.federation.as_ref().map(|it| it.own.datacenter.clone()).or(datacenter).unwrap_or_default();
    let servers = server.consensus.status().borrow().server_list().servers.into_iter();
    let member = |legation_proto::Server { id, name, address, build, .. }| WanMember {
        id,
        name,
        address,
        build,
        datacenter: datacenter.clone(),
        ..WanMember::default()
    };
    servers.map(member).collect()
}

pub(super) fn is_alive(server: &Server, member: &WanMember) -> bool {
    server.consensus.status().borrow().servers.iter().any(|it| it.alive && it.id.to_string() == member.id)
}

/// A datacenter that stands alone has a state too once it has a gateway, by which its partitions find each other's.
pub(crate) async fn publish_forever(server: &Server) {
    let keep = async || {
        let mut complaint = None;
        loop {
            let fault = publish(server).await.err();
            if let Some(refusal) = fault.as_ref().filter(|_| complaint.is_none()) {
                tracing::warn!("cannot publish this datacenter's servers and mesh gateways; still trying: {refusal}");
            }
            complaint = fault;
            sleep(if complaint.is_some() { PAUSE_AFTER_FAILURE } else { REVIEW_INTERVAL }).await;
        }
    };
    server.whenever_leading(keep).await;
}

async fn publish(server: &Server) -> Result<(), Refusal> {
    let store = server.store();
    // A secondary takes the primary's state as the sign that it has all the rest, so that comes after the first tokens.
    let Some((roots, _)) = store.ca().filter(|_| *server.settled.borrow()) else { return Ok(()) };
    let (current, mesh_gateways) = (of(&store, &roots.datacenter), gateways(&store));
    if current.is_none() && mesh_gateways.is_empty() && server.federation.is_none() {
        return Ok(());
    }
    let updated_unix_millis = current.as_ref().map_or(0, |current| current.updated_unix_millis);
    let state = FederationState { servers: own_servers(server), mesh_gateways, updated_unix_millis };
    if current.as_ref() == Some(&state) {
        return Ok(());
    }
    let change = Change::new([Op::resource(Verb::Set, Resource::new(&roots.datacenter, &state))]);
    let write =
        Write { request: Some(RequestId { boot: rand::random(), sequence: 1, floor: 1 }), change: Some(change) };
    let caller = Caller::server(format!("the leader of {}", roots.datacenter));
    match calls::answer_for(server, &caller, Bearer::server(), call::Kind::Write(write)).await? {
        reply::Kind::Outcome(outcome) => outcome.accepted().map(drop),
        _ => Err(unknown()),
    }
}

/// With no more of each than its callers need, so that a check's output is no change.
fn gateways(store: &Store) -> Vec<Instance> {
    let all = store.partitions().flat_map(|partition| store.values(&Query::mesh_gateways().within(&partition)));
    let summary = |gateway: Instance| Instance {
        checks: vec![Check { id: OVERALL_CHECK.into(), status: gateway.health().into(), ..Check::default() }],
        node: gateway.node,
        service: gateway.service.map(|service| Service { proxy: None, ..service }),
    };
    all.map(summary).collect()
}

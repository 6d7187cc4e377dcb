//! Calls that another datacenter answers: those that name it and, in a secondary, changes to what the primary keeps.

use std::time::Duration;

use legation_proto::{
    All, Bearer, Call, Change, ForwardedCall, Op, Outcome, Refusal, RefusalCode, Resource, ResourceOp, Resources, Verb,
    call,
    keyring_request::Kind::{RevokeJoinToken, RotateJoinToken},
    op, reply, row,
};
use legation_resources::hooks_of;
use legation_store::Store;
use tokio::time::timeout;

use super::{Federation, replication::version_of};
use crate::{
    caller::{Caller, unknown},
    server::Server,
};

/// How long a write waits for its own copy to arrive, so that its writer reads it here next.
const COPY_WAIT: Duration = Duration::from_secs(1);

/// The datacenter that must answer a call, unless that is this one.
pub(crate) fn destination(server: &Server, bearer: &Bearer, call: &call::Kind) -> Option<String> {
    if !bearer.datacenter.is_empty() {
        return Some(bearer.datacenter.clone());
    }
    let primary = server.secondary()?.primary();
    let is_the_primarys = match call {
        call::Kind::Ca(request) => request.change.is_some(),
        call::Kind::Logout(_) => !server.published.read(|store| store.is_local_token(bearer)),
        call::Kind::Keyring(request) => matches!(request.kind, Some(RotateJoinToken(_) | RevokeJoinToken(_))),
        call::Kind::Write(write) => {
            let mut ops = write.change.iter().flat_map(|change| &change.ops);
            server.published.read(|store| ops.any(|op| !op.is_read_only() && is_of_primary(op, store)))
        }
        _ => false,
    };
    is_the_primarys.then(|| primary.into())
}

pub(crate) async fn forward(
    server: &Server,
    datacenter: &str,
    caller: &Caller,
    bearer: Bearer,
    kind: call::Kind,
) -> Result<reply::Kind, Refusal> {
    let is_known = |federation: &&Federation| federation.datacenters.borrow().iter().any(|known| known == datacenter);
    let federation = server.federation.as_ref().filter(is_known).ok_or_else(|| Refusal::no_path_to(datacenter))?;
    let (store, is_named) = (server.store(), !bearer.datacenter.is_empty());
    // Only a token that every datacenter knows counts in another.
    let token_digest = if store.is_local_token(&bearer) { Default::default() } else { bearer.token_digest };
    let bearer = Some(Bearer { token_digest, server: bearer.server, ..Bearer::default() });
    let send = async |kind| {
        let call = Some(Call { kind: Some(kind), ..Call::default() });
        let call = ForwardedCall { node: caller.node.clone(), node_id: caller.id.to_string(), bearer, call };
        match federation.call(&store, datacenter, |mut client| async move { client.forward(call).await }).await?.kind {
            Some(reply::Kind::Refusal(refusal)) => Err(refusal),
            reply => reply.ok_or_else(unknown),
        }
    };
    match kind {
        call::Kind::CatchUp(_) => federation.catch_up(datacenter).await.map(|()| reply::Kind::CaughtUp(All {})),
        call::Kind::Write(write) if write.change.iter().flat_map(|change| &change.ops).any(is_of_membership) => {
            Err(Refusal::invalid("a node joins and leaves only its own datacenter"))
        }
        call::Kind::Write(mut write) if !is_named => {
            let (asked, store) = (write.change.take().unwrap_or_default(), server.current_store().await?);
            write.change = match for_primary(&asked, &store) {
                Ok(change) => Some(change),
                Err(refusal) => return Ok(reply::Kind::Outcome(refusal.into())),
            };
            let reply::Kind::Outcome(outcome) = send(call::Kind::Write(write)).await? else { return Err(unknown()) };
            Ok(reply::Kind::Outcome(as_seen_here(server, &asked, outcome).await))
        }
        kind => send(kind).await,
    }
}

fn is_of_membership(op: &Op) -> bool {
    matches!(op.kind, Some(op::Kind::Join(_) | op::Kind::Leave(_)))
}

fn resource_op(op: &Op) -> Option<(&ResourceOp, &Resource)> {
    let Some(op::Kind::Resource(op)) = &op.kind else { return None };
    Some((op, op.resource.as_ref()?))
}

fn copy_of<'a>(resource: &Resource, store: &'a Store) -> Option<&'a Resource> {
    let tenancy = hooks_of(&resource.type_name).ok()?.scope().clip(resource.tenancy.as_ref());
    store.find(&resource.type_name, &tenancy, &resource.name)
}

/// Each datacenter's controllers keep a status of their own.
fn is_of_primary(op: &Op, store: &Store) -> bool {
    resource_op(op).filter(|(op, _)| op.status_key.is_empty()).is_some_and(|(_, resource)| {
        hooks_of(&resource.type_name)
            .is_ok_and(|hooks| hooks.is_replicated(copy_of(resource, store).unwrap_or(resource)))
    })
}

/// The change, with the primary's version in place of each that its writer read here.
fn for_primary(change: &Change, store: &Store) -> Result<Change, Refusal> {
    let mut change = Change { with_results: true, ..change.clone() };
    for (op_index, op) in (0..).zip(&mut change.ops) {
        let is_its = is_of_primary(op, store);
        let (true, Some(op::Kind::Resource(op))) = (is_its, &mut op.kind) else {
            let mixed = "a change cannot mix what the primary datacenter keeps with what this one does";
            return Err(Refusal { op_index, ..Refusal::invalid(mixed) });
        };
        let is_conditional = matches!(op.verb(), Verb::Cas | Verb::DeleteCas);
        let Some(resource) = op.resource.as_mut().filter(|it| is_conditional && it.modify_index != 0) else { continue };
        let was_read = |copy: &&Resource| (version_of(copy)..=copy.modify_index).contains(&resource.modify_index);
        // No version is so high, so the primary refuses it, once it has asked about the writer's permissions.
        resource.modify_index = copy_of(resource, store).filter(was_read).map_or(u64::MAX, |copy| copy.origin_index);
    }
    Ok(change)
}

/// The primary's outcome with this datacenter's indexes, once the copies have arrived.
async fn as_seen_here(server: &Server, asked: &Change, mut outcome: Outcome) -> Outcome {
    for conflict in outcome.refusals.iter_mut().filter(|refusal| refusal.code() == RefusalCode::Conflict) {
        conflict.message = conflict.message.replace(&u64::MAX.to_string(), "the one that was read here");
    }
    let mut changes = server.published.changes.subscribe();
    let arrival = async {
        while outcome.refusals.is_empty()
            && !has_arrived(asked, &outcome, &server.store())
            && changes.changed().await.is_ok()
        {}
    };
    let _ = timeout(COPY_WAIT, arrival).await;
    let store = server.store();
    outcome.index = store.position().index;
    outcome.results.retain(|_| asked.with_results);
    for row in &mut outcome.results {
        let Some(row::Kind::Resource(result)) = &mut row.kind else { continue };
        if let Some(copy) = copy_of(result, &store).filter(|copy| copy.origin_index == version_of(result)) {
            (result.create_index, result.modify_index, result.generation) =
                (copy.create_index, copy.modify_index, copy.generation);
        }
    }
    outcome
}

fn has_arrived(asked: &Change, outcome: &Outcome, store: &Store) -> bool {
    let mut written = outcome.results.iter().filter_map(<Resource as legation_proto::RowType>::in_row);
    let mut deleted =
        asked.ops.iter().filter_map(resource_op).filter(|(op, _)| matches!(op.verb(), Verb::Delete | Verb::DeleteCas));
    written.all(|result| copy_of(result, store).is_some_and(|copy| copy.origin_index >= version_of(result)))
        && deleted.all(|(_, gone)| copy_of(gone, store).is_none_or(|copy| copy.origin_index >= outcome.index))
}

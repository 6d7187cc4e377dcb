//! Changing the CA, for an operator or as the leader's own duty.

use std::time::Duration;

use legation_proto::{
    Authority, CaChange, CaConfiguration, CaRequest, Command, Delegation, DelegationRequest, Initialize, Refusal,
    RefusalCode, RequestId, SetCa, command::Kind,
};
use tokio::time::sleep;

use super::{active, authority, delegation, off_thread, rotation, settings};
use crate::{
    federation::Federation,
    server::Server,
    stamps::{command, new_epoch, unix_seconds},
};

const REVIEW_INTERVAL: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);
/// How often a change is worked out, if others keep coming in between.
const ATTEMPTS: u64 = 8;

/// Makes the request's change, if it has one, and gives the configuration.
pub(crate) async fn answer(server: &Server, request: CaRequest) -> Result<CaConfiguration, Refusal> {
    if let Some(change) = request.change {
        make(server, *change).await?;
    }
    let authority = authority(&server.current_store().await?)?;
    let Authority { create_index, modify_index, .. } = authority;
    Ok(CaConfiguration { settings: Some(settings::in_force(&authority)), create_index, modify_index })
}

async fn make(server: &Server, change: CaChange) -> Result<(), Refusal> {
    for attempt in 0..ATTEMPTS {
        match try_to_make(server, change.clone(), attempt).await {
            Err(refusal) if refusal.code() == RefusalCode::Conflict && change.cas.is_none() => {}
            result => return result,
        }
    }
    Err(Refusal::new(RefusalCode::Busy, "other changes to the CA keep coming in between"))
}

/// The store remembers each attempt's outcome by the change's id, so a change that is sent again after a failover
/// gets the same outcomes, and rotates nothing twice. That is why even a `cas` that must fail is left to the store.
async fn try_to_make(server: &Server, change: CaChange, attempt: u64) -> Result<(), Refusal> {
    let current = authority(&server.current_store().await?)?;
    let request = RequestId { boot: change.id, sequence: attempt, floor: 0 };
    let cas = change.cas.unwrap_or(current.modify_index);
    let before = current.clone();
    let next = off_thread(move || rotation::change(&before, &change, unix_seconds())).await?;
    if next == current && cas == current.modify_index {
        return Ok(());
    }
    server.commit(Command { request: Some(request), ..command(set(&current, next, cas)?) }).await?.accepted()?;
    log_change(server, &current);
    Ok(())
}

/// Does the CA's upkeep whenever this server leads.
pub(crate) async fn keep_forever(server: &Server) {
    loop {
        sleep(REVIEW_INTERVAL).await;
        let is_leader = server.consensus.status().borrow().is_leader;
        if is_leader
            && let Err(error) = keep(server).await
            && error.code() != RefusalCode::Conflict
        {
            tracing::warn!(%error, "the upkeep of the mesh's CA has failed");
            sleep(PAUSE_AFTER_FAILURE).await;
        }
    }
}

/// Answers a secondary datacenter.
pub(crate) async fn delegate(server: &Server, request: DelegationRequest) -> Result<Delegation, Refusal> {
    let current = authority(&server.current_store().await?)?;
    off_thread(move || delegation::grant(&current, &request, unix_seconds())).await
}

/// What a secondary datacenter is founded with.
pub(crate) async fn found_secondary(
    server: &Server,
    federation: &Federation,
    datacenter: &str,
) -> Result<Initialize, Refusal> {
    let (key, csr) = delegation::request()?;
    let primary = federation.delegate(server, csr).await?;
    let first = delegation::follow(&Authority::default(), datacenter, primary, Some(&key), unix_seconds())?;
    let default_leaf_seconds = settings::in_force(&first).leaf_seconds;
    Ok(Initialize {
        epoch: new_epoch(),
        roots: first.roots,
        root_key: first.key,
        default_leaf_seconds,
        delegation_pem: first.delegation_pem,
    })
}

async fn follow_primary(server: &Server, federation: &Federation) -> Result<(), Refusal> {
    let store = server.store();
    let (Some(current), Some((roots, _))) = (store.authority(), store.ca()) else { return Ok(()) };
    let (mut primary, mut key) = match federation.delegate(server, Vec::new()).await {
        // Its mirror logs that, and the intermediate's expiry has its own warning.
        Err(refusal) if refusal.code() == RefusalCode::Unavailable => return Ok(()),
        primary => (primary?, None),
    };
    delegation::require_same_mesh(&store, &primary)?;
    if delegation::needs_signing(current, &primary, unix_seconds())? {
        let (new_key, csr) = delegation::request()?;
        (primary, key) = (federation.delegate(server, csr).await?, Some(new_key));
    }
    let next = delegation::follow(current, &roots.datacenter, primary, key.as_ref(), unix_seconds())?;
    if next != *current {
        server.commit_as_leader(set(current, next, current.modify_index)?).await?;
        log_change(server, current);
    }
    Ok(())
}

async fn keep(server: &Server) -> Result<(), Refusal> {
    if let Some(federation) = server.secondary() {
        return Box::pin(follow_primary(server, federation)).await;
    }
    let (store, leaf_seconds) = (server.store(), server.leaf_ttl.as_secs());
    let due = store.authority().filter(|current| rotation::needs_upkeep(current, leaf_seconds, unix_seconds()));
    let Some(current) = due else { return Ok(()) };
    let before = current.clone();
    let next = off_thread(move || rotation::upkeep(&before, leaf_seconds, unix_seconds())).await?;
    server.commit_as_leader(set(current, next, current.modify_index)?).await?;
    log_change(server, current);
    Ok(())
}

/// Reads the clock anew, since leaves went on being signed while a key was made.
fn set(current: &Authority, mut next: Authority, cas: u64) -> Result<Kind, Refusal> {
    rotation::account_for_leaves(current, &mut next, unix_seconds())?;
    Ok(Kind::SetCa(SetCa { authority: Some(next), cas }.into()))
}

fn log_change(server: &Server, before: &Authority) {
    let store = server.store();
    if let (Ok((_, earlier)), Some((roots, _))) = (active(before), store.ca()) {
        tracing::info!(active_root = roots.active_root_id, before = earlier.id, "the mesh's CA has changed");
    }
}

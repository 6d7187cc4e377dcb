//! A secondary's leader copies what the primary keeps, from its mirror of the primary into its own log.

use std::{collections::BTreeSet, time::Duration};

use bytes::Bytes;
use imbl::ordmap::DiffItem;
use legation_proto::{
    All, Query, Refusal, Replicate, ReplicationStatus, Resource, Row, RowType, command::Kind,
    federation_client::FederationClient, limits::CHANGE_BYTES, query,
};
use legation_resources::hooks_of;
use legation_store::Store;
use prost::Message;
use tokio::time::{sleep, timeout};

use super::{Federation, state};
use crate::{batches::Batches, feed::Rows, server::Server, stamps::unix_millis};

/// How often the status is brought up to date while nothing changes, and a failure is tried again.
const REVIEW_INTERVAL: Duration = Duration::from_secs(1);

pub(super) async fn run_forever(server: &Server) {
    if let Some(federation) = server.secondary() {
        server.whenever_leading(|| copy_forever(server, federation)).await;
    }
}

/// How this datacenter keeps up, as its leader knows it.
pub(crate) async fn replication(server: &Server) -> Result<ReplicationStatus, Refusal> {
    let Some(federation) = server.secondary() else { return Ok(ReplicationStatus::default()) };
    if server.consensus.status().borrow().is_leader {
        return Ok(federation.replication.lock().clone());
    }
    let leader = server.consensus.leader_channel().ok_or_else(|| Refusal::unavailable("the cluster has no leader"))?;
    Ok(FederationClient::new(leader).replication(All {}).await?.into_inner())
}

/// The index of the last write that was not of its status.
pub(super) fn version_of(resource: &Resource) -> u64 {
    if resource.written_index > 0 { resource.written_index } else { resource.modify_index }
}

fn everything() -> Query {
    Query::new(query::Kind::Replicated(All {}))
}

/// Ends the mirror's interest in the primary's resources when it is dropped.
struct Pin<'a>(&'a Server, &'a str);

impl Drop for Pin<'_> {
    fn drop(&mut self) {
        self.0.hub.feed(|feed| feed.unpin(self.1, &everything()));
    }
}

async fn copy_forever(server: &Server, federation: &Federation) {
    let (primary, mut mirrored) = (federation.primary(), federation.mirrored.subscribe());
    let _pin = Pin(server, primary);
    // The rows that the store is known to match, and both datacenters' epochs then.
    let mut copied: Option<(Rows, [u64; 2])> = None;
    loop {
        let pinned = || server.hub.feed(|feed| feed.pinned(primary, &everything()));
        // The server that answers first may be behind the one that an earlier leader copied from.
        let confirmed =
            if copied.is_none() && pinned().is_some() { Some(federation.catch_up(primary).await) } else { None };
        let (answer, store) = (pinned(), server.store());
        let epochs = [answer.as_ref().map_or(0, |(_, position)| position.epoch), store.position().epoch];
        let earlier = copied.take().filter(|(_, then)| *then == epochs).map(|(rows, _)| rows);
        let outcome = match (answer.filter(|_| store.is_initialized()), confirmed) {
            (_, Some(Err(refusal))) => Err(refusal),
            (Some(_), None) if earlier.is_none() => continue,
            (Some((rows, position)), _) => {
                let outcome = copy(server, federation, &rows, earlier.as_ref()).await;
                copied = outcome.is_ok().then_some((rows, epochs));
                outcome.map(|()| position.index)
            }
            (None, _) => Ok(0),
        };
        let has_failed = outcome.is_err();
        note(federation, federation.fault_of(primary).map_or(outcome, Err));
        if has_failed {
            sleep(REVIEW_INTERVAL).await;
        }
        let _ = timeout(REVIEW_INTERVAL, mirrored.changed()).await;
    }
}

fn note(federation: &Federation, outcome: Result<u64, Refusal>) {
    let mut status = federation.replication.lock();
    let was_running = std::mem::replace(&mut status.running, outcome.as_ref().is_ok_and(|index| *index > 0));
    status.primary_datacenter = federation.primary().into();
    match outcome {
        Ok(0) => {}
        Ok(index) => (status.index, status.last_success_unix_millis) = (index, unix_millis()),
        Err(refusal) => {
            if was_running || status.last_error.is_empty() {
                tracing::warn!("cannot copy from the primary datacenter: {refusal}");
            }
            (status.last_error, status.last_error_unix_millis) = (refusal.message, unix_millis());
        }
    }
}

/// Makes the store match `rows`. If it matches `earlier`, only the difference is looked at.
async fn copy(server: &Server, federation: &Federation, rows: &Rows, earlier: Option<&Rows>) -> Result<(), Refusal> {
    let keys: BTreeSet<Bytes> = match earlier {
        Some(earlier) => earlier
            .diff(rows)
            .map(|(DiffItem::Add(key, _) | DiffItem::Remove(key, _) | DiffItem::Update { new: (key, _), .. })| {
                key.clone()
            })
            .collect(),
        None => server.store().rows(&everything()).map(|(key, _)| key).chain(rows.keys().cloned()).collect(),
    };
    let batches = plan(&keys, rows, &server.store(), unix_millis())?;
    if batches.iter().any(|batch| !batch.gone.is_empty()) && earlier.is_none() {
        // A primary that was founded anew would otherwise take all this datacenter's tokens and entries with it.
        crate::ca::require_same_mesh(&server.store(), &federation.delegate(server, Vec::new()).await?)?;
    }
    for batch in batches {
        server.commit_as_leader(Kind::Replicate(batch)).await?;
    }
    Ok(())
}

/// What it takes for the store to match `rows` at these keys, in pieces that fit the log.
fn plan(keys: &BTreeSet<Bytes>, rows: &Rows, store: &Store, now: u64) -> Result<Vec<Replicate>, Refusal> {
    let (mut gone, mut copies) = (Vec::new(), Vec::new());
    for key in keys {
        let row = rows.get(key).and_then(|row| Row::decode(row.clone()).ok());
        let original =
            row.as_ref().and_then(Resource::in_row).filter(|it| !(1..=now).contains(&it.expires_unix_millis));
        match (original, store.resource_at(key)) {
            (Some(it), Some(copy))
                if (version_of(it), &it.uid, &it.data) == (copy.origin_index, &copy.uid, &copy.data) => {}
            (Some(it), _) => {
                hooks_of(&it.type_name)
                    .map_err(|unknown| Refusal::invalid(format!("{unknown}: upgrade these servers")))?;
                copies.push(Resource { origin_index: version_of(it), session: String::new(), ..it.clone() });
            }
            (None, copy) => gone.extend(copy.map(|copy| copy.id())),
        }
    }
    // The primary's state is the sign that a new secondary has all the rest.
    copies.sort_by_key(|copy| copy.type_name == state::TYPE_NAME);
    let mut batches = Batches::<Replicate>::of(CHANGE_BYTES);
    gone.into_iter().for_each(|id| batches.with_room_for(&id).gone.push(id));
    copies.into_iter().for_each(|copy| batches.with_room_for(&copy).copies.push(copy));
    Ok(batches.into_list())
}

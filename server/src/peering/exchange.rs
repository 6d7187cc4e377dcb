//! The stream between two leaders. Once it is open, both ends do the same.

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use legation_proto::{Exports, Refusal, RefusalCode, ResourceId, peering_client::PeeringClient};
use legation_resources::peering::{Peering, PeeringState};
use tokio::{
    sync::mpsc,
    task::spawn_blocking,
    time::{sleep, timeout},
};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::Streaming;

use super::{PATIENCE, amend, exporter::Exporter, find, importer::Importer, route_here, token};
use crate::server::Server;

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// The least time between two looks at the store. A lone change goes at once, and those that follow it go together.
const PACE: Duration = Duration::from_millis(10);
/// After a look, rest this many times as long as it took, so that large exports in flux cost a bounded share of a core.
const REST_FACTOR: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How long the news of a deletion is given to arrive.
const FAREWELL: Duration = Duration::from_secs(2);

/// Keeps a stream open to a peer whose token this cluster spent. Gives the peering's uid once it no longer stands.
pub(super) async fn call_while_standing(server: &Server, id: ResourceId) -> String {
    let (mut pause, mut complaint) = (FIRST_PAUSE, None);
    while let Some(peering) =
        find(&server.store(), &id).map(|(_, it)| it).filter(|it| it.stands() && it.route.is_some())
    {
        let began = Instant::now();
        let cause = call(server, &id, &peering).await;
        if began.elapsed() > 2 * PATIENCE {
            (pause, complaint) = (FIRST_PAUSE, None);
        }
        if complaint.replace(cause.code()) != Some(cause.code()) {
            tracing::warn!(peer = id.name, "there is no stream to a peer: {cause}");
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    id.uid
}

async fn call(server: &Server, id: &ResourceId, peering: &Peering) -> Refusal {
    let (remote, route) = (peering.remote.clone().unwrap_or_default(), peering.route.clone().unwrap_or_default());
    let open = |mut client: PeeringClient<_>| {
        let (sender, outgoing) = mpsc::channel(1);
        let request = token::proven(ReceiverStream::new(outgoing), &remote, &peering.secret);
        async move { Ok((client.exchange(request).await?.into_inner(), sender)) }
    };
    match token::call(server, &remote, &route, open).await {
        Ok((incoming, sender)) => carry(server, id, incoming, sender).await,
        // It was deleted there while the two were out of touch.
        Err(refusal) if refusal.code() == RefusalCode::NotFound => terminate(server, id, peering).await,
        Err(refusal) => refusal,
    }
}

/// Carries a stream in place of any earlier one of its peering, and says why it ended.
pub(super) async fn carry(
    server: &Server,
    id: &ResourceId,
    mut incoming: Streaming<Exports>,
    sender: mpsc::Sender<Exports>,
) -> Refusal {
    let Some(peering) = find(&server.store(), id).map(|(_, peering)| peering) else { return super::deleted() };
    let replaced = CancellationToken::new();
    if let Some((earlier, _)) = server.peers.streams.lock().insert(id.uid.clone(), (replaced.clone(), Instant::now())) {
        earlier.cancel();
    }
    tokio::select! {
        Err(cause) = export(server, id, &peering, &sender) => cause,
        Err(cause) = import(server, id, &peering, &mut incoming) => cause,
        () = replaced.cancelled() => Refusal::unavailable("a newer one has taken its place"),
    }
}

async fn export(
    server: &Server,
    id: &ResourceId,
    opened: &Peering,
    sender: &mpsc::Sender<Exports>,
) -> Result<Infallible, Refusal> {
    let send = async |exports| sender.send(exports).await.map_err(|_| Refusal::unavailable("the peer has closed it"));
    let (mut exporter, mut changes) = (Exporter::new(id), server.published.changes.subscribe());
    let (mut sent_route, mut sent_at, epoch) = (None, Instant::now(), server.store().position().epoch);
    loop {
        let (store, began) = (server.store(), Instant::now());
        if store.position().epoch != epoch {
            return Err(Refusal::unavailable("a backup has been restored, so all must be sent again"));
        }
        let Some((_, peering)) = find(&store, id) else {
            send(Exports { terminated: true, ..Exports::default() }).await?;
            sleep(FAREWELL).await;
            return Err(super::deleted());
        };
        if !peering.stands() || (&peering.secret, &peering.secret_digest) != (&opened.secret, &opened.secret_digest) {
            return Err(Refusal::unavailable("the peering has ended, or has been established anew"));
        }
        let route =
            peering.route.is_none().then(|| route_here(server, &store, &id.tenancy, &peering.external_addresses));
        let looked = spawn_blocking(move || (exporter.news(&store), exporter)).await;
        let (mut news, rest);
        ((news, exporter), rest) =
            (looked.map_err(|error| Refusal::unavailable(error.to_string()))?, began.elapsed() * REST_FACTOR);
        if route != sent_route || news.is_empty() && sent_at.elapsed() >= HEARTBEAT_INTERVAL {
            news.push(Exports { route: route.clone().filter(|_| route != sent_route), ..Exports::default() });
            sent_route = route;
        }
        for exports in news {
            send(exports).await?;
            sent_at = Instant::now();
        }
        sleep(rest.clamp(PACE, HEARTBEAT_INTERVAL)).await;
        let _ = timeout(HEARTBEAT_INTERVAL.saturating_sub(sent_at.elapsed()), changes.changed()).await;
    }
}

async fn import(
    server: &Server,
    id: &ResourceId,
    opened: &Peering,
    incoming: &mut Streaming<Exports>,
) -> Result<Infallible, Refusal> {
    let mut importer = Importer::new(id, opened.remote.clone().unwrap_or_default(), &server.store());
    loop {
        let exports =
            timeout(PATIENCE, incoming.message()).await.map_err(|_| Refusal::unavailable("the peer is silent"))??;
        let mut exports = exports.ok_or_else(|| Refusal::unavailable("the peer has closed it"))?;
        server.peers.streams.lock().entry(id.uid.clone()).and_modify(|(_, heard_at)| *heard_at = Instant::now());
        if exports.terminated {
            return Err(terminate(server, id, opened).await);
        }
        let route = exports.route.take().filter(|route| opened.route.is_some() && !route.addresses.is_empty());
        for command in importer.take(exports, &server.store())? {
            server.commit_as_leader(command).await?;
        }
        let is_behind = |it: &Peering| importer.is_complete() && it.stands() && it.state() != PeeringState::Active;
        if route.is_some() || find(&server.store(), id).is_some_and(|(_, peering)| is_behind(&peering)) {
            amend(server, id, |peering| {
                peering.route = route.clone().or(peering.route.take());
                if is_behind(peering) {
                    tracing::info!(peer = id.name, "a peering is active");
                    (peering.state, peering.heard_unix_millis) = (PeeringState::Active.into(), 0);
                }
                Ok(())
            })
            .await?;
        }
    }
}

/// The store removes all that a peering brought as it ends.
async fn terminate(server: &Server, id: &ResourceId, known: &Peering) -> Refusal {
    let ended = amend(server, id, |peering| {
        if (&peering.secret, &peering.secret_digest) == (&known.secret, &known.secret_digest) {
            *peering =
                Peering { state: PeeringState::Terminated.into(), remote: peering.remote.take(), ..Peering::default() };
        }
        Ok(())
    });
    ended.await.err().unwrap_or_else(|| Refusal::new(RefusalCode::NotFound, "the peer has deleted the peering"))
}

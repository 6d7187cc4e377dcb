//! The calls that Raft makes.

use std::{net::SocketAddr, sync::Arc};

use futures_util::{Stream, StreamExt, future::BoxFuture, stream, stream::BoxStream};
use openraft::{
    RaftNetworkFactory,
    alias::SnapshotOf,
    errors::{RPCError, ReplicationClosed, StreamingError, Unreachable},
    network::{Backoff, NetBackoff, NetSnapshot, NetStreamAppend, NetTransferLeader, NetVote, RPCOption},
    raft::{
        AppendEntriesRequest, SnapshotResponse, StreamAppendResult, TransferLeaderRequest, TransferLeaderResponse,
        VoteRequest, VoteResponse,
    },
};
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;

use super::{Peers, Target, peers::lost, transfer};
use crate::{
    ServerId,
    contact::Contact,
    member::Roster,
    storage::{Image, Snapshots},
    types::{Node, Types, Vote},
    wire::{Wire, pb},
};

type Rpc<T> = Result<T, RPCError<Types>>;

#[derive(Clone)]
pub(crate) struct Network {
    peers: Arc<Peers>,
    roster: watch::Receiver<Roster>,
    contact: Arc<Contact>,
    snapshots: Arc<Snapshots>,
}

impl Network {
    pub(crate) fn new(
        peers: Arc<Peers>,
        roster: watch::Receiver<Roster>,
        contact: Arc<Contact>,
        snapshots: Arc<Snapshots>,
    ) -> Self {
        Self { peers, roster, contact, snapshots }
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Remote;

    async fn new_client(&mut self, id: ServerId, node: &Node) -> Remote {
        Remote { network: self.clone(), id, recorded: node.address }
    }
}

/// One other server, wherever it is at the time of a call.
pub(crate) struct Remote {
    network: Network,
    id: ServerId,
    recorded: SocketAddr,
}

impl Remote {
    fn target(&self) -> Target {
        let roster = self.network.roster.borrow();
        Target::new(self.id, roster.get(&self.id).map_or(self.recorded, |member| member.node.address))
    }
}

impl NetStreamAppend<Types> for Remote {
    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Rpc<BoxStream<'s, Rpc<StreamAppendResult<Types>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        Box::pin(async move {
            let (target, (sender, outgoing)) = (self.target(), mpsc::channel(1));
            // `requests` holds a lock of openraft's while it waits, and must go when the replies do. In the hands of
            // the transport it could stay for as long as a write to a dead peer is blocked.
            let pump = AbortOnDropHandle::new(tokio::spawn(pump(requests, sender, self.network.contact.clone())));
            let call =
                |mut client: super::peers::Client| async move { client.append(ReceiverStream::new(outgoing)).await };
            let (replies, closed) = self.network.peers.open(target, call).await.map_err(unreachable)?;
            let replies = stream::try_unfold((replies, closed, pump), move |(mut replies, closed, pump)| async move {
                let reply =
                    closed.run_until_cancelled(replies.message()).await.ok_or_else(|| lost(target.address))??;
                Ok::<_, Status>(Wire::optional(reply)?.map(|reply| (reply, (replies, closed, pump))))
            });
            Ok(replies.map(|reply| reply.map_err(unreachable)).boxed())
        })
    }
}

async fn pump(
    mut requests: impl Stream<Item = AppendEntriesRequest<Types>> + Unpin,
    outgoing: mpsc::Sender<pb::AppendRequest>,
    contact: Arc<Contact>,
) -> Option<()> {
    loop {
        let room = outgoing.reserve().await.ok()?;
        let request = requests.next().await?.to_wire();
        room.send(pb::AppendRequest { quorum_age_micros: contact.age().map(|age| age.as_micros() as u64), ..request });
    }
}

impl NetVote<Types> for Remote {
    async fn vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Rpc<VoteResponse<Types>> {
        let request = request.to_wire();
        let call =
            self.network.peers.call(self.target(), |mut client| async move { client.request_vote(request).await });
        decode(call.await)
    }

    async fn pre_vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Rpc<VoteResponse<Types>> {
        let request = request.to_wire();
        decode(self.network.peers.call(self.target(), |mut client| async move { client.pre_vote(request).await }).await)
    }
}

impl NetTransferLeader<Types> for Remote {
    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Rpc<TransferLeaderResponse<Types>> {
        let (peers, request) = (&self.network.peers, request.to_wire());
        let call = peers.call(self.target(), |mut client| async move { client.transfer_leader(request).await });
        call.await.map(|_| Ok(())).map_err(unreachable)
    }
}

impl NetSnapshot<Types> for Remote {
    type SnapshotData = Image;

    /// It has no deadline, since a snapshot has no size limit. A peer that stops answering loses its connection.
    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: SnapshotOf<Types, Image>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let Network { peers, snapshots, .. } = &self.network;
        tokio::select! {
            closed = cancel => Err(StreamingError::Closed(closed)),
            reply = transfer::send(peers, self.target(), snapshots, vote, snapshot.snapshot) => match reply {
                Ok(vote) => Ok(SnapshotResponse::new(vote)),
                Err(status) => Err(StreamingError::Unreachable(Unreachable::new(&status))),
            },
        }
    }
}

impl NetBackoff<Types> for Remote {
    fn backoff(&self) -> Option<Backoff> {
        None
    }
}

fn decode<T: Wire>(reply: Result<T::Message, Status>) -> Rpc<T> {
    reply.and_then(|message| Ok(T::from_wire(message)?)).map_err(unreachable)
}

/// The kind of error after which openraft backs off.
fn unreachable(status: Status) -> RPCError<Types> {
    RPCError::Unreachable(Unreachable::new(&status))
}

//! The calls that a server answers.

use std::{future::ready, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::BoxStream};
use legation_link::Peer;
use legation_proto::OperatorRequest;
use openraft::raft::AppendEntriesRequest;
use tonic::{Request, Response, Status, Streaming};

use crate::{
    cluster,
    member::Card,
    net::{envelope, transfer},
    operator, requests,
    server::Shared,
    storage::Identity,
    types::Types,
    wire::{
        Wire,
        pb::{
            self,
            consensus_server::{Consensus, ConsensusServer},
            verdict,
        },
    },
};

type Reply<T> = Result<Response<T>, Status>;

pub(crate) struct Service(Arc<Shared>);

pub(crate) fn service(server: Arc<Shared>) -> ConsensusServer<Service> {
    ConsensusServer::new(Service(server))
}

impl Service {
    /// The identity to check a call against, for as long as the server runs.
    fn identity(&self) -> Result<&Identity, Status> {
        if self.0.stop.is_cancelled() { Err(stopped(())) } else { Ok(&self.0.storage.identity) }
    }

    fn peer_call<T>(&self, request: Request<T>) -> Result<T, Status> {
        envelope::from_peer(self.identity()?, &request)?;
        Ok(request.into_inner())
    }

    fn raft_call<T>(&self, request: Request<T>) -> Result<T, Status> {
        envelope::from_member(self.identity()?, &request)?;
        Ok(request.into_inner())
    }
}

#[tonic::async_trait]
impl Consensus for Service {
    type AppendStream = BoxStream<'static, Result<pb::AppendReply, Status>>;

    async fn ping(&self, request: Request<pb::Empty>) -> Reply<pb::Empty> {
        Peer::require_server(&request)?;
        Ok(pb::Empty {}.into())
    }

    async fn hello(&self, request: Request<pb::Card>) -> Reply<pb::Card> {
        envelope::from_neighbour(self.identity()?, &request)?;
        // The caller gets this server's card whatever it has shown, and reports any conflict itself.
        let _ = cluster::meet(&self.0, &Wire::from_wire(request.into_inner())?);
        Ok(Card::of(&self.0).to_wire().into())
    }

    async fn probe(&self, request: Request<pb::Empty>) -> Reply<pb::Empty> {
        Ok(self.peer_call(request)?.into())
    }

    async fn gossip(&self, request: Request<pb::Packet>) -> Reply<pb::Empty> {
        self.0.gossip.receive(&self.peer_call(request)?.data);
        Ok(pb::Empty {}.into())
    }

    async fn append(&self, request: Request<Streaming<pb::AppendRequest>>) -> Reply<Self::AppendStream> {
        let server = self.0.clone();
        let decode = move |request: pb::AppendRequest| {
            let quorum_age = request.quorum_age_micros.map(Duration::from_micros);
            let request = AppendEntriesRequest::<Types>::from_wire(request);
            let request = request.inspect_err(|error| tracing::error!("cannot follow the leader: {error}")).ok()?;
            quorum_age.inspect(|age| server.heard_from_leader(*age, request.leader_commit.map(|id| id.index)));
            Some(request)
        };
        let requests = self.raft_call(request)?.scan((), move |(), request| ready(request.ok().and_then(&decode)));
        let replies = self.0.raft.stream_append(requests).map(|reply| Ok(reply.map_err(stopped)?.to_wire()));
        Ok(Response::new(replies.boxed()))
    }

    async fn pre_vote(&self, request: Request<pb::VoteRequest>) -> Reply<pb::VoteReply> {
        let request = Wire::from_wire(self.raft_call(request)?)?;
        Ok(self.0.raft.pre_vote(request).await.map_err(stopped)?.to_wire().into())
    }

    async fn request_vote(&self, request: Request<pb::VoteRequest>) -> Reply<pb::VoteReply> {
        let request = Wire::from_wire(self.raft_call(request)?)?;
        Ok(self.0.raft.vote(request).await.map_err(stopped)?.to_wire().into())
    }

    async fn install_snapshot(&self, request: Request<Streaming<pb::SnapshotChunk>>) -> Reply<pb::Vote> {
        let (vote, snapshot) = transfer::receive(self.0.storage.snapshots.clone(), self.raft_call(request)?).await?;
        tracing::info!(index = snapshot.meta.last_log_id.map(|id| id.index), "installing the leader's snapshot");
        Ok(self.0.raft.install_full_snapshot(vote, snapshot).await.map_err(stopped)?.vote.to_wire().into())
    }

    async fn transfer_leader(&self, request: Request<pb::TransferRequest>) -> Reply<pb::Empty> {
        let request = Wire::from_wire(self.raft_call(request)?)?;
        let accepted = self.0.raft.handle_transfer_leader(request).await.map_err(stopped)?;
        accepted.map(|()| pb::Empty {}.into()).map_err(|refusal| Status::aborted(refusal.to_string()))
    }

    async fn propose(&self, request: Request<pb::Proposals>) -> Reply<pb::Receipts> {
        let receipts = requests::write_here(&self.0, self.peer_call(request)?.commands).await?;
        Ok(pb::Receipts { receipts }.into())
    }

    async fn read_index(&self, request: Request<pb::Empty>) -> Reply<pb::Index> {
        self.peer_call(request)?;
        Ok(pb::Index { index: requests::read_index_here(&self.0).await? }.into())
    }

    async fn operate(&self, request: Request<OperatorRequest>) -> Reply<pb::Verdict> {
        let verdict = operator::decide_here(&self.0, self.peer_call(request)?).await?;
        Ok(pb::Verdict { kind: Some(verdict.map_or_else(verdict::Kind::Refusal, verdict::Kind::Reply)) }.into())
    }
}

fn stopped<E>(_: E) -> Status {
    Status::unavailable("that server is stopping")
}

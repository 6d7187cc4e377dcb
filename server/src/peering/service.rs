//! The calls that a server answers for the holder of one of its peering tokens.

use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use bytes::Bytes;
use futures_util::{StreamExt, stream::BoxStream};
use legation_link::Guest;
use legation_proto::{
    All, Bearer, Exports, Redemption, Refusal, RefusalCode, ResourceId,
    peering_server::{self, PeeringServer},
};
use legation_resources::peering::{Peering, PeeringState};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::{amend, exchange, identity, orders::hash, token};
use crate::{audit::action, caller::Caller, server::Server};

pub(crate) fn service(server: Arc<Server>) -> PeeringServer<impl peering_server::Peering> {
    PeeringServer::new(Service(server)).max_decoding_message_size(token::MESSAGE_BYTES)
}

struct Service(Arc<Server>);

impl Service {
    /// The peering that a call proves itself for, and the digest that it matched.
    async fn admit(
        &self,
        proof: Option<legation_proto::PeerProof>,
        kept: fn(Peering) -> Bytes,
    ) -> Result<(ResourceId, Bytes), Refusal> {
        let proof = proof.ok_or_else(|| Refusal::denied("this call needs a peering's secret"))?;
        if !*self.0.settled.borrow() || self.0.consensus.status().borrow().leader.is_none() {
            return Err(Refusal::unavailable("its cluster has no leader"));
        }
        let store = self.0.current_store().await?;
        let (callee, own) = (proof.callee.unwrap_or_default(), identity(&store, &ResourceId::default()));
        // One that is founded anew, and has yet to get its backup, must not be taken to have deleted the peering.
        if (&callee.trust_domain, &callee.datacenter) != (&own.trust_domain, &own.datacenter) {
            return Err(Refusal::unavailable("another cluster answers in its place"));
        }
        let (resource, peering) = super::all(&store).find(|(it, _)| it.uid == callee.id).ok_or_else(super::deleted)?;
        let (digest, wrong) = (kept(peering), |_| Refusal::denied("a later token has replaced it"));
        verify_slices_are_equal(&digest, &hash(&proof.secret)).map_err(wrong)?;
        Ok((resource.id(), digest))
    }
}

#[tonic::async_trait]
impl peering_server::Peering for Service {
    type ExchangeStream = BoxStream<'static, Result<Exports, Status>>;

    async fn redeem(&self, request: Request<Streaming<Redemption>>) -> Result<Response<All>, Status> {
        let (id, token_digest) = self.admit(token::proof_of(&request), |peering| peering.token_digest).await?;
        let Redemption { secret_digest, identity: remote } = request.into_inner().message().await?.unwrap_or_default();
        let (remote, own) = (remote.unwrap_or_default(), identity(&self.0.store(), &id));
        if remote.trust_domain == own.trust_domain {
            return Err(Status::invalid_argument("the two clusters have the same trust domain"));
        }
        let caller = Caller::server(remote.trust_domain.clone());
        let entry = self.0.audit(&caller, &Bearer::server(), || vec![action("redeem", "peering", &id.name)]).await;
        let spent = amend(&self.0, &id, |peering| {
            // The answer to this very call may have been lost.
            if peering.token_spent && peering.secret_digest == secret_digest {
                return Ok(());
            } else if peering.token_spent || peering.token_digest != token_digest {
                return Err(Refusal::new(RefusalCode::Conflict, "it has been used already, and a token works once"));
            }
            (peering.token_spent, peering.secret_digest, peering.remote) =
                (true, secret_digest.clone(), Some(remote.clone()));
            peering.set_state(PeeringState::Establishing);
            Ok(())
        });
        let spent = spent.await;
        entry.end(spent.as_ref().map(|()| None));
        Ok(spent.map(|()| All {})?.into())
    }

    async fn exchange(&self, request: Request<Streaming<Exports>>) -> Result<Response<Self::ExchangeStream>, Status> {
        let (id, _) = self.admit(token::proof_of(&request), |peering| peering.secret_digest).await?;
        let mut status = self.0.consensus.status();
        if !status.borrow().is_leader {
            return Err(Status::unavailable("that server does not lead its cluster"));
        }
        let welcome = Guest::welcome(&request);
        let (server, (sender, outgoing)) = (self.0.clone(), mpsc::channel(1));
        tokio::spawn(async move {
            let _welcome = welcome;
            tokio::select! {
                cause = exchange::carry(&server, &id, request.into_inner(), sender) => {
                    tracing::info!(peer = id.name, "the stream from a peer has ended: {cause}");
                }
                () = async { drop(status.wait_for(|status| !status.is_leader).await) } => {}
                () = server.stopping.cancelled() => {}
            }
        });
        Ok(Response::new(ReceiverStream::new(outgoing).map(Ok).boxed()))
    }
}

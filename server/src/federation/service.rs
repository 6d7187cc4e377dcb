//! The calls that a server answers for those of other datacenters.

use std::sync::Arc;

use futures_util::FutureExt;
use legation_link::Peer;
use legation_proto::{
    All, Delegation, DelegationRequest, ForwardedCall, ReplicationStatus, Reply, WanMember, WanPacket,
    federation_server::{self, FederationServer},
    reply,
};
use tonic::{Request, Response, Status};

use super::Federation;
use crate::{
    audit::action,
    ca,
    caller::{Caller, unknown},
    calls,
    server::Server,
};

type Answer<T> = Result<Response<T>, Status>;

pub(crate) fn service(server: Arc<Server>) -> FederationServer<impl federation_server::Federation> {
    FederationServer::new(Service(server))
}

struct Service(Arc<Server>);

impl Service {
    fn federation<T>(&self, request: &Request<T>) -> Result<&Federation, Status> {
        Peer::require_server(request)?;
        self.0.federation.as_ref().ok_or_else(|| Status::invalid_argument("that server has no --primary-datacenter"))
    }

    /// The same, for a call that reads the store.
    fn settled<T>(&self, request: &Request<T>) -> Result<&Federation, Status> {
        let federation = self.federation(request)?;
        self.0.settled.borrow().then_some(federation).ok_or_else(|| Status::unavailable("its server is still starting"))
    }
}

#[tonic::async_trait]
impl federation_server::Federation for Service {
    async fn meet(&self, request: Request<WanMember>) -> Answer<WanMember> {
        let federation = self.federation(&request)?;
        federation.admit(&self.0, request.into_inner())?;
        Ok(federation.card().into())
    }

    async fn gossip(&self, request: Request<WanPacket>) -> Answer<All> {
        self.federation(&request)?.pool.receive(&request.get_ref().data);
        Ok(All {}.into())
    }

    async fn forward(&self, request: Request<ForwardedCall>) -> Answer<Reply> {
        self.settled(&request)?;
        let ForwardedCall { node, node_id, bearer, call } = request.into_inner();
        let (caller, kind) = (Caller::new(node, &node_id), call.and_then(|call| call.kind).ok_or_else(unknown)?);
        let answer = calls::answer_for(&self.0, &caller, bearer.unwrap_or_default(), kind).boxed().await;
        Ok(Reply { id: 0, kind: Some(answer.unwrap_or_else(reply::Kind::Refusal)) }.into())
    }

    async fn delegate(&self, request: Request<DelegationRequest>) -> Answer<Delegation> {
        self.settled(&request)?;
        self.0.require_primary("signing another datacenter's intermediate")?;
        let (caller, request) = (Caller::server(Peer::require_server(&request)?), request.into_inner());
        let signing =
            || Vec::from_iter((!request.csr.is_empty()).then(|| action("sign", "intermediate", &request.datacenter)));
        let entry = self.0.audit(&caller, &caller.bearer, signing).await;
        let delegation = ca::delegate(&self.0, request).await;
        entry.end(delegation.as_ref().map(|_| None));
        Ok(delegation?.into())
    }

    async fn replication(&self, request: Request<All>) -> Answer<ReplicationStatus> {
        Ok(self.federation(&request)?.replication.lock().clone().into())
    }
}

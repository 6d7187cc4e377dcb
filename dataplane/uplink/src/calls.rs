//! Writes, and the other calls that share the feed.

use std::sync::Arc;

use legation_proto::{
    All, CaConfiguration, CaRequest, Change, Credential, KeyringReply, KeyringRequest, LeafCertificate, LeafRequest,
    OperatorReply, OperatorRequest, Outcome, PeeringReply, PeeringRequest, Refusal, RefusalCode, ReplicationStatus,
    WanMembers, call, keyring_request, limits::CHANGE_BYTES, operator_request, reply,
};
use prost::Message;

use crate::{Session, Uplink, error::unexpected_reply, hub::Response};

/// Makes a call with a handle's credential, and takes the answer out of the one kind of reply that it has.
macro_rules! ask {
    ($uplink:expr, $call:ident($request:expr) => $reply:ident) => {{
        let request = $request;
        $crate::calls::within_limit(&request)?;
        let kind = legation_proto::call::Kind::$call(request.into());
        match $uplink.call(|session| session.call(kind, $uplink.credential.clone())).await? {
            legation_proto::reply::Kind::$reply(reply) => Ok(reply),
            _ => Err($crate::error::unexpected_reply()),
        }
    }};
}
pub(crate) use ask;

impl Uplink {
    /// Applies a change once, whichever servers fail meanwhile.
    ///
    /// The store's refusals are in the outcome: see [`Outcome::accepted`]. An error means that the change did not reach
    /// the store or, if the error is `Unavailable`, that it may or may not have.
    pub async fn write(&self, change: Change) -> Result<Outcome, Refusal> {
        within_limit(&change)?;
        match self.call(|session| session.write(change, self.credential.clone())).await? {
            reply::Kind::Outcome(outcome) => Ok(outcome),
            _ => Err(unexpected_reply()),
        }
    }

    /// Has the mesh's CA sign a service's certificate.
    pub async fn sign_leaf(&self, request: LeafRequest) -> Result<LeafCertificate, Refusal> {
        ask!(self, SignLeaf(request) => Leaf)
    }

    /// Reads the configuration of the mesh's CA, after changing it if the request says so.
    pub async fn ask_ca(&self, request: CaRequest) -> Result<CaConfiguration, Refusal> {
        ask!(self, Ca(request) => Ca)
    }

    /// Asks about the servers themselves, or gives them an order.
    pub async fn operate(&self, request: operator_request::Kind) -> Result<OperatorReply, Refusal> {
        ask!(self, Operator(OperatorRequest { kind: Some(request) }) => Operator)
    }

    /// Asks about the link's secrets, or changes the join tokens.
    pub async fn keyring(&self, request: keyring_request::Kind) -> Result<KeyringReply, Refusal> {
        ask!(self, Keyring(KeyringRequest { kind: Some(request) }) => Keyring)
    }

    /// Lists the servers of every datacenter.
    pub async fn list_wan(&self) -> Result<WanMembers, Refusal> {
        ask!(self, ListWan(All {}) => Wan)
    }

    /// Asks how a secondary datacenter keeps up with its primary.
    pub async fn replication(&self) -> Result<ReplicationStatus, Refusal> {
        ask!(self, Replication(All {}) => Replication)
    }

    /// Makes a peering token, or spends one.
    pub async fn peer(&self, request: PeeringRequest) -> Result<PeeringReply, Refusal> {
        ask!(self, Peering(request) => Peering)
    }

    /// Waits until the server has all that the credential's datacenter had committed before this call.
    pub(crate) async fn catch_up(&self, credential: Arc<Credential>) -> Result<(), Refusal> {
        self.call(|session| session.call(call::Kind::CatchUp(All {}), credential)).await.map(drop)
    }

    pub(crate) async fn call(&self, request: impl FnOnce(&mut Session) -> u64) -> Result<reply::Kind, Refusal> {
        match self.in_time(self.shared.hub.ask(request)).await? {
            Response::Reply(reply) => Ok(reply),
            Response::Answer(_) => Err(unexpected_reply()),
        }
    }
}

/// A server would close the stream on a much larger message, and with it everyone else's requests.
pub(crate) fn within_limit(message: &impl Message) -> Result<(), Refusal> {
    if message.encoded_len() > CHANGE_BYTES {
        return Err(Refusal::new(RefusalCode::TooLarge, format!("the request is over {CHANGE_BYTES} bytes")));
    }
    Ok(())
}

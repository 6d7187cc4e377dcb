//! The link's secrets on a running server: who may enrol, and how each is replaced.

pub(crate) mod custody;
mod join_tokens;
mod survey;

use std::{net::IpAddr, sync::Arc};

use legation_link::{Admission, Dialer, Keyring, Proof, Registrar, Renewals};
use legation_proto::{
    Bearer, KeyringReply, KeyringRequest, Refusal, Subject, acl::Permission, keyring_reply, keyring_request,
};
use tonic::Status;

pub(crate) use self::join_tokens::lifetimes as join_token_lifetimes;
use crate::{
    audit::action,
    caller::{Caller, unknown},
    login,
    server::Server,
};

/// This server's side of the link.
pub(crate) struct Trust {
    pub(crate) keyring: Keyring,
    pub(crate) renewals: Renewals,
    dialer: Dialer,
}

impl Trust {
    pub(crate) fn new(keyring: Keyring, dialer: Dialer) -> Self {
        Self { renewals: Renewals::new(&keyring), keyring, dialer }
    }
}

pub(crate) fn required(request: &KeyringRequest) -> Result<Permission<'static>, Refusal> {
    use keyring_request::Kind::*;
    Ok(match request.kind.as_ref().ok_or_else(unknown)? {
        ListJoinTokens(_) | Survey(_) => Subject::Keyring.read(),
        RotateJoinToken(_) | RevokeJoinToken(_) => Subject::Keyring.write(),
    })
}

pub(crate) async fn answer(server: &Server, bearer: &Bearer, request: KeyringRequest) -> Result<KeyringReply, Refusal> {
    use keyring_reply::Kind as Answer;
    use keyring_request::Kind::*;
    let kind = match request.kind.ok_or_else(unknown)? {
        ListJoinTokens(_) => Answer::JoinTokens(join_tokens::list(server).await?),
        RotateJoinToken(rotation) => Answer::JoinTokens(join_tokens::rotate(server, rotation).await?),
        RevokeJoinToken(id) => Answer::JoinTokens(join_tokens::revoke(server, &id).await?),
        Survey(_) if bearer.server => Answer::Survey(survey::of_datacenter(server).await?),
        Survey(_) => Answer::Survey(survey::of_federation(server).await?),
    };
    Ok(KeyringReply { kind: Some(kind) })
}

/// Lets in the holders of a join token, and those for whom an auth method vouches.
pub(crate) fn admission(server: Arc<Server>) -> Admission {
    Admission::By(Arc::new(Gate(server)))
}

struct Gate(Arc<Server>);

#[tonic::async_trait]
impl Registrar for Gate {
    async fn admit(&self, node_name: &str, proof: Proof, from: IpAddr) -> Result<(), Status> {
        let server = &self.0;
        // A stranger that waited for an election would hold a place that a server needs to take part in it.
        if !*server.settled.borrow() || server.consensus.status().borrow().leader.is_none() {
            return Err(Status::unavailable("its cluster has no leader"));
        }
        // Guessing a join secret is hopeless and costs little, but a JWT may cost a call to its issuer.
        if matches!(proof, Proof::Login { .. }) {
            server.limits.admit_stranger(from).map_err(|refusal| Status::unavailable(refusal.message))?;
        }
        let (stranger, no_token) = (Caller::new(node_name.into(), ""), Bearer::node(node_name, ""));
        let entry = server.audit(&stranger, &no_token, || vec![action("enrol", "node", node_name)]).await;
        let admitted = match proof {
            Proof::JoinSecret(secret) => join_tokens::require(server, &secret.hash()).await,
            Proof::Login { method, jwt } => login::vouch_for_node(server, &method, &jwt, node_name).await,
        };
        entry.end(admitted.as_ref().map(|()| None));
        Ok(admitted?)
    }
}

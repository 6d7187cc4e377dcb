//! The calls that only a holder of the cluster key may make.

use std::sync::Arc;

use bytes::Bytes;
use legation_link::{Origin, Peer, Phase};
use legation_proto::{
    AdminDigest, All, Bearer, Change, Custodian, KeyPhase, Op, Outcome, Refusal, Resource, ResourceType, Resources,
    ServerKey, Verb,
    command::Kind,
    custody_server::{Custody, CustodyServer},
};
use legation_resources::acl::{Token, admin_token, alias_of};
use tonic::{Request, Response, Status};
use uuid::Uuid;

use super::Trust;
use crate::{audit::action, caller::Caller, server::Server, stamps::command};

/// The accessor of the token that a reset makes, by which the next reset finds it.
pub(crate) const RESET_ACCESSOR: &str = "00000000-0000-0000-0000-000000000003";
const DIGEST_BYTES: usize = 32;

pub(crate) fn service(server: Arc<Server>) -> CustodyServer<impl Custody> {
    CustodyServer::new(Service(server))
}

struct Service(Arc<Server>);

#[tonic::async_trait]
impl Custody for Service {
    async fn describe(&self, request: Request<All>) -> Result<Response<Custodian>, Status> {
        Peer::require_server(&request)?;
        Ok(Response::new(describe(&self.0.trust)))
    }

    async fn reset_admin_token(&self, request: Request<AdminDigest>) -> Result<Response<All>, Status> {
        let (by, server) = (Peer::require_server(&request)?, &self.0);
        let digest = &request.get_ref().digest;
        if digest.len() != DIGEST_BYTES {
            return Err(Status::invalid_argument(format!("a digest has {DIGEST_BYTES} bytes")));
        }
        if !*server.settled.borrow() {
            return Err(Status::unavailable("this server has not loaded the store yet"));
        }
        let reset = || vec![action("reset", "admin-token", RESET_ACCESSOR)];
        let entry = server.audit(&Caller::new(by.clone(), ""), &Bearer::node(&by, ""), reset).await;
        let replaced = replace_admin_token(server, digest).await;
        entry.end(replaced.as_ref().map(|outcome| Some(outcome.index)));
        replaced?;

        let from = request.extensions().get::<Origin>().map(|origin| tracing::field::display(origin.address));
        tracing::warn!(by, from, accessor = RESET_ACCESSOR, "the admin token was reset with the cluster key");
        Ok(Response::new(All {}))
    }
}

async fn replace_admin_token(server: &Server, digest: &[u8]) -> Result<Outcome, Refusal> {
    server.require_primary("resetting the admin token")?;
    let (store, first) = (server.current_store().await?, alias_of(&server.trust.keyring.key().admin_token_hash()));
    let first = store.find(Token::TYPE_NAME, &None, &first).map(|token| token.name.as_str());
    let lost = first.into_iter().chain([RESET_ACCESSOR]);
    let deletions = lost.map(|accessor| Op::resource(Verb::Delete, Resource::new(accessor, &Token::default())));
    let new = Resource { uid: Uuid::new_v4().to_string(), ..admin_token(RESET_ACCESSOR, digest) };
    let change = Change::new(deletions.chain([Op::resource(Verb::Set, new)]));
    server.commit(command(Kind::Change(change))).await?.accepted()
}

fn describe(Trust { keyring, renewals, .. }: &Trust) -> Custodian {
    let key = keyring.key();
    let phase = match key.phase() {
        Phase::Settled => KeyPhase::Settled,
        Phase::Added => KeyPhase::Added,
        Phase::Switched => KeyPhase::Switched,
    };
    let (pin, newest_pin) = (key.pin().to_string(), key.newest_pin().to_string());
    let current_nodes = renewals.holders_of(key.newest_pin());
    Custodian {
        key: Some(ServerKey { phase: phase.into(), pin, newest_pin, ..ServerKey::default() }),
        current_nodes: current_nodes.iter().map(|id| Bytes::copy_from_slice(id.as_bytes())).collect(),
    }
}

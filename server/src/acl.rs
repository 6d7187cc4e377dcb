//! Guarding calls, and giving the cluster its ACL mode and first tokens.

use std::time::Duration;

use legation_proto::{
    AclMode, Bearer, Change, Credential, Op, Refusal, Resource, ResourceType, Resources, Verb,
    acl::{ANONYMOUS_ID, CREDENTIAL_METADATA, Permission},
    command::Kind,
};
use legation_resources::acl::{Mode, Token, admin_token, builtins};
use legation_store::{Grant, Store};
use prost::Message;
use tokio::time::sleep;
use tonic::{Request, Status};
use uuid::Uuid;

use crate::{
    caller::Caller,
    config::Config,
    server::Server,
    stamps::{command, unix_millis},
};

const SETTLE_PAUSE: Duration = Duration::from_millis(50);

impl Server {
    /// Refuses a caller who lacks a permission.
    pub(crate) async fn authorize(&self, bearer: &Bearer, permission: Permission<'_>) -> Result<(), Refusal> {
        self.guard(bearer, |_, grant| grant.require(permission)).await
    }

    /// The same, as of every revocation that has been acknowledged. It takes a leader, as any change does.
    pub(crate) async fn authorize_change(&self, bearer: &Bearer, permission: Permission<'_>) -> Result<(), Refusal> {
        let grant = self.current_store().await?.grant(bearer);
        grant.require_valid(unix_millis()).and_then(|()| grant.require(permission))
    }

    /// Puts a question about a caller. A token may be newer than this server's store, so only a current store denies.
    pub(crate) async fn guard<T>(
        &self,
        bearer: &Bearer,
        question: impl Fn(&Store, &Grant) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let ask = |store: Store| {
            let grant = store.grant(bearer);
            grant.require_valid(unix_millis()).and_then(|()| question(&store, &grant))
        };
        match ask(self.store()) {
            Err(refusal) if refusal.is_denial() => ask(self.current_store().await?),
            answer => answer,
        }
    }

    /// Who is behind a dataplane's call that is not part of the feed.
    pub(crate) fn bearer_of<T>(&self, request: &Request<T>) -> Result<Bearer, Status> {
        let caller = Caller::of(request)?;
        if !*self.settled.borrow() {
            return Err(Status::unavailable("this server has not loaded the store yet"));
        }
        let encoded = request.metadata().get_bin(CREDENTIAL_METADATA).and_then(|value| value.to_bytes().ok());
        Ok(caller.bearer.presenting(encoded.and_then(|encoded| Credential::decode(encoded).ok())))
    }
}

/// Waits until the cluster has the mode that this server was started with, and sets it if need be.
///
/// One mode for all keeps proxies from changing their minds as they change servers. With no quorum a change waits, and
/// so does this server: it must not serve more than its operator asked for.
pub(crate) async fn settle(server: &Server, config: &Config) {
    loop {
        let found = server.store().acl_mode();
        if found == Some(config.acl) {
            server.settled.send_replace(true);
            return;
        }
        let mode = Resource::new(Mode::NAME, &Mode { mode: config.acl.into() });
        let change = match found {
            Some(_) => Change::new([write(Verb::Set, mode)]),
            // The primary has the tokens.
            None if server.secondary().is_some() => Change::new([write(Verb::Cas, mode)]),
            None => first_change(&server.store(), mode, &config.key.admin_token_hash()),
        };
        match (server.commit(command(Kind::Change(change))).await, found) {
            (Ok(_), Some(old)) => {
                tracing::warn!(from = word(old), to = word(config.acl), "changed the cluster's ACL mode")
            }
            (Ok(outcome), None) if outcome.refusals.is_empty() => {}
            _ => sleep(SETTLE_PAUSE).await,
        }
        // A follower learns of its own write a moment after the leader has answered.
        let _ = server.current_store().await;
    }
}

/// It takes effect only once, so an admin token that has been replaced stays so.
fn first_change(store: &Store, mode: Resource, admin_digest: &[u8]) -> Change {
    let is_bare = store.find(Token::TYPE_NAME, &None, ANONYMOUS_ID).is_none();
    let admin = admin_token(&Uuid::new_v4().to_string(), admin_digest);
    // A cluster that is founded from a backup has the backup's tokens, and no others.
    let seeds = builtins().into_iter().chain([admin]).filter(|_| is_bare);
    Change::new([write(Verb::Cas, mode)].into_iter().chain(seeds.map(|seed| write(Verb::Cas, seed))))
}

/// An operation of the servers' own, on a resource that may be new.
pub(crate) fn write(verb: Verb, resource: Resource) -> Op {
    Op::resource(verb, Resource { uid: Uuid::new_v4().to_string(), ..resource })
}

/// The mode as `--acl` gives it.
pub(crate) fn word(mode: AclMode) -> &'static str {
    match mode {
        AclMode::Deny => "deny",
        AclMode::Allow => "allow",
        AclMode::Off => "off",
    }
}

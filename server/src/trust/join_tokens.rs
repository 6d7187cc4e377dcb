//! The join tokens that work. `cluster.key` knows only the first, and is asked only until Raft has its own list.

use bytes::Bytes;
use legation_proto::{
    Change, JoinTokenList, Op, Refusal, RefusalCode, Resource, ResourceType, Resources, RotateJoinToken, Verb,
    command::Kind, join_token_list::Entry,
};
use legation_resources::link::{JoinEntry, JoinSecrets, join_token_id};
use uuid::Uuid;

use crate::{
    lifetime::Lifetime,
    server::Server,
    stamps::{command, unix_millis},
};

/// Only other operators' changes, at the same moment, call for more than two.
const ATTEMPTS: usize = 8;

/// Refuses a secret that does not work, as of every change that was acknowledged before this call.
pub(super) async fn require(server: &Server, hash: &[u8]) -> Result<(), Refusal> {
    let works = update(server, |secrets| secrets).await?.has(hash);
    works.then_some(()).ok_or_else(|| Refusal::denied("the join token is wrong, or has been replaced"))
}

pub(super) async fn list(server: &Server) -> Result<JoinTokenList, Refusal> {
    Ok(describe(server, update(server, |secrets| secrets).await?))
}

pub(super) async fn rotate(server: &Server, rotation: RotateJoinToken) -> Result<JoinTokenList, Refusal> {
    let RotateJoinToken { hash, overlap_millis } = rotation;
    let secrets = update(server, |secrets| secrets.rotated(hash.clone(), overlap_millis, unix_millis())).await?;
    tracing::info!(id = join_token_id(&hash), overlap_millis, "replaced the join token");
    Ok(describe(server, secrets))
}

pub(super) async fn revoke(server: &Server, id: &str) -> Result<JoinTokenList, Refusal> {
    let is_named = |entry: &JoinEntry| join_token_id(&entry.hash).eq_ignore_ascii_case(id);
    if !update(server, |secrets| secrets).await?.entries.iter().any(is_named) {
        return Err(Refusal::new(RefusalCode::NotFound, "no join token that works has this id"));
    }
    let without = |mut secrets: JoinSecrets| {
        secrets.entries.retain(|entry| !is_named(entry));
        secrets
    };
    let secrets = update(server, without).await?;
    tracing::info!(id, "revoked a join token");
    Ok(describe(server, secrets))
}

/// Those of the join tokens that have been replaced, and still work.
pub(crate) fn lifetimes(server: &Server) -> Vec<Lifetime> {
    let stored = server.store().find(JoinSecrets::TYPE_NAME, &None, JoinSecrets::NAME).and_then(Resource::data_as);
    let live = stored.map(|secrets: JoinSecrets| secrets.live_at(unix_millis()).entries).unwrap_or_default();
    let lifetime = |entry: JoinEntry| Lifetime {
        what: format!("the replaced join token {}", join_token_id(&entry.hash)),
        start_unix: (entry.create_unix_millis / 1000) as i64,
        end_unix: (entry.expires_unix_millis / 1000) as i64,
    };
    live.into_iter().filter(|entry| entry.expires_unix_millis > 0).map(lifetime).collect()
}

/// Gives the secrets that work, once `edit` has been made to them. Making it twice must be the same as making it once.
async fn update(server: &Server, edit: impl Fn(JoinSecrets) -> JoinSecrets) -> Result<JoinSecrets, Refusal> {
    for _ in 0..ATTEMPTS {
        let (store, now) = (server.current_store().await?, unix_millis());
        let stored = store.find(JoinSecrets::TYPE_NAME, &None, JoinSecrets::NAME);
        let before = stored.and_then(Resource::data_as::<JoinSecrets>).map(|secrets| secrets.live_at(now));
        let first = || {
            let hash = Bytes::copy_from_slice(&server.trust.keyring.key().join_secret_hash());
            JoinSecrets::default().rotated(hash, 0, now)
        };
        let after = edit(before.clone().unwrap_or_else(first));
        // A secondary has a copy of the primary's list, and is sent no edit.
        if before.as_ref() == Some(&after) || server.secondary().is_some() {
            return Ok(after);
        }
        let resource = Resource {
            uid: Uuid::new_v4().to_string(),
            modify_index: stored.map_or(0, |stored| stored.modify_index),
            ..Resource::new(JoinSecrets::NAME, &after)
        };
        match server.commit(command(Kind::Change(Change::new([Op::resource(Verb::Cas, resource)])))).await?.accepted() {
            Err(refusal) if refusal.code() == RefusalCode::Conflict => {}
            outcome => return outcome.map(|_| after),
        }
    }
    Err(Refusal::new(RefusalCode::Busy, "the join tokens are being changed by others"))
}

fn describe(server: &Server, secrets: JoinSecrets) -> JoinTokenList {
    let entry = |JoinEntry { hash, create_unix_millis, expires_unix_millis }| Entry {
        id: join_token_id(&hash),
        create_unix_millis,
        expires_unix_millis,
    };
    let ca_pin = server.trust.keyring.key().pin().to_string();
    JoinTokenList { tokens: secrets.entries.into_iter().map(entry).collect(), ca_pin }
}

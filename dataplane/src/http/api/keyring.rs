//! `/v1/operator`: the join tokens, and how far the replacement of the cluster key has come.

use legation_link::{JoinSecret, JoinToken};
use legation_proto::{
    All, JoinTokenList, KeyPhase, RotateJoinToken, ServerKey, keyring_reply::Kind as Answer,
    keyring_request::Kind as Question,
};
use legation_resources::link::join_token_id;
use serde::Serialize;

use crate::{
    http::{
        error::{Error, Result},
        reply::Reply,
        request::Request,
    },
    json::UnixTime,
};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    #[serde(rename = "ID")]
    id: String,
    create_time: UnixTime,
    #[serde(skip_serializing_if = "Option::is_none")]
    expiration_time: Option<UnixTime>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Made<'a> {
    #[serde(rename = "ID")]
    id: String,
    token: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Survey<'a> {
    servers: Vec<Custodian<'a>>,
    nodes_behind: u32,
    first_nodes_behind: &'a [String],
    next_step: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Custodian<'a> {
    name: &'a str,
    phase: &'static str,
    pin: &'a str,
    newest_pin: &'a str,
    error: &'a str,
}

pub(in crate::http) async fn join_tokens(request: Request) -> Result<Reply> {
    let time = |unix_millis: u64| UnixTime((unix_millis / 1000) as i64);
    let tokens = ask_of_join_tokens(&request, Question::ListJoinTokens(All {})).await?.tokens;
    Ok(Reply::json(&Vec::from_iter(tokens.into_iter().map(|token| Listed {
        id: token.id,
        create_time: time(token.create_unix_millis),
        expiration_time: (token.expires_unix_millis > 0).then(|| time(token.expires_unix_millis)),
    }))))
}

/// This reply is the only place where the new token is ever shown.
pub(in crate::http) async fn rotate_join_token(request: Request) -> Result<Reply> {
    let overlap = request.params.duration("overlap")?.unwrap_or_default();
    let secret = JoinSecret::generate();
    let (hash, overlap_millis) = (secret.hash(), overlap.as_millis().try_into().unwrap_or(u64::MAX));
    let rotation = Question::RotateJoinToken(RotateJoinToken { hash: hash.to_vec().into(), overlap_millis });
    let pin = ask_of_join_tokens(&request, rotation).await?.ca_pin.parse().map_err(|_| wrong_reply())?;
    Ok(Reply::json(&Made { id: join_token_id(&hash), token: JoinToken { pin, secret }.to_text().trim_end() }))
}

pub(in crate::http) async fn revoke_join_token(request: Request) -> Result<Reply> {
    ask_of_join_tokens(&request, Question::RevokeJoinToken(request.name.clone())).await?;
    Ok(Reply::json(&true))
}

pub(in crate::http) async fn cluster_key(request: Request) -> Result<Reply> {
    let Some(Answer::Survey(survey)) = request.uplink().await?.keyring(Question::Survey(All {})).await?.kind else {
        return Err(wrong_reply());
    };
    Ok(Reply::json(&Survey {
        servers: survey.servers.iter().map(custodian).collect(),
        nodes_behind: survey.nodes_behind,
        first_nodes_behind: &survey.first_nodes_behind,
        next_step: &survey.next_step,
    }))
}

fn custodian(key: &ServerKey) -> Custodian<'_> {
    let phase = match key.phase() {
        KeyPhase::Unknown => "unknown",
        KeyPhase::Settled => "settled",
        KeyPhase::Added => "added",
        KeyPhase::Switched => "switched",
    };
    Custodian { name: &key.name, phase, pin: &key.pin, newest_pin: &key.newest_pin, error: &key.error }
}

async fn ask_of_join_tokens(request: &Request, question: Question) -> Result<JoinTokenList> {
    match request.uplink().await?.keyring(question).await?.kind {
        Some(Answer::JoinTokens(list)) => Ok(list),
        _ => Err(wrong_reply()),
    }
}

fn wrong_reply() -> Error {
    Error::Internal("the server gave the wrong kind of reply".into())
}

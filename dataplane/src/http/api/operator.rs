//! `/v1/operator`: the servers' Raft configuration, and autopilot.

mod shapes;
mod usage;

use http::StatusCode;
use legation_hcl::{Input, decode_with};
use legation_proto::{
    All, AutopilotConfiguration, AutopilotHealth, ServerList, SetAutopilotConfiguration, Subject,
    operator_reply::Kind as Answer, operator_request::Kind as Question,
};

pub(in crate::http) use self::usage::usage;
use super::catalog::decode::saturating_nanos;
use crate::http::{
    error::{Error, Result},
    reply::Reply,
    request::Request,
};

/// Asks the servers a question, and takes the answer out of the one kind of reply that it has.
macro_rules! ask {
    ($request:expr, $question:ident => $answer:ident) => {
        match $request.uplink().await?.operate(Question::$question(All {})).await?.kind {
            Some(Answer::$answer(answer)) => Ok(answer),
            _ => Err(Error::Internal("the server gave the wrong kind of reply".into())),
        }
    };
}

pub(in crate::http) async fn raft_configuration(request: Request) -> Result<Reply> {
    request.require(Subject::Operator.read()).await?;
    Ok(Reply::json(&shapes::Raft::new(&servers(&request).await?)))
}

pub(in crate::http) async fn remove_peer(request: Request) -> Result<Reply> {
    request.params.at_most_one(&["id", "address"])?;
    let server = request.params.text("id").or(request.params.text("address"));
    let server = server.ok_or_else(|| Error::invalid("give the server's ?id or its ?address"))?;
    order(&request, Question::RemoveServer(server.into())).await?;
    Ok(Reply::empty())
}

pub(in crate::http) async fn transfer_leader(request: Request) -> Result<Reply> {
    order(&request, Question::TransferLeader(request.params.get("id").unwrap_or_default().into())).await?;
    Ok(Reply::json(&shapes::Transfer { success: true }))
}

pub(in crate::http) async fn autopilot_configuration(request: Request) -> Result<Reply> {
    Ok(Reply::json(&shapes::Autopilot::new(&configuration(&request).await?)))
}

/// Changes the settings that the body gives, and keeps the others.
pub(in crate::http) async fn configure_autopilot(mut request: Request) -> Result<Reply> {
    let (cas, body) = (request.params.number("cas")?, request.body.json().await?);
    let current = configuration(&request).await?;
    let configuration = Some(decode_with(&body, |input| overlay(current, input))?.value);
    match order(&request, Question::SetAutopilotConfiguration(SetAutopilotConfiguration { configuration, cas })).await {
        Err(Error::Conflict(_)) => Ok(Reply::json(&false)),
        result => result.map(|()| Reply::json(&true)),
    }
}

/// An unhealthy cluster is a 429, so that a probe need not read the body.
pub(in crate::http) async fn autopilot_health(request: Request) -> Result<Reply> {
    let health = health(&request).await?;
    let status = if health.healthy { StatusCode::OK } else { StatusCode::TOO_MANY_REQUESTS };
    Ok(Reply::json(&shapes::Health::new(&health)).status(status))
}

pub(in crate::http) async fn autopilot_state(request: Request) -> Result<Reply> {
    Ok(Reply::json(&shapes::State::new(&health(&request).await?)))
}

pub(super) async fn servers(request: &Request) -> Result<ServerList> {
    ask!(request, ListServers => Servers)
}

async fn configuration(request: &Request) -> Result<AutopilotConfiguration> {
    ask!(request, GetAutopilotConfiguration => AutopilotConfiguration)
}

async fn health(request: &Request) -> Result<AutopilotHealth> {
    ask!(request, GetAutopilotHealth => AutopilotHealth)
}

async fn order(request: &Request, order: Question) -> Result<()> {
    request.uplink().await?.operate(order).await.map(drop).map_err(Error::of_change)
}

fn overlay(current: AutopilotConfiguration, input: &Input) -> Option<AutopilotConfiguration> {
    input.fields(|fields| {
        fields.refuse("redundancy_zone_tag", "redundancy zones are not supported");
        fields.refuse("upgrade_version_tag", "upgrade migrations are not supported");
        fields.ignore(["disable_upgrade_migration", "create_index", "modify_index"]);
        let mut nanos = |key, current| fields.optional(key).map_or(current, saturating_nanos);
        AutopilotConfiguration {
            last_contact_threshold_nanos: nanos("last_contact_threshold", current.last_contact_threshold_nanos),
            server_stabilization_nanos: nanos("server_stabilization_time", current.server_stabilization_nanos),
            cleanup_dead_servers: fields.optional("cleanup_dead_servers").unwrap_or(current.cleanup_dead_servers),
            max_trailing_logs: fields.optional("max_trailing_logs").unwrap_or(current.max_trailing_logs),
            min_quorum: fields.optional("min_quorum").unwrap_or(current.min_quorum),
            ..current
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{http::api::decoded, json};

    #[test]
    fn settings_that_are_not_given_are_kept() {
        let current =
            AutopilotConfiguration { cleanup_dead_servers: true, max_trailing_logs: 250, ..Default::default() };
        let changed =
            decoded(r#"{"MinQuorum": 3, "LastContactThreshold": "1s"}"#, |input| overlay(current, input)).unwrap();
        assert_eq!(
            changed,
            AutopilotConfiguration { min_quorum: 3, last_contact_threshold_nanos: 1_000_000_000, ..current }
        );

        let shown = json::render(&shapes::Autopilot::new(&changed));
        assert_eq!(decoded(str::from_utf8(&shown).unwrap(), |input| overlay(Default::default(), input)), Ok(changed));
    }
}

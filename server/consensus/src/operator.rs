//! The operator's questions and orders about the servers.

use std::sync::atomic::{AtomicU32, Ordering};

use legation_proto::{
    All, AutopilotHealth, OperatorReply, OperatorRequest, Refusal, RefusalCode, ServerHealth,
    SetAutopilotConfiguration, operator_reply::Kind as Answer, operator_request::Kind as Request,
};
use tokio::time::Instant;

use crate::{
    REQUEST_DEADLINE, ServerId,
    cluster::{self, Seat, Step, Survey},
    requests::{self, Leader, Setback},
    server::Shared,
    storage::Replica,
    types::Command,
    wire::{Malformed, pb::verdict},
};

/// The leader's last word on a request.
type Verdict = Result<OperatorReply, Refusal>;

pub(crate) async fn operate(server: &Shared, request: OperatorRequest) -> Verdict {
    if let Some(Request::ListServers(_)) = request.kind {
        return reply(Answer::Servers(server.current_status().server_list()));
    }
    // A hand-over ends the very call that asked for it, and must not be asked of the new leader again.
    let to_anyone = matches!(&request.kind, Some(Request::TransferLeader(to)) if to.is_empty());
    let outgoing = server.leader().filter(|_| to_anyone);
    let asked = &AtomicU32::new(0);
    let attempt = || {
        let request = request.clone();
        requests::ask_leader(server, |leader| async move {
            asked.fetch_add(1, Ordering::Relaxed);
            if outgoing.is_some() && server.leader() != outgoing {
                return Ok(done());
            }
            let Leader::At(leader) = leader else { return decide_here(server, request).await };
            let verdict = server.peers.call(leader, |mut client| async move { client.operate(request).await }).await?;
            Ok(match verdict.kind.ok_or(Malformed("verdict")).map_err(Setback::from_error)? {
                verdict::Kind::Reply(reply) => Ok(reply),
                verdict::Kind::Refusal(refusal) => Err(refusal),
            })
        })
    };
    let verdict = requests::retry(server, Instant::now() + REQUEST_DEADLINE, attempt).await?;
    verdict.map_err(|refusal| if asked.load(Ordering::Relaxed) > 1 { refusal.after_retry() } else { refusal })
}

/// Carries out a request on the leader.
pub(crate) async fn decide_here(server: &Shared, request: OperatorRequest) -> Result<Verdict, Setback> {
    let index = requests::read_index_here(server).await?;
    requests::published(server, index, Instant::now() + REQUEST_DEADLINE).await.map_err(Setback::from_error)?;
    let survey = cluster::survey(server).ok_or_else(Setback::not_leading)?;
    Ok(match request.kind {
        Some(Request::ListServers(_)) => reply(Answer::Servers(server.current_status().server_list())),
        Some(Request::RemoveServer(which)) => remove(server, &survey, &which).await?,
        Some(Request::TransferLeader(to)) => transfer(server, &survey, &to).await?,
        Some(Request::GetAutopilotConfiguration(_)) => reply(Answer::AutopilotConfiguration(survey.settings)),
        Some(Request::SetAutopilotConfiguration(change)) => configure(server, change).await?,
        Some(Request::GetAutopilotHealth(_)) => reply(Answer::AutopilotHealth(health(&survey))),
        None => Err(Refusal::new(RefusalCode::Unsupported, "the leader does not know this kind of request")),
    })
}

async fn remove(server: &Shared, survey: &Survey, which: &str) -> Result<Verdict, Setback> {
    let seat = match find(survey, which) {
        Ok(seat) if seat.answers() => {
            let name = &seat.node.name;
            let message = format!("the server {name} is running, and would be added again: stop it first");
            return Ok(Err(Refusal::new(RefusalCode::Conflict, message)));
        }
        Ok(seat) => seat,
        Err(refusal) => return Ok(Err(refusal)),
    };
    cluster::take_step(server, survey, &Step::Remove(seat.id)).await?;
    Ok(done())
}

async fn transfer(server: &Shared, survey: &Survey, to: &str) -> Result<Verdict, Setback> {
    match successor(survey, to) {
        Ok(id) if id == server.id => Ok(done()),
        Ok(id) => {
            cluster::hand_over(server, id).await?;
            // If another server won the election, the request goes to that one next.
            if to.is_empty() || server.leader() == Some(id) { Ok(done()) } else { Err(Setback::not_leading()) }
        }
        Err(refusal) => Ok(Err(refusal)),
    }
}

fn successor(survey: &Survey, to: &str) -> Result<ServerId, Refusal> {
    let conflict = |message: String| Refusal::new(RefusalCode::Conflict, message);
    if to.is_empty() {
        return survey.successor().ok_or_else(|| conflict("no other voter is fit to lead".into()));
    }
    match find(survey, to)? {
        seat if seat.voter && seat.answers() => Ok(seat.id),
        seat => Err(conflict(format!("the server {} is not a running voter", seat.node.name))),
    }
}

async fn configure(server: &Shared, change: SetAutopilotConfiguration) -> Result<Verdict, Setback> {
    if change.configuration.is_none() {
        return Ok(Err(Refusal::invalid("the request has no autopilot configuration")));
    }
    let written = server.raft.client_write(Command::Autopilot(change)).await.map_err(|_| Setback::not_leading())?;
    if written.data == Replica::CONFLICT {
        return Ok(Err(Refusal::new(RefusalCode::Conflict, "the autopilot configuration has another modify index")));
    }
    Ok(done())
}

fn health(survey: &Survey) -> AutopilotHealth {
    let servers = survey.seats.iter().map(|seat| ServerHealth {
        server: Some(legation_proto::Server {
            id: seat.id.to_string(),
            name: seat.node.name.clone(),
            address: seat.node.address.to_string(),
            voter: seat.voter,
            leader: seat.id == survey.leader,
            alive: seat.alive,
            build: seat.node.release.clone(),
        }),
        healthy: seat.healthy,
        last_contact_nanos: seat.last_contact.map(|age| age.as_nanos() as u64),
        last_term: seat.matched.map_or(0, |id| id.leader_id.term),
        last_index: seat.matched.map_or(0, |id| id.index),
        stable_since_unix: std::time::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(seat.stable_for).as_secs()
            as i64,
    });
    AutopilotHealth {
        healthy: survey.seats.iter().all(|seat| seat.healthy),
        failure_tolerance: survey.failure_tolerance(),
        servers: servers.collect(),
    }
}

/// Finds a server by its id, address or name. A wiped server and its replacement share the last two for a moment,
/// and then the silent one is meant.
fn find<'a>(survey: &'a Survey, which: &str) -> Result<&'a Seat, Refusal> {
    let is_meant = |seat: &&Seat| {
        [seat.id.to_string(), seat.node.name.clone()].iter().any(|text| text.eq_ignore_ascii_case(which))
            || which.parse() == Ok(seat.node.address)
    };
    let found = survey.seats.iter().filter(is_meant).min_by_key(|seat| seat.answers());
    found.ok_or_else(|| Refusal::new(RefusalCode::NotFound, format!("no server has the id, address or name {which:?}")))
}

fn reply(answer: Answer) -> Verdict {
    Ok(OperatorReply { kind: Some(answer) })
}

fn done() -> Verdict {
    reply(Answer::Done(All {}))
}

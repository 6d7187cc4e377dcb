//! The leader's side of membership: it feeds the [`Autopilot`], and carries out what that decides.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use openraft::{ChangeMembers, Instant as _, Precondition};
use tokio::time::{sleep, timeout};

use super::{
    Autopilot, Step, Survey,
    autopilot::{DEFAULT_SETTINGS, Observation, Progress},
};
use crate::{REQUEST_DEADLINE, ServerId, net::Target, requests::Setback, server::Shared, types::Metrics, wire::pb};

const PERIOD: Duration = Duration::from_millis(250);

/// Long enough for an ordinary election, should the chosen successor fail to stand.
const HAND_OVER_TIMEOUT: Duration = Duration::from_secs(2);

/// Keeps the Raft configuration in step with the servers that run, whenever this server leads.
pub(crate) async fn pilot(server: &Shared) {
    let mut refused = BTreeSet::new();
    loop {
        sleep(PERIOD).await;
        if let Some(autopilot) = &mut *server.autopilot.lock() {
            autopilot.tick(server.metrics().last_log_index.unwrap_or(0));
        }
        let Some(survey) = survey(server).filter(|_| server.contact.is_recent()) else { continue };
        for member in survey.namesakes().filter(|member| !refused.contains(&member.id)) {
            let (name, address) = (&member.node.name, member.node.address);
            tracing::warn!(name, %address, "a server is kept out, because a running server has its name");
        }
        refused = survey.namesakes().map(|member| member.id).collect();

        let steps = server.autopilot.lock().as_ref().map(|autopilot| autopilot.plan(&survey, Instant::now()));
        for step in steps.unwrap_or_default() {
            match take_step(server, &survey, &step).await {
                Ok(()) => break,
                Err(setback) => tracing::debug!(?step, "autopilot will try again: {}", setback.0),
            }
        }
    }
}

/// Judges the configuration, if this server leads.
pub(crate) fn survey(server: &Shared) -> Option<Survey> {
    let mut autopilot = server.autopilot.lock();
    let metrics = server.metrics();
    autopilot.take_if(|autopilot| autopilot.term != metrics.current_term);
    let seen = observation(server, &metrics)?;
    let new = || Autopilot::new(metrics.current_term, metrics.last_log_index.unwrap_or(0));
    Some(autopilot.get_or_insert_with(new).observe(seen, Instant::now()))
}

fn observation(server: &Shared, metrics: &Metrics) -> Option<Observation> {
    let (replication, heartbeats) = (metrics.replication.as_ref()?, metrics.heartbeat.as_ref()?);
    let membership = &metrics.membership_config;
    let servers = membership.nodes().map(|(&id, node)| {
        let heard = heartbeats.get(&id).copied().flatten().map(|at| at.elapsed());
        Progress {
            id,
            node: node.clone(),
            voter: membership.voter_ids().any(|voter| voter == id),
            last_contact: if id == server.id { Some(Duration::ZERO) } else { heard },
            matched: replication.get(&id).copied().flatten(),
        }
    });
    Some(Observation {
        leader: server.id,
        settings: server.published.borrow().autopilot.unwrap_or(DEFAULT_SETTINGS),
        configuration: *membership.log_id(),
        is_joint: membership.get_joint_config().len() > 1,
        servers: servers.collect(),
        roster: server.gossip.roster().borrow().clone(),
    })
}

/// Commits a step, unless the configuration has changed since `survey`.
pub(crate) async fn take_step(server: &Shared, survey: &Survey, step: &Step) -> Result<(), Setback> {
    let seat = |id: &ServerId| survey.seats.iter().find(|seat| seat.id == *id);
    let name = |id| seat(id).map(|seat| seat.node.name.as_str());
    let (change, name, what) = match step {
        Step::Settle => (ChangeMembers::AddVoterIds(BTreeSet::new()), None, "finished a change of voters"),
        Step::Update(id, node) => {
            (ChangeMembers::SetNodes(BTreeMap::from([(*id, node.clone())])), name(id), "updated a server's record")
        }
        Step::Add(id, node) => {
            // Gossip can be seconds out of date, and a blank server can relay the members of another cluster.
            let target = Target::new(*id, node.address);
            let probe = server.peers.call(target, |mut client| async move { client.probe(pb::Empty {}).await });
            timeout(REQUEST_DEADLINE, probe).await.map_err(Setback::from_error)??;
            (
                ChangeMembers::AddNodes(BTreeMap::from([(*id, node.clone())])),
                Some(node.name.as_str()),
                "added a learner",
            )
        }
        Step::Promote(id) => (ChangeMembers::AddVoterIds([*id].into()), name(id), "promoted a learner to voter"),
        Step::Remove(id) if seat(id).is_some_and(|seat| seat.voter) => {
            (ChangeMembers::RemoveVoters([*id].into()), name(id), "removed a voter")
        }
        Step::Remove(id) => (ChangeMembers::RemoveNodes([*id].into()), name(id), "removed a learner"),
    };
    let unchanged = Precondition::LastMembershipLogId { last_membership_log_id: survey.configuration };
    let changed = timeout(REQUEST_DEADLINE, server.raft.change_membership_if(change, false, [unchanged])).await;
    changed.map_err(Setback::from_error)?.map_err(Setback::from_error)?;
    tracing::info!(name, "{what}");
    if let Some(autopilot) = &mut *server.autopilot.lock() {
        autopilot.took(survey, step, Instant::now());
    }
    Ok(())
}

/// Gives up the leadership in favour of `successor`, and waits until another server has it.
pub(crate) async fn hand_over(server: &Shared, successor: ServerId) -> Result<(), Setback> {
    tracing::info!(to = %successor, "handing over the leadership");
    server.raft.trigger().transfer_leader(successor).await.map_err(Setback::from_error)?;
    let succeeded = async {
        server.leader_changed(Some(server.id)).await;
        server.leader_changed(None).await;
    };
    timeout(HAND_OVER_TIMEOUT, succeeded).await.map_err(|_| Setback("no other server took over".into()))
}

/// Makes this server's stop cost the cluster as little as it can.
pub(crate) async fn leave(server: &Shared) {
    let _ = server.leaving.set(());
    server.raft.runtime_config().elect(false);
    if let Some(successor) = survey(server).and_then(|survey| survey.successor())
        && let Err(setback) = hand_over(server, successor).await
    {
        tracing::warn!("stopping without a successor: {}", setback.0);
    }
    server.gossip.leave().await;
}

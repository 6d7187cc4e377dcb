//! Asks every server how far it has come with the cluster key, and judges which step is safe.

use std::{collections::HashSet, net::SocketAddr, time::Duration};

use futures_util::future::join_all;
use legation_link::Dialer;
use legation_proto::{
    All, Bearer, Custodian, KeyPhase, KeySurvey, KeyringReply, KeyringRequest, Refusal, ServerKey, call,
    custody_client::CustodyClient, keyring_reply, keyring_request, reply,
};
use tokio::time::timeout;
use uuid::Uuid;

use crate::{
    caller::{Caller, unknown},
    federation,
    server::Server,
};

/// Well inside the deadline of the dataplane that asks.
const PATIENCE: Duration = Duration::from_secs(3);
const NODES_NAMED: usize = 100;

/// Every datacenter of a federation has the same key, so a step must be safe in them all.
pub(super) async fn of_federation(server: &Server) -> Result<KeySurvey, Refusal> {
    let others = Vec::from_iter(server.federation.iter().flat_map(|it| it.datacenters.borrow().clone()));
    let (own, theirs) =
        tokio::join!(of_datacenter(server), join_all(others.iter().map(|name| ask_abroad(server, name))));
    Ok(others.iter().zip(theirs).fold(own?, |all, (datacenter, survey)| merge(all, datacenter, survey)))
}

async fn ask_abroad(server: &Server, datacenter: &str) -> Result<KeySurvey, String> {
    let question = call::Kind::Keyring(KeyringRequest { kind: Some(keyring_request::Kind::Survey(All {})) });
    let caller = Caller::server("a survey of the cluster key".into());
    match federation::forward(server, datacenter, &caller, Bearer::server(), question).await.map_err(|it| it.message)? {
        reply::Kind::Keyring(KeyringReply { kind: Some(keyring_reply::Kind::Survey(survey)) }) => Ok(survey),
        _ => Err(unknown().message),
    }
}

fn merge(mut all: KeySurvey, datacenter: &str, survey: Result<KeySurvey, String>) -> KeySurvey {
    let unknown = |error| vec![ServerKey { name: "*".into(), error, ..ServerKey::default() }];
    let other = survey.unwrap_or_else(|error| KeySurvey { servers: unknown(error), ..KeySurvey::default() });
    all.servers
        .extend(other.servers.into_iter().map(|key| ServerKey { name: format!("{}.{datacenter}", key.name), ..key }));
    all.first_nodes_behind.extend(other.first_nodes_behind.iter().map(|node| format!("{node}.{datacenter}")));
    all.nodes_behind += other.nodes_behind;
    if other.next_step != all.next_step || !agree(&all.servers) {
        all.next_step.clear();
    }
    all
}

fn agree(servers: &[ServerKey]) -> bool {
    servers.windows(2).all(|two| two[0].pin == two[1].pin && two[0].newest_pin == two[1].newest_pin)
}

pub(super) async fn of_datacenter(server: &Server) -> Result<KeySurvey, Refusal> {
    let store = server.current_store().await?;
    let servers = server.consensus.status().borrow().servers.clone();
    let answers = join_all(servers.iter().map(|other| ask(&server.trust.dialer, other.address))).await;
    let members = store.members().map(|member| (member.node.as_str(), member.id.as_str()));
    Ok(judge(servers.into_iter().map(|other| other.name).zip(answers), members))
}

async fn ask(dialer: &Dialer, address: SocketAddr) -> Result<Custodian, String> {
    let answer = async {
        let channel = dialer.connect(address).await.map_err(|error| error.to_string())?;
        let described = CustodyClient::new(channel).describe(All {}).await;
        described.map(tonic::Response::into_inner).map_err(|status| status.message().to_owned())
    };
    timeout(PATIENCE, answer).await.unwrap_or_else(|_| Err("no answer".into()))
}

/// A member counts as behind unless a server shows otherwise, so one that is offline does.
fn judge<'a>(
    answers: impl Iterator<Item = (String, Result<Custodian, String>)>,
    members: impl Iterator<Item = (&'a str, &'a str)>,
) -> KeySurvey {
    let (mut servers, mut current) = (Vec::new(), HashSet::new());
    for (name, answer) in answers {
        let (key, nodes) = match answer {
            Ok(Custodian { key, current_nodes }) => (key.unwrap_or_default(), current_nodes),
            Err(error) => (ServerKey { error, ..ServerKey::default() }, Vec::new()),
        };
        servers.push(ServerKey { name, ..key });
        current.extend(nodes.iter().filter_map(|id| Uuid::from_slice(id).ok()));
    }
    let has_switched = servers.iter().any(|key| key.phase() == KeyPhase::Switched);
    let is_behind = |id| has_switched && !Uuid::try_parse(id).is_ok_and(|id| current.contains(&id));
    let behind = Vec::from_iter(members.filter(|(_, id)| is_behind(id)).map(|(name, _)| name));

    let all_are = |phase| agree(&servers) && servers.iter().all(|key| key.phase() == phase);
    let steps = [(KeyPhase::Settled, "add"), (KeyPhase::Added, "switch"), (KeyPhase::Switched, "finish")];
    let next_step = steps.into_iter().find(|&(phase, _)| all_are(phase) && behind.is_empty());
    KeySurvey {
        next_step: next_step.map(|(_, step)| step.into()).unwrap_or_default(),
        nodes_behind: behind.len() as u32,
        first_nodes_behind: behind.into_iter().take(NODES_NAMED).map(Into::into).collect(),
        servers,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NODE: Uuid = Uuid::from_u128(7);

    fn server(phase: KeyPhase, pin: &str, newest_pin: &str, nodes: &[Uuid]) -> Result<Custodian, String> {
        let key =
            ServerKey { phase: phase.into(), pin: pin.into(), newest_pin: newest_pin.into(), ..Default::default() };
        Ok(Custodian { key: Some(key), current_nodes: nodes.iter().map(|id| id.as_bytes().to_vec().into()).collect() })
    }

    #[test]
    fn a_step_is_safe_once_all_servers_agree_and_no_node_is_behind() {
        use KeyPhase::*;
        for (answers, step, behind) in [
            ([server(Settled, "a", "a", &[]), server(Settled, "a", "a", &[])], "add", 0),
            ([server(Settled, "a", "a", &[]), server(Added, "a", "b", &[])], "", 0),
            ([server(Added, "a", "b", &[]), server(Added, "a", "c", &[])], "", 0),
            ([server(Added, "a", "b", &[]), Err("down".into())], "", 0),
            ([server(Added, "a", "b", &[]), server(Added, "a", "b", &[])], "switch", 0),
            ([server(Switched, "b", "b", &[]), server(Switched, "b", "b", &[])], "", 1),
            ([server(Switched, "b", "b", &[]), server(Switched, "b", "b", &[NODE])], "finish", 0),
            ([server(Switched, "b", "b", &[]), server(Settled, "b", "b", &[NODE])], "", 0),
        ] {
            let named = answers.into_iter().map(|answer| (String::new(), answer));
            let survey = judge(named, [("edge", &*NODE.to_string())].into_iter());
            assert_eq!((&*survey.next_step, survey.nodes_behind), (step, behind), "{survey:?}");
        }
    }

    #[test]
    fn a_step_must_be_safe_in_every_datacenter() {
        let survey = |phase, newest| judge([("s".into(), server(phase, "a", newest, &[]))].into_iter(), [].into_iter());
        let step = |west| merge(survey(KeyPhase::Added, "b"), "west", west).next_step;
        let others = [
            Ok(survey(KeyPhase::Added, "b")),
            Ok(survey(KeyPhase::Added, "c")),
            Ok(survey(KeyPhase::Settled, "a")),
            Err("down".into()),
        ];
        assert_eq!(others.map(step), ["switch", "", "", ""]);
    }
}

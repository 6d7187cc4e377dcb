//! A dataplane's calls: what it may ask, and what the server adds before a change enters the log.

use legation_proto::{
    All, Bearer, Call, Change, Command, Node, Outcome, Refusal, RefusalCode, SessionOp, SessionVerb, Subject, Write,
    acl::Permission, call, command::Kind, limits::CHANGE_BYTES, names, op, operator_request, reply,
};
use legation_store::Store;
use prost::Message;
use uuid::Uuid;

use crate::{
    audit, ca,
    caller::{Caller, unknown},
    federation, login, peering,
    rates::Activity,
    rollout,
    server::Server,
    stamps::{command, separate_uids, unix_millis},
    trust,
};

pub(crate) async fn answer(server: &Server, caller: &Caller, call: Call) -> Result<reply::Kind, Refusal> {
    answer_for(server, caller, caller.bearer.presenting(call.credential), call.kind.ok_or_else(unknown)?).await
}

/// The same, once it is known who is behind the call's credential.
pub(crate) async fn answer_for(
    server: &Server,
    caller: &Caller,
    bearer: Bearer,
    kind: call::Kind,
) -> Result<reply::Kind, Refusal> {
    server.limits.admit(limited_as(&kind), &caller.bearer, &bearer)?;
    let entry = server.audit(caller, &bearer, || audit::of_call(&kind)).await;
    let answer = match federation::destination(server, &bearer, &kind) {
        Some(datacenter) => Box::pin(federation::forward(server, &datacenter, caller, bearer, kind)).await,
        None => carry_out(server, caller, bearer, kind).await,
    };
    entry.end_call(&answer);
    answer
}

async fn carry_out(server: &Server, caller: &Caller, bearer: Bearer, kind: call::Kind) -> Result<reply::Kind, Refusal> {
    match required(&kind)? {
        Some(permission) if works_without_leader(&kind) => server.authorize(&bearer, permission).await?,
        Some(permission) => server.authorize_change(&bearer, permission).await?,
        None => {}
    }
    Ok(match kind {
        call::Kind::Write(request) => reply::Kind::Outcome(write(server, caller, bearer, request).await?),
        call::Kind::SignLeaf(request) => reply::Kind::Leaf(ca::sign_leaf(server, request).await?),
        call::Kind::Ca(request) => reply::Kind::Ca(Box::pin(ca::answer(server, request)).await?),
        call::Kind::Login(request) => reply::Kind::Login(Box::pin(login::log_in(server, *request)).await?.into()),
        call::Kind::Logout(_) => login::log_out(server, &bearer).await.map(|()| reply::Kind::LoggedOut(All {}))?,
        call::Kind::OidcUrl(request) => reply::Kind::OidcUrl(Box::pin(login::oidc_url(server, *request)).await?),
        call::Kind::Canvass(request) => {
            reply::Kind::Canvass(Box::pin(rollout::canvass(server, bearer, *request)).await?)
        }
        call::Kind::Rehearse(request) => {
            reply::Kind::Rehearsal(Box::pin(rollout::rehearse(server, bearer, *request)).await?.into())
        }
        call::Kind::Keyring(request) => reply::Kind::Keyring(Box::pin(trust::answer(server, &bearer, request)).await?),
        call::Kind::Operator(request) => reply::Kind::Operator(server.consensus.operate(request).await?),
        call::Kind::CatchUp(_) => reply::Kind::CaughtUp(All {}),
        call::Kind::ListWan(_) => reply::Kind::Wan(federation::members(server, &bearer)),
        call::Kind::Replication(_) => reply::Kind::Replication(Box::pin(federation::replication(server)).await?),
        call::Kind::Peering(request) => reply::Kind::Peering(Box::pin(peering::obey(server, *request)).await?),
    })
}

/// Leaves must be renewed, and operators must see what is wrong, while there is none.
fn works_without_leader(call: &call::Kind) -> bool {
    match call {
        call::Kind::SignLeaf(_) => true,
        call => audit::of_call(call).is_empty(),
    }
}

fn limited_as(call: &call::Kind) -> Activity {
    match call {
        call::Kind::Write(_)
        | call::Kind::Operator(_)
        | call::Kind::Keyring(_)
        | call::Kind::Logout(_)
        | call::Kind::Canvass(_)
        | call::Kind::Rehearse(_)
        | call::Kind::CatchUp(_)
        | call::Kind::ListWan(_)
        | call::Kind::Replication(_)
        | call::Kind::Peering(_)
        | call::Kind::Ca(_) => Activity::Write,
        call::Kind::Login(_) | call::Kind::OidcUrl(_) => Activity::Login,
        call::Kind::SignLeaf(_) => Activity::Signing,
    }
}

/// What a call takes, beyond a node's certificate.
fn required(call: &call::Kind) -> Result<Option<Permission<'_>>, Refusal> {
    use operator_request::Kind::*;
    Ok(match call {
        // The store asks about each operation.
        call::Kind::Write(_) | call::Kind::Rehearse(_) => None,
        // It depends on the entry, and on each proxy.
        call::Kind::Canvass(_) => None,
        // A login brings its own proof, and any token that a login made may end itself.
        call::Kind::Login(_) | call::Kind::OidcUrl(_) | call::Kind::Logout(_) => None,
        call::Kind::SignLeaf(leaf) => Some(Subject::Service.write().of(&leaf.service).within(&leaf.tenancy)),
        call::Kind::Keyring(request) => Some(trust::required(request)?),
        call::Kind::Ca(_) => Some(Subject::Operator.write()),
        // The list is cut down to what the caller may see, and the other two tell of no data.
        call::Kind::ListWan(_) | call::Kind::CatchUp(_) | call::Kind::Replication(_) => None,
        call::Kind::Peering(request) => Some(Subject::Peering.write().within(&request.tenancy)),
        call::Kind::Operator(request) => match request.kind.as_ref().ok_or_else(unknown)? {
            // Every dataplane is told the servers anyway.
            ListServers(_) => None,
            GetAutopilotConfiguration(_) | GetAutopilotHealth(_) => Some(Subject::Operator.read()),
            RemoveServer(_) | TransferLeader(_) | SetAutopilotConfiguration(_) => Some(Subject::Operator.write()),
        },
    })
}

async fn write(server: &Server, caller: &Caller, bearer: Bearer, write: Write) -> Result<Outcome, Refusal> {
    let change = admit(caller, write.change.unwrap_or_default())?;
    if change.is_read_only() {
        let (store, now) = (server.current_store().await?, unix_millis());
        let grant = store.grant(&bearer);
        return grant.require_valid(now).map(|()| store.rehearse(change, &grant, now));
    }
    // Raft may carry a proposal twice, and only its id keeps it from being applied twice.
    let request = write.request.ok_or_else(|| Refusal::invalid("a write needs a request id"))?;
    if let Some(denied) = denial(server, &bearer, &change).await? {
        return Ok(denied);
    }
    server.commit(Command { request: Some(request), bearer: Some(bearer), ..command(Kind::Change(change)) }).await
}

/// The outcome of a change that is denied, which then costs the log nothing. One that is not is asked about again as it
/// is applied, where nothing can come in between.
async fn denial(server: &Server, bearer: &Bearer, change: &Change) -> Result<Option<Outcome>, Refusal> {
    if server.published.read(|store| store.grant(bearer).is_unrestricted()) {
        return Ok(None);
    }
    let rehearse = |store: Store| {
        let (grant, now) = (store.grant(bearer), unix_millis());
        let outcome = grant.require_valid(now).map(|()| store.rehearse(change.clone(), &grant, now))?;
        Ok::<_, Refusal>(outcome.refusals.iter().any(Refusal::is_denial).then_some(outcome))
    };
    match rehearse(server.store()) {
        Ok(None) => Ok(None),
        _ => rehearse(server.current_store().await?),
    }
}

/// Refuses what the caller may not ask, and makes the ids that the store, being deterministic, cannot.
fn admit(caller: &Caller, mut change: Change) -> Result<Change, Refusal> {
    if change.encoded_len() > CHANGE_BYTES {
        return Err(Refusal::new(RefusalCode::TooLarge, format!("the change is over {CHANGE_BYTES} bytes")));
    }
    for op in &mut change.ops {
        match op.kind.as_mut().ok_or_else(unknown)? {
            op::Kind::Join(node) | op::Kind::Leave(node) => require_own(caller, node)?,
            op::Kind::Session(SessionOp { verb, session: Some(session) }) if *verb == SessionVerb::Create as i32 => {
                session.id = Uuid::new_v4().to_string();
            }
            op::Kind::Resource(op) => separate_uids(op),
            op::Kind::Fire(event) => event.id = Uuid::new_v4().to_string(),
            _ => {}
        }
    }
    Ok(change)
}

fn require_own(caller: &Caller, node: &Node) -> Result<(), Refusal> {
    if names::same(&node.name, &caller.node) && node.id == *caller.id {
        return Ok(());
    }
    Err(Refusal::new(RefusalCode::Denied, format!("{:?} may join or leave only as itself", caller.node)))
}

#[cfg(test)]
mod tests {
    use legation_proto::{Op, Session};

    use super::*;

    fn admitted(op: Op) -> Result<Op, RefusalCode> {
        let caller = Caller::new("edge".into(), "edge-id");
        admit(&caller, Change::new([op])).map(|mut change| change.ops.remove(0)).map_err(|refusal| refusal.code())
    }

    #[test]
    fn a_dataplane_joins_and_leaves_only_as_itself() {
        let node = |name: &str, id: &str| Node { name: name.into(), id: id.into(), ..Node::default() };
        assert!(admitted(Op::join(node("Edge", "edge-id"))).is_ok());
        assert_eq!(admitted(Op::join(node("other", "edge-id"))), Err(RefusalCode::Denied));
        assert_eq!(admitted(Op::leave(node("edge", "other-id"))), Err(RefusalCode::Denied));
    }

    #[test]
    fn the_server_chooses_a_new_sessions_id_and_no_other() {
        let op = |verb| Op::session(verb, Session { id: "chosen".into(), ..Session::default() });
        assert_ne!(admitted(op(SessionVerb::Create)), Ok(op(SessionVerb::Create)));
        assert_eq!(admitted(op(SessionVerb::Renew)), Ok(op(SessionVerb::Renew)));
    }

    #[test]
    fn an_operation_from_a_newer_release_never_reaches_the_log() {
        assert_eq!(admitted(Op { kind: None }), Err(RefusalCode::Unsupported));
    }
}

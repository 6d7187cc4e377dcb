//! A dataplane's calls: what it may ask, and what the server adds before a change enters the log.

use std::{sync::Arc, time::SystemTime};

use legation_proto::{
    Change, Command, Node, Outcome, Refusal, RefusalCode, ResourceOp, SessionOp, SessionVerb, Write, call,
    command::Kind, limits::CHANGE_BYTES, names, op, reply,
};
use prost::Message;
use uuid::Uuid;

use crate::{
    ca,
    server::{Server, command},
};

/// A dataplane, as its certificate names it.
#[derive(Debug)]
pub(crate) struct Caller {
    pub(crate) node: String,
    pub(crate) id: Arc<str>,
}

pub(crate) async fn answer(server: &Server, caller: &Caller, call: Option<call::Kind>) -> Result<reply::Kind, Refusal> {
    Ok(match call.ok_or_else(unknown)? {
        call::Kind::Write(request) => reply::Kind::Outcome(write(server, caller, request).await?),
        call::Kind::SignLeaf(request) => {
            reply::Kind::Leaf(ca::sign_leaf(&server.store(), &request, server.leaf_ttl, SystemTime::now())?)
        }
        call::Kind::Operator(request) => reply::Kind::Operator(server.consensus.operate(request).await?),
    })
}

async fn write(server: &Server, caller: &Caller, Write { request, change }: Write) -> Result<Outcome, Refusal> {
    let change = admit(caller, change.unwrap_or_default())?;
    if change.is_read_only() {
        return Ok(server.current_store().await?.inspect(change));
    }
    // Raft may carry a proposal twice, and only its id keeps it from being applied twice.
    let request = request.ok_or_else(|| Refusal::invalid("a write needs a request id"))?;
    server.commit(Command { request: Some(request), ..command(Kind::Change(change)) }).await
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
            op::Kind::Resource(ResourceOp { resource: Some(resource), .. }) => {
                resource.uid = Uuid::new_v4().to_string()
            }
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

fn unknown() -> Refusal {
    Refusal::new(RefusalCode::Unsupported, "this server does not know that request: upgrade it")
}

#[cfg(test)]
mod tests {
    use legation_proto::{Op, Session};

    use super::*;

    fn admitted(op: Op) -> Result<Op, RefusalCode> {
        let caller = Caller { node: "edge".into(), id: "edge-id".into() };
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

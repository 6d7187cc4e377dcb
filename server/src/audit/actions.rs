//! What a call would change, by name.

use legation_proto::{
    CaChange, Op, SessionVerb, Tenancy, call, keyring_request, op, operator_request, peering_request,
};
use legation_resources::link::{JOIN_ID_DIGITS, join_token_id};
use serde_json::{Value, json};

use super::word;

/// One thing that is done to one object.
pub(crate) fn action(verb: &str, kind: &str, name: &str) -> Value {
    json!({ "verb": verb, "kind": kind, "name": name })
}

/// Nothing for a call that only reads.
pub(crate) fn of_call(call: &call::Kind) -> Vec<Value> {
    match call {
        call::Kind::Write(write) => {
            let change = write.change.iter().filter(|change| !change.is_read_only());
            change.flat_map(|change| &change.ops).filter_map(of_op).collect()
        }
        call::Kind::SignLeaf(leaf) => vec![within(&leaf.tenancy, action("sign", "leaf", &leaf.service))],
        call::Kind::Ca(request) => request.change.as_deref().into_iter().map(of_ca).collect(),
        call::Kind::Login(login) => vec![action("login", "auth-method", &login.method)],
        call::Kind::Logout(_) => vec![action("logout", "token", "")],
        call::Kind::OidcUrl(_) | call::Kind::Canvass(_) | call::Kind::Rehearse(_) => Vec::new(),
        call::Kind::CatchUp(_) | call::Kind::ListWan(_) | call::Kind::Replication(_) => Vec::new(),
        call::Kind::Peering(order) => {
            let establishes = matches!(order.kind, Some(peering_request::Kind::Establish(_)));
            vec![within(
                &order.tenancy,
                action(if establishes { "establish" } else { "generate-token" }, "peering", &order.name),
            )]
        }
        call::Kind::Keyring(request) => request.kind.iter().filter_map(of_keyring).collect(),
        call::Kind::Operator(request) => request.kind.iter().filter_map(of_order).collect(),
    }
}

fn of_ca(change: &CaChange) -> Value {
    action(if change.settings.is_some() { "set" } else { "rotate" }, "ca", "")
}

fn of_keyring(request: &keyring_request::Kind) -> Option<Value> {
    use keyring_request::Kind::*;
    match request {
        ListJoinTokens(_) | Survey(_) => None,
        RotateJoinToken(new) => Some(action("rotate", "join-token", &join_token_id(&new.hash))),
        // Anything longer may be the token itself, given by mistake.
        RevokeJoinToken(id) => Some(action("delete", "join-token", if id.len() <= JOIN_ID_DIGITS { id } else { "" })),
    }
}

fn of_order(order: &operator_request::Kind) -> Option<Value> {
    use operator_request::Kind::*;
    match order {
        ListServers(_) | GetAutopilotConfiguration(_) | GetAutopilotHealth(_) => None,
        RemoveServer(server) => Some(action("delete", "server", server)),
        TransferLeader(server) => Some(action("set", "leader", server)),
        SetAutopilotConfiguration(_) => Some(action("set", "autopilot", "")),
    }
}

fn of_op(op: &Op) -> Option<Value> {
    let named = |verb: &str, kind, name, tenancy| {
        let verb = word(verb.split_once("VERB_").map_or(verb, |(_, verb)| verb), "");
        within(tenancy, action(&verb, kind, name))
    };
    let on_node = |node: &str, mut action: Value| {
        action["node"] = node.into();
        action
    };
    Some(match op.kind.as_ref()? {
        op::Kind::Kv(op) => op.entry.as_ref().map(|it| named(op.verb().as_str_name(), "key", &it.key, &it.tenancy))?,
        op::Kind::Node(op) => {
            op.node.as_ref().map(|it| named(op.verb().as_str_name(), "node", &it.name, &it.tenancy))?
        }
        op::Kind::Service(op) => {
            let service = op.service.as_ref()?;
            let id = if service.id.is_empty() { &service.name } else { &service.id };
            on_node(&service.node, named(op.verb().as_str_name(), "service", id, &service.tenancy))
        }
        op::Kind::Check(op) => {
            let check = op.check.as_ref()?;
            let id = if check.id.is_empty() { &check.name } else { &check.id };
            on_node(&check.node, named(op.verb().as_str_name(), "check", id, &check.tenancy))
        }
        op::Kind::Resource(op) => {
            op.resource.as_ref().map(|it| named(op.verb().as_str_name(), &it.type_name, &it.name, &it.tenancy))?
        }
        // A renewal changes nothing that anyone can read.
        op::Kind::Session(op) if op.verb() == SessionVerb::Renew => return None,
        op::Kind::Session(op) => {
            let session = op.session.as_ref()?;
            let name = if session.id.is_empty() { &session.name } else { &session.id };
            named(op.verb().as_str_name(), "session", name, &session.tenancy)
        }
        op::Kind::Join(node) => named("join", "node", &node.name, &node.tenancy),
        op::Kind::Leave(node) => named("leave", "node", &node.name, &node.tenancy),
        op::Kind::Fire(event) => named("fire", "event", &event.name, &event.tenancy),
    })
}

fn within(tenancy: &Option<Tenancy>, mut action: Value) -> Value {
    let Tenancy { partition, namespace, .. } = Tenancy::folded(tenancy.as_ref());
    for (key, name) in [("partition", partition), ("namespace", namespace)] {
        if !name.is_empty() {
            action[key] = name.into();
        }
    }
    action
}

//! The operations of a transaction.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use legation_hcl::{Decode, Fields, Input};
use legation_local::{CatalogService, decode::written_tenancy};
use legation_proto::{Check, KvEntry, KvVerb, Node, Op, Refusal, Service, Verb, names};

use crate::http::{
    api::catalog::decode::{check, node},
    error::{Error, Result},
};

const KV_VERBS: [(&str, KvVerb); 13] = [
    ("get", KvVerb::Get),
    ("get-or-empty", KvVerb::GetOrEmpty),
    ("get-tree", KvVerb::GetTree),
    ("set", KvVerb::Set),
    ("cas", KvVerb::Cas),
    ("lock", KvVerb::Lock),
    ("unlock", KvVerb::Unlock),
    ("delete", KvVerb::Delete),
    ("delete-cas", KvVerb::DeleteCas),
    ("delete-tree", KvVerb::DeleteTree),
    ("check-index", KvVerb::CheckIndex),
    ("check-session", KvVerb::CheckSession),
    ("check-not-exists", KvVerb::CheckNotExists),
];

const CATALOG_VERBS: [(&str, Verb); 5] = [
    ("get", Verb::Get),
    ("set", Verb::Set),
    ("cas", Verb::Cas),
    ("delete", Verb::Delete),
    ("delete-cas", Verb::DeleteCas),
];

/// The verb stays text here, since an unknown one fails its operation and not the whole request.
#[derive(Debug)]
pub(super) struct Operation {
    verb: String,
    operand: Box<Operand>,
}

#[derive(Debug)]
enum Operand {
    Kv(KvEntry),
    Node { node: Node, datacenter: String },
    Service { node: String, service: CatalogService },
    Check(Check),
}

type OperandDecoder = fn(&mut Fields) -> Option<Operand>;

const KINDS: [(&str, OperandDecoder); 4] = [
    ("kv", kv),
    ("node", |fields| fields.required_with("node", node).map(|(node, datacenter)| Operand::Node { node, datacenter })),
    ("service", |fields| {
        let node = fields.or_default("node");
        Some(Operand::Service { node, service: fields.required_with("service", CatalogService::decode)? })
    }),
    ("check", |fields| fields.required_with("check", check).map(Operand::Check)),
];

impl Decode for Operation {
    fn decode(input: &Input) -> Option<Self> {
        let given = input.fields(|fields| {
            fields.refuse("session", "sessions cannot be changed in a transaction");
            KINDS.map(|(key, operand)| {
                let operation = |fields: &mut Fields| {
                    let verb = fields.or_default("verb");
                    Some(Self { verb, operand: Box::new(operand(fields)?) })
                };
                fields.with(key, |input| input.fields(operation)?)
            })
        })?;
        let mut given = given.into_iter().flatten();
        given
            .next()
            .filter(|_| given.next().is_none())
            .or_else(|| input.fail("give exactly one of KV, Node, Service and Check"))
    }
}

impl Operation {
    /// The operation, or its refusal. An error fails the whole request.
    pub(super) fn into_op(self, own_datacenter: &str) -> Result<std::result::Result<Op, Refusal>> {
        let catalog_verb = || find(&CATALOG_VERBS, &self.verb);
        Ok(match *self.operand {
            Operand::Kv(entry) => find(&KV_VERBS, &self.verb).map(|verb| Op::kv(verb, entry)),
            Operand::Node { datacenter, .. } if !datacenter.is_empty() && !names::same(&datacenter, own_datacenter) => {
                let elsewhere = format!(
                    "a node names the datacenter {datacenter:?}, and the transaction is for {own_datacenter:?}"
                );
                return Err(Error::invalid(elsewhere));
            }
            Operand::Node { node, .. } => catalog_verb().map(|verb| Op::node(verb, node)),
            Operand::Service { node, service } => {
                catalog_verb().map(|verb| Op::service(verb, Service { node, ..service.0 }))
            }
            Operand::Check(check) => catalog_verb().map(|verb| Op::check(verb, check)),
        })
    }
}

fn find<V: Copy>(verbs: &[(&str, V)], word: &str) -> std::result::Result<V, Refusal> {
    verbs.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|(_, verb)| *verb).ok_or_else(|| {
        let names: Vec<_> = verbs.iter().map(|(name, _)| *name).collect();
        Refusal::invalid(format!("the verb {word:?} is not one of: {}", names.join(", ")))
    })
}

fn kv(fields: &mut Fields) -> Option<Operand> {
    Some(Operand::Kv(KvEntry {
        tenancy: written_tenancy(fields),
        key: fields.or_default("key"),
        value: fields.with("value", base64).unwrap_or_default(),
        flags: fields.or_default("flags"),
        session: fields.or_default("session"),
        modify_index: fields.or_default("index"),
        ..KvEntry::default()
    }))
}

/// The `base64` command wraps its lines.
fn base64(input: &Input) -> Option<Bytes> {
    let decoded = BASE64_STANDARD.decode(input.text()?.replace(['\r', '\n'], ""));
    input.accept(decoded.map_err(|_| "this is not base64")).map(Bytes::from)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::api::decoded;

    fn op(body: &str) -> std::result::Result<Op, String> {
        decoded(body, Operation::decode)?
            .into_op("dc1")
            .map_err(|error| error.to_string())?
            .map_err(|refusal| refusal.message)
    }

    #[test]
    fn gos_client_sends_nulls_for_the_other_kinds() {
        let body = r#"{"KV": {"Verb": "cas", "Key": "k", "Value": "YW\nJj", "Flags": 0, "Index": 7, "Session": ""},
            "Node": null, "Service": null, "Check": null}"#;
        let entry = KvEntry { key: "k".into(), value: "abc".into(), modify_index: 7, ..KvEntry::default() };
        assert_eq!(op(body), Ok(Op::kv(KvVerb::Cas, entry)));
    }

    #[test]
    fn an_operation_is_of_exactly_one_kind() {
        for body in ["{}", r#"{"KV": {"Verb": "get"}, "Check": {"Verb": "get", "Check": {}}}"#] {
            assert_eq!(op(body).unwrap_err(), "body:1: give exactly one of KV, Node, Service and Check");
        }
    }

    #[test]
    fn an_unknown_verb_is_named_with_the_known_ones() {
        assert_eq!(
            op(r#"{"Node": {"Verb": "lock", "Node": {"Node": "n"}}}"#).unwrap_err(),
            r#"the verb "lock" is not one of: get, set, cas, delete, delete-cas"#
        );
    }

    #[test]
    fn a_node_of_another_datacenter_is_not_written_to_this_one() {
        let body = r#"{"Node": {"Verb": "set", "Node": {"Node": "n", "Datacenter": "dc2"}}}"#;
        assert_eq!(op(body).unwrap_err(), r#"a node names the datacenter "dc2", and the transaction is for "dc1""#);
    }
}

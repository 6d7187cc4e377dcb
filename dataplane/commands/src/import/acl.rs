//! Policies, roles, auth methods, binding rules and tokens, each after what it links to.

use legation_resources::acl::{MANAGEMENT_ID, READ_ONLY_ID, Token};
use serde_json::{Value, json};
use time::{Duration, OffsetDateTime, format_description::well_known::Rfc3339};

use super::{
    Transfer,
    document::{Document, Kind, Losses, carry, without},
    ledger::Label,
    reader::{AT_ONCE, Reader, items, text},
    survey::{CLUSTER, Survey},
};
use crate::Result;

/// The servers take no token with less than a minute to live, and the import takes time too.
const SHORTEST_LIFE: Duration = Duration::minutes(2);

/// A kind, and where either cluster has them.
struct Listed {
    kind: Kind,
    list: &'static str,
    id: &'static str,
    /// Whether the list has all of each one.
    is_whole: bool,
}

const fn listed(noun: &'static str, route: &'static str, list: &'static str, id: &'static str) -> Listed {
    Listed { kind: Kind { noun, route, at_once: AT_ONCE }, list, id, is_whole: false }
}

const POLICIES: Listed = listed("policy", "policy", "policies", "ID");
const ROLES: Listed = Listed { is_whole: true, ..listed("role", "role", "roles", "ID") };
const METHODS: Listed = listed("auth method", "auth-method", "auth-methods", "Name");
const RULES: Listed = Listed { is_whole: true, ..listed("binding rule", "binding-rule", "binding-rules", "ID") };
const TOKENS: Listed = listed("token", "token", "tokens", "AccessorID");

pub(super) async fn copy(transfer: &mut Transfer<'_>, survey: &Survey) -> Result<()> {
    if !survey.consul_has_acls {
        return Ok(());
    }
    if !survey.legation_has_acls {
        transfer.ledger.refuse(CLUSTER, "acls", "Legation's servers run with ACLs off");
        return Ok(());
    }
    // What a token links to is older than the token, so it is in the lists that are read after this one.
    let mut tokens = TOKENS.read(transfer.consul).await?;
    for unnamed in tokens.extract_if(.., |token| text(token, TOKENS.id).is_empty()) {
        let reason = "Consul has yet to give it an accessor: run the import again";
        transfer.ledger.refuse(TOKENS.kind.noun, label(&unnamed, TOKENS.id), reason);
    }
    let mut policies = POLICIES.read(transfer.consul).await?;
    for token in tokens.iter_mut().filter(|token| !text(token, "Rules").is_empty()) {
        policies.push(policy_of_legacy(transfer.consul, token).await?);
    }
    for ending in tokens.extract_if(.., |token| is_about_to_expire(token)) {
        transfer.ledger.leave(TOKENS.kind.noun, label(&ending, TOKENS.id), "it expires within two minutes");
    }
    let [roles, methods, rules] =
        [ROLES.read(transfer.consul).await?, METHODS.read(transfer.consul).await?, RULES.read(transfer.consul).await?];

    let mut losses = Losses::default();
    for (listed, theirs) in [(POLICIES, policies), (ROLES, roles), (METHODS, methods), (RULES, rules), (TOKENS, tokens)]
    {
        let mut ours = listed.read(transfer.legation).await?;
        fill_in_what_cannot_change(&mut ours, &theirs);
        let both = [theirs, ours].map(|all| all.into_iter().map(|body| listed.document(body)).collect());
        carry(transfer, &listed.kind, both, &mut losses).await?;
    }
    Ok(())
}

impl Listed {
    /// All but the built-in policies, which have the same ids in both.
    async fn read(&self, reader: Reader<'_>) -> Result<Vec<Value>> {
        let mut all: Vec<Value> = reader.get(&format!("acl/{}", self.list)).await?;
        all.retain(|thing| ![MANAGEMENT_ID, READ_ONLY_ID].contains(&text(thing, "ID")));
        if self.is_whole {
            return Ok(all);
        }
        // A token that an old route has just made has no id to ask for.
        let (unnamed, named): (Vec<_>, Vec<_>) = all.into_iter().partition(|thing| text(thing, self.id).is_empty());
        let ids = named.iter().map(|thing| text(thing, self.id)).collect();
        Ok([reader.each(self.list, &format!("acl/{}", self.kind.route), ids).await?, unnamed].concat())
    }

    fn document(&self, mut body: Value) -> Document {
        let mut needs = Vec::new();
        for (key, linked) in [("Policies", POLICIES), ("Roles", ROLES)] {
            let mut ids = Vec::from_iter(items(&body[key]).map(|link| text(link, "ID").to_owned()));
            ids.sort();
            if let Some(links) = body.get_mut(key) {
                *links = ids.iter().map(|id| json!({"ID": id})).collect();
            }
            needs.extend(ids.into_iter().map(|id| (linked.kind.noun, id)));
        }
        needs.extend(body["AuthMethod"].as_str().map(|method| (METHODS.kind.noun, method.into())));
        Document {
            id: text(&body, self.id).into(),
            label: label(&body, self.id),
            unique_name: body["Name"].as_str().map(Into::into),
            needs,
            body: without(body, &["CreateTime", "Legacy"]),
        }
    }
}

fn label(thing: &Value, id: &str) -> Label {
    match text(thing, "Name") {
        "" => Label { name: text(thing, id).into(), description: text(thing, "Description").into() },
        name => name.into(),
    }
}

/// Moves the rules of a token from before Consul 1.4 to a policy, in today's syntax as Consul translates them.
async fn policy_of_legacy(consul: Reader<'_>, token: &mut Value) -> Result<Value> {
    let accessor = text(token, TOKENS.id).to_owned();
    let rules = consul.text("acl/rules/translate", &accessor).await?;
    *token = without(token.take(), &["Rules", "Type"]);
    token["Policies"] = items(&token["Policies"]).cloned().chain([json!({"ID": accessor})]).collect();
    Ok(json!({"ID": accessor, "Name": format!("legacy-{accessor}"), "Rules": rules}))
}

fn expiry(token: &Value) -> Option<OffsetDateTime> {
    OffsetDateTime::parse(text(token, "ExpirationTime"), &Rfc3339).ok()
}

fn is_about_to_expire(token: &Value) -> bool {
    expiry(token).is_some_and(|expiry| expiry - OffsetDateTime::now_utc() < SHORTEST_LIFE)
}

/// Legation shows an expiry in UTC to the millisecond, and never a secret of which it has only the digest.
fn fill_in_what_cannot_change(ours: &mut [Value], theirs: &[Value]) {
    let theirs = std::collections::BTreeMap::from_iter(theirs.iter().map(|token| (text(token, TOKENS.id), token)));
    for token in ours.iter_mut().filter(|token| token.get("SecretID").is_some()) {
        let Some(original) = theirs.get(text(token, TOKENS.id)) else { continue };
        if token["SecretID"] == Token::HIDDEN {
            token["SecretID"] = original["SecretID"].clone();
        }
        if expiry(token).zip(expiry(original)).is_some_and(|(one, other)| (one - other).abs() < Duration::MILLISECOND) {
            token["ExpirationTime"] = original["ExpirationTime"].clone();
        }
    }
}

//! A first look at both clusters: that they are what they should be, and what of Consul's no part will copy.

use http::StatusCode;
use legation_proto::names::{DEFAULT, same};
use legation_resources::acl::{MANAGEMENT_ID, READ_ONLY_ID};
use serde_json::Value;

use super::{
    Transfer,
    reader::{Reader, items, text},
};
use crate::{Error, Result};

/// The kind of a remark that is about no one thing.
pub(super) const CLUSTER: &str = "cluster";

pub(super) struct Survey {
    pub(super) consul_has_acls: bool,
    pub(super) legation_has_acls: bool,
}

pub(super) async fn take(transfer: &mut Transfer<'_>) -> Result<Survey> {
    require_legation(transfer).await?;
    compare_datacenters(transfer).await?;
    let (in_consul, in_legation) = (own_token(transfer.consul).await?, own_token(transfer.legation).await?);
    // Both leave out what a token may not read, and older versions of Consul give no sign of that.
    let reads_all = |link: &Value| [MANAGEMENT_ID, READ_ONLY_ID].contains(&text(link, "ID"));
    let is_narrow = |token: &Option<Value>| token.as_ref().is_some_and(|it| !items(&it["Policies"]).any(reads_all));
    if is_narrow(&in_consul) {
        let reason = "Consul hides what it may not read: give one that has global-management, with --from-token-file";
        transfer.ledger.refuse(CLUSTER, "consul-token", reason);
    }
    if is_narrow(&in_legation) {
        let effect = "it lacks global-management, so what it may not read counts as new, and a write may be denied";
        transfer.ledger.warn(CLUSTER, "legation-token", effect);
    }
    compare_defaults(transfer, in_consul.is_some()).await?;
    list_the_rest(transfer).await?;
    Ok(Survey { consul_has_acls: in_consul.is_some(), legation_has_acls: in_legation.is_some() })
}

/// `CONSUL_HTTP_ADDR` may well still lead to Consul, which must not be written to.
async fn require_legation(transfer: &Transfer<'_>) -> Result<()> {
    let version: Option<Value> = transfer.legation.get_unless("agent/version", |status, _| !is_passing(status)).await?;
    if version.is_some_and(|version| version["Product"] == "Legation") {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "{} is not a Legation dataplane: name the one to copy to with --http-addr or CONSUL_HTTP_ADDR",
        transfer.target.address()
    )))
}

/// Whether a refusal says nothing about the route.
fn is_passing(status: StatusCode) -> bool {
    status == StatusCode::TOO_MANY_REQUESTS
}

/// The same rules and intentions allow more under another default.
async fn compare_defaults(transfer: &mut Transfer<'_>, consul_has_acls: bool) -> Result<()> {
    let settings = async |reader: Reader<'_>| {
        let agent: Option<Value> = reader.get_unless("agent/self", |status, _| status == StatusCode::FORBIDDEN).await?;
        Ok::<_, Error>(agent.unwrap_or_default()["DebugConfig"].take())
    };
    let (theirs, ours) = (settings(transfer.consul).await?, settings(transfer.legation).await?);
    let of_acls = theirs.get("ACLResolverSettings").unwrap_or(&theirs);
    let ours = text(&ours, "ACLDefaultPolicy");
    for (name, theirs) in [
        ("default-policy", if consul_has_acls { text(of_acls, "ACLDefaultPolicy") } else { "allow" }),
        ("default-intention-policy", text(&theirs, "DefaultIntentionPolicy")),
    ] {
        let reason = format!("it is {theirs} in Consul, and the servers' --acl makes it {ours} here");
        match (theirs, ours) {
            ("deny", "allow") => transfer.ledger.refuse(CLUSTER, name, reason),
            ("allow", "deny") => transfer.ledger.warn(CLUSTER, name, reason),
            _ => {}
        }
    }
    Ok(())
}

async fn compare_datacenters(transfer: &mut Transfer<'_>) -> Result<()> {
    let (theirs, ours): (Vec<String>, Vec<String>) =
        (transfer.consul.get("catalog/datacenters").await?, transfer.legation.get("catalog/datacenters").await?);
    // Both list their own first.
    let here = transfer.target.scope("dc").or(ours.first().map(String::as_str)).unwrap_or_default();
    let Some((there, others)) = theirs.split_first() else { return Ok(()) };
    if !same(here, there) {
        let effect = format!("this one is {here}, where a policy or an identity that is for {there} does not apply");
        transfer.ledger.warn("datacenter", there, effect);
    }
    for other in others {
        transfer.ledger.leave("datacenter", other, "import it by itself, from an agent there");
    }
    Ok(())
}

/// Nothing if ACLs are off, and `null` for a caller that is not known.
async fn own_token(reader: Reader<'_>) -> Result<Option<Value>> {
    let mut has_acls = true;
    let is_expected = |status, _: &str| {
        has_acls = status != StatusCode::UNAUTHORIZED;
        [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN, StatusCode::NOT_FOUND].contains(&status)
    };
    let token: Option<Value> = reader.get_unless("acl/token/self", is_expected).await?;
    Ok(has_acls.then(|| token.unwrap_or_default()))
}

/// Only some versions and editions have these routes, and the others refuse them in many ways.
async fn list_the_rest(transfer: &mut Transfer<'_>) -> Result<()> {
    for (noun, route, reason) in [
        ("namespace", "namespaces", "only the default one is copied"),
        ("partition", "partitions", "only the default one is copied"),
        ("peering", "peerings", "Legation peers only with Legation: make it anew once the peer has moved"),
    ] {
        let all: Option<Vec<Value>> = transfer.consul.get_unless(route, |status, _| !is_passing(status)).await?;
        let names = all.iter().flatten().map(|thing| text(thing, "Name"));
        for name in names.filter(|&name| noun == "peering" || name != DEFAULT) {
            transfer.ledger.refuse(noun, name, reason);
        }
    }
    Ok(())
}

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

pub(super) struct Survey {
    pub(super) consul_has_acls: bool,
    pub(super) legation_has_acls: bool,
}

pub(super) async fn take(transfer: &mut Transfer<'_>) -> Result<Survey> {
    require_legation(transfer).await?;
    compare_datacenters(transfer).await?;
    let (in_consul, in_legation) = (own_token(transfer.consul).await?, own_token(transfer.legation).await?);
    let reads_all = |link: &Value| [MANAGEMENT_ID, READ_ONLY_ID].contains(&text(link, "ID"));
    // Consul leaves out what a token may not read, and older versions give no sign of that.
    if in_consul.as_ref().is_some_and(|token| !items(&token["Policies"]).any(reads_all)) {
        let advice = "give one that has global-management, with --from-token-file or FROM_CONSUL_HTTP_TOKEN";
        transfer.ledger.refuse("anything", "that Consul hides from the token", advice);
    }
    if in_consul.is_none() && in_legation.is_some() {
        let effect = "with `--acl deny`, a client needs a token here, and a call in the mesh an intention";
        transfer.ledger.warn("cluster", "has ACLs, and Consul has none", effect);
    }
    list_the_rest(transfer).await?;
    Ok(Survey { consul_has_acls: in_consul.is_some(), legation_has_acls: in_legation.is_some() })
}

/// `CONSUL_HTTP_ADDR` may well still lead to Consul, which must not be written to.
async fn require_legation(transfer: &Transfer<'_>) -> Result<()> {
    let version: Option<Value> = transfer.legation.get_unless("agent/version", |status, _| !is_retried(status)).await?;
    if version.is_some_and(|version| version["Product"] == "Legation") {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "{} is not a Legation dataplane: name the one to copy to with --http-addr or CONSUL_HTTP_ADDR",
        transfer.target.address()
    )))
}

fn is_retried(status: StatusCode) -> bool {
    status == StatusCode::TOO_MANY_REQUESTS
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
        let all: Option<Vec<Value>> = transfer.consul.get_unless(route, |status, _| !is_retried(status)).await?;
        let names = all.iter().flatten().map(|thing| text(thing, "Name"));
        for name in names.filter(|&name| noun == "peering" || name != DEFAULT) {
            transfer.ledger.refuse(noun, name, reason);
        }
    }
    Ok(())
}

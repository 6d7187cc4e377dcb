//! Things that are one JSON document each, and how those that differ get to Legation.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, stream};
use http::StatusCode;
use legation_proto::names::fold;
use serde::Deserialize;
use serde_json::Value;

use super::{Transfer, ledger::Label, progress::Progress};
use crate::{Client, Error, Result, client::or_default};

/// What a cluster adds to a thing by itself.
const STAMPS: &[&str] =
    &["CreateIndex", "ModifyIndex", "Hash", "CreateTime", "LegacyCreateTime", "LegacyUpdateTime", "TemplateID"];
/// What some versions of either program show for a field that is not set, in JSON.
const UNSET: &[(&str, &str)] = &[
    ("Namespace", r#""default""#),
    ("Partition", r#""default""#),
    ("DestinationNamespace", r#""default""#),
    ("DestinationPartition", r#""default""#),
    ("DestinationType", r#""service""#),
    ("TokenLocality", r#""local""#),
    ("ExposedPort", "0"),
    ("MaxConnections", "0"),
    ("MaxPendingRequests", "0"),
    ("MaxConcurrentRequests", "0"),
];
/// Maps whose keys are users' own, in which even an empty value means something.
const OPAQUE: &[&str] = &["Meta", "NodeMeta", "ServiceMeta", "LegacyMeta", "Arguments", "Add", "Set", "Header"];

pub(super) struct Kind {
    /// What the report calls one.
    pub(super) noun: &'static str,
    /// What the dataplane's route does.
    pub(super) route: &'static str,
    /// How many are written at once. Those that may depend on each other go one by one.
    pub(super) at_once: usize,
}

#[derive(Default)]
pub(super) struct Document {
    /// What tells it from the others of its kind.
    pub(super) id: String,
    pub(super) label: Label,
    /// A name that no other of its kind may have.
    pub(super) unique_name: Option<String>,
    /// The kinds and ids of what it cannot do without.
    pub(super) needs: Vec<(&'static str, String)>,
    pub(super) body: Value,
}

/// The label of each thing that was not carried, by its kind and id.
#[derive(Default)]
pub(super) struct Losses(BTreeMap<(&'static str, String), Label>);

impl Losses {
    pub(super) fn add(&mut self, kind: &Kind, id: &str, label: &Label) {
        self.0.insert((kind.noun, fold(id)), label.clone());
    }

    pub(super) fn has(&self, kind: &Kind, id: &str) -> bool {
        self.0.contains_key(&(kind.noun, fold(id)))
    }

    /// A token without one of its policies would not be the same token, and might be allowed more.
    fn bearing_on(&self, document: &Document) -> Option<String> {
        document.needs.iter().find_map(|(noun, id)| {
            Some(format!("it needs the {noun} {}, which was not carried", self.0.get(&(noun, fold(id)))?))
        })
    }
}

/// Writes each of Consul's documents that Legation lacks, or has otherwise.
pub(super) async fn carry(
    transfer: &mut Transfer<'_>,
    kind: &Kind,
    [in_consul, in_legation]: [Vec<Document>; 2],
    losses: &mut Losses,
) -> Result<()> {
    let mut ids = BTreeSet::new();
    let twins = BTreeSet::from_iter(in_consul.iter().filter_map(|document| ids.replace(fold(&document.id))));
    let (shared, own): (Vec<_>, Vec<_>) = in_legation.iter().partition(|held| ids.contains(&fold(&held.id)));
    let held = BTreeMap::from_iter(shared.iter().map(|held| (fold(&held.id), essence(&held.body))));
    let taken = BTreeSet::from_iter(own.iter().filter_map(|held| held.unique_name.as_deref()).map(fold));
    let tally = transfer.ledger.tally(kind.noun);
    tally.only_in_legation.extend(own.iter().map(|held| held.label.clone()));

    let (mut pending, mut refused) = (Vec::new(), Vec::new());
    for document in &in_consul {
        if twins.contains(&fold(&document.id)) {
            refused.push((document, "another's name differs only in case, so both would be one here".into()));
        } else if held.get(&fold(&document.id)) == Some(&essence(&document.body)) {
            tally.same += 1;
        } else if let Some(reason) = losses.bearing_on(document) {
            refused.push((document, reason));
        } else if document.unique_name.as_ref().is_some_and(|name| taken.contains(&fold(name))) {
            refused.push((document, "Legation has another of that name: rename it, or delete it".into()));
        } else {
            pending.push(document);
        }
    }
    refused.extend(write_all(transfer, kind, pending, |document| held.contains_key(&fold(&document.id))).await?);
    for (document, reason) in refused {
        losses.add(kind, &document.id, &document.label);
        let effect = if held.contains_key(&fold(&document.id)) { "; Legation keeps its earlier version" } else { "" };
        transfer.ledger.refuse(kind.noun, document.label.clone(), reason + effect);
    }
    Ok(())
}

/// Gives those that are refused. One may only have come before another that it needs, so they get another round for
/// as long as a round writes something.
async fn write_all<'a>(
    transfer: &mut Transfer<'_>,
    kind: &Kind,
    mut pending: Vec<&'a Document>,
    is_held: impl Fn(&Document) -> bool,
) -> Result<Vec<(&'a Document, String)>> {
    let Transfer { target, is_dry_run, ledger, .. } = transfer;
    let (verb, route) = if *is_dry_run { ("checking", "import-check") } else { ("writing", "import") };
    let route = format!("internal/{route}/{}", kind.route);
    let mut progress = Progress::new(format!("{verb} each {}", kind.noun), pending.len());
    loop {
        let mut refused = Vec::new();
        let send = async |&document| (document, write(target, &route, document).await);
        let mut outcomes = stream::iter(&pending).map(send).buffered(kind.at_once);
        while let Some((document, outcome)) = outcomes.next().await {
            match outcome? {
                Err(reason) => refused.push((document, reason)),
                Ok(warnings) => {
                    for warning in warnings {
                        ledger.warn(kind.noun, document.label.clone(), unplaced(&warning));
                    }
                    let tally = ledger.tally(kind.noun);
                    if is_held(document) {
                        tally.overwritten.push(document.label.clone())
                    } else {
                        tally.new += 1
                    }
                    progress.advance(1);
                }
            }
        }
        drop(outcomes);
        if *is_dry_run || refused.is_empty() || refused.len() == pending.len() {
            return Ok(refused);
        }
        pending = refused.into_iter().map(|(document, _)| document).collect();
    }
}

/// The warnings about a document, or why it is refused. Any other failure is no fault of the document's.
async fn write(target: &Client, route: &str, document: &Document) -> Result<Result<Vec<String>, String>> {
    use StatusCode as Status;

    #[derive(Deserialize)]
    struct Written {
        #[serde(rename = "Warnings", deserialize_with = "or_default")]
        warnings: Vec<String>,
    }

    match target.put(route).json(&document.body).send().await {
        Err(Error::Status { status: Status::BAD_REQUEST | Status::CONFLICT | Status::PAYLOAD_TOO_LARGE, message }) => {
            Ok(Err(unplaced(&message)))
        }
        answer => Ok(Ok(answer?.json::<Written>()?.warnings)),
    }
}

/// No one has seen the body, so a line of it says nothing.
fn unplaced(message: &str) -> String {
    message.replace("request body:1: ", "")
}

/// What a value says, whichever of its empty fields a version of either program shows.
fn essence(value: &Value) -> Value {
    let is_empty = |value: &Value| match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(true) | Value::Number(_) => false,
    };
    match value {
        Value::Array(items) => items.iter().map(essence).collect(),
        // Go writes a weight of 50.0 as 50.
        Value::Number(number) if number.as_f64().is_some_and(|it| it.abs() < f64::from(u32::MAX)) => {
            number.as_f64().into()
        }
        Value::Object(fields) => {
            // An auth method's `Config` has fixed keys, and a proxy's has not.
            let is_opaque = |key: &str| OPAQUE.contains(&key) || (key == "Config" && !fields.contains_key("Type"));
            let is_unset = |key: &str, value: &Value| UNSET.iter().any(|it| it.0 == key && it.1 == format!("{value}"));
            let own = fields.iter().filter(|(key, value)| !STAMPS.contains(&key.as_str()) && !is_unset(key, value));
            own.map(|(key, value)| (key.clone(), if is_opaque(key) { value.clone() } else { essence(value) }))
                .filter(|(_, value)| !is_empty(value))
                .collect()
        }
        other => other.clone(),
    }
}

/// An object without some of its keys.
pub(super) fn without(mut object: Value, keys: &[&str]) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
    object
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn stamps_and_empty_fields_make_no_difference_but_zeros_and_users_own_maps_do() {
        let bare = essence(&json!({"Name": "db", "Splits": [{"Weight": 50.0}]}));
        let verbose = json!({
            "Name": "db", "Splits": [{"Weight": 50, "Service": ""}], "ModifyIndex": 7,
            "Expose": {"Checks": false, "Paths": []}, "Meta": {}, "Tags": null, "Partition": "default",
        });
        assert_eq!(essence(&verbose), bare);
        for field in [json!({"Enforcing": 0}), json!({"Meta": {"Hash": ""}}), json!({"Config": {"on": false}})] {
            assert_ne!(essence(&field), json!({}), "{field}");
        }
    }
}

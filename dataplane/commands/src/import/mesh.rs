//! Config entries, and intentions, which are entries too since Consul 1.9.

use std::collections::BTreeMap;

use legation_proto::names::{DEFAULT, WILDCARD};
use serde_json::{Value, json};

use super::{
    Transfer,
    document::{Document, Kind, Losses, carry, without},
    reader::{Reader, items, text},
};
use crate::Result;

const ENTRY: Kind = Kind { noun: "config entry", route: "config", at_once: 1 };
const INTENTIONS: Kind = Kind { noun: "intentions", ..ENTRY };
const INTENTIONS_KIND: &str = "service-intentions";

/// Consul's other kinds, each after those that it may refer to. Legation lacks the last, and says so for each entry.
const KINDS: &[&str] = &[
    "mesh",
    "proxy-defaults",
    "sameness-group",
    "jwt-provider",
    "service-defaults",
    "service-resolver",
    "service-splitter",
    "service-router",
    "ingress-gateway",
    "terminating-gateway",
    "inline-certificate",
    "file-system-certificate",
    "api-gateway",
    "http-route",
    "tcp-route",
    "exported-services",
    "control-plane-request-limit",
];

pub(super) async fn copy(transfer: &mut Transfer<'_>) -> Result<()> {
    let mut entries = [Vec::new(), Vec::new()];
    for kind in KINDS {
        for (reader, all) in [transfer.consul, transfer.legation].into_iter().zip(&mut entries) {
            let listed = entries_of(reader, kind).await?.unwrap_or_default();
            // The mesh's entry has no name.
            let id = |entry: &Value| format!("{kind}/{}", entry["Name"].as_str().unwrap_or(kind));
            all.extend(listed.into_iter().map(|entry| document(id(&entry), entry)));
        }
    }
    carry(transfer, &ENTRY, entries, &mut Losses::default()).await?;
    copy_intentions(transfer).await
}

async fn copy_intentions(transfer: &mut Transfer<'_>) -> Result<()> {
    let theirs = match entries_of(transfer.consul, INTENTIONS_KIND).await? {
        Some(entries) => entries,
        None => gathered(&transfer.consul.get::<Vec<Value>>("connect/intentions").await?),
    };
    let route = format!("config/{INTENTIONS_KIND}");
    let mut ours: Vec<Value> = transfer.legation.get(&route).await?;
    // The one for every namespace is in no namespace's list.
    let for_all: Value = transfer.legation.read(&route, |request| request.name(WILDCARD).param("ns", WILDCARD)).await?;
    ours.extend(Some(for_all).filter(|entry| !entry.is_null()));
    let by_reach = |entries: Vec<Value>| -> (Vec<_>, Vec<_>) {
        entries.into_iter().map(intentions).partition(|entry| entry.body["Name"] == WILDCARD)
    };
    let ((mut their_wide, their_exact), (our_wide, our_exact)) = (by_reach(theirs), by_reach(ours));
    let denying = their_exact.iter().filter(|entry| items(&entry.body["Sources"]).any(|source| !allows(source)));
    let (denying, mut losses) = (Vec::from_iter(denying.map(|entry| entry.id.clone())), Losses::default());
    carry(transfer, &INTENTIONS, [their_exact, our_exact], &mut losses).await?;

    if let Some(lost) = denying.iter().find(|id| losses.has(&INTENTIONS, id)) {
        for entry in &mut their_wide {
            let Some(sources) = entry.body["Sources"].as_array_mut() else { continue };
            for source in sources.extract_if(.., |source| allows(source)) {
                let reason = format!("allowing {} would let in calls that {lost} denies", text(&source, "Name"));
                transfer.ledger.refuse(INTENTIONS.noun, entry.label.clone(), reason);
            }
        }
        their_wide.retain(|entry| items(&entry.body["Sources"]).next().is_some());
    }
    carry(transfer, &INTENTIONS, [their_wide, our_wide], &mut losses).await
}

fn allows(source: &Value) -> bool {
    source["Action"] == "allow"
}

/// Nothing if the cluster does not know the kind.
async fn entries_of(reader: Reader<'_>, kind: &str) -> Result<Option<Vec<Value>>> {
    let is_unknown =
        |_, message: &str| ["invalid config entry kind", "are not supported"].iter().any(|it| message.contains(it));
    reader.get_unless(&format!("config/{kind}"), is_unknown).await
}

/// A status is what one cluster's controllers make of an entry.
fn document(id: String, entry: Value) -> Document {
    Document { label: (&id).into(), id, body: without(entry, &["Status"]), ..Document::default() }
}

fn intentions(mut entry: Value) -> Document {
    let derived = ["Precedence", "Type"];
    let mut sources = Vec::from_iter(items(&entry["Sources"]).map(|source| without(source.clone(), &derived)));
    sources.sort_by_cached_key(|it| ["Name", "Namespace", "Partition", "Peer"].map(|key| text(it, key).to_owned()));
    if let Some(listed) = entry.get_mut("Sources") {
        *listed = sources.into();
    }
    let id = match ["Namespace", "Name"].map(|key| text(&entry, key)) {
        ["" | DEFAULT, name] => name.into(),
        [namespace, name] => format!("{namespace}/{name}"),
    };
    document(id, entry)
}

/// An older Consul's intentions as entries, one for each destination. They keep their ids.
fn gathered(intentions: &[Value]) -> Vec<Value> {
    let mut sources = BTreeMap::<_, Vec<Value>>::new();
    for intention in intentions {
        let [from, to] = ["SourceNS", "DestinationNS"].map(|key| text(intention, key));
        sources.entry((to, text(intention, "DestinationName"))).or_default().push(json!({
            "Name": intention["SourceName"],
            // A source with no namespace is in its destination's.
            "Namespace": if from == DEFAULT && to == DEFAULT { "" } else { from },
            "Action": intention["Action"],
            "Description": intention["Description"],
            "LegacyID": intention["ID"],
            "LegacyMeta": intention["Meta"],
        }));
    }
    let entry = |((namespace, name), sources)| {
        let namespace = if namespace == DEFAULT { "" } else { namespace };
        json!({"Kind": INTENTIONS_KIND, "Namespace": namespace, "Name": name, "Sources": sources})
    };
    sources.into_iter().map(entry).collect()
}

//! The nodes that have no agent, with their services and checks.

use std::collections::{BTreeMap, BTreeSet};

use legation_proto::names::fold;
use serde_json::{Value, json};

use super::{
    Transfer,
    document::{Document, Kind, Losses, carry, without},
    ledger::Ledger,
    reader::{AT_ONCE, Reader, items, text},
    survey::CLUSTER,
};
use crate::Result;

const NODE: Kind = Kind { noun: "external node", route: "registration", at_once: AT_ONCE };
const SERVICE: Kind = Kind { noun: "external service", ..NODE };
/// The check that only an agent's node has, or a dataplane's.
const LIVENESS: &str = "serfHealth";

/// One cluster's catalog.
struct Catalog {
    nodes: Vec<Document>,
    services: Vec<Document>,
    /// The names of the other nodes, for which something else speaks.
    tended: Vec<String>,
    /// The names of the nodes that it lists, and does not give.
    unread: Vec<String>,
    /// How many checks of external nodes and services say how they are to be run.
    probes: usize,
}

pub(super) async fn copy(transfer: &mut Transfer<'_>) -> Result<()> {
    let (mut theirs, mut ours) = (Catalog::read(transfer.consul).await?, Catalog::read(transfer.legation).await?);
    list_tended(transfer, &theirs.tended).await?;
    if theirs.probes > 0 {
        let effect = format!("Legation keeps their status as it is, and does not run them ({} in all)", theirs.probes);
        transfer.ledger.warn(CLUSTER, "external-checks", effect);
    }
    for name in &theirs.unread {
        transfer.ledger.refuse(NODE.noun, name, "Consul lists it, but does not give it");
    }
    let (mut losses, dataplanes) = (Losses::default(), BTreeSet::from_iter(ours.tended.iter().map(|name| fold(name))));
    for node in theirs.nodes.extract_if(.., |node| dataplanes.contains(&fold(&node.id))) {
        losses.add(&NODE, &node.id, &node.label);
        transfer.ledger.refuse(NODE.noun, node.label, "a dataplane has that name");
    }
    for (theirs, ours) in [(&theirs.nodes, &mut ours.nodes), (&theirs.services, &mut ours.services)] {
        set_aside_own_checks(&mut transfer.ledger, theirs, ours);
    }
    carry(transfer, &NODE, [theirs.nodes, ours.nodes], &mut losses).await?;
    carry(transfer, &SERVICE, [theirs.services, ours.services], &mut losses).await
}

/// A service may have been put on such a node through the catalog, and then no file brings it back.
async fn list_tended(transfer: &mut Transfer<'_>, names: &[String]) -> Result<()> {
    for shown in transfer.consul.each("agents", "catalog/node", names.iter().map(String::as_str).collect()).await? {
        let ids = Vec::from_iter(services(&shown).map(|service| text(service, "ID")).filter(|id| *id != "consul"));
        let rest = if ids.is_empty() { String::new() } else { format!(", and has to register {}", ids.join(", ")) };
        transfer.ledger.leave("node", text(&shown["Node"], "Node"), format!("a dataplane takes its place{rest}"));
    }
    Ok(())
}

/// A registration removes no check, so one that Consul lacks is listed, and is no reason to write again.
fn set_aside_own_checks(ledger: &mut Ledger, theirs: &[Document], ours: &mut [Document]) {
    let theirs = BTreeMap::from_iter(theirs.iter().map(|document| (fold(&document.id), &document.body["Checks"])));
    for Document { id, body, .. } in ours {
        let node = text(body, "Node").to_owned();
        let (Some(known), Some(checks)) = (theirs.get(&fold(id)), body["Checks"].as_array_mut()) else { continue };
        for own in checks.extract_if(.., |check| !items(known).any(|it| it["CheckID"] == check["CheckID"])) {
            ledger.tally("external check").only_in_legation.push((&format!("{node}/{}", text(&own, "CheckID"))).into());
        }
    }
}

fn services(node: &Value) -> impl Iterator<Item = &Value> {
    node["Services"].as_object().into_iter().flat_map(|services| services.values())
}

impl Catalog {
    async fn read(reader: Reader<'_>) -> Result<Self> {
        let nodes: Vec<Value> = reader.get("catalog/nodes").await?;
        let mut checks = BTreeMap::<_, Vec<Value>>::new();
        for check in reader.get::<Vec<Value>>("health/state/any").await? {
            checks.entry((fold(text(&check, "Node")), text(&check, "ServiceID").to_owned())).or_default().push(check);
        }
        let checks_of = |node: &str, service: &str| checks.get(&(fold(node), service.into())).into_iter().flatten();
        let is_tended = |node: &&Value| {
            // Consul's controllers for Kubernetes and ECS make up nodes for their workloads, and mark them so.
            node["Meta"]["synthetic-node"] == "true"
                || checks_of(text(node, "Node"), "").any(|check| check["CheckID"] == LIVENESS)
        };
        let (tended, external): (Vec<_>, Vec<_>) = nodes.iter().partition(is_tended);
        let names = |nodes: Vec<&Value>| Vec::from_iter(nodes.into_iter().map(|node| text(node, "Node").to_owned()));
        let (tended, external) = (names(tended), names(external));

        let all = reader.each("nodes", "catalog/node", external.iter().map(String::as_str).collect()).await?;
        let given = BTreeSet::from_iter(all.iter().map(|shown| text(&shown["Node"], "Node")));
        let unread = external.into_iter().filter(|name| !given.contains(name.as_str())).collect();
        let mut catalog = Self { nodes: Vec::new(), services: Vec::new(), tended, unread, probes: 0 };
        for shown in &all {
            let (node, name) = (&shown["Node"], text(&shown["Node"], "Node"));
            let mut body = without(node.clone(), &["Datacenter", "Meta"]);
            let Some(fields) = body.as_object_mut() else { continue };
            fields.retain(|key, _| !key.ends_with("Index"));
            fields.insert("NodeMeta".into(), node["Meta"].clone());
            fields.insert("Checks".into(), catalog.registered(checks_of(name, "")));
            catalog.nodes.push(Document { id: name.into(), label: name.into(), body, ..Document::default() });

            for service in services(shown) {
                // Each cluster hands out its own virtual addresses.
                let mut service = service.clone();
                if let Some(addresses) = service.get_mut("TaggedAddresses") {
                    *addresses = without(addresses.take(), &["consul-virtual"]);
                }
                let service = &service;
                let checks = catalog.registered(checks_of(name, text(service, "ID")));
                let body = json!({
                    "Node": name, "Address": node["Address"], "SkipNodeUpdate": true, "Service": service, "Checks": checks,
                });
                let (id, needs) = (format!("{name}/{}", text(service, "ID")), vec![(NODE.noun, name.into())]);
                catalog.services.push(Document { label: (&id).into(), id, unique_name: None, needs, body });
            }
        }
        Ok(catalog)
    }

    /// Checks as a registration gives them, without what they repeat of their node and service.
    fn registered<'a>(&mut self, checks: impl Iterator<Item = &'a Value>) -> Value {
        let mut checks = Vec::from_iter(checks);
        checks.sort_by_key(|check| text(check, "CheckID"));
        let is_probe = |check: &&&Value| check["Definition"].as_object().is_some_and(|fields| !fields.is_empty());
        self.probes += checks.iter().filter(is_probe).count();
        let own = |check: &Value| without(check.clone(), &["Node", "ServiceName", "ServiceTags", "ModifyIndex"]);
        checks.into_iter().map(own).collect()
    }
}

//! The nodes that have no agent, with their services and checks.

use std::collections::{BTreeMap, BTreeSet};

use legation_proto::names::fold;
use serde_json::{Value, json};

use super::{
    Transfer,
    document::{Document, Kind, Losses, carry, without},
    reader::{AT_ONCE, Reader, text},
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
    /// How many checks of external nodes and services say how they are to be run.
    probes: usize,
}

pub(super) async fn copy(transfer: &mut Transfer<'_>) -> Result<()> {
    let (mut theirs, ours) = (Catalog::read(transfer.consul).await?, Catalog::read(transfer.legation).await?);
    for name in &theirs.tended {
        transfer.ledger.leave("node", name, "a dataplane takes its agent's place, and registers its services");
    }
    if theirs.probes > 0 {
        let effect = "Legation keeps their status as it is, and does not run them";
        transfer.ledger.warn("checks", format!("of external nodes, {} in all", theirs.probes), effect);
    }
    let (mut losses, dataplanes) = (Losses::default(), BTreeSet::from_iter(ours.tended.iter().map(|name| fold(name))));
    for node in theirs.nodes.extract_if(.., |node| dataplanes.contains(&fold(&node.id))) {
        transfer.ledger.refuse(NODE.noun, &node.label, "a dataplane has that name");
        losses.add(&NODE, &node.id, &node.label);
    }
    carry(transfer, &NODE, [theirs.nodes, ours.nodes], &mut losses).await?;
    carry(transfer, &SERVICE, [theirs.services, ours.services], &mut losses).await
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

        let mut catalog = Self { nodes: Vec::new(), services: Vec::new(), tended, probes: 0 };
        for shown in reader.each("nodes", "catalog/node", external.iter().map(String::as_str).collect()).await? {
            let (node, name) = (&shown["Node"], text(&shown["Node"], "Node"));
            let mut body = without(node.clone(), &["Datacenter", "Meta"]);
            let Some(fields) = body.as_object_mut() else { continue };
            fields.retain(|key, _| !key.ends_with("Index"));
            fields.insert("NodeMeta".into(), node["Meta"].clone());
            fields.insert("Checks".into(), catalog.registered(checks_of(name, "")));
            catalog.nodes.push(Document { id: name.into(), label: name.into(), body, ..Document::default() });

            for service in shown["Services"].as_object().into_iter().flat_map(|services| services.values()) {
                let checks = catalog.registered(checks_of(name, text(service, "ID")));
                let body = json!({
                    "Node": name, "Address": node["Address"], "SkipNodeUpdate": true, "Service": service, "Checks": checks,
                });
                let (id, needs) = (format!("{name}/{}", text(service, "ID")), vec![(NODE.noun, name.into())]);
                catalog.services.push(Document { label: id.clone(), id, unique_name: None, needs, body });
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
        let own = |check: &Value| {
            let mut check = without(check.clone(), &["Node", "ServiceName", "ServiceTags", "ModifyIndex"]);
            // Only some versions show a port that is not set.
            if check["ExposedPort"] == 0 {
                check = without(check, &["ExposedPort"]);
            }
            check
        };
        checks.into_iter().map(own).collect()
    }
}

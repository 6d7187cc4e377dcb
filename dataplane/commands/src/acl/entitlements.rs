//! The flags and the text that tokens and roles share: links, identities and templated policies.

use serde_json::{Value, json};

use super::{
    kind::Kind,
    policy::POLICY,
    sheet::{Item, Sheet, text_of},
};
use crate::{Client, Result};

pub(super) const POLICIES: &str = "Policies";
pub(super) const ROLES: &str = "Roles";
pub(super) const SERVICES: &str = "ServiceIdentities";
pub(super) const NODES: &str = "NodeIdentities";
pub(super) const TEMPLATED: &str = "TemplatedPolicies";

#[derive(clap::Args)]
pub(crate) struct Entitlements {
    /// A policy's id, or the start of one; may be repeated
    #[arg(long, value_name = "ID")]
    pub(super) policy_id: Vec<String>,
    /// A policy's name; may be repeated
    #[arg(long, value_name = "NAME")]
    pub(super) policy_name: Vec<String>,
    /// A service to act as; may be repeated
    #[arg(long, value_name = "SERVICE[:DC,...]", value_parser = service_identity)]
    pub(super) service_identity: Vec<Value>,
    /// A node to act as; may be repeated
    #[arg(long, value_name = "NODE:DC", value_parser = node_identity)]
    pub(super) node_identity: Vec<Value>,
}

impl Entitlements {
    /// Adds them to those that a token or a role has.
    pub(super) async fn add_to(self, client: &Client, item: &mut Item) -> Result<()> {
        append(item, POLICIES, links(client, &POLICY, &self.policy_id, &self.policy_name).await?);
        append(item, SERVICES, self.service_identity);
        append(item, NODES, self.node_identity);
        Ok(())
    }
}

pub(super) async fn links(client: &Client, kind: &Kind, ids: &[String], names: &[String]) -> Result<Vec<Value>> {
    let mut links = Vec::from_iter(names.iter().map(|name| json!({"Name": name})));
    for start in ids {
        links.push(json!({"ID": kind.whole_id(client, start).await?}));
    }
    Ok(links)
}

/// Adds to a list. The servers drop repeats.
pub(super) fn append(item: &mut Item, key: &str, more: Vec<Value>) {
    let held = item.get(key).and_then(Value::as_array).into_iter().flatten().cloned();
    let all = Vec::from_iter(held.chain(more));
    if !all.is_empty() {
        item.insert(key.into(), all.into());
    }
}

pub(super) fn service_identity(text: &str) -> Result<Value, &'static str> {
    match text.split_once(':') {
        None => Ok(json!({"ServiceName": text})),
        Some((_, datacenters)) if datacenters.contains(':') => Err("expected SERVICE or SERVICE:DC,..."),
        Some((name, datacenters)) => {
            Ok(json!({"ServiceName": name, "Datacenters": Vec::from_iter(datacenters.split(','))}))
        }
    }
}

pub(super) fn node_identity(text: &str) -> Result<Value, &'static str> {
    let parts = text.split_once(':').filter(|(_, datacenter)| !datacenter.contains([':', ',']));
    parts.map(|(name, datacenter)| json!({"NodeName": name, "Datacenter": datacenter})).ok_or("expected NODE:DC")
}

impl Sheet<'_> {
    pub(super) fn entitlements(self) -> Self {
        let link = |link: &Item| vec![format!("{} - {}", text_of(link, "ID"), text_of(link, "Name"))];
        let service = |it: &Item| vec![format!("{} (Datacenters: {})", text_of(it, "ServiceName"), datacenters(it))];
        let node = |it: &Item| vec![format!("{} (Datacenter: {})", text_of(it, "NodeName"), text_of(it, "Datacenter"))];
        self.list("Policies", POLICIES, link)
            .list("Roles", ROLES, link)
            .list("Service Identities", SERVICES, service)
            .list("Node Identities", NODES, node)
            .list("Templated Policies", TEMPLATED, templated)
    }
}

fn templated(used: &Item) -> Vec<String> {
    let name = used.get("TemplateVariables").and_then(|variables| variables["name"].as_str());
    let mut lines = vec![text_of(used, "TemplateName")];
    lines.extend(name.map(|name| format!("   Name: {name}")));
    lines.push(format!("   Datacenters: {}", datacenters(used)));
    lines
}

fn datacenters(item: &Item) -> String {
    Some(text_of(item, "Datacenters")).filter(|names| !names.is_empty()).unwrap_or("all".into())
}

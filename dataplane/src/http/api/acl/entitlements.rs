//! The keys that tokens and roles share: policies, identities and templated policies.

use legation_hcl::{Fields, Input};
use legation_proto::names;
use legation_resources::acl::{Entitlements, Link, TemplatedPolicy};
use serde::Serialize;

use crate::json::unless_empty;

pub(super) fn decode(fields: &mut Fields) -> Entitlements {
    Entitlements {
        policies: fields.list_with("policies", link),
        service_identities: fields.list_with("service_identities", |input| input.fields(service_identity)),
        node_identities: fields.list_with("node_identities", |input| input.fields(node_identity)),
        templated_policies: fields.list_with("templated_policies", |input| input.fields(templated_policy)),
    }
}

pub(super) fn link(input: &Input) -> Option<Link> {
    let link = input.fields(|fields| Link { id: fields.or_default("id"), name: fields.or_default("name") })?;
    if link == Link::default() { input.fail("a link needs an ID or a Name") } else { Some(link) }
}

fn service_identity(fields: &mut Fields) -> TemplatedPolicy {
    let (name, datacenters) = (fields.required("service_name"), fields.or_default("datacenters"));
    TemplatedPolicy { name, datacenters, ..TemplatedPolicy::default() }
}

fn node_identity(fields: &mut Fields) -> TemplatedPolicy {
    let (name, datacenter) = (fields.required("node_name"), fields.required("datacenter"));
    TemplatedPolicy { name, datacenters: vec![datacenter], ..TemplatedPolicy::default() }
}

fn templated_policy(fields: &mut Fields) -> TemplatedPolicy {
    fields.ignore("template_id");
    TemplatedPolicy {
        template: fields.required("template_name"),
        name: fields.with("template_variables", variables).unwrap_or_default(),
        datacenters: fields.or_default("datacenters"),
    }
}

/// The name, which is the one variable that a template can have.
pub(super) fn variables(input: &Input) -> Option<String> {
    input.fields(|fields| fields.or_default("name"))
}

/// Whether one of the links is to this id, if a request names one.
pub(super) fn include<'a>(links: impl IntoIterator<Item = &'a Link>, id: Option<&str>) -> bool {
    id.is_none_or(|id| links.into_iter().any(|link| names::same(&link.id, id)))
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Shown<'a> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    policies: Vec<ShownLink<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    service_identities: Vec<ServiceIdentity<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    node_identities: Vec<NodeIdentity<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    templated_policies: Vec<Templated<'a>>,
}

impl<'a> Shown<'a> {
    pub(super) fn new(entitlements: &'a Entitlements) -> Self {
        let Entitlements { policies, service_identities, node_identities, templated_policies } = entitlements;
        Self {
            policies: policies.iter().map(ShownLink::new).collect(),
            service_identities: service_identities.iter().map(ServiceIdentity::new).collect(),
            node_identities: node_identities.iter().map(NodeIdentity::new).collect(),
            templated_policies: templated_policies.iter().map(Templated::new).collect(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct ShownLink<'a> {
    #[serde(rename = "ID")]
    id: &'a str,
    name: &'a str,
}

impl<'a> ShownLink<'a> {
    pub(super) fn new(link: &'a Link) -> Self {
        Self { id: &link.id, name: &link.name }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct ServiceIdentity<'a> {
    service_name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    datacenters: Option<&'a Vec<String>>,
}

impl<'a> ServiceIdentity<'a> {
    fn new(used: &'a TemplatedPolicy) -> Self {
        Self { service_name: &used.name, datacenters: unless_empty(&used.datacenters) }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct NodeIdentity<'a> {
    node_name: &'a str,
    datacenter: &'a str,
}

impl<'a> NodeIdentity<'a> {
    fn new(used: &'a TemplatedPolicy) -> Self {
        Self { node_name: &used.name, datacenter: used.datacenters.first().map_or("", String::as_str) }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Templated<'a> {
    template_name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    template_variables: Option<Variables<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    datacenters: Option<&'a Vec<String>>,
}

/// Its key is in lower case in Consul too.
#[derive(Serialize)]
pub(super) struct Variables<'a> {
    name: &'a str,
}

impl<'a> Variables<'a> {
    pub(super) fn of(name: &'a str) -> Option<Self> {
        (!name.is_empty()).then_some(Self { name })
    }
}

impl<'a> Templated<'a> {
    fn new(TemplatedPolicy { template, name, datacenters }: &'a TemplatedPolicy) -> Self {
        let template_variables = Variables::of(name);
        Self { template_name: template, template_variables, datacenters: unless_empty(datacenters) }
    }
}

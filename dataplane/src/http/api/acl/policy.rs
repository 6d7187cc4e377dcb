//! A policy's JSON, in and out.

use legation_hcl::Fields;
use legation_proto::{Resource, Tenancy};
use legation_resources::acl::Policy;
use serde::Serialize;

use super::{Managed, Version};
use crate::json::unless_empty;

impl Managed for Policy {
    const NOUN: &'static str = "policy";

    fn from_body(fields: &mut Fields) -> Self {
        Self {
            name: fields.or_default("name"),
            description: fields.or_default("description"),
            rules: fields.or_default("rules"),
            datacenters: fields.or_default("datacenters"),
            ..Self::default()
        }
    }

    fn home(&mut self) -> Option<&mut Option<Tenancy>> {
        None
    }

    fn show<'a>(&'a self, resource: &'a Resource) -> impl Serialize {
        Shown::new(self, resource)
    }

    fn summarize<'a>(&'a self, resource: &'a Resource) -> impl Serialize {
        Shown { rules: None, datacenters: Some(unless_empty(&self.datacenters)), ..Shown::new(self, resource) }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Shown<'a> {
    #[serde(rename = "ID")]
    id: &'a str,
    name: &'a str,
    description: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    rules: Option<&'a str>,
    /// When there are none, it is null in a list and otherwise left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    datacenters: Option<Option<&'a Vec<String>>>,
    #[serde(flatten)]
    version: Version,
}

impl<'a> Shown<'a> {
    fn new(policy: &'a Policy, resource: &'a Resource) -> Self {
        Self {
            id: &resource.name,
            name: &policy.name,
            description: &policy.description,
            rules: Some(&policy.rules),
            datacenters: unless_empty(&policy.datacenters).map(Some),
            version: Version::new(resource, &resource.data),
        }
    }
}

//! A role's JSON, in and out.

use legation_hcl::Fields;
use legation_proto::{Resource, Tenancy};
use legation_resources::acl::Role;
use serde::Serialize;

use super::{Managed, Version, entitlements};
use crate::{
    http::{error::Result, request::Request},
    json::Place,
};

impl Managed for Role {
    const NOUN: &'static str = "role";

    fn from_body(fields: &mut Fields) -> Self {
        Self {
            name: fields.or_default("name"),
            description: fields.or_default("description"),
            entitlements: Some(entitlements::decode(fields)),
            home: None,
        }
    }

    fn home(&mut self) -> Option<&mut Option<Tenancy>> {
        Some(&mut self.home)
    }

    fn show<'a>(&'a self, resource: &'a Resource) -> impl Serialize {
        Shown {
            id: &resource.name,
            name: &self.name,
            description: &self.description,
            entitlements: self.entitlements.as_ref().map(entitlements::Shown::new),
            place: Place::of(&self.home),
            version: Version::new(resource, &resource.data),
        }
    }

    fn selection(request: &Request) -> Result<impl Fn(&Resource, &Self) -> bool + Send + Sync> {
        let policy = request.params.text("policy");
        Ok(move |_: &Resource, role: &Self| {
            entitlements::include(role.entitlements.iter().flat_map(|own| &own.policies), policy)
        })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Shown<'a> {
    #[serde(rename = "ID")]
    id: &'a str,
    name: &'a str,
    description: &'a str,
    #[serde(flatten)]
    entitlements: Option<entitlements::Shown<'a>>,
    #[serde(flatten)]
    place: Place<'a>,
    #[serde(flatten)]
    version: Version,
}

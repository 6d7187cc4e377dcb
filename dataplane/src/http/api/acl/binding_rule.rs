//! A binding rule's JSON, in and out.

use legation_hcl::Fields;
use legation_proto::{Resource, Tenancy, names};
use legation_resources::acl::{BindType, BindingRule};
use serde::Serialize;

use super::{Managed, entitlements};
use crate::{
    http::{error::Result, request::Request},
    json::{Indexes, Place},
};

impl Managed for BindingRule {
    const NOUN: &'static str = "binding rule";

    fn from_body(fields: &mut Fields) -> Self {
        Self {
            description: fields.or_default("description"),
            auth_method: fields.or_default("auth_method"),
            selector: fields.or_default("selector"),
            bind_type: fields
                .required_with("bind_type", |input| input.word(&BindType::WORDS))
                .unwrap_or_default()
                .into(),
            bind_name: fields.required("bind_name"),
            template_variable: fields.with("bind_vars", entitlements::variables).unwrap_or_default(),
            home: None,
        }
    }

    fn home(&mut self) -> Option<&mut Option<Tenancy>> {
        Some(&mut self.home)
    }

    fn show<'a>(&'a self, resource: &'a Resource) -> impl Serialize {
        Shown {
            id: &resource.name,
            description: &self.description,
            auth_method: &self.auth_method,
            selector: &self.selector,
            bind_type: self.bind_type().word(),
            bind_name: &self.bind_name,
            bind_vars: entitlements::Variables::of(&self.template_variable),
            place: Place::of(&self.home),
            indexes: Indexes { create_index: resource.create_index, modify_index: resource.modify_index },
        }
    }

    fn selection(request: &Request) -> Result<impl Fn(&Resource, &Self) -> bool + Send + Sync> {
        let method = request.params.text("authmethod");
        Ok(move |_: &Resource, rule: &Self| method.is_none_or(|method| names::same(method, &rule.auth_method)))
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Shown<'a> {
    #[serde(rename = "ID")]
    id: &'a str,
    description: &'a str,
    auth_method: &'a str,
    selector: &'a str,
    bind_type: &'a str,
    bind_name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    bind_vars: Option<entitlements::Variables<'a>>,
    #[serde(flatten)]
    place: Place<'a>,
    #[serde(flatten)]
    indexes: Indexes,
}

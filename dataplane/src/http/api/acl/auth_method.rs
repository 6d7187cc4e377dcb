//! An auth method's JSON, in and out.

mod config;

use std::time::Duration;

use legation_hcl::Fields;
use legation_proto::{Resource, Tenancy};
use legation_resources::acl::{AuthMethod, NamespaceRule};
use serde::Serialize;
use serde_json::Value;

use super::Managed;
use crate::{
    http::error::Result,
    json::{Indexes, Nanos, Place, is_zero},
};

impl Managed for AuthMethod {
    const NOUN: &'static str = "auth method";
    const ID: &'static str = "Name";

    fn from_body(fields: &mut Fields) -> Self {
        let locality = [("", false), ("local", false), ("global", true)];
        Self {
            display_name: fields.or_default("display_name"),
            description: fields.or_default("description"),
            max_token_ttl_millis: millis(fields.or_default("max_token_ttl")),
            global_tokens: fields.with("token_locality", |input| input.word(&locality)).unwrap_or_default(),
            token_name_format: fields.or_default("token_name_format"),
            config: config::decode(fields),
            home: None,
            namespace_rules: fields.list_with("namespace_rules", |input| input.fields(namespace_rule)),
        }
    }

    fn home(&mut self) -> Option<&mut Option<Tenancy>> {
        Some(&mut self.home)
    }

    fn begin(&mut self, name: String) -> Result<String> {
        Ok(name)
    }

    fn show<'a>(&'a self, resource: &'a Resource) -> impl Serialize {
        Shown { config: self.config.as_ref().map(config::show), ..Shown::new(self, resource) }
    }

    fn summarize<'a>(&'a self, resource: &'a Resource) -> impl Serialize {
        Shown::new(self, resource)
    }
}

fn namespace_rule(fields: &mut Fields) -> NamespaceRule {
    NamespaceRule { selector: fields.or_default("selector"), bind_namespace: fields.required("bind_namespace") }
}

/// Rounded up, so that a short time does not become none.
fn millis(duration: Duration) -> u64 {
    duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)
}

fn nanos(millis: u64) -> Nanos {
    Nanos(millis.saturating_mul(1_000_000))
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Shown<'a> {
    name: &'a str,
    r#type: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    display_name: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    description: &'a str,
    #[serde(rename = "MaxTokenTTL", skip_serializing_if = "is_zero")]
    max_token_ttl: Nanos,
    #[serde(skip_serializing_if = "Option::is_none")]
    token_locality: Option<&'a str>,
    #[serde(skip_serializing_if = "is_zero")]
    token_name_format: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    config: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    namespace_rules: Vec<ShownRule<'a>>,
    #[serde(flatten)]
    place: Place<'a>,
    #[serde(flatten)]
    indexes: Indexes,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct ShownRule<'a> {
    selector: &'a str,
    bind_namespace: &'a str,
}

impl<'a> Shown<'a> {
    fn new(method: &'a AuthMethod, resource: &'a Resource) -> Self {
        let rule =
            |NamespaceRule { selector, bind_namespace }: &'a NamespaceRule| ShownRule { selector, bind_namespace };
        Self {
            name: &resource.name,
            r#type: method.type_word(),
            display_name: &method.display_name,
            description: &method.description,
            max_token_ttl: nanos(method.max_token_ttl_millis),
            token_locality: method.global_tokens.then_some("global"),
            token_name_format: &method.token_name_format,
            config: None,
            namespace_rules: method.namespace_rules.iter().map(rule).collect(),
            place: Place::of(&method.home),
            indexes: Indexes { create_index: resource.create_index, modify_index: resource.modify_index },
        }
    }
}

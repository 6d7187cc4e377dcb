//! What an intention says of its caller, which is spelt alike in a config entry and by itself.

use legation_hcl::{Fields, Input};
use legation_resource_api::entry::{self as codec, read_block};
use legation_resources::mesh::{IntentionAction, IntentionSource};
use prost::Message;
use serde::Serialize;

use crate::json::is_zero;

const ACTIONS: [(&str, IntentionAction); 2] = [("allow", IntentionAction::Allow), ("deny", IntentionAction::Deny)];
/// The one type of source there is: a service in the catalog.
pub(in crate::http::api) const SOURCE_TYPE: &str = "consul";
pub(in crate::http::api) const PERMISSION: &str = "mesh.v1.IntentionPermission";

/// A source that has its terms, and no name.
pub(in crate::http::api) fn read(fields: &mut Fields) -> IntentionSource {
    IntentionSource {
        action: fields.nonzero("action").and_then(|input| input.word(&ACTIONS)).unwrap_or_default().into(),
        permissions: fields.list_with("permissions", |input| read_block(PERMISSION, input)),
        description: fields.or_default("description"),
        ..IntentionSource::default()
    }
}

pub(in crate::http::api) fn source_type(input: &Input) -> Option<()> {
    input.word(&[("", ()), (SOURCE_TYPE, ())])
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(in crate::http::api) struct Terms<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    action: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    permissions: Vec<codec::Shown>,
    #[serde(skip_serializing_if = "is_zero")]
    description: &'a str,
}

impl<'a> Terms<'a> {
    pub(in crate::http::api) fn of(source: &'a IntentionSource) -> Self {
        Self {
            action: ACTIONS.iter().find(|(_, action)| *action == source.action()).map(|(word, _)| *word),
            permissions: source.permissions.iter().map(|it| codec::show(PERMISSION, &it.encode_to_vec())).collect(),
            description: &source.description,
        }
    }
}

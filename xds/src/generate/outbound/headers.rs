//! Changes to the headers of requests and responses.

use envoy_types::pb::envoy::config::core::v3::{HeaderValueOption, header_value_option::HeaderAppendAction};
use legation_resources::mesh::HeaderChanges;

use crate::generate::parts;

/// The headers to add or set, and the names of those to remove, which Envoy does first.
pub(in crate::generate) fn changes(changes: Option<&HeaderChanges>) -> (Vec<HeaderValueOption>, Vec<String>) {
    let Some(HeaderChanges { add, set, remove }) = changes else { return Default::default() };
    let add = add.iter().map(|header| option(header, HeaderAppendAction::AppendIfExistsOrAdd));
    let set = set.iter().map(|header| option(header, HeaderAppendAction::OverwriteIfExistsOrAdd));
    (add.chain(set).collect(), remove.clone())
}

fn option((name, value): (&String, &String), action: HeaderAppendAction) -> HeaderValueOption {
    HeaderValueOption {
        header: Some(parts::literal_header(name, value)),
        append_action: action.into(),
        keep_empty_value: value.is_empty(),
        ..Default::default()
    }
}

//! Compiles `.proto` files, and describes what their users depend on, a line for each item.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use protox::prost_reflect::{DescriptorPool, FieldDescriptor, Kind, MethodDescriptor};

use super::tree;

/// Every `.proto` file of the project.
pub(super) static PROJECT: LazyLock<DescriptorPool> = LazyLock::new(|| compile(tree::root()));

/// Compiles every file below `folder`. Imports are relative to a crate's folder.
pub(super) fn compile(folder: &Path) -> DescriptorPool {
    let files = tree::files_ending(folder, "proto");
    let crates = files.iter().filter_map(|file| file.ancestors().find(|above| above.join("Cargo.toml").exists()));
    // A crate comes ahead of one that it lies in, since a file is named after the first that holds it.
    let crates = BTreeSet::from_iter(crates).into_iter().rev();
    let mut compiler = protox::Compiler::new(crates).expect("the folders exist");
    compiler.open_files(&files).unwrap_or_else(|error| panic!("{error:?}"));
    compiler.descriptor_pool()
}

/// Each line starts with an item's full name. Comments, files and the order of items leave no trace.
pub(super) fn describe(pool: &DescriptorPool) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for message in pool.all_messages().filter(|message| !message.is_map_entry()) {
        lines.insert(format!("{} message", message.full_name()));
        lines.extend(message.fields().map(|field| describe_field(&field)));
    }
    for enumeration in pool.all_enums() {
        let name = enumeration.full_name();
        lines.insert(format!("{name} enum"));
        lines.extend(enumeration.values().map(|value| format!("{name}.{} value {}", value.name(), value.number())));
    }
    for service in pool.services() {
        lines.insert(format!("{} service", service.full_name()));
        lines.extend(service.methods().map(|method| describe_method(&method)));
    }
    lines.retain(|line| !line.starts_with("google.protobuf."));
    lines
}

/// Whether the message or enum that had this field or value reserves both its name and its number.
pub(super) fn is_reserved(pool: &DescriptorPool, full_name: &str, number: i32) -> bool {
    let Some((parent, name)) = full_name.rsplit_once('.') else { return false };
    if let Some(message) = pool.get_message_by_name(parent) {
        return message.reserved_names().any(|reserved| reserved == name)
            && message.reserved_ranges().any(|range| range.contains(&number.unsigned_abs()));
    }
    pool.get_enum_by_name(parent).is_some_and(|enumeration| {
        enumeration.reserved_names().any(|reserved| reserved == name)
            && enumeration.reserved_ranges().any(|range| range.contains(&number))
    })
}

fn describe_field(field: &FieldDescriptor) -> String {
    let kind = type_name(&field.kind());
    let shape = match field.containing_oneof() {
        _ if field.field_descriptor_proto().proto3_optional() => format!("optional {kind}"),
        Some(oneof) => format!("{kind} oneof={}", oneof.name()),
        None if field.is_list() => format!("repeated {kind}"),
        None => kind,
    };
    let json = field.json_name();
    let renamed = if json == camel_case(field.name()) { String::new() } else { format!(" json={json}") };
    format!("{} field {} {shape}{renamed}", field.full_name(), field.number())
}

/// A field's name in JSON, unless it says otherwise.
fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let mut joined = words.next().unwrap_or_default().to_owned();
    for mut letters in words.map(str::chars) {
        joined.extend(letters.next().map(|first| first.to_ascii_uppercase()));
        joined.extend(letters);
    }
    joined
}

fn type_name(kind: &Kind) -> String {
    match kind {
        Kind::Message(entry) if entry.is_map_entry() => {
            let [key, value] = [entry.map_entry_key_field(), entry.map_entry_value_field()];
            format!("map<{}, {}>", type_name(&key.kind()), type_name(&value.kind()))
        }
        Kind::Message(message) => message.full_name().into(),
        Kind::Enum(enumeration) => enumeration.full_name().into(),
        scalar => format!("{scalar:?}"),
    }
}

fn describe_method(method: &MethodDescriptor) -> String {
    let stream = |is_streaming| if is_streaming { "stream " } else { "" };
    format!(
        "{} method ({}{}) returns ({}{})",
        method.full_name(),
        stream(method.is_client_streaming()),
        method.input().full_name(),
        stream(method.is_server_streaming()),
        method.output().full_name(),
    )
}

//! An entry's keys as an OpenAPI schema, in the spelling and the structural form that Kubernetes asks for.

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use serde_json::{Value, json};

use super::{DURATION, FREE_VALUE, dialect};

pub(super) fn object(message: &MessageDescriptor) -> Value {
    let fields = message.fields().map(|field| (camel_case(&dialect::key(&field)), whole(&field)));
    // These are let through, so that they are refused with their reason and not dropped.
    let refused = dialect::unsupported(message).map(|(key, _)| (camel_case(key), anything()));
    json!({"type": "object", "properties": Value::from_iter(fields.chain(refused))})
}

fn whole(field: &FieldDescriptor) -> Value {
    match field.kind() {
        Kind::Message(entry) if field.is_map() => {
            json!({"type": "object", "additionalProperties": single(&entry.map_entry_value_field().kind())})
        }
        kind if field.is_list() => json!({"type": "array", "items": single(&kind)}),
        kind => single(&kind),
    }
}

fn single(kind: &Kind) -> Value {
    match kind {
        Kind::Message(message) => match message.full_name() {
            DURATION => json!({"type": "string"}),
            FREE_VALUE => anything(),
            _ => object(message),
        },
        Kind::Enum(values) => {
            json!({"type": "string", "enum": Value::from_iter(dialect::words(values).into_iter().map(|(word, _)| word))})
        }
        Kind::String | Kind::Bytes => json!({"type": "string"}),
        Kind::Bool => json!({"type": "boolean"}),
        Kind::Float | Kind::Double => json!({"type": "number"}),
        Kind::Uint32 | Kind::Fixed32 | Kind::Uint64 | Kind::Fixed64 => json!({"type": "integer", "minimum": 0}),
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 | Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => {
            json!({"type": "integer"})
        }
    }
}

fn anything() -> Value {
    json!({"x-kubernetes-preserve-unknown-fields": true})
}

/// The first word goes into lower case, though it be an acronym.
fn camel_case(key: &str) -> String {
    let first_word = match key.find(|letter: char| !letter.is_ascii_uppercase()) {
        Some(capitals) => capitals.saturating_sub(1).max(1),
        None => key.len(),
    };
    key[..first_word].to_ascii_lowercase() + &key[first_word..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_word_of_a_key_changes() {
        assert_eq!(
            ["Protocol", "JWT", "TLSMinVersion", "ExternalSNI", "JSONWebKeySet", "MutualTLSMode"].map(camel_case),
            ["protocol", "jwt", "tlsMinVersion", "externalSNI", "jsonWebKeySet", "mutualTLSMode"]
        );
    }
}

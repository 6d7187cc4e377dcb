//! Any type's message as the keys of a config entry, in the JSON and HCL that Consul's clients use.
//!
//! The descriptor gives the keys and their types. `dialect` lists the few places where Consul differs from that.

mod dialect;
mod openapi;
mod read;
mod show;
#[cfg(test)]
mod tests;

use legation_hcl::{Fields, Input};
use prost::Message;
use prost_reflect::{DynamicMessage, Kind, MapKey, MessageDescriptor, Value};

pub use self::show::Shown;
use crate::schema::descriptor;

const DURATION: &str = "google.protobuf.Duration";
/// It stands for whichever one of its fields is set.
const FREE_VALUE: &str = "legation.v1.FreeValue";
/// Each stands for its one field.
const FREE_COLLECTIONS: [&str; 2] = ["legation.v1.FreeList", "legation.v1.FreeMap"];

/// Reads the keys of the message `legation.{name}`, and encodes it.
pub fn read(name: &str, fields: &mut Fields) -> Vec<u8> {
    read::fields(fields, &descriptor(name)).encode_to_vec()
}

/// Reads a whole block as the message `legation.{name}`, for an entry that is otherwise read by hand.
pub fn read_block<T: Message + Default>(name: &str, input: &Input) -> Option<T> {
    let encoded = input.fields(|fields| read(name, fields))?;
    input.accept(T::decode(&encoded[..]))
}

/// The keys of an encoded `legation.{name}`. One that cannot be decoded has none set.
pub fn show(name: &str, encoded: &[u8]) -> Shown {
    let descriptor = descriptor(name);
    Shown(DynamicMessage::decode(descriptor.clone(), encoded).unwrap_or_else(|_| DynamicMessage::new(descriptor)))
}

/// The keys of `legation.{name}` as the schema of a custom resource's `spec`. [`read`] takes that spelling too.
pub fn openapi(name: &str) -> serde_json::Value {
    openapi::object(&descriptor(name))
}

/// An encoded `legation.{name}` of which nothing is left out when it is shown. Each of its maps has the one key given.
pub fn specimen(name: &str, key: &str) -> Vec<u8> {
    full_message(&descriptor(name), key).encode_to_vec()
}

fn full_message(descriptor: &MessageDescriptor, key: &str) -> DynamicMessage {
    let mut message = DynamicMessage::new(descriptor.clone());
    for field in descriptor.fields().filter(|_| descriptor.full_name() != FREE_VALUE) {
        let value = match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                let value = full_value(&entry.map_entry_value_field().kind(), key);
                Value::Map([(MapKey::String(key.into()), value)].into())
            }
            kind if field.is_list() => Value::List(vec![full_value(&kind, key)]),
            kind => full_value(&kind, key),
        };
        message.set_field(&field, value);
    }
    message
}

fn full_value(kind: &Kind, key: &str) -> Value {
    match kind {
        Kind::Message(descriptor) => Value::Message(full_message(descriptor, key)),
        Kind::Enum(_) => Value::EnumNumber(1),
        Kind::String => Value::String("text".into()),
        Kind::Bytes => Value::Bytes(b"text"[..].into()),
        Kind::Bool => Value::Bool(true),
        Kind::Float => Value::F32(0.5),
        Kind::Double => Value::F64(0.5),
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Value::I32(1),
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => Value::I64(1),
        Kind::Uint32 | Kind::Fixed32 => Value::U32(1),
        Kind::Uint64 | Kind::Fixed64 => Value::U64(1),
    }
}

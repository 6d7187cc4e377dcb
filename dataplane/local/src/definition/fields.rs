//! Readers of the keys that several blocks have.

use std::collections::BTreeMap;

use legation_hcl::{Fields, Input};
use legation_proto::{Credential, FreeList, FreeMap, FreeValue, free_value::Kind};
use serde_json::Value as Json;

use crate::limits::DEFINITION_BYTES;

pub(super) const NO_SOCKETS: &str = "Unix sockets are not supported";

/// Reads a key that holds an ACL token's secret. An empty one is no token.
pub fn token(fields: &mut Fields, key: &'static str) -> Option<Credential> {
    let secret = fields.with(key, Input::text)?.trim();
    (!secret.is_empty()).then(|| Credential::token(secret))
}

pub(super) fn port(fields: &mut Fields, key: &'static str) -> u32 {
    fields.or_default::<u16>(key).into()
}

pub(super) fn bounded_text(input: &Input) -> Option<String> {
    match input.text()? {
        text if text.len() > DEFINITION_BYTES => input.fail(format!("is over {DEFINITION_BYTES} bytes")),
        text => Some(text.to_owned()),
    }
}

pub(super) fn free_map(input: &Input) -> Option<BTreeMap<String, FreeValue>> {
    input.map(|value| value.decode().map(free_value))
}

fn free_value(json: Json) -> FreeValue {
    let kind = match json {
        Json::Null => None,
        Json::Bool(flag) => Some(Kind::Flag(flag)),
        Json::Number(number) => number.as_i64().map(Kind::Integer).or_else(|| number.as_f64().map(Kind::Number)),
        Json::String(text) => Some(Kind::Text(text)),
        Json::Array(items) => Some(Kind::List(FreeList { items: items.into_iter().map(free_value).collect() })),
        Json::Object(entries) => {
            let entries = entries.into_iter().map(|(key, value)| (key, free_value(value))).collect();
            Some(Kind::Map(FreeMap { entries }))
        }
    };
    FreeValue { kind }
}

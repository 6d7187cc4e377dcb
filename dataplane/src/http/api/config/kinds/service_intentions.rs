//! The `service-intentions` config entry.

use std::collections::BTreeMap;

use legation_filter::ANY_KEY;
use legation_hcl::{Fields, Input};
use legation_proto::Resource;
use legation_resource_api::entry::{self as codec, read_block};
use legation_resources::mesh::{
    IntentionSource, ServiceIntentions,
    intentions::{Party, precedence},
};
use prost::Message;
use serde::Serialize;

use super::ConfigEntry;
use crate::{
    http::api::intentions::terms::{self, PERMISSION, Terms},
    json::{UnixTime, is_zero, specimen, unless_empty},
};

const JWT: &str = "mesh.v1.JwtRequirement";

impl ConfigEntry for ServiceIntentions {
    const KIND: &'static str = "service-intentions";

    fn from_fields(fields: &mut Fields) -> Self {
        let jwt = fields.with("jwt", |input| read_block(JWT, input));
        Self { sources: fields.list_with("sources", source), jwt, ..Self::default() }
    }

    fn shown<'a>(&'a self, resource: &'a Resource) -> impl Serialize + 'a {
        let destination = Party::destination_of(resource);
        Shown {
            sources: self.sources.iter().map(|source| Source::new(source, &destination)).collect(),
            jwt: self.jwt.as_ref().map(|jwt| codec::show(JWT, &jwt.encode_to_vec())),
        }
    }

    fn specimen() -> Self {
        fn full<T: Message + Default>(name: &str) -> T {
            T::decode(&codec::specimen(name, ANY_KEY)[..]).unwrap_or_default()
        }
        let source = IntentionSource { permissions: vec![full(PERMISSION)], ..full("mesh.v1.IntentionSource") };
        Self {
            sources: vec![IntentionSource { legacy_id: specimen::text(), ..source }],
            jwt: Some(full(JWT)),
            ..Self::default()
        }
    }
}

fn source(input: &Input) -> Option<IntentionSource> {
    input.fields(|fields| {
        fields.ignore(["precedence", "legacy_create_time", "legacy_update_time"]);
        fields.with("type", terms::source_type);
        IntentionSource {
            name: fields.or_default("name"),
            namespace: fields.or_default("namespace"),
            partition: fields.or_default("partition"),
            peer: fields.or_default("peer"),
            sameness_group: fields.or_default("sameness_group"),
            legacy_id: fields.or_default("legacy_id"),
            legacy_meta: fields.or_default("legacy_meta"),
            ..terms::read(fields)
        }
    })
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Shown<'a> {
    sources: Vec<Source<'a>>,
    #[serde(rename = "JWT", skip_serializing_if = "Option::is_none")]
    jwt: Option<codec::Shown>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Source<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    namespace: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    partition: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    peer: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    sameness_group: &'a str,
    #[serde(flatten)]
    terms: Terms<'a>,
    precedence: u32,
    r#type: &'static str,
    #[serde(rename = "LegacyID", skip_serializing_if = "is_zero")]
    legacy_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    legacy_meta: Option<&'a BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    legacy_create_time: Option<UnixTime>,
    #[serde(skip_serializing_if = "Option::is_none")]
    legacy_update_time: Option<UnixTime>,
}

impl<'a> Source<'a> {
    fn new(source: &'a IntentionSource, destination: &Party) -> Self {
        Self {
            name: &source.name,
            namespace: &source.namespace,
            partition: &source.partition,
            peer: &source.peer,
            sameness_group: &source.sameness_group,
            terms: Terms::of(source),
            precedence: precedence(source.breadth(), destination.breadth()),
            r#type: terms::SOURCE_TYPE,
            legacy_id: &source.legacy_id,
            legacy_meta: unless_empty(&source.legacy_meta),
            legacy_create_time: source.legacy_create_time.map(|time| UnixTime(time.seconds)),
            legacy_update_time: source.legacy_update_time.map(|time| UnixTime(time.seconds)),
        }
    }
}

//! One intention by itself, as the routes show and take it.

use std::{cmp::Reverse, collections::BTreeMap};

use legation_filter::ANY_KEY;
use legation_hcl::Input;
use legation_proto::{Resource, ResourceType, names::DEFAULT};
use legation_resource_api::entry as codec;
use legation_resources::mesh::{
    IntentionSource, ServiceIntentions,
    intentions::{Party, precedence},
};
use legation_uplink::Answer;
use serde::Serialize;

use super::terms::{self, Terms};
use crate::json::{Indexes, UnixTime, specimen, unless_empty};

/// One source of an entry.
pub(super) struct Single<'a> {
    entry: &'a Resource,
    pub(super) source: IntentionSource,
    pub(super) destination: Party,
}

impl<'a> Single<'a> {
    /// All that an answer's entries hold, highest precedence first.
    pub(super) fn all_in(answer: &'a Answer) -> Vec<Self> {
        let mut all = Vec::from_iter(answer.rows().flat_map(Self::all_of));
        all.sort_by_cached_key(|it| (Reverse(it.precedence()), it.source.party(), it.destination.clone()));
        all
    }

    fn all_of(entry: &'a Resource) -> impl Iterator<Item = Self> {
        let sources = entry.data_as::<ServiceIntentions>().unwrap_or_default().sources;
        sources.into_iter().map(move |source| Self { entry, source, destination: Party::destination_of(entry) })
    }

    fn precedence(&self) -> u32 {
        precedence(self.source.breadth(), self.destination.breadth())
    }

    pub(super) fn shown(&self) -> impl Serialize {
        #[derive(Serialize)]
        #[serde(rename_all = "PascalCase")]
        struct Shown<'a> {
            #[serde(rename = "ID", skip_serializing_if = "str::is_empty")]
            id: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            source_partition: Option<String>,
            #[serde(skip_serializing_if = "str::is_empty")]
            source_peer: &'a str,
            #[serde(skip_serializing_if = "str::is_empty")]
            source_sameness_group: &'a str,
            #[serde(rename = "SourceNS")]
            source_namespace: String,
            source_name: String,
            #[serde(skip_serializing_if = "Option::is_none")]
            destination_partition: Option<String>,
            #[serde(rename = "DestinationNS")]
            destination_namespace: String,
            destination_name: String,
            source_type: &'static str,
            #[serde(flatten)]
            terms: Terms<'a>,
            #[serde(skip_serializing_if = "Option::is_none")]
            meta: Option<&'a BTreeMap<String, String>>,
            precedence: u32,
            #[serde(skip_serializing_if = "Option::is_none")]
            created_at: Option<UnixTime>,
            #[serde(skip_serializing_if = "Option::is_none")]
            updated_at: Option<UnixTime>,
            #[serde(flatten)]
            indexes: Indexes,
        }

        let (Self { entry, source, .. }, from, to) = (self, self.source.party(), self.destination.clone());
        // A partition that is left out would be the request's, once a client writes it back.
        let has_partitions = from.partition != DEFAULT || to.partition != DEFAULT;
        Shown {
            id: &source.legacy_id,
            source_partition: has_partitions.then_some(from.partition),
            source_peer: &source.peer,
            source_sameness_group: &source.sameness_group,
            source_namespace: from.namespace,
            source_name: from.name,
            destination_partition: has_partitions.then_some(to.partition),
            destination_namespace: to.namespace,
            destination_name: to.name,
            source_type: terms::SOURCE_TYPE,
            terms: Terms::of(source),
            meta: unless_empty(&source.legacy_meta).or(unless_empty(&entry.metadata)),
            precedence: self.precedence(),
            created_at: source.legacy_create_time.map(|time| UnixTime(time.seconds)),
            updated_at: source.legacy_update_time.map(|time| UnixTime(time.seconds)),
            indexes: Indexes { create_index: entry.create_index, modify_index: entry.modify_index },
        }
    }
}

/// An intention as it is shown, with nothing left out.
pub(super) fn specimen() -> serde_json::Value {
    let (type_name, data) = (ServiceIntentions::TYPE_NAME, codec::specimen(ServiceIntentions::TYPE_NAME, ANY_KEY));
    let entry = Resource {
        tenancy: specimen::tenancy(),
        type_name: type_name.into(),
        data: data.into(),
        ..Resource::default()
    };
    Single::all_of(&entry).next().map(|single| serde_json::json!(single.shown())).unwrap_or_default()
}

/// An intention in a request's body. Each end is a partition, a namespace and a name, as far as it gives them.
pub(super) struct Written {
    pub(super) ends: [[String; 3]; 2],
    /// With no name and no id.
    pub(super) source: IntentionSource,
}

pub(super) fn written(input: &Input) -> Option<Written> {
    input.fields(|fields| {
        fields.refuse("jwt", "a JWT for all of a service's callers belongs in its service-intentions entry");
        fields.ignore(["id", "default_addr", "default_port", "precedence", "hash"]);
        fields.ignore(["created_at", "updated_at", "create_index", "modify_index"]);
        fields.with("source_type", terms::source_type);
        let keys = [
            ["source_partition", "source_ns", "source_name"],
            ["destination_partition", "destination_ns", "destination_name"],
        ];
        Written {
            ends: keys.map(|end| end.map(|key| fields.or_default(key))),
            source: IntentionSource {
                legacy_meta: fields.or_default("meta"),
                peer: fields.or_default("source_peer"),
                sameness_group: fields.or_default("source_sameness_group"),
                ..terms::read(fields)
            },
        }
    })
}

//! The catalog's JSON in Consul's shapes, and the means to render it. Shapes that one area alone uses are in its file.

mod catalog;
mod check;
mod free;
mod instance_filter;
mod proxy;
mod proxy_settings;
pub(crate) mod specimen;
#[cfg(test)]
mod tests;

use std::time::Duration;

use bytes::Bytes;
use legation_hcl::format_duration;
use legation_proto::Tenancy;
use serde::{Serialize, Serializer};
use time::{OffsetDateTime, format_description::well_known::Rfc3339};

pub(crate) use self::{
    catalog::{CatalogInstance, HealthInstance, Node, Service},
    check::Check,
    instance_filter::InstanceFilter,
};

const INDENT: &[u8] = b"    ";

pub(crate) fn render(value: &impl Serialize) -> Bytes {
    // A row may keep this for long, so it gives back its spare room.
    serde_json::to_vec(value).expect("every map has text for keys").into_boxed_slice().into()
}

pub(crate) fn joined<'a>(items: impl IntoIterator<Item = &'a Bytes>) -> Bytes {
    let items: Vec<_> = items.into_iter().collect();
    let mut list = Vec::with_capacity(items.iter().map(|item| item.len() + 1).sum::<usize>() + 2);
    list.push(b'[');
    for (position, item) in items.into_iter().enumerate() {
        list.extend((position > 0).then_some(b','));
        list.extend_from_slice(item);
    }
    list.push(b']');
    list.into()
}

/// Lays out compact JSON for people, and keeps its order.
pub(crate) fn indent(compact: &[u8]) -> Bytes {
    let (mut pretty, mut depth, mut in_string, mut escaped) = (Vec::new(), 0, false, false);
    let mut previous = b' ';
    for &byte in compact {
        if !in_string {
            let (opened, closes) = (b"[{".contains(&previous), b"]}".contains(&byte));
            depth = (depth + usize::from(opened)).saturating_sub(closes.into());
            if opened != closes || previous == b',' {
                pretty.push(b'\n');
                pretty.extend(INDENT.iter().cycle().take(depth * INDENT.len()));
            } else if previous == b':' {
                pretty.push(b' ');
            }
        }
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        pretty.push(byte);
        previous = byte;
    }
    pretty.push(b'\n');
    pretty.into()
}

/// When a value was created and last changed.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Indexes {
    pub(crate) create_index: u64,
    pub(crate) modify_index: u64,
}

/// Where something is, to be flattened into it. What is in the default tenancy does not say.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Place<'a> {
    #[serde(skip_serializing_if = "is_zero")]
    namespace: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    partition: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    peer_name: &'a str,
}

impl<'a> Place<'a> {
    pub(crate) fn of(tenancy: &'a Option<Tenancy>) -> Self {
        let Some(it) = tenancy else { return Self::default() };
        let is_default = it.namespace.is_empty() && it.partition.is_empty();
        let (namespace, partition) = if is_default { ("", "") } else { (it.namespace_name(), it.partition_name()) };
        Self { namespace, partition, peer_name: &it.peer }
    }

    /// For what belongs to a whole partition.
    pub(crate) fn partition_of(tenancy: &'a Option<Tenancy>) -> Self {
        Self { namespace: "", ..Self::of(tenancy) }
    }
}

/// An object with no keys.
#[derive(Default, Serialize)]
pub(crate) struct Empty {}

/// Nanoseconds, shown as Go shows a duration.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Nanos(pub(crate) u64);

impl Serialize for Nanos {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&format_duration(Duration::from_nanos(self.0)))
    }
}

/// Seconds since 1970, shown as in RFC 3339. A time that has no such form is null.
pub(crate) struct UnixTime(pub(crate) i64);

impl Serialize for UnixTime {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        OffsetDateTime::from_unix_timestamp(self.0)
            .ok()
            .and_then(|time| time.format(&Rfc3339).ok())
            .serialize(serializer)
    }
}

/// For the fields that Go leaves out when they are zero.
pub(crate) fn is_zero<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// For the maps and lists that Go shows as null, or leaves out, when they are empty.
pub(crate) fn unless_empty<'a, T: ?Sized>(collection: &'a T) -> Option<&'a T>
where
    &'a T: IntoIterator,
{
    collection.into_iter().next().map(|_| collection)
}

//! Values of any shape, as a proxy's `config` holds them.

use std::collections::BTreeMap;

use legation_proto::{FreeValue, free_value::Kind};
use serde::{Serialize, Serializer};

pub(super) struct FreeMap<'a>(pub(super) &'a BTreeMap<String, FreeValue>);

impl Serialize for FreeMap<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, Free(value))))
    }
}

struct Free<'a>(&'a FreeValue);

impl Serialize for Free<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0.kind {
            None => serializer.serialize_none(),
            Some(Kind::Flag(flag)) => flag.serialize(serializer),
            Some(Kind::Integer(number)) => number.serialize(serializer),
            Some(Kind::Number(number)) => number.serialize(serializer),
            Some(Kind::Text(text)) => text.serialize(serializer),
            Some(Kind::List(list)) => serializer.collect_seq(list.items.iter().map(Free)),
            Some(Kind::Map(map)) => FreeMap(&map.entries).serialize(serializer),
        }
    }
}

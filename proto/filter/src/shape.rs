//! The type of a row, as its specimen shows it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

/// The one key of a specimen's map, where users choose the keys.
pub const ANY_KEY: &str = "*";

#[derive(Debug)]
pub(crate) enum Shape {
    Text,
    Number,
    Flag,
    List(Box<Shape>),
    Map(Box<Shape>),
    Record(BTreeMap<String, Shape>),
    /// Known only once there is a row.
    Any,
}

impl Shape {
    pub(crate) fn of(specimen: Value) -> Self {
        match specimen {
            Value::Null => Self::Any,
            Value::String(_) => Self::Text,
            Value::Number(_) => Self::Number,
            Value::Bool(_) => Self::Flag,
            Value::Array(mut items) => Self::List(items.pop().map_or(Self::Any, Self::of).into()),
            Value::Object(mut fields) => match fields.remove(ANY_KEY) {
                Some(value) => Self::Map(Self::of(value).into()),
                None => Self::Record(fields.into_iter().map(|(name, value)| (name, Self::of(value))).collect()),
            },
        }
    }

    /// The same, without the fields that have other names.
    pub(crate) fn with_only(self, names: &BTreeSet<String>) -> Self {
        match self {
            Self::List(item) => Self::List(item.with_only(names).into()),
            Self::Record(fields) => {
                let kept = fields.into_iter().filter(|(name, _)| names.contains(name));
                Self::Record(kept.map(|(name, field)| (name, field.with_only(names))).collect())
            }
            whole => whole,
        }
    }

    /// What a field holds when a row leaves it out.
    pub(crate) fn zero(&self) -> Value {
        match self {
            Self::Text => "".into(),
            Self::Number => 0.into(),
            Self::Flag => false.into(),
            _ => Value::Null,
        }
    }

    pub(crate) fn describe(&self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Number => "a number",
            Self::Flag => "true or false",
            Self::List(item) if matches!(**item, Self::Record(_)) => "a list of objects",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
            Self::Record(_) => "an object",
            Self::Any => "any value",
        }
    }
}

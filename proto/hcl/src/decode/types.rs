//! [`Decode`] for common types.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Map, Number, Value as Json};

use super::input::whole_number;
use super::{Decode, Input, Located};
use crate::Kind;
use crate::duration::{from_nanos, parse_duration};

macro_rules! decode_integers {
    ($($type:ty),*) => {$(
        impl Decode for $type {
            fn decode(input: &Input) -> Option<Self> {
                input.integer(Self::MIN..=Self::MAX)
            }
        }
    )*};
}

macro_rules! decode_by_parsing {
    ($($type:ty),*) => {$(
        impl Decode for $type {
            fn decode(input: &Input) -> Option<Self> {
                input.parse()
            }
        }
    )*};
}

decode_integers!(u8, u16, u32, u64, usize, i32, i64);
decode_by_parsing!(String, PathBuf, IpAddr, SocketAddr);

impl Decode for bool {
    fn decode(input: &Input) -> Option<Self> {
        input.scalar("true or false", |kind| if let Kind::Bool(flag) = kind { Some(*flag) } else { None })
    }
}

impl Decode for f64 {
    fn decode(input: &Input) -> Option<Self> {
        input.scalar("a number", |kind| match *kind {
            Kind::Integer(number) => Some(number as f64),
            Kind::Float(number) => Some(number),
            _ => None,
        })
    }
}

/// A string such as `"1m30s"`, or a number of nanoseconds. The empty string is zero.
impl Decode for Duration {
    fn decode(input: &Input) -> Option<Self> {
        let parsed = input.scalar("a duration such as \"10s\"", |kind| match kind {
            Kind::String(text) if text.is_empty() => Some(Ok(Duration::ZERO)),
            Kind::String(text) => Some(parse_duration(text)),
            number => whole_number(number).map(from_nanos),
        });
        input.accept(parsed?)
    }
}

impl<T: Decode> Decode for Vec<T> {
    fn decode(input: &Input) -> Option<Self> {
        input.list(T::decode)
    }
}

impl<T: Decode> Decode for BTreeMap<String, T> {
    fn decode(input: &Input) -> Option<Self> {
        input.map(T::decode)
    }
}

impl<T: Decode> Decode for Box<T> {
    fn decode(input: &Input) -> Option<Self> {
        input.decode().map(Box::new)
    }
}

impl<T: Decode> Decode for Located<T> {
    fn decode(input: &Input) -> Option<Self> {
        Some(Self { value: input.decode()?, position: input.position().clone() })
    }
}

/// Opaque settings, which are passed on and not understood. Nulls inside them are dropped.
impl Decode for Json {
    fn decode(input: &Input) -> Option<Self> {
        match input.values().last().map(|value| &value.kind) {
            None | Some(Kind::Null) => Some(Json::Null),
            Some(Kind::Bool(_)) => input.decode().map(Json::Bool),
            Some(Kind::String(_)) => input.decode().map(Json::String),
            Some(Kind::List(_)) => input.decode().map(Json::Array),
            Some(Kind::Object(_)) => input.decode().map(Json::Object),
            Some(Kind::Integer(_) | Kind::Float(_)) => input.scalar("a number", json_number).map(Json::Number),
        }
    }
}

impl Decode for Map<String, Json> {
    fn decode(input: &Input) -> Option<Self> {
        input.map(Json::decode).map(Map::from_iter)
    }
}

fn json_number(kind: &Kind) -> Option<Number> {
    match *kind {
        Kind::Integer(number) => Number::from_i128(number).or_else(|| Number::from_f64(number as f64)),
        Kind::Float(number) => Number::from_f64(number),
        _ => None,
    }
}

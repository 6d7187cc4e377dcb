//! Takes the wanted fields out of a row, and never visits the rest: a row has dozens, and a filter looks at a few.

use std::collections::BTreeMap;

use serde::{
    Serialize, Serializer,
    ser::{Error as _, Impossible, SerializeMap, SerializeSeq, SerializeStruct},
};
use serde_json::{Error, Map, Result, Value, to_value};

use crate::shape::Shape;

/// A value's JSON, of which only the fields in `wanted` are sure to be there.
pub(crate) fn project<T: Serialize + ?Sized>(value: &T, wanted: &Shape) -> Result<Value> {
    match wanted {
        Shape::Record(_) | Shape::List(_) => value.serialize(Projector(wanted)).or_else(|_| to_value(value)),
        _ => to_value(value),
    }
}

/// Knows the usual forms of records and lists. It declines any other, which is then taken whole.
struct Projector<'a>(&'a Shape);

struct Items<'a> {
    wanted: &'a Shape,
    taken: Vec<Value>,
}

struct Fields<'a> {
    wanted: &'a BTreeMap<String, Shape>,
    taken: Map<String, Value>,
    /// The key of a map whose value comes next.
    key: Value,
}

fn declined<T>() -> Result<T> {
    Err(Error::custom("neither a record nor a list"))
}

macro_rules! decline {
    ($($method:ident($($argument:ty),*) -> $output:ty;)*) => {
        $(fn $method(self, $(_: $argument),*) -> Result<$output> { declined() })*
    };
}

impl<'a> Serializer for Projector<'a> {
    type Ok = Value;
    type Error = Error;
    type SerializeSeq = Items<'a>;
    type SerializeMap = Fields<'a>;
    type SerializeStruct = Fields<'a>;
    type SerializeTuple = Impossible<Value, Error>;
    type SerializeTupleStruct = Impossible<Value, Error>;
    type SerializeTupleVariant = Impossible<Value, Error>;
    type SerializeStructVariant = Impossible<Value, Error>;

    fn serialize_seq(self, _: Option<usize>) -> Result<Items<'a>> {
        let Shape::List(wanted) = self.0 else { return declined() };
        Ok(Items { wanted, taken: Vec::new() })
    }

    /// A struct with a flattened field comes this way too.
    fn serialize_map(self, _: Option<usize>) -> Result<Fields<'a>> {
        let Shape::Record(wanted) = self.0 else { return declined() };
        Ok(Fields { wanted, taken: Map::new(), key: Value::Null })
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Fields<'a>> {
        self.serialize_map(None)
    }

    fn serialize_none(self) -> Result<Value> {
        Ok(Value::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Value> {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result<Value> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: ?Sized>(self, _: &'static str, _: u32, _: &'static str, _: &T) -> Result<Value> {
        declined()
    }

    decline! {
        serialize_bool(bool) -> Value;
        serialize_i8(i8) -> Value;
        serialize_i16(i16) -> Value;
        serialize_i32(i32) -> Value;
        serialize_i64(i64) -> Value;
        serialize_u8(u8) -> Value;
        serialize_u16(u16) -> Value;
        serialize_u32(u32) -> Value;
        serialize_u64(u64) -> Value;
        serialize_f32(f32) -> Value;
        serialize_f64(f64) -> Value;
        serialize_char(char) -> Value;
        serialize_str(&str) -> Value;
        serialize_bytes(&[u8]) -> Value;
        serialize_unit() -> Value;
        serialize_unit_struct(&'static str) -> Value;
        serialize_unit_variant(&'static str, u32, &'static str) -> Value;
        serialize_tuple(usize) -> Self::SerializeTuple;
        serialize_tuple_struct(&'static str, usize) -> Self::SerializeTupleStruct;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> Self::SerializeTupleVariant;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> Self::SerializeStructVariant;
    }
}

impl SerializeSeq for Items<'_> {
    type Ok = Value;
    type Error = Error;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<()> {
        self.taken.push(project(item, self.wanted)?);
        Ok(())
    }

    fn end(self) -> Result<Value> {
        Ok(Value::Array(self.taken))
    }
}

impl Fields<'_> {
    fn offer<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result<()> {
        if let Some(wanted) = self.wanted.get(name) {
            self.taken.insert(name.into(), project(value, wanted)?);
        }
        Ok(())
    }
}

impl SerializeStruct for Fields<'_> {
    type Ok = Value;
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result<()> {
        self.offer(name, value)
    }

    fn end(self) -> Result<Value> {
        Ok(Value::Object(self.taken))
    }
}

impl SerializeMap for Fields<'_> {
    type Ok = Value;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        self.key = to_value(key)?;
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        self.key.take().as_str().map_or_else(declined, |name| self.offer(name, value))
    }

    fn end(self) -> Result<Value> {
        Ok(Value::Object(self.taken))
    }
}

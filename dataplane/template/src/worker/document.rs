//! JSON as a template's values, in less room than its text takes, and with its keys in their order.
//!
//! A catalog held as maps of values would take seven times as much.

use std::{collections::HashMap, fmt, sync::Arc};

use minijinja::{
    Value,
    value::{Enumerator, Object, ObjectRepr},
};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::helpers;

/// An object with more keys than this is searched by halves, if they are in order.
const FEW_KEYS: usize = 24;

#[derive(Default)]
struct Document {
    cells: Vec<Cell>,
    text: String,
    /// Objects with the same keys share them.
    shapes: Vec<Shape>,
    /// The numbers that do not fit in a cell.
    numbers: Vec<Value>,
}

struct Shape {
    keys: Box<[Span]>,
    is_sorted: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Span {
    start: u32,
    length: u32,
}

#[derive(Clone, Copy)]
enum Cell {
    Null,
    Flag(bool),
    Small(u32),
    Number(u32),
    Text(Span),
    List(Span),
    Map { start: u32, shape: u32 },
}

/// A list or an object in a document.
struct Branch {
    document: Arc<Document>,
    start: usize,
    length: usize,
    /// A list has none.
    shape: Option<usize>,
}

pub(super) fn parse(json: &[u8]) -> serde_json::Result<Value> {
    // No place in a document is beyond the length of its text.
    u32::try_from(json.len()).map_err(de::Error::custom)?;
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    let (mut builder, mut reader) = (Builder::default(), serde_json::Deserializer::from_slice(json));
    let root = (&mut builder).deserialize(&mut reader)?;
    reader.end()?;
    builder.document.cells.shrink_to_fit();
    builder.document.text.shrink_to_fit();
    Ok(Arc::new(builder.document).value(root))
}

impl Document {
    fn text(&self, Span { start, length }: Span) -> &str {
        &self.text[start as usize..][..length as usize]
    }

    fn value(self: &Arc<Self>, cell: Cell) -> Value {
        let branch = |start: u32, length, shape| {
            Value::from_object(Branch { document: self.clone(), start: start as usize, length, shape })
        };
        match cell {
            Cell::Null => ().into(),
            Cell::Flag(flag) => flag.into(),
            Cell::Small(number) => number.into(),
            Cell::Number(place) => self.numbers[place as usize].clone(),
            Cell::Text(span) => self.text(span).into(),
            Cell::List(Span { start, length }) => branch(start, length as usize, None),
            Cell::Map { start, shape } => branch(start, self.shapes[shape as usize].keys.len(), Some(shape as usize)),
        }
    }
}

impl Branch {
    fn item(&self, place: usize) -> Option<Value> {
        (place < self.length).then(|| self.document.value(self.document.cells[self.start + place]))
    }

    fn field(&self, name: &str) -> Option<Value> {
        let (document, name) = (&self.document, name.as_bytes());
        let Shape { keys, is_sorted } = &document.shapes[self.shape?];
        let bytes = |key: &Span| &document.text.as_bytes()[key.start as usize..][..key.length as usize];
        self.item(if *is_sorted && keys.len() > FEW_KEYS {
            keys.binary_search_by(|key| bytes(key).cmp(name)).ok()?
        } else {
            keys.iter().rposition(|key| key.length as usize == name.len() && bytes(key) == name)?
        })
    }
}

impl Object for Branch {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if self.shape.is_some() { ObjectRepr::Map } else { ObjectRepr::Seq }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        if self.shape.is_some() { self.get_value_by_str(key.as_str()?) } else { self.item(key.as_usize()?) }
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        self.field(key).or_else(|| helpers::derive(key, &|name| self.field(name)))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let Some(shape) = self.shape else { return Enumerator::Seq(self.length) };
        let branch = self.clone();
        Enumerator::RevKeyValueIter(Box::new((0..self.length).map(move |place| {
            let key = branch.document.text(branch.document.shapes[shape].keys[place]);
            (key.into(), branch.item(place).unwrap_or_default())
        })))
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.length)
    }
}

impl fmt::Debug for Branch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }
}

#[derive(Default)]
struct Builder {
    document: Document,
    /// The items and keys of the lists and objects that are still open.
    open_cells: Vec<Cell>,
    open_keys: Vec<Span>,
    keys: HashMap<Box<str>, Span>,
    shapes: HashMap<Box<[Span]>, u32>,
}

impl Builder {
    fn text(&mut self, text: &str) -> Span {
        let span = Span { start: self.document.text.len() as u32, length: text.len() as u32 };
        self.document.text.push_str(text);
        span
    }

    fn number(&mut self, number: Value) -> Cell {
        self.document.numbers.push(number);
        Cell::Number(self.document.numbers.len() as u32 - 1)
    }

    fn close(&mut self, first: usize) -> Span {
        let span = Span { start: self.document.cells.len() as u32, length: (self.open_cells.len() - first) as u32 };
        self.document.cells.extend(self.open_cells.drain(first..));
        span
    }

    fn shape(&mut self, first: usize) -> u32 {
        let (keys, document) = (&self.open_keys[first..], &mut self.document);
        let shape = self.shapes.get(keys).copied().unwrap_or_else(|| {
            let is_sorted = keys.is_sorted_by(|one, next| document.text(*one) < document.text(*next));
            document.shapes.push(Shape { keys: keys.into(), is_sorted });
            *self.shapes.entry(keys.into()).or_insert(document.shapes.len() as u32 - 1)
        });
        self.open_keys.truncate(first);
        shape
    }
}

impl<'de> DeserializeSeed<'de> for &mut Builder {
    type Value = Cell;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Cell, D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Builder {
    type Value = Cell;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Cell, E> {
        Ok(Cell::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Cell, E> {
        Ok(Cell::Flag(flag))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Cell, E> {
        Ok(number.try_into().map_or_else(|_| self.number(number.into()), Cell::Small))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Cell, E> {
        Ok(self.number(number.into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Cell, E> {
        Ok(self.number(number.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Cell, E> {
        Ok(Cell::Text(self.text(text)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Cell, A::Error> {
        let first = self.open_cells.len();
        while let Some(cell) = items.next_element_seed(&mut *self)? {
            self.open_cells.push(cell);
        }
        Ok(Cell::List(self.close(first)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Cell, A::Error> {
        let (first, first_key) = (self.open_cells.len(), self.open_keys.len());
        while let Some(Cell::Text(written)) = entries.next_key_seed(&mut *self)? {
            let key = self.document.text(written);
            if let Some(&known) = self.keys.get(key) {
                self.document.text.truncate(written.start as usize);
                self.open_keys.push(known);
            } else {
                self.keys.insert(key.into(), written);
                self.open_keys.push(written);
            }
            let cell = entries.next_value_seed(&mut *self)?;
            self.open_cells.push(cell);
        }
        Ok(Cell::Map { start: self.close(first).start, shape: self.shape(first_key) })
    }
}

//! What a decoder reads from.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::{Decode, Fields, Report};
use crate::fault::excerpt;
use crate::{Entry, Fault, Faults, Kind, Position, Value};

/// Everything that was written for one key, and the place to record its faults.
///
/// A key may be given several times, and the method that reads it decides what that means: objects merge, lists join,
/// and a scalar is a fault. Every method that returns `None` has recorded a fault.
#[derive(Clone)]
pub struct Input<'a> {
    values: Vec<&'a Value>,
    position: Position,
    path: String,
    report: &'a Report,
}

impl<'a> Input<'a> {
    pub(super) fn root(values: &'a [Value], report: &'a Report) -> Self {
        let position = values.first().map_or_else(|| Position::whole("configuration"), |value| value.position.clone());
        Self { values: values.iter().collect(), position, path: String::new(), report }
    }

    /// Reads a type that implements [`Decode`].
    pub fn decode<T: Decode>(&self) -> Option<T> {
        T::decode(self)
    }

    /// Reads an object, given once, repeated, or in a list. Any key that `read` does not ask for is a fault.
    ///
    /// `read` should ask for every key that it knows, and never return early. Its result is dropped if it met a fault,
    /// so rules that span fields belong after this call, where they only see sound values.
    pub fn fields<T>(&self, read: impl FnOnce(&mut Fields<'a>) -> T) -> Option<T> {
        self.unless_faulty(|| {
            let mut fields = Fields::new(self.clone(), self.entries()?);
            let value = read(&mut fields);
            fields.refuse_unknown_keys();
            Some(value)
        })
    }

    /// Reads a list. A block stands for a list of one, and nulls are skipped.
    pub fn list<T>(&self, mut read: impl FnMut(&Input<'a>) -> Option<T>) -> Option<Vec<T>> {
        self.unless_faulty(|| {
            let mut list = Vec::new();
            for &value in &self.values {
                match &value.kind {
                    Kind::List(items) => {
                        let items = items.iter().enumerate().filter(|(_, item)| !item.is_null());
                        let inputs =
                            items.map(|(index, item)| self.with(format!("{}[{index}]", self.path), vec![item]));
                        list.extend(inputs.filter_map(|input| read(&input)));
                    }
                    Kind::Object(_) if !self.path.is_empty() => list.extend(read(&self.only(value))),
                    _ => self.mismatch(value, "a list"),
                }
            }
            Some(list)
        })
    }

    /// Reads an object whose keys are the user's own, and keeps them as written. Labelled blocks are such objects.
    pub fn map<T>(&self, mut read: impl FnMut(&Input<'a>) -> Option<T>) -> Option<BTreeMap<String, T>> {
        self.unless_faulty(|| {
            let mut grouped = BTreeMap::<&str, Vec<&Value>>::new();
            for entry in self.entries()?.into_iter().filter(|entry| !entry.value.is_null()) {
                grouped.entry(&entry.key).or_default().push(&entry.value);
            }
            let decoded =
                grouped.into_iter().map(|(key, values)| Some((key.to_owned(), read(&self.child(key, values))?)));
            Some(decoded.flatten().collect())
        })
    }

    /// Reads a string without copying it.
    pub fn text(&self) -> Option<&'a str> {
        self.scalar("a string", |kind| if let Kind::String(text) = kind { Some(text.as_str()) } else { None })
    }

    /// Reads a string, a whole number, `true` or `false` as it would be typed on a command line.
    pub fn literal(&self) -> Option<String> {
        self.scalar("a single value", |kind| match kind {
            Kind::String(text) => Some(text.clone()),
            Kind::Bool(flag) => Some(flag.to_string()),
            number => whole_number(number).map(|number| number.to_string()),
        })
    }

    /// Reads a string and parses it. The message is the parser's own, so a secret is not shown unless it shows it.
    pub fn parse<T: FromStr<Err: Display>>(&self) -> Option<T> {
        self.accept(self.text()?.parse())
    }

    /// Reads one of `words`, in any letter case. List `""` to allow it; it is left out of the message.
    pub fn word<T: Clone>(&self, words: &[(&str, T)]) -> Option<T> {
        let text = self.text()?;
        let found = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
        if found.is_none() {
            let choices: Vec<_> = words.iter().map(|(word, _)| *word).filter(|word| !word.is_empty()).collect();
            self.fault(format!("\"{}\" is not one of: {}", excerpt(text), choices.join(", ")));
        }
        found.map(|(_, value)| value.clone())
    }

    /// Reads a whole number within `range`.
    pub fn integer<T: TryFrom<i128> + PartialOrd + Display>(&self, range: RangeInclusive<T>) -> Option<T> {
        let number = self.scalar("a whole number", whole_number)?;
        let fitting = T::try_from(number).ok().filter(|number| range.contains(number));
        self.accept(fitting.ok_or_else(|| format!("{number} is not between {} and {}", range.start(), range.end())))
    }

    /// Turns the error of a validation into a fault here.
    pub fn accept<T>(&self, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|error| self.fault(error)).ok()
    }

    /// Records a fault here.
    pub fn fault(&self, message: impl Display) {
        self.report.faults.borrow_mut().push(self.note(message));
    }

    /// Records a fault here, as the last thing that a decoder does.
    pub fn fail<T>(&self, message: impl Display) -> Option<T> {
        self.fault(message);
        None
    }

    /// Records faults that were found elsewhere, each at its own position.
    pub fn record(&self, faults: Faults) {
        self.report.faults.borrow_mut().append(faults);
    }

    /// Records a warning here.
    pub fn warn(&self, message: impl Display) {
        self.report.warnings.borrow_mut().push(self.note(message));
    }

    /// The place of one of this object's keys, for a fault that is found after [`Input::fields`].
    /// If the key was not given, the line is the object's.
    pub fn at(&self, key: &str) -> Input<'a> {
        let blocks = self
            .blocks()
            .filter_map(|block| if let Kind::Object(entries) = &block.kind { Some(entries) } else { None });
        let found: Vec<_> = blocks.flatten().filter(|entry| same_key(&entry.key, key)).collect();
        self.child(found.first().map_or(key, |entry| &entry.key), found.iter().map(|entry| &entry.value).collect())
    }

    /// A place outside the files, such as a flag, whose faults belong in the same report.
    pub fn outside(&self, source: &str) -> Input<'a> {
        Self { values: Vec::new(), position: Position::whole(source), path: String::new(), report: self.report }
    }

    /// Where this was first written.
    pub fn position(&self) -> &Position {
        &self.position
    }

    /// What was written, for a decoder that takes several kinds of value.
    pub fn values(&self) -> &[&'a Value] {
        &self.values
    }

    /// Whether all that was written [is zero](Value::is_zero).
    pub fn is_zero(&self) -> bool {
        self.values.iter().all(|value| value.is_zero())
    }

    /// Reads a value that a file may give only once. Of several files, the last one wins.
    pub(super) fn scalar<T>(&self, expected: &str, read: impl Fn(&'a Kind) -> Option<T>) -> Option<T> {
        self.unless_faulty(|| {
            for pair in self.values.windows(2).filter(|pair| pair[0].position.source == pair[1].position.source) {
                self.only(pair[1]).fault(format!("already given on line {}", pair[0].position.line));
            }
            let Some(last) = self.values.last() else { return self.fail(format!("expected {expected}")) };
            self.values
                .iter()
                .filter(|value| read(&value.kind).is_none())
                .for_each(|value| self.mismatch(value, expected));
            read(&last.kind)
        })
    }

    pub(super) fn child(&self, key: &str, values: Vec<&'a Value>) -> Self {
        let separator = if self.path.is_empty() { "" } else { "." };
        self.with(format!("{}{separator}{}", self.path, excerpt(key)), values)
    }

    fn only(&self, value: &'a Value) -> Self {
        self.with(self.path.clone(), vec![value])
    }

    fn with(&self, path: String, values: Vec<&'a Value>) -> Self {
        // A fault in what several files give points at the file that has the last word.
        let last_source = values.last().map(|value| &value.position.source);
        let first = values.iter().find(|value| Some(&value.position.source) == last_source);
        let position = first.map_or(&self.position, |value| &value.position).clone();
        Self { values, position, path, report: self.report }
    }

    /// The values, with lists opened up. A whole document is never a block in a list.
    fn blocks(&self) -> impl Iterator<Item = &'a Value> {
        let opened = self.values.iter().flat_map(|&value| match &value.kind {
            Kind::List(items) if !self.path.is_empty() => items,
            _ => std::slice::from_ref(value),
        });
        opened.filter(|value| !value.is_null())
    }

    fn entries(&self) -> Option<Vec<&'a Entry>> {
        self.unless_faulty(|| {
            let mut all = Vec::new();
            for block in self.blocks() {
                match &block.kind {
                    Kind::Object(entries) => all.extend(entries),
                    _ => self.mismatch(block, "an object"),
                }
            }
            Some(all)
        })
    }

    fn unless_faulty<T>(&self, read: impl FnOnce() -> Option<T>) -> Option<T> {
        let before = self.report.faults.borrow().len();
        read().filter(|_| self.report.faults.borrow().len() == before)
    }

    fn mismatch(&self, value: &'a Value, expected: &str) {
        self.only(value).fault(format!("expected {expected}, found {}", value.kind.description()));
    }

    fn note(&self, message: impl Display) -> Fault {
        Fault { position: self.position.clone(), path: self.path.clone(), message: message.to_string() }
    }
}

/// Languages with one number type write `1e9` or `80.0` for a whole number.
pub(super) fn whole_number(kind: &Kind) -> Option<i128> {
    match *kind {
        Kind::Integer(number) => Some(number),
        Kind::Float(number) if number.fract() == 0.0 => Some(number as i128),
        _ => None,
    }
}

/// A key without its letter case and underscores.
pub(super) fn folded(key: &str) -> impl Iterator<Item = char> {
    key.chars().filter(|&c| c != '_').map(|c| c.to_ascii_lowercase())
}

pub(super) fn same_key(a: &str, b: &str) -> bool {
    folded(a).eq(folded(b))
}

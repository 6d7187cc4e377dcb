//! An expression that is ready to be evaluated.

use regex_lite::Regex;
use serde_json::Value;

use crate::{literal::Literal, syntax::Quantifier};

#[derive(Debug)]
pub(crate) enum Condition {
    Or(Vec<Condition>),
    And(Vec<Condition>),
    Not(Box<Condition>),
    Match { path: Path, test: Test, is_negated: bool },
    Loop { quantifier: Quantifier, path: Path, body: Box<Condition> },
}

/// The way to a value, or to one in each item of a list.
#[derive(Debug)]
pub(crate) struct Path {
    pub(crate) start: Start,
    pub(crate) steps: Vec<Step>,
    /// Stands in for a null at the end.
    pub(crate) zero: Value,
}

/// A loop is counted outwards from the innermost, which is 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Start {
    Row,
    Key(usize),
    Item(usize),
    /// The single name of a loop over a value whose type is not known: a list's item, or a map's key.
    ItemOrKey(usize),
}

#[derive(Debug)]
pub(crate) enum Step {
    /// A field that is left out is zero.
    Field(String),
    /// A map's key or a list's index, which may be missing.
    Key(String),
    /// Each item in turn, until one passes.
    AnyItem,
}

#[derive(Debug)]
pub(crate) enum Test {
    Equals(Literal),
    Contains(Literal),
    Matches(Regex),
    IsEmpty,
    IsNil,
}

/// One turn of a loop, or at the bottom the row.
struct Scope<'a> {
    key: Value,
    item: &'a Value,
    outer: Option<&'a Scope<'a>>,
}

impl Condition {
    pub(crate) fn holds_for(&self, row: &Value) -> bool {
        self.holds(&Scope { key: Value::Null, item: row, outer: None })
    }

    fn holds(&self, scope: &Scope) -> bool {
        match self {
            Self::Or(conditions) => conditions.iter().any(|condition| condition.holds(scope)),
            Self::And(conditions) => conditions.iter().all(|condition| condition.holds(scope)),
            Self::Not(condition) => !condition.holds(scope),
            Self::Match { path, test, is_negated } => path.leads_to(scope, &|value| test.passes(value) != *is_negated),
            Self::Loop { quantifier, path, body } => path.leads_to(scope, &|collection| {
                let passes = |(key, item)| body.holds(&Scope { key, item, outer: Some(scope) });
                match quantifier {
                    Quantifier::Any => members(collection).any(passes),
                    Quantifier::All => members(collection).all(passes),
                }
            }),
        }
    }
}

impl Path {
    /// Whether any value at its end passes. What is missing is tested as a null.
    fn leads_to(&self, scope: &Scope, passes: &dyn Fn(&Value) -> bool) -> bool {
        self.follow(scope.value_of(self.start).unwrap_or(&Value::Null), &self.steps, passes)
    }

    fn follow(&self, value: &Value, steps: &[Step], passes: &dyn Fn(&Value) -> bool) -> bool {
        let Some((step, rest)) = steps.split_first() else {
            return passes(if value.is_null() { &self.zero } else { value });
        };
        match step {
            Step::Field(name) => self.follow(&value[name], rest, passes),
            Step::Key(key) => match value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?)) {
                Some(found) => self.follow(found, rest, passes),
                None => passes(&Value::Null),
            },
            Step::AnyItem => value.as_array().into_iter().flatten().any(|item| self.follow(item, rest, passes)),
        }
    }
}

impl Scope<'_> {
    fn value_of(&self, start: Start) -> Option<&Value> {
        let mut outwards = std::iter::successors(Some(self), |scope| scope.outer);
        match start {
            Start::Row => outwards.last().map(|row| row.item),
            Start::Key(depth) => outwards.nth(depth).map(|turn| &turn.key),
            Start::Item(depth) => outwards.nth(depth).map(|turn| turn.item),
            Start::ItemOrKey(depth) => {
                outwards.nth(depth).map(|turn| if turn.key.is_string() { &turn.key } else { turn.item })
            }
        }
    }
}

impl Test {
    fn passes(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Equals(literal), _) => literal.equals(value),
            (Self::Contains(literal), Value::String(text)) => text.contains(&literal.text),
            (Self::Contains(literal), Value::Array(items)) => items.iter().any(|item| literal.equals(item)),
            (Self::Contains(literal), Value::Object(entries)) => entries.contains_key(&literal.text),
            (Self::Matches(pattern), Value::String(text)) => pattern.is_match(text),
            (Self::IsEmpty, Value::String(text)) => text.is_empty(),
            (Self::IsEmpty, Value::Array(items)) => items.is_empty(),
            (Self::IsEmpty, Value::Object(entries)) => entries.is_empty(),
            (Self::IsEmpty | Self::IsNil, Value::Null) => true,
            _ => false,
        }
    }
}

/// A list's items with their indexes, or a map's values with their keys.
fn members(collection: &Value) -> impl Iterator<Item = (Value, &Value)> {
    let items = collection.as_array().into_iter().flatten().enumerate().map(|(index, item)| (index.into(), item));
    items.chain(collection.as_object().into_iter().flatten().map(|(key, value)| (key.as_str().into(), value)))
}

//! Consul's filter expressions, evaluated over anything that serde can serialize.
//!
//! A row's selectors are the names in its JSON. They are learnt from a *specimen*, so a mistake is found before any row
//! is seen, and evaluation cannot fail. A specimen is a row that leaves no field out, in which each list has an item,
//! each map of free keys has just [`ANY_KEY`], and null stands for a value of any type.
//!
//! ```text
//! let filter = Filter::parse(r#"Port == 80 and "v1" in Tags"#, &specimen)?;
//! rows.retain(|row| filter.admits(row));
//! ```
//!
//! `syntax` reads the text, `bind` checks it against a `shape` and gives a `condition`, and `projection` takes from each
//! row the few fields that the condition looks at.

mod bind;
mod condition;
mod error;
mod limits;
mod literal;
mod pattern;
mod projection;
mod shape;
mod syntax;
#[cfg(test)]
mod tests;

use serde::Serialize;

use condition::Condition;
pub use error::Error;
pub use limits::{MAX_BYTES, MAX_DEPTH};
pub use pattern::pattern;
pub use shape::ANY_KEY;
use shape::Shape;

/// An expression that has been checked against one type of row.
#[derive(Debug)]
pub struct Filter {
    condition: Condition,
    /// The part of a row that the condition can see.
    wanted: Shape,
}

impl Filter {
    /// Reads an expression about rows that are shaped like the specimen.
    pub fn parse(text: &str, specimen: &impl Serialize) -> Result<Self, Error> {
        let shape = serde_json::to_value(specimen).map_or(Shape::Any, Shape::of);
        let bound = syntax::parse(text).and_then(|expression| bind::bind(expression, &shape));
        let (condition, names) = bound.map_err(|mistake| mistake.located_in(text))?;
        Ok(Self { condition, wanted: shape.with_only(&names) })
    }

    /// Whether the expression is true of a row. It is true of none that has no JSON.
    pub fn admits(&self, row: &impl Serialize) -> bool {
        projection::project(row, &self.wanted).is_ok_and(|row| self.condition.holds_for(&row))
    }
}

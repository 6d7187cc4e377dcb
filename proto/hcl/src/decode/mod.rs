//! From a tree to typed values.

mod fields;
mod input;
#[cfg(test)]
mod tests;
mod types;

use std::cell::RefCell;

use crate::{Fault, Faults, Position, Value};
pub use fields::{Fields, Key};
pub use input::Input;

/// A type that can be read from a file or a request body.
///
/// For a type of another crate, write a function with the same signature, and pass it to [`Fields::with`],
/// [`Input::list`] or [`decode_with`].
pub trait Decode: Sized {
    /// Reads the value, or records at least one fault on `input` and returns `None`.
    fn decode(input: &Input) -> Option<Self>;
}

/// A value that was decoded without a fault.
#[derive(Debug)]
pub struct Decoded<T> {
    /// The value.
    pub value: T,
    /// What the user should be told about it, in the order written.
    pub warnings: Vec<Fault>,
}

/// A value that remembers its line, for faults that only show once several values are put together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Located<T> {
    /// The value.
    pub value: T,
    /// Where it was written.
    pub position: Position,
}

/// Decodes one file or body.
pub fn decode<T: Decode>(value: &Value) -> Result<Decoded<T>, Faults> {
    decode_with(value, T::decode)
}

/// Decodes one file or body with a function.
pub fn decode_with<T>(value: &Value, decoder: impl FnOnce(&Input) -> Option<T>) -> Result<Decoded<T>, Faults> {
    decode_all_with(std::slice::from_ref(value), decoder)
}

/// Decodes any number of files as one: blocks merge, lists join, and a later file's scalar replaces an earlier file's.
pub fn decode_all_with<T>(values: &[Value], decoder: impl FnOnce(&Input) -> Option<T>) -> Result<Decoded<T>, Faults> {
    let report = Report::default();
    let input = Input::root(values, &report);
    let value = decoder(&input);
    if value.is_none() && report.faults.borrow().is_empty() {
        input.fault("this is not valid");
    }
    let faults = report.faults.take().sorted();
    match value {
        Some(value) if faults.is_empty() => {
            Ok(Decoded { value, warnings: report.warnings.take().sorted().iter().cloned().collect() })
        }
        _ => Err(faults),
    }
}

#[derive(Default)]
struct Report {
    faults: RefCell<Faults>,
    warnings: RefCell<Faults>,
}

//! Values that have not arrived.

use std::{fmt, sync::Arc};

use minijinja::{Error, Value, value::Object};

use super::fault::fault;

/// Stands in for what has not arrived. It is empty, and so is all that is in it, so that a template runs on and
/// names as many of its sources as it can at once.
#[derive(Debug)]
pub(super) struct Pending;

impl Pending {
    pub(super) fn value() -> Value {
        Value::from_object(Self)
    }

    pub(super) fn is(value: &Value) -> bool {
        value.downcast_object_ref::<Self>().is_some()
    }
}

impl Object for Pending {
    fn get_value(self: &Arc<Self>, _: &Value) -> Option<Value> {
        Some(Self::value())
    }

    fn render(self: &Arc<Self>, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }
}

/// An argument that has to be text or a number. It is absent if it has not arrived.
pub(super) fn text_of(argument: &Value) -> Result<Option<String>, Error> {
    match argument.as_str() {
        Some(text) => Ok(Some(text.into())),
        None if argument.is_number() => Ok(Some(argument.to_string())),
        None if Pending::is(argument) => Ok(None),
        None => Err(fault(format!("expected text, and this is {}", argument.kind()))),
    }
}

//! The environment variables that stand in for flags.

use crate::{Error, Result, args};

/// Looks up an environment variable. One that is empty is unset.
pub(super) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) fn switch(variable: Variables, name: &str) -> Result<Option<bool>> {
    let value = variable(name).map(|value| args::boolean(value.trim())).transpose();
    value.map_err(|expected| Error::Invalid(format!("{name}: {expected}")))
}

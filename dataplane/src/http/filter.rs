//! `?filter`, which is about rows as a route shows them.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    error::{Error, Result},
    request::Request,
};

/// A request's `?filter`, if it has one.
pub(super) struct Filter(Option<legation_filter::Filter>);

impl Request {
    /// Reads `?filter`. `specimen` gives a row as the route shows it, with nothing left out: see `json::specimen`.
    pub(super) fn filter<J: Serialize>(&self, specimen: impl FnOnce() -> J) -> Result<Filter> {
        let text = self.params.get("filter").filter(|text| !text.trim().is_empty());
        let parsed = text.map(|text| legation_filter::Filter::parse(text, &specimen())).transpose();
        parsed.map(Filter).map_err(|error| Error::invalid(format!("?filter is not valid {error}")))
    }
}

impl Filter {
    pub(super) fn is_given(&self) -> bool {
        self.0.is_some()
    }

    /// Whether a row is wanted. It is not even shown unless there is a filter.
    pub(super) fn admits<J: Serialize>(&self, shown: impl FnOnce() -> J) -> bool {
        self.0.as_ref().is_none_or(|filter| filter.admits(&shown()))
    }

    /// The rows that are wanted, of some that are shown already.
    pub(super) fn keep<J: Serialize>(&self, shown: impl Iterator<Item = J>) -> impl Iterator<Item = J> {
        shown.filter(|row| self.admits(|| row))
    }

    /// The same, for the values of a map.
    pub(super) fn keep_values<K: Ord, J: Serialize>(&self, shown: impl Iterator<Item = (K, J)>) -> BTreeMap<K, J> {
        shown.filter(|(_, row)| self.admits(|| row)).collect()
    }
}

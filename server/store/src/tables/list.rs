//! What a list of records is named by.

use legation_proto::{Query, Tenancy, query::Kind};

use crate::key::Key;

#[derive(PartialEq)]
pub(super) enum List {
    /// The answer to a query.
    Answer(Query),
    /// One whose answer says only whether it is empty, in a row with the query's own key.
    Presence(Query),
    /// One that only the store reads.
    Internal(Key),
}

impl List {
    pub(super) fn key(&self) -> Key {
        match self {
            Self::Answer(query) | Self::Presence(query) => Key::query(query),
            Self::Internal(key) => key.clone(),
        }
    }
}

pub(crate) fn query(tenancy: &Option<Tenancy>, kind: Kind) -> Query {
    Query { tenancy: tenancy.clone(), kind: Some(kind) }.canonical()
}

//! A query, and on whose behalf it is asked.

use std::sync::Arc;

use legation_proto::{Credential, Query, Tenancy};

/// What a view is known by. Two credentials never share one, since each sees only what it may.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Question {
    /// Who asks.
    pub credential: Arc<Credential>,
    /// What they ask, in its canonical form.
    pub query: Query,
}

/// As the anonymous token asks it.
impl From<Query> for Question {
    fn from(query: Query) -> Self {
        Self { credential: Arc::default(), query }
    }
}

impl Question {
    /// Whether its answer comes from another datacenter or a peer, and so may be old however current the servers are.
    pub(crate) fn is_of_another_cluster(&self) -> bool {
        !self.credential.datacenter.is_empty() || Tenancy::peer_in(&self.query.tenancy).is_some()
    }
}

/// How a question differs from those that a handle puts by itself. The default is not at all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Asker {
    /// A credential in place of the handle's.
    pub lent: Option<Credential>,
    /// Another datacenter to ask, unless it is empty.
    pub datacenter: String,
}

impl From<Credential> for Asker {
    fn from(lent: Credential) -> Self {
        Self { lent: Some(lent), datacenter: String::new() }
    }
}

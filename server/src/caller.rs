//! Who makes a call, and what it is told of a request that this server does not know.

use std::sync::Arc;

use legation_link::Peer;
use legation_proto::{Bearer, Refusal, RefusalCode};
use tonic::{Request, Status};

/// A dataplane, as its certificate names it.
#[derive(Debug)]
pub(crate) struct Caller {
    pub(crate) node: String,
    pub(crate) id: Arc<str>,
    pub(crate) bearer: Bearer,
}

impl Caller {
    pub(crate) fn of<T>(request: &Request<T>) -> Result<Self, Status> {
        Peer::require_node(request).map(|(node, id)| Self::new(node, &id.to_string()))
    }

    pub(crate) fn new(node: String, id: &str) -> Self {
        Self { bearer: Bearer::node(&node, id), id: id.into(), node }
    }

    /// A server of another datacenter.
    pub(crate) fn server(name: String) -> Self {
        Self { bearer: Bearer::server(), id: "".into(), node: name }
    }
}

pub(crate) fn unknown() -> Refusal {
    Refusal::new(RefusalCode::Unsupported, "this server does not know that request: upgrade it")
}

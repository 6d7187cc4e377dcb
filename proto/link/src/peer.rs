//! Who is at the other end of a call.

use std::net::SocketAddr;

use tonic::{Request, Status};
use uuid::Uuid;

use crate::Transport;

/// The caller, as its certificate proves. Every served request has one among its extensions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Peer {
    /// A caller without a certificate. It reaches the enrolment service and nothing else.
    Anonymous,
    /// An enrolled dataplane.
    Node {
        /// The name that it enrolled under. Any holder of the join token can ask for any name.
        name: String,
        /// Derived from its public key, so no other node can have it.
        id: Uuid,
    },
    /// A holder of the cluster key.
    Server {
        /// The name that it runs under.
        name: String,
    },
}

impl Peer {
    /// The calling node's name and id, or `PermissionDenied` for any other caller.
    pub fn require_node<T>(request: &Request<T>) -> Result<(String, Uuid), Status> {
        match request.extensions().get() {
            Some(Self::Node { name, id }) => Ok((name.clone(), *id)),
            _ => Err(Status::permission_denied("this call needs a node's certificate")),
        }
    }

    /// The calling server's name, or `PermissionDenied` for any other caller.
    pub fn require_server<T>(request: &Request<T>) -> Result<String, Status> {
        match request.extensions().get() {
            Some(Self::Server { name }) => Ok(name.clone()),
            _ => Err(Status::permission_denied("this call needs a server's certificate")),
        }
    }
}

/// Where a call came from. Every served request has one among its extensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The caller's address when it connected.
    pub address: SocketAddr,
    /// What carries the call.
    pub transport: Transport,
}

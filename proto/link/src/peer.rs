//! Who is at the other end of a call.

use std::net::SocketAddr;

use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::{Request, Status};
use uuid::Uuid;

use crate::Transport;

/// The caller, as its certificate proves. Every served request has one among its extensions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Peer {
    /// A caller without a certificate. It reaches only enrolment, and a service that is open to guests.
    Anonymous,
    /// An enrolled dataplane.
    Node {
        /// The name that it enrolled under. A join token buys any name, and a JWT only those that it vouches for.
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

/// Among the extensions of a request whose caller has no certificate.
#[derive(Clone, Debug, Default)]
pub struct Guest {
    pub(crate) welcomed: CancellationToken,
    pub(crate) dismissed: CancellationToken,
}

impl Guest {
    /// Lets a caller that has proved itself in another way keep its connection, until the guard is dropped.
    pub fn welcome<T>(request: &Request<T>) -> Option<DropGuard> {
        let guest: &Self = request.extensions().get()?;
        guest.welcomed.cancel();
        Some(guest.dismissed.clone().drop_guard())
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

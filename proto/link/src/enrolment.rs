//! How a dataplane gets its certificate.

use std::net::SocketAddr;
use std::time::SystemTime;

use bytes::Bytes;
use tokio::time::timeout;
use tonic::{Code, Request, Response, Status};

use crate::limits::{ANONYMOUS_STAY, MAX_HEAD_BYTES};
use crate::wire::enrolment_client::EnrolmentClient;
use crate::wire::enrolment_server::{Enrolment, EnrolmentServer};
use crate::wire::{EnrolReply, EnrolRequest};
use crate::{ClusterKey, DialError, Dialer, JoinToken, NodeCredentials, NodeKey, Origin};

const MAX_NAME_BYTES: usize = 255;

/// Who may enrol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// The holders of the cluster's join token.
    JoinToken,
    /// Anyone on this machine, for a development server.
    Open,
}

/// Why a node has no certificate.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EnrolError {
    /// No answer was had, which is worth a retry.
    #[error("cannot reach the server at {address}: {cause}")]
    Unreachable {
        /// The server's address.
        address: SocketAddr,
        /// What went wrong.
        cause: String,
    },
    /// The server has no room for another handshake, which is worth a retry later.
    #[error("the server at {0} is busy with other new links")]
    Crowded(SocketAddr),
    /// The token pins another CA. Its secret was not sent.
    #[error(
        "the join token is for another cluster than that of the server at {0}; check --server, and use the join.token \
         that `server init` wrote beside that server's cluster.key"
    )]
    OtherCluster(SocketAddr),
    /// The server does not know the token's secret.
    #[error(
        "the server at {0} refused the join token; use the join.token that `server init` wrote beside that server's \
         cluster.key"
    )]
    WrongToken(SocketAddr),
    /// There is no token, and the server is not a development server on this machine.
    #[error(
        "the server at {0} is not a --dev server on this machine, so it needs a join token; run without --dev, and \
         give --join-token-file"
    )]
    TokenRequired(SocketAddr),
    /// The server found fault with the request.
    #[error("the server at {address} refused to enrol this node: {cause}")]
    Refused {
        /// The server's address.
        address: SocketAddr,
        /// What it said.
        cause: String,
    },
}

impl EnrolError {
    /// Whether asking the same server again would fail in the same way.
    pub fn is_final(&self) -> bool {
        !matches!(self, Self::Unreachable { .. } | Self::Crowded(_))
    }
}

/// Asks the server at `address` to certify `key` as the node `node_name`.
///
/// The token's secret is sent only to a server that matches its pin. Without a token nothing vouches for the server,
/// so it has to be on loopback.
pub async fn enrol(
    address: SocketAddr,
    token: Option<&JoinToken>,
    node_name: &str,
    key: &NodeKey,
) -> Result<NodeCredentials, EnrolError> {
    if token.is_none() && !is_local(address) {
        return Err(EnrolError::TokenRequired(address));
    }
    let unreachable = |cause| EnrolError::Unreachable { address, cause };
    let refused = |cause| EnrolError::Refused { address, cause };
    let dialer = Dialer::new(token.map(|token| token.pin), None);
    let channel = dialer.connect(address).await.map_err(|error| match error {
        DialError::Unreachable { cause, .. } => unreachable(cause),
        DialError::Crowded { .. } => EnrolError::Crowded(address),
        DialError::OtherCluster { .. } => EnrolError::OtherCluster(address),
        DialError::Rejected { .. } => refused(error.to_string()),
    })?;
    let request = EnrolRequest {
        node_name: node_name.into(),
        signing_request: key.signing_request(),
        join_secret: token.map(|token| Bytes::copy_from_slice(token.secret())).unwrap_or_default(),
    };
    let reply = timeout(ANONYMOUS_STAY, EnrolmentClient::new(channel).enrol(request)).await;
    let reply = reply.map_err(|_| unreachable("no answer".into()))?.map_err(|status| match status.code() {
        Code::PermissionDenied if token.is_some() => EnrolError::WrongToken(address),
        Code::PermissionDenied => EnrolError::TokenRequired(address),
        Code::InvalidArgument | Code::OutOfRange => refused(status.message().into()),
        _ => unreachable(status.message().into()),
    })?;
    let EnrolReply { certificate, ca_pin } = reply.into_inner();
    NodeCredentials::new(key.clone(), certificate, &ca_pin).map_err(|error| refused(error.to_string()))
}

/// The service that answers [`enrol`], for a server's routes.
pub fn enrolment_service(key: &ClusterKey, admission: Admission) -> EnrolmentServer<impl Enrolment + use<>> {
    EnrolmentServer::new(Registrar { key: key.clone(), admission }).max_decoding_message_size(MAX_HEAD_BYTES as usize)
}

struct Registrar {
    key: ClusterKey,
    admission: Admission,
}

#[tonic::async_trait]
impl Enrolment for Registrar {
    async fn enrol(&self, request: Request<EnrolRequest>) -> Result<Response<EnrolReply>, Status> {
        let from = request.extensions().get::<Origin>().map(|origin| origin.address);
        let EnrolRequest { node_name, signing_request, join_secret } = request.into_inner();
        let admitted = match self.admission {
            Admission::JoinToken => self.key.accepts_join_secret(&join_secret),
            Admission::Open => from.is_some_and(is_local),
        };
        let from = from.map(tracing::field::display);
        if !admitted {
            tracing::warn!(from, "refused to enrol a node without this cluster's join token");
            return Err(Status::permission_denied("the join token is wrong"));
        }
        if node_name.is_empty() || node_name.len() > MAX_NAME_BYTES || node_name.contains(char::is_control) {
            let rule = format!("a node's name has 1 to {MAX_NAME_BYTES} bytes, and no control characters");
            return Err(Status::invalid_argument(rule));
        }
        let certificate = self.key.certify_node(&node_name, &signing_request, SystemTime::now());
        let certificate =
            certificate.map_err(|error| Status::invalid_argument(format!("bad signing request: {error}")))?;
        tracing::info!(node = node_name, from, "enrolled a node");
        Ok(Response::new(EnrolReply {
            certificate: certificate.to_vec().into(),
            ca_pin: self.key.pin().to_vec().into(),
        }))
    }
}

fn is_local(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

//! The server's end: one port number, two transports, and what they have in common.

use std::io;
use std::net::{SocketAddr, UdpSocket};

use http::{Request, Response};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;
use tonic::service::Routes;
use tower::ServiceExt;

use crate::limits::ANONYMOUS_STAY;
use crate::pki::tls;
use crate::strangers::Place;
use crate::wire::enrolment_server::SERVICE_NAME as ENROLMENT;
use crate::{ClusterKey, Origin, Peer, quic, tcp};

/// How many ports that are free for TCP are tried for UDP, when any port will do.
const PORT_ATTEMPTS: usize = 16;

/// The link's port could not be opened.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address} ({protocol}): {cause}{}", advice(cause))]
pub struct BindError {
    /// The address that was asked for.
    pub address: SocketAddr,
    /// `TCP` or `UDP`.
    pub protocol: &'static str,
    /// What the system said.
    pub cause: io::Error,
}

fn advice(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::AddrInUse => "; stop the process that has this port, or choose another with --listen",
        io::ErrorKind::AddrNotAvailable => "; give --listen an address of this machine",
        _ => "",
    }
}

/// A server's UDP and TCP sockets, on one port number.
pub struct Listener {
    address: SocketAddr,
    quic: quic::Server,
    tcp: tcp::Server,
}

impl Listener {
    /// Opens both sockets for the server called `name`, within a tokio runtime. Port 0 picks one that is free for both.
    pub fn bind(address: SocketAddr, key: &ClusterKey, name: &str) -> Result<Self, BindError> {
        let attempts = if address.port() == 0 { PORT_ATTEMPTS } else { 1 };
        let (address, tcp, udp) =
            (1..attempts).fold(bind_both(address), |bound, _| bound.or_else(|_| bind_both(address)))?;
        let config = tls::server_config(key, key.server_identity(name));
        let quic = quic::Server::new(udp, config.clone(), key, name);
        let quic = quic.map_err(|cause| BindError { address, protocol: "UDP", cause })?;
        Ok(Self { address, quic, tcp: tcp::Server::new(tcp, config) })
    }

    /// The address that was bound.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Serves `routes` until `stop` is cancelled, then ends every call, tells the peers and frees the port.
    pub async fn serve(self, routes: Routes, stop: CancellationToken) {
        let routes = routes.prepare();
        tokio::join!(self.quic.serve(&routes, &stop), self.tcp.serve(&routes, &stop));
    }
}

fn bind_both(address: SocketAddr) -> Result<(SocketAddr, TcpListener, UdpSocket), BindError> {
    let failed = |protocol| move |cause| BindError { address, protocol, cause };
    let tcp = tcp::bind(address).map_err(failed("TCP"))?;
    let bound = tcp.local_addr().map_err(failed("TCP"))?;
    Ok((bound, tcp, UdpSocket::bind(bound).map_err(failed("UDP"))?))
}

/// One accepted connection, whichever transport carries it.
#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) routes: Routes,
    pub(crate) peer: Peer,
    pub(crate) origin: Origin,
}

impl Session {
    /// Runs `connection`. A peer with a certificate gives up its place among the strangers; one without keeps it, and
    /// is soon sent away.
    pub(crate) async fn host(&self, place: Place, connection: impl Future) {
        tracing::debug!(peer = ?self.peer, address = %self.origin.address, transport = %self.origin.transport, "link opened");
        if self.peer == Peer::Anonymous {
            let _ = tokio::time::timeout(ANONYMOUS_STAY, connection).await;
        } else {
            drop(place);
            connection.await;
        }
    }

    pub(crate) async fn answer(self, mut request: Request<Body>) -> Response<Body> {
        // Refused here, before a handler's decoder would buffer megabytes for a stranger.
        if self.peer == Peer::Anonymous && request.uri().path().split('/').nth(1) != Some(ENROLMENT) {
            return Status::unauthenticated("this call needs a certificate; enrol first").into_http();
        }
        request.extensions_mut().insert(self.peer);
        request.extensions_mut().insert(self.origin);
        let Ok(response) = self.routes.oneshot(request).await;
        response
    }
}

//! The server's end: one port number, two transports, and what they have in common.

use std::io;
use std::net::{SocketAddr, UdpSocket};

use http::{Request, Response};
use rustls::pki_types::CertificateDer;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;
use tonic::service::Routes;
use tower::ServiceExt;

use crate::limits::ANONYMOUS_STAY;
use crate::peer::Standing;
use crate::pki::{Certificate, tls};
use crate::strangers::Place;
use crate::wire::enrolment_server::SERVICE_NAME as ENROLMENT;
use crate::{Guest, Keyring, Origin, Peer, quic, tcp};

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
    keyring: Keyring,
    for_guests: Option<&'static str>,
    quic: quic::Server,
    tcp: tcp::Server,
}

impl Listener {
    /// Opens both sockets, within a tokio runtime. Port 0 picks one that is free for both.
    pub fn bind(address: SocketAddr, keyring: &Keyring) -> Result<Self, BindError> {
        let attempts = if address.port() == 0 { PORT_ATTEMPTS } else { 1 };
        let (address, tcp, udp) =
            (1..attempts).fold(bind_both(address), |bound, _| bound.or_else(|_| bind_both(address)))?;
        let config = tls::server_config(keyring);
        let quic = quic::Server::new(udp, config.clone(), keyring);
        let quic = quic.map_err(|cause| BindError { address, protocol: "UDP", cause })?;
        Ok(Self { address, keyring: keyring.clone(), for_guests: None, quic, tcp: tcp::Server::new(tcp, config) })
    }

    /// Lets callers with no certificate reach the service of this name, which must ask each for its own proof.
    #[must_use]
    pub fn open_to_guests(self, service: &'static str) -> Self {
        Self { for_guests: Some(service), ..self }
    }

    /// The address that was bound.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Serves `routes` until `stop` is cancelled, then ends every call, tells the peers and frees the port.
    pub async fn serve(self, routes: Routes, stop: CancellationToken) {
        let host = Host { routes: routes.prepare(), keyring: self.keyring, for_guests: self.for_guests };
        tokio::join!(self.quic.serve(&host, &stop), self.tcp.serve(&host, &stop));
    }
}

fn bind_both(address: SocketAddr) -> Result<(SocketAddr, TcpListener, UdpSocket), BindError> {
    let failed = |protocol| move |cause| BindError { address, protocol, cause };
    let tcp = tcp::bind(address).map_err(failed("TCP"))?;
    let bound = tcp.local_addr().map_err(failed("TCP"))?;
    Ok((bound, tcp, UdpSocket::bind(bound).map_err(failed("UDP"))?))
}

/// What every connection is served with.
#[derive(Clone)]
pub(crate) struct Host {
    routes: Routes,
    keyring: Keyring,
    for_guests: Option<&'static str>,
}

impl Host {
    /// The session of a peer whose chain TLS has verified. It has none if its CA was dropped a moment ago.
    pub(crate) fn admit(self, chain: &[CertificateDer<'_>], origin: Origin) -> io::Result<Session> {
        let Some(certificate) = chain.first().and_then(|leaf| Certificate::parse(leaf)) else {
            return Ok(Session {
                host: self,
                peer: Peer::Anonymous,
                standing: None,
                guest: Some(Guest::default()),
                origin,
            });
        };
        let issuer = self.keyring.key().issuer_of(&certificate).ok_or(io::ErrorKind::PermissionDenied)?;
        Ok(Session { host: self, peer: certificate.peer, standing: Some(Standing::new(issuer)), guest: None, origin })
    }
}

/// One accepted connection, whichever transport carries it.
#[derive(Clone)]
pub(crate) struct Session {
    host: Host,
    pub(crate) peer: Peer,
    standing: Option<Standing>,
    guest: Option<Guest>,
    origin: Origin,
}

impl Session {
    /// Runs `connection`. A peer with a certificate gives up its place among the strangers, and stays for as long as
    /// its CA is trusted. One without keeps the place, and is soon sent away, unless a handler welcomes it.
    pub(crate) async fn host(&self, place: Place, connection: impl Future) {
        tracing::debug!(peer = ?self.peer, address = %self.origin.address, transport = %self.origin.transport, "link opened");
        let Some(standing) = &self.standing else {
            let Guest { welcomed, dismissed } = self.guest.clone().unwrap_or_default();
            let stay = async {
                if tokio::time::timeout(ANONYMOUS_STAY, welcomed.cancelled()).await.is_ok() {
                    drop(place);
                    dismissed.cancelled().await;
                }
            };
            return tokio::select! {
                _ = connection => {}
                () = stay => {}
            };
        };
        drop(place);
        tokio::select! {
            _ = connection => {}
            () = self.host.keyring.until(|key| !key.trusts(standing.issuer())) => {
                tracing::info!(peer = ?self.peer, "ending a link that rests on a cluster key which was dropped");
            }
        }
    }

    pub(crate) async fn answer(self, mut request: Request<Body>) -> Response<Body> {
        // Refused here, before a handler's decoder would buffer megabytes for a stranger.
        let service = request.uri().path().split('/').nth(1).unwrap_or_default();
        if self.peer == Peer::Anonymous && service != ENROLMENT && Some(service) != self.host.for_guests {
            return Status::unauthenticated("this call needs a certificate; enrol first").into_http();
        }
        request.extensions_mut().insert(self.peer);
        request.extensions_mut().insert(self.origin);
        if let Some(standing) = self.standing {
            request.extensions_mut().insert(standing);
        }
        if let Some(guest) = self.guest {
            request.extensions_mut().insert(guest);
        }
        let Ok(response) = self.host.routes.oneshot(request).await;
        response
    }
}

//! The server's end: one port number, two transports, and what they have in common.

use std::io;
use std::net::{SocketAddr, UdpSocket};

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use crate::pki::tls;
use crate::session::Host;
use crate::{Keyring, quic, tcp};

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

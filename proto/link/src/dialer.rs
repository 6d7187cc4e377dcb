//! Connects to a server by whichever transport works.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::{Either, select};
use rustls::client::ResolvesClientCert;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::channel::Carrier;
use crate::dial_error::Failure;
use crate::limits::{HANDSHAKE_TIMEOUT, PROVEN_QUIC_HEAD_START, QUIC_GRACE, QUIC_HEAD_START};
use crate::pki::{
    SERVER_NAME,
    tls::{self, Trust},
};
use crate::{CaPin, Channel, DialError, Keyring, NodeCredentials, Transport, quic, tcp};

/// Opens [`Channel`]s to the servers of one cluster, under one identity.
#[derive(Clone)]
pub struct Dialer {
    quic: quinn::ClientConfig,
    tcp: tokio_rustls::TlsConnector,
    trust: Trust,
    source: Option<IpAddr>,
    /// Shared by its clones.
    quic_won_last: Arc<AtomicBool>,
}

impl Dialer {
    /// Dials as a server, with whatever its keyring holds at the time.
    pub fn for_server(keyring: &Keyring) -> Self {
        Self::new(Trust::Own(keyring.clone()), Some(Arc::new(keyring.clone())))
    }

    /// Dials as an enrolled node.
    pub fn for_node(credentials: &NodeCredentials) -> Self {
        Self::new(Trust::Pinned(credentials.pin()), Some(credentials.identity()))
    }

    /// Dials another cluster's servers, which have one of these CAs, with no certificate.
    pub fn for_guest(pins: Vec<CaPin>) -> Self {
        Self::new(Trust::OneOf(pins.into()), None)
    }

    pub(crate) fn new(trust: Trust, identity: Option<Arc<dyn ResolvesClientCert>>) -> Self {
        let config = tls::client_config(trust.clone(), identity);
        Self {
            quic: quic::client_config(config.clone()),
            tcp: tcp::connector(config),
            trust,
            source: None,
            quic_won_last: Arc::default(),
        }
    }

    /// Sends from `source`, to servers of its address family, instead of from the address that the route suggests.
    #[must_use]
    pub fn with_source(self, source: IpAddr) -> Self {
        Self { source: Some(source), ..self }
    }

    /// Connects by QUIC, or by TCP if QUIC fails or is slow to answer. It gives up within about five seconds, and at
    /// once when the host refuses both.
    pub async fn connect(&self, address: SocketAddr) -> Result<Channel, DialError> {
        let channel = self.race(address).await.map_err(|failure| failure.at(address))?;
        self.quic_won_last.store(channel.transport() == Transport::Quic, Ordering::Relaxed);
        Ok(channel)
    }

    /// Connects by one transport only.
    pub async fn connect_by(&self, transport: Transport, address: SocketAddr) -> Result<Channel, DialError> {
        self.attempt(transport, address).await.map_err(|failure| failure.at(address))
    }

    /// Connects by way of a mesh gateway, which finds a server by `name` and cannot read what it carries.
    pub async fn connect_through(&self, gateway: SocketAddr, name: &str) -> Result<Channel, DialError> {
        self.attempt_as(Transport::Tcp, gateway, name).await.map_err(|failure| failure.at(gateway))
    }

    async fn race(&self, address: SocketAddr) -> Result<Channel, Failure> {
        let quic_failed = CancellationToken::new();
        let head_start =
            if self.quic_won_last.load(Ordering::Relaxed) { PROVEN_QUIC_HEAD_START } else { QUIC_HEAD_START };
        let quic = pin!(self.attempt(Transport::Quic, address));
        let tcp = pin!(async {
            quic_failed.run_until_cancelled(sleep(head_start)).await;
            self.attempt(Transport::Tcp, address).await
        });
        let outcomes = match select(quic, tcp).await {
            Either::Left((quic @ Err(Failure::Unreachable(_)), tcp)) => {
                quic_failed.cancel();
                (quic, tcp.await)
            }
            Either::Right((tcp @ Err(Failure::Unreachable(_)), quic)) => {
                (timeout(QUIC_GRACE, quic).await.unwrap_or_else(|_| no_answer()), tcp)
            }
            Either::Left((answer, _)) | Either::Right((answer, _)) => return answer,
        };
        match outcomes {
            (Err(Failure::Unreachable(udp)), Err(Failure::Unreachable(tcp))) => {
                Err(Failure::Unreachable(if udp == tcp { tcp } else { format!("UDP: {udp}; TCP: {tcp}") }))
            }
            (Err(Failure::Unreachable(_)), answer) | (answer, _) => answer,
        }
    }

    async fn attempt(&self, transport: Transport, address: SocketAddr) -> Result<Channel, Failure> {
        self.attempt_as(transport, address, SERVER_NAME).await
    }

    async fn attempt_as(&self, transport: Transport, address: SocketAddr, name: &str) -> Result<Channel, Failure> {
        let local = SocketAddr::new(local_ip(self.source, address.ip()), 0);
        // Handshakes are large futures, which would otherwise swell every caller's.
        let connect = Box::pin(async {
            match transport {
                Transport::Quic => quic::connect(self.quic.clone(), local, address)
                    .await
                    .map(|(connection, driver)| Channel::new(Carrier::Quic(connection), address, driver)),
                Transport::Tcp => tcp::connect(&self.tcp, self.source.and(Some(local)), address, name)
                    .await
                    .map(|(sender, driver)| Channel::new(Carrier::Tcp(sender), address, driver)),
            }
        });
        let distrusted = self.distrusted();
        let channel = timeout(HANDSHAKE_TIMEOUT, connect).await.unwrap_or_else(|_| no_answer())?;
        if let Some(distrusted) = distrusted {
            channel.give_up_when(distrusted);
        }
        Ok(channel)
    }

    /// For a server: resolves when its keyring drops the CA that it would now know another server by.
    fn distrusted(&self) -> Option<impl Future<Output = ()> + use<>> {
        let Trust::Own(keyring) = self.trust.clone() else { return None };
        let pin = keyring.pin();
        Some(async move { keyring.until(|key| !key.trusts(pin)).await })
    }
}

impl fmt::Debug for Dialer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dialer").field("source", &self.source).finish_non_exhaustive()
    }
}

fn no_answer() -> Result<Channel, Failure> {
    Err(Failure::Unreachable("no answer".into()))
}

/// The address to bind before connecting to `server`. A link to loopback is never open on other interfaces.
fn local_ip(source: Option<IpAddr>, server: IpAddr) -> IpAddr {
    match (source, server) {
        (Some(source), _) if source.is_ipv4() == server.is_ipv4() && !source.is_unspecified() => source,
        (_, IpAddr::V4(server)) if server.is_loopback() => Ipv4Addr::LOCALHOST.into(),
        (_, IpAddr::V6(server)) if server.is_loopback() => Ipv6Addr::LOCALHOST.into(),
        (_, IpAddr::V4(_)) => Ipv4Addr::UNSPECIFIED.into(),
        (_, IpAddr::V6(_)) => Ipv6Addr::UNSPECIFIED.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::local_ip;

    #[test]
    fn a_dialer_binds_no_more_widely_than_it_must() {
        for (source, server, bound) in [
            (None, "127.9.9.9", "127.0.0.1"),
            (None, "::1", "::1"),
            (None, "192.0.2.1", "0.0.0.0"),
            (Some("0.0.0.0"), "127.9.9.9", "127.0.0.1"),
            (Some("192.0.2.7"), "192.0.2.1", "192.0.2.7"),
            (Some("192.0.2.7"), "2001:db8::1", "::"),
        ] {
            let source = source.map(|ip| ip.parse().unwrap());
            assert_eq!(local_ip(source, server.parse().unwrap()).to_string(), bound);
        }
    }
}

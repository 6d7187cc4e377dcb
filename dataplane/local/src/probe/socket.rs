//! TCP and UDP probes.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::{TcpStream, UdpSocket, lookup_host};
use tokio::time::{Instant, timeout_at};

use super::{Tls, timed_out};
use crate::definition::TlsOptions;

pub(super) async fn tcp(address: &str) -> io::Result<()> {
    TcpStream::connect(address).await.map(drop)
}

pub(super) async fn tcp_with_tls(address: &str, options: &TlsOptions, tls: &Tls) -> io::Result<()> {
    let mut stream = tls.connect(TcpStream::connect(address).await?, host_of(address), options, &[]).await?;
    // The handshake is what counts. A goodbye only spares the server's log a complaint.
    let _ = stream.shutdown().await;
    Ok(())
}

/// Sends an empty datagram, and says whether it was answered. A host's next address is tried when one refuses.
pub(super) async fn udp(address: &str, timeout: Duration) -> io::Result<bool> {
    let deadline = Instant::now() + timeout;
    let unresolved = |_| io::Error::other(format!("looking up the host got {}", timed_out(timeout)));
    let peers = timeout_at(deadline, lookup_host(address)).await.map_err(unresolved)??;
    let mut outcome = Err(io::Error::other("the host has no address"));
    for peer in peers {
        outcome = exchange_datagrams(peer, deadline).await;
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

async fn exchange_datagrams(peer: SocketAddr, deadline: Instant) -> io::Result<bool> {
    let any = if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind(SocketAddr::new(any, 0)).await?;
    socket.connect(peer).await?;
    socket.send(&[]).await?;
    Ok(timeout_at(deadline, socket.recv(&mut [0])).await.ok().transpose()?.is_some())
}

/// The host of a `host:port`.
pub(super) fn host_of(address: &str) -> &str {
    address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']'])
}

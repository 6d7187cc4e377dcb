//! DNS for the `consul.` zone, over UDP and TCP.
//!
//! [`wire`], [`lookup`] and [`resolve`] are pure: a packet and rows go in, and a packet comes out. [`responder`] gives
//! them the uplink's views, and [`udp`] and [`tcp`] their packets.

mod lookup;
mod records;
mod resolve;
mod responder;
mod tcp;
#[cfg(test)]
mod tests;
mod udp;
mod wire;

use std::{io, sync::Arc};

use legation_uplink::Uplink;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use responder::Responder;

/// One port, bound for both UDP and TCP.
pub(crate) struct Sockets {
    udp: udp::Socket,
    tcp: TcpListener,
}

impl Sockets {
    /// Binds UDP beside a TCP listener.
    pub(crate) async fn beside(tcp: TcpListener) -> io::Result<Self> {
        Ok(Self { udp: udp::Socket::bind(tcp.local_addr()?).await?, tcp })
    }
}

/// Answers queries until stopped. `node` is this dataplane's name, which the zone gives as its name server.
pub(crate) async fn serve(sockets: Sockets, uplink: Uplink, node: String, stop: CancellationToken) {
    let responder = Arc::new(Responder::new(uplink, node));
    let serving = async { tokio::join!(udp::serve(sockets.udp, &responder), tcp::serve(sockets.tcp, &responder)) };
    stop.run_until_cancelled(serving).await;
}

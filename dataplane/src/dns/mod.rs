//! DNS for the `consul.` zone and the addresses in it, over UDP and TCP.
//!
//! [`wire`], [`lookup`] and [`resolve`] are pure: a packet and rows go in, and a packet comes out. [`responder`] gives
//! them the uplink's views, [`udp`] and [`tcp`] their packets, and [`recursors`] what lies outside the zone.

mod lookup;
mod place;
mod ready_made;
mod records;
mod recursors;
mod resolve;
mod responder;
mod settings;
mod tally;
mod tcp;
#[cfg(test)]
mod tests;
mod transport;
mod udp;
mod wire;

use std::{io, sync::Arc};

use futures_util::future::{join, join_all};
use legation_proto::Node;
use legation_uplink::Tokens;
use tokio::{net::TcpListener, sync::watch};
use tokio_util::sync::CancellationToken;

use responder::Responder;
pub(crate) use settings::{DnsConfig, Soa};
pub(crate) use tally::measure;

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

/// Answers queries until stopped. `node` is this dataplane's, which the zone gives as its name server.
pub(crate) async fn serve(
    sockets: Vec<Sockets>,
    tokens: Tokens,
    node: Node,
    config: watch::Receiver<Arc<DnsConfig>>,
    stop: CancellationToken,
) {
    let responder = Arc::new(Responder::new(tokens, node, config));
    let serving =
        sockets.into_iter().map(|port| join(udp::serve(port.udp, &responder), tcp::serve(port.tcp, &responder)));
    stop.run_until_cancelled(join_all(serving)).await;
}

//! gRPC over QUIC. Each call is one bidirectional stream, so a stalled call or a lost packet holds up no other.
//!
//! After the handshake the server opens and ends one unidirectional stream, to say that it has accepted the dialer.

mod client;
mod frames;
mod server;
mod socket;

use std::time::Duration;

use quinn::TransportConfig;

pub(crate) use client::{call, client_config, connect};
pub(crate) use server::Server;

use crate::limits::{CALL_WINDOW, IDLE_TIMEOUT};

/// Names the framing, which a change of format would have to rename.
const ALPN: &[u8] = b"legation/1";

/// Nearer a datacenter's than the default of 333 ms, so that a lost first packet is sent again within a second.
const INITIAL_RTT: Duration = Duration::from_millis(50);

/// What both ends share. Each adds the streams that the other may open.
fn transport_config() -> TransportConfig {
    let mut config = TransportConfig::default();
    config
        .max_concurrent_bidi_streams(0u8.into())
        .max_concurrent_uni_streams(0u8.into())
        .datagram_receive_buffer_size(None)
        .stream_receive_window(CALL_WINDOW.into())
        .initial_rtt(INITIAL_RTT)
        .max_idle_timeout(Some(IDLE_TIMEOUT.try_into().expect("the timeout is in range")));
    config
}

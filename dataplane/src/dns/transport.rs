//! What carries a message, to a client or to a recursor.

use std::io;

use tokio::io::{AsyncWrite, AsyncWriteExt};

/// The most that every IPv6 path carries in one piece.
pub(super) const UNFRAGMENTED_BYTES: u16 = 1232;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Transport {
    /// With the size of the largest datagram that can be sent to the client.
    Udp(u16),
    Tcp,
}

pub(super) async fn write_message(writer: &mut (impl AsyncWrite + Unpin), message: &[u8]) -> io::Result<()> {
    let length = u16::try_from(message.len()).map_err(io::Error::other)?;
    writer.write_all(&[&length.to_be_bytes(), message].concat()).await
}

//! Queries over UDP.

use std::{
    io::{self, IoSliceMut},
    net::SocketAddr,
    sync::Arc,
};

use legation_host::linux;
use quinn::udp::{RecvMeta, Transmit, UdpSocketState};
use tokio::{io::Interest, net::UdpSocket};

use super::{
    responder::{Responder, Response},
    tally,
    transport::{Transport, UNFRAGMENTED_BYTES},
};

/// The kernel may hand over several datagrams from one sender at once, up to this size in all.
const RECEIVE_BYTES: usize = 64 * 1024;
/// How many queries are read before their replies are sent. Waking a client costs more than answering it.
const BURST: usize = 32;
/// The most that one datagram holds.
const DATAGRAM_BYTES: u16 = 65_507;

/// A socket that replies from the address that was asked.
pub(super) struct Socket {
    socket: UdpSocket,
    /// A socket that is bound to every address has to be told which one to send from: resolvers drop a reply from any
    /// other. quinn's UDP layer does that, but forbids IPv6 fragments, so a socket with one address does without it.
    wildcard: Option<UdpSocketState>,
}

impl Socket {
    pub(super) async fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = UdpSocket::bind(address).await?;
        let wildcard = address.ip().is_unspecified().then(|| UdpSocketState::new((&socket).into())).transpose()?;
        linux::allow_ipv4_fragments(&socket)?;
        Ok(Self { socket, wildcard })
    }

    fn largest_reply(&self, client: SocketAddr) -> u16 {
        let client = client.ip().to_canonical();
        let is_remote_ipv6 = client.is_ipv6() && !client.is_loopback();
        if self.wildcard.is_some() && is_remote_ipv6 { UNFRAGMENTED_BYTES } else { DATAGRAM_BYTES }
    }

    fn try_receive(&self, buffer: &mut [u8]) -> io::Result<RecvMeta> {
        let Some(state) = &self.wildcard else {
            let (len, addr) = self.socket.try_recv_from(buffer)?;
            return Ok(RecvMeta { addr, len, stride: len, ..RecvMeta::default() });
        };
        let mut meta = [RecvMeta::default()];
        let receive = || state.recv((&self.socket).into(), &mut [IoSliceMut::new(buffer)], &mut meta);
        self.socket.try_io(Interest::READABLE, receive)?;
        Ok(meta[0])
    }

    async fn reply(&self, query: &RecvMeta, reply: Option<Vec<u8>>) {
        let Some(contents) = reply.as_deref() else { return };
        tally::count(contents);
        let sent = match &self.wildcard {
            None => self.socket.send_to(contents, query.addr).await.map(drop),
            Some(state) => {
                let transmit =
                    Transmit { destination: query.addr, src_ip: query.dst_ip, contents, ecn: None, segment_size: None };
                self.socket.async_io(Interest::WRITABLE, || state.try_send((&self.socket).into(), &transmit)).await
            }
        };
        if let Err(error) = sent {
            tracing::debug!(%error, client = %query.addr, "cannot send a DNS reply");
        }
    }
}

/// Answers in line what is loaded, and gives each query that has to wait a task.
pub(super) async fn serve(socket: Socket, responder: &Arc<Responder>) {
    let socket = Arc::new(socket);
    let (mut buffer, mut replies) = (vec![0; RECEIVE_BYTES], Vec::new());
    while socket.socket.readable().await.is_ok() {
        for _ in 0..BURST {
            let meta = match socket.try_receive(&mut buffer) {
                Ok(meta) => meta,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => {
                    tracing::debug!(%error, "cannot receive a DNS query");
                    continue;
                }
            };
            for packet in buffer[..meta.len].chunks(meta.stride.max(1)) {
                match responder.respond(packet, Transport::Udp(socket.largest_reply(meta.addr))) {
                    Response::Now(reply) => replies.push((meta, reply)),
                    Response::Later(waiting) => {
                        let socket = socket.clone();
                        tokio::spawn(async move { socket.reply(&meta, waiting.reply().await).await });
                    }
                }
            }
        }
        for (meta, reply) in replies.drain(..) {
            socket.reply(&meta, reply).await;
        }
        // A flood that earns no replies must not keep other tasks off the thread.
        tokio::task::coop::consume_budget().await;
    }
}

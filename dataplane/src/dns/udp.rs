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
    /// other. quinn's UDP layer does that, and sends several datagrams in one call. But it forbids IPv6 fragments, so a
    /// socket with one IPv6 address does without it.
    layer: Option<UdpSocketState>,
}

impl Socket {
    pub(super) async fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = UdpSocket::bind(address).await?;
        let has_layer = address.is_ipv4() || address.ip().is_unspecified();
        let layer = has_layer.then(|| UdpSocketState::new((&socket).into())).transpose()?;
        linux::allow_ipv4_fragments(&socket)?;
        Ok(Self { socket, layer })
    }

    fn largest_reply(&self, client: SocketAddr) -> u16 {
        let client = client.ip().to_canonical();
        let is_remote_ipv6 = client.is_ipv6() && !client.is_loopback();
        if self.layer.is_some() && is_remote_ipv6 { UNFRAGMENTED_BYTES } else { DATAGRAM_BYTES }
    }

    fn try_receive(&self, buffer: &mut [u8]) -> io::Result<RecvMeta> {
        let Some(state) = &self.layer else {
            let (len, addr) = self.socket.try_recv_from(buffer)?;
            return Ok(RecvMeta { addr, len, stride: len, ..RecvMeta::default() });
        };
        let mut meta = [RecvMeta::default()];
        let receive = || state.recv((&self.socket).into(), &mut [IoSliceMut::new(buffer)], &mut meta);
        self.socket.try_io(Interest::READABLE, receive)?;
        Ok(meta[0])
    }

    async fn reply(&self, query: &RecvMeta, reply: &[u8]) {
        if let Err(error) = self.send(query, reply, None).await {
            tracing::debug!(%error, client = %query.addr, "cannot send a DNS reply");
        }
    }

    /// Replies of one size to one client cross the kernel's network stack once, and are parted at its socket.
    async fn reply_to_all(&self, replies: &mut [(RecvMeta, Vec<u8>)]) {
        let likeness = |(query, reply): &(RecvMeta, Vec<u8>)| (query.addr, query.dst_ip, reply.len());
        replies.sort_unstable_by_key(likeness);
        let most = self.layer.as_ref().map_or(1, |layer| layer.max_gso_segments().min(BURST));
        for run in replies.chunk_by(|one, next| likeness(one) == likeness(next)) {
            for alike in run.chunks(most) {
                if !self.send_together(alike).await {
                    for (query, reply) in alike {
                        self.reply(query, reply).await;
                    }
                }
            }
        }
    }

    /// Whether they were sent. It is tried only on loopback, where no network card's driver has a say.
    async fn send_together(&self, alike: &[(RecvMeta, Vec<u8>)]) -> bool {
        let [(query, first), _, ..] = alike else { return false };
        if !query.addr.ip().to_canonical().is_loopback() || first.len() > UNFRAGMENTED_BYTES.into() {
            return false;
        }
        let mut joined = Vec::with_capacity(first.len() * alike.len());
        alike.iter().for_each(|(_, reply)| joined.extend_from_slice(reply));
        self.send(query, &joined, Some(first.len())).await.is_ok()
    }

    async fn send(&self, query: &RecvMeta, contents: &[u8], segment_size: Option<usize>) -> io::Result<()> {
        let Some(layer) = &self.layer else { return self.socket.send_to(contents, query.addr).await.map(drop) };
        let transmit = Transmit { destination: query.addr, src_ip: query.dst_ip, contents, ecn: None, segment_size };
        self.socket.async_io(Interest::WRITABLE, || layer.try_send((&self.socket).into(), &transmit)).await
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
                    Response::Now(reply) => replies.extend(reply.map(|reply| (meta, reply))),
                    Response::Later(waiting) => {
                        let socket = socket.clone();
                        tokio::spawn(async move {
                            let Some(reply) = waiting.reply().await else { return };
                            tally::count(&reply);
                            socket.reply(&meta, &reply).await;
                        });
                    }
                }
            }
        }
        replies.iter().for_each(|(_, reply)| tally::count(reply));
        socket.reply_to_all(&mut replies).await;
        replies.clear();
        // A flood that earns no replies must not keep other tasks off the thread.
        tokio::task::coop::consume_budget().await;
    }
}

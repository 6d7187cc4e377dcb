//! DNS over UDP, with many packets to a system call.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use hickory_proto::op::{Edns, Message, Query};
use hickory_proto::rr::{Name, RecordType};
use legation_e2e::PATIENCE;
use quinn::udp::{BATCH_SIZE, RecvMeta, UdpSocketState};
use rustix::net::{MMsgHdr, SendAncillaryBuffer, SendFlags, sendmmsg, sockopt};
use tokio::io::Interest;
use tokio::net::UdpSocket;

use crate::latencies::Latencies;

/// With EDNS and this much room, both products give every instance.
const REPLY_BYTES: u16 = 4096;
/// quinn's UDP layer asks the kernel not to part replies that were sent in one call.
const RECEIVE_BYTES: usize = 64 * 1024;
const SOCKET_BYTES: usize = 4 << 20;
/// Every reply's header is checked, and one in this many is decoded whole.
const DECODE_EVERY: usize = 1024;

/// One question, asked over and over.
pub(crate) struct Generator {
    socket: UdpSocket,
    state: UdpSocketState,
    /// A packet for each query that is in flight at once. Its id is its place here.
    queries: Vec<Vec<u8>>,
}

impl Generator {
    pub(crate) async fn new(server: SocketAddr, name: &str, kind: RecordType, in_flight: u16) -> Self {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("loopback has a free port");
        socket.connect(server).await.expect("the server is on loopback");
        sockopt::set_socket_recv_buffer_size(&socket, SOCKET_BYTES).expect("the socket is open");
        let state = UdpSocketState::new((&socket).into()).expect("the socket is open");
        let query = |id| {
            let (mut query, mut edns) = (Message::query(), Edns::new());
            query.metadata.id = id;
            edns.set_max_payload(REPLY_BYTES);
            query.set_edns(edns).add_query(Query::query(Name::from_ascii(name).expect("it is a name"), kind));
            query.to_vec().expect("a question can be encoded")
        };
        Self { socket, state, queries: (0..in_flight).map(query).collect() }
    }

    /// Asks for `duration`. Each reply must have `records` answers, and a sample of them must pass `check`.
    pub(crate) async fn run(&self, duration: Duration, records: usize, check: impl Fn(Message)) -> Latencies {
        let mut space = vec![0; BATCH_SIZE * RECEIVE_BYTES];
        let mut buffers: Vec<_> = space.chunks_mut(RECEIVE_BYTES).map(IoSliceMut::new).collect();
        let mut received = [RecvMeta::default(); BATCH_SIZE];
        let (mut due, mut sent_at) = (Vec::from_iter(0..self.queries.len()), vec![None; self.queries.len()]);
        let (mut times, end) = (Vec::new(), Instant::now() + duration);
        let exchange = async {
            loop {
                let now = Instant::now();
                if now < end {
                    due.iter().for_each(|&id| sent_at[id] = Some(now));
                    self.send(&due).await;
                } else if sent_at.iter().all(Option::is_none) {
                    return;
                }
                due.clear();
                let receive = || self.state.recv((&self.socket).into(), &mut buffers, &mut received);
                let count = self.socket.async_io(Interest::READABLE, receive).await.expect("the server listens");
                let now = Instant::now();
                let packets = buffers.iter().zip(&received[..count]);
                for reply in packets.flat_map(|(buffer, meta)| buffer[..meta.len].chunks(meta.stride)) {
                    let (id, answers) = whole_reply(reply).expect("the reply is whole, and not an error");
                    assert_eq!(answers, records, "the answers in a reply");
                    if times.len() % DECODE_EVERY == 0 {
                        check(Message::from_vec(reply).expect("the reply is DNS"));
                    }
                    times.push(now - sent_at[id].take().expect("a query is answered once"));
                    due.push(id);
                }
            }
        };
        tokio::time::timeout(duration + PATIENCE, exchange).await.expect("no query is lost");
        times.into_iter().collect()
    }

    async fn send(&self, ids: &[usize]) {
        let mut parts: Vec<_> =
            ids.iter().map(|&id| ([IoSlice::new(&self.queries[id])], SendAncillaryBuffer::default())).collect();
        let mut packets: Vec<_> = parts.iter_mut().map(|(data, control)| MMsgHdr::new(data, control)).collect();
        let mut sent = 0;
        while sent < ids.len() {
            let send = || sendmmsg(&self.socket, &mut packets[sent..], SendFlags::empty()).map_err(io::Error::from);
            sent += self.socket.async_io(Interest::WRITABLE, send).await.expect("the server listens");
        }
    }
}

/// The id and the number of answers, of a reply that is neither truncated nor an error.
fn whole_reply(packet: &[u8]) -> Option<(usize, usize)> {
    const IS_REPLY: u16 = 0x8000;
    const TRUNCATED_OR_FAILED: u16 = 0x020f;
    let word = |at: usize| Some(u16::from_be_bytes([*packet.get(2 * at)?, *packet.get(2 * at + 1)?]));
    (word(1)? & (IS_REPLY | TRUNCATED_OR_FAILED) == IS_REPLY).then_some((word(0)?.into(), word(3)?.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_and_successful_reply_counts() {
        let with_flags = |high, low| whole_reply(&[1, 2, high, low, 0, 1, 0, 10, 0, 0, 0, 0]);
        assert_eq!(with_flags(0x85, 0x80), Some((258, 10)));
        assert_eq!([with_flags(0x87, 0x80), with_flags(0x85, 0x82), with_flags(0x01, 0)], [None; 3]);
        assert_eq!(whole_reply(&[1, 2, 0x85, 0x80]), None);
    }
}

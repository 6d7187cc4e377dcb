//! Asks other resolvers about names outside the zone.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
};

use hickory_proto::{
    op::{Edns, Header, Message, MessageType, Query, ResponseCode},
    rr::{Name, Record, RecordType},
    serialize::binary::{BinDecodable, BinDecoder},
};
use rand::seq::SliceRandom;
use tokio::{
    io::AsyncReadExt,
    net::{TcpStream, UdpSocket},
    time::timeout,
};

use super::{
    DnsConfig,
    transport::{Transport, UNFRAGMENTED_BYTES, write_message},
};

/// The reply of the first recursor that has an answer, or knows that there is none.
///
/// Over UDP, a reply that is longer than the transport allows is cut to one byte more than that.
pub(super) async fn ask(config: &DnsConfig, query: &Message, transport: Transport) -> Option<Vec<u8>> {
    let mut recursors = config.recursors.clone();
    if config.shuffle_recursors {
        recursors.shuffle(&mut rand::rng());
    }
    for recursor in recursors {
        let exchanged = timeout(config.recursor_timeout, exchange(recursor, query, transport)).await;
        match exchanged.unwrap_or_else(|late| Err(late.into())) {
            Ok((ResponseCode::NoError | ResponseCode::NXDomain, reply)) => return Some(reply),
            Ok((code, _)) => tracing::debug!(%recursor, %code, "a recursor has no answer"),
            Err(error) => tracing::debug!(%recursor, %error, "a recursor does not answer"),
        }
    }
    None
}

/// The addresses of a hostname, after the CNAMEs that lead to them.
pub(super) async fn look_up(config: &DnsConfig, name: Name, kind: RecordType) -> Option<Vec<Record>> {
    let mut query = Message::query();
    query.metadata.recursion_desired = true;
    query.add_query(Query::query(name, kind));
    query.edns.insert(Edns::new()).set_max_payload(UNFRAGMENTED_BYTES);
    let reply = ask(config, &query, Transport::Udp(UNFRAGMENTED_BYTES)).await?;
    let reply = match Message::from_vec(&reply) {
        Ok(reply) if !reply.truncation => reply,
        _ => Message::from_vec(&ask(config, &query, Transport::Tcp).await?).ok()?,
    };
    let is_wanted = |record: &Record| [kind, RecordType::CNAME].contains(&record.record_type());
    Some(reply.answers.into_iter().filter(is_wanted).collect())
}

async fn exchange(recursor: SocketAddr, query: &Message, transport: Transport) -> io::Result<(ResponseCode, Vec<u8>)> {
    let packet = query.to_vec().map_err(io::Error::other)?;
    let Transport::Udp(largest) = transport else {
        let mut stream = TcpStream::connect(recursor).await?;
        write_message(&mut stream, &packet).await?;
        let mut reply = vec![0; stream.read_u16().await?.into()];
        stream.read_exact(&mut reply).await?;
        let code = code_if_it_answers(&reply, query).ok_or_else(|| io::Error::other("it answers another question"))?;
        return Ok((code, reply));
    };
    // With a port of its own, a forged reply has to guess that as well as the id.
    let any = if recursor.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind(SocketAddr::new(any, 0)).await?;
    socket.connect(recursor).await?;
    socket.send(&packet).await?;
    let mut buffer = vec![0; usize::from(largest) + 1];
    loop {
        let length = socket.recv(&mut buffer).await?;
        if let Some(code) = code_if_it_answers(&buffer[..length], query) {
            buffer.truncate(length);
            return Ok((code, buffer));
        }
    }
}

/// The records are not read, so that types which are unknown here pass through as they are.
fn code_if_it_answers(reply: &[u8], query: &Message) -> Option<ResponseCode> {
    let mut decoder = BinDecoder::new(reply);
    let header = Header::read(&mut decoder).ok()?;
    let is_reply = (header.id, header.message_type, header.counts.queries) == (query.id, MessageType::Response, 1);
    (is_reply && query.queries == [Query::read(&mut decoder).ok()?]).then_some(header.response_code)
}

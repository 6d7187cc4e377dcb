//! Real sockets, and an uplink that never reaches a server.

use std::net::SocketAddr;

use RecordType::A;
use legation_host::Readiness;
use legation_uplink::{Config, Tokens, Uplink};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream, UdpSocket},
    sync::watch,
};
use tokio_util::sync::CancellationToken;

use super::{
    super::{
        Sockets,
        responder::{MAX_WAITING, Responder, Response},
        serve,
    },
    *,
};

fn lone_uplink() -> Tokens {
    let config = Config { node: "edge".into(), servers: Vec::new(), enrolment: None, data_dir: None, datacenter: None };
    Tokens::new(&Uplink::open(config, &Readiness::default()).unwrap())
}

pub(super) fn lone_responder(config: DnsConfig) -> Arc<Responder> {
    let node = legation_proto::Node { name: "edge".into(), ..Default::default() };
    Arc::new(Responder::new(lone_uplink(), node, watch::channel(Arc::new(config)).1))
}

async fn start(ip: Ipv4Addr) -> u16 {
    // The system picks a free TCP port, which may be taken for UDP.
    loop {
        let tcp = TcpListener::bind((ip, 0)).await.unwrap();
        let port = tcp.local_addr().unwrap().port();
        match Sockets::beside(tcp).await {
            Err(error) if error.kind() == std::io::ErrorKind::AddrInUse => {}
            sockets => {
                let config = watch::channel(Arc::default()).1;
                tokio::spawn(serve(
                    vec![sockets.unwrap()],
                    lone_uplink(),
                    Node { name: "edge".into(), ..Node::default() },
                    config,
                    CancellationToken::new(),
                ));
                return port;
            }
        }
    }
}

/// One query that has to wait, and then one that does not.
fn slow_then_quick() -> [Vec<u8>; 2] {
    ["web.service.consul", "outside.example"].map(|name| query(name, A).to_vec().unwrap())
}

fn code(reply: &[u8]) -> ResponseCode {
    Message::from_vec(reply).unwrap().response_code
}

#[tokio::test]
async fn over_udp_a_waiting_query_holds_up_no_other_and_replies_come_from_the_address_asked() {
    let asked = SocketAddr::from(([127, 0, 0, 53], start(Ipv4Addr::UNSPECIFIED).await));
    let client = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    client.send_to(&[], asked).await.unwrap();
    for packet in slow_then_quick() {
        client.send_to(&packet, asked).await.unwrap();
    }
    for expected in [ResponseCode::Refused, ResponseCode::ServFail] {
        let mut reply = [0; 512];
        let (length, source) = client.recv_from(&mut reply).await.unwrap();
        assert_eq!((code(&reply[..length]), source), (expected, asked));
    }
}

#[tokio::test]
async fn each_query_of_a_burst_gets_a_datagram_of_its_own_at_its_own_client() {
    for listening in [Ipv4Addr::LOCALHOST, Ipv4Addr::UNSPECIFIED] {
        let asked = SocketAddr::from((Ipv4Addr::LOCALHOST, start(listening).await));
        // These sends do not yield, so the queries are all there when the first is read.
        let clients = [(); 2].map(|()| std::net::UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap());
        let name = |id: u16| if id.is_multiple_of(3) { "a.example" } else { "longer.example" };
        for id in 0..48 {
            let mut message = query(name(id), A);
            message.metadata.id = id;
            clients[usize::from(id % 2)].send_to(&message.to_vec().unwrap(), asked).unwrap();
        }
        for (first, client) in (0..).zip(clients) {
            client.set_nonblocking(true).unwrap();
            let (client, mut ids, mut buffer) = (UdpSocket::from_std(client).unwrap(), Vec::new(), [0; 4096]);
            while ids.len() < 24 {
                let length = client.recv(&mut buffer).await.unwrap();
                let reply = Message::from_vec(&buffer[..length]).unwrap();
                assert_eq!(reply.to_vec().unwrap().len(), length);
                assert_eq!(reply.queries[0].name.to_string(), format!("{}.", name(reply.id)));
                ids.push(reply.id);
            }
            ids.sort_unstable();
            assert_eq!(ids, Vec::from_iter((first..48).step_by(2)));
        }
    }
}

#[tokio::test]
async fn over_tcp_a_waiting_query_holds_up_no_other_and_is_answered_after_the_client_has_finished() {
    let mut client = TcpStream::connect((Ipv4Addr::LOCALHOST, start(Ipv4Addr::LOCALHOST).await)).await.unwrap();
    for packet in slow_then_quick() {
        client.write_u16(packet.len() as u16).await.unwrap();
        client.write_all(&packet).await.unwrap();
    }
    client.shutdown().await.unwrap();
    for expected in [ResponseCode::Refused, ResponseCode::ServFail] {
        let mut reply = vec![0; client.read_u16().await.unwrap().into()];
        client.read_exact(&mut reply).await.unwrap();
        assert_eq!(code(&reply), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_stalls_is_closed() {
    let mut client = TcpStream::connect((Ipv4Addr::LOCALHOST, start(Ipv4Addr::LOCALHOST).await)).await.unwrap();
    client.write_u16(30).await.unwrap();
    assert!(client.read_u8().await.is_err());
}

#[test]
fn only_so_many_queries_wait_at_once() {
    let responder = lone_responder(DnsConfig::default());
    let [slow, _] = slow_then_quick();
    let mut waiting = Vec::from_iter((0..MAX_WAITING).map(|_| responder.respond(&slow, UDP)));
    assert!(waiting.iter().all(|response| matches!(response, Response::Later(_))));
    assert!(
        matches!(responder.respond(&slow, UDP), Response::Now(Some(reply)) if code(&reply) == ResponseCode::ServFail)
    );
    waiting.pop();
    assert!(matches!(responder.respond(&slow, UDP), Response::Later(_)));
}

//! An etcd cluster, and as much of its gRPC API as the benchmark needs.

use std::env;
use std::net::SocketAddr;

use bytes::{BufMut, Bytes};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use legation_e2e::{Launch, Node, Site, eventually_some};
use prost::Message;
use tokio::net::TcpStream;

const CLIENT_PORT: u16 = 2379;
const PEER_PORT: u16 = 2380;
/// A flag for compression, and a length.
const GRPC_PREFIX_BYTES: usize = 5;

/// Members with etcd's defaults, by which a write is synced to a quorum's disks.
pub(crate) struct Etcd {
    pub(crate) members: Vec<Node>,
}

impl Etcd {
    pub(crate) fn start(count: usize) -> Self {
        let program = env::var_os("ETCD_BIN").expect("ETCD_BIN names etcd; e2e/bench installs one");
        let (site, names) = (Site::claim(), (1..=count).map(|n| format!("etcd{n}")));
        let launches: Vec<_> = names.map(|name| (Launch::new(&site, &name, &program), name)).collect();
        let url = |launch: &Launch, port| format!("http://{}:{port}", launch.ip());
        let all: Vec<_> = launches.iter().map(|(launch, name)| format!("{name}={}", url(launch, PEER_PORT))).collect();
        let spawn = |(launch, name): (Launch, String)| {
            let (ip, client, peer) = (launch.ip(), url(&launch, CLIENT_PORT), url(&launch, PEER_PORT));
            launch
                .args(["--name", &name, "--data-dir", &name, "--initial-cluster", &all.join(",")])
                .args(["--listen-client-urls", &client, "--advertise-client-urls", &client])
                .args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer])
                .args(["--logger", "zap", "--log-level", "error"])
                .serving_http_at(SocketAddr::new(ip, CLIENT_PORT))
                .spawn()
        };
        Self { members: launches.into_iter().map(spawn).collect() }
    }

    pub(crate) fn leader(&self) -> &Node {
        let leads = |member: &&Node| {
            let metrics = member.http().try_send("GET", "/metrics", "");
            metrics.is_ok_and(|metrics| metrics.text().contains("\netcd_server_is_leader 1"))
        };
        eventually_some("etcd's leader", || self.members.iter().find(leads))
    }
}

/// One connection. Its clones share it.
#[derive(Clone)]
pub(crate) struct Client {
    sender: SendRequest<Full<Bytes>>,
    address: SocketAddr,
}

impl Client {
    pub(crate) async fn connect(member: &Node) -> Self {
        let address = member.at(CLIENT_PORT);
        let stream = TcpStream::connect(address).await.expect("etcd listens");
        stream.set_nodelay(true).expect("the socket is open");
        let handshake = http2::handshake(TokioExecutor::new(), TokioIo::new(stream));
        let (sender, connection) = handshake.await.expect("etcd speaks HTTP/2");
        tokio::spawn(connection);
        Self { sender, address }
    }

    pub(crate) async fn put(&mut self, key: String, value: String) {
        self.call::<()>("Put", PutRequest { key, value }).await;
    }

    pub(crate) async fn get(&mut self, key: String) -> Option<String> {
        let mut range: RangeResponse = self.call("Range", RangeRequest { key, ..RangeRequest::default() }).await;
        range.entries.pop().map(|entry| entry.value)
    }

    /// How many keys begin with `folder` and a slash.
    pub(crate) async fn count(&mut self, folder: &str) -> usize {
        // '0' is the character after '/'.
        let request = RangeRequest { key: format!("{folder}/"), range_end: format!("{folder}0"), count_only: true };
        self.call::<RangeResponse>("Range", request).await.count as usize
    }

    async fn call<R: Message + Default>(&mut self, method: &str, request: impl Message) -> R {
        let mut body = Vec::with_capacity(GRPC_PREFIX_BYTES + request.encoded_len());
        body.put_u8(0);
        body.put_u32(request.encoded_len() as u32);
        request.encode(&mut body).expect("a vector grows");
        let request = http::Request::post(format!("http://{}/etcdserverpb.KV/{method}", self.address))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .body(body.into());
        let response = self.sender.send_request(request.expect("the request is well formed")).await;
        let (head, body) = response.expect("etcd answers").into_parts();
        let body = body.collect().await.expect("etcd answers in full");
        let ending = body.trailers().unwrap_or(&head.headers);
        assert!(ending.get("grpc-status").is_some_and(|status| status == "0"), "etcd refused a {method}: {ending:?}");
        R::decode(body.to_bytes().slice(GRPC_PREFIX_BYTES..)).expect("etcd's answer can be decoded")
    }
}

#[derive(Message)]
struct PutRequest {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct RangeRequest {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    range_end: String,
    #[prost(bool, tag = "9")]
    count_only: bool,
}

#[derive(Message)]
struct RangeResponse {
    #[prost(message, repeated, tag = "2")]
    entries: Vec<KeyValue>,
    #[prost(int64, tag = "4")]
    count: i64,
}

#[derive(Message)]
struct KeyValue {
    #[prost(string, tag = "5")]
    value: String,
}

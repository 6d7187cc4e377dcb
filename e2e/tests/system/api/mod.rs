//! The HTTP API, as its clients use it.

mod acl;
mod agent;
mod bad_requests;
mod blocking;
mod catalog;
mod chains;
mod config;
mod events;
mod filter;
mod intentions;
mod kv;
mod limits;
mod members;
mod operator;
mod queries;
mod sessions;
mod timeline;
mod transports;
mod txn;
mod watch;
mod wire;

use legation_e2e::{Cluster, Http, Launch, Node, Reply, eventually};
use serde_json::{Value, json};

/// One server and one dataplane, which the catalog lists.
struct Api {
    http: Http,
    edge: Node,
    cluster: Cluster,
}

impl Api {
    fn start() -> Self {
        Self::start_with(|_, edge| edge)
    }

    fn start_with(adjust: impl FnOnce(&Cluster, Launch) -> Launch) -> Self {
        let cluster = Cluster::start(1);
        let edge = adjust(&cluster, cluster.dataplane()).start();
        let http = edge.http();
        eventually("the dataplane's node", || !http.get("/v1/catalog/node/node1").json().is_null());
        Self { http, edge, cluster }
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.http.get(path).json()
    }

    /// Sends a write that answers `true` or `false`.
    #[track_caller]
    fn put(&self, path: &str, body: impl std::fmt::Display) -> bool {
        self.http.put(path, body).json().as_bool().unwrap()
    }

    /// Registers a node that has no dataplane, with the other keys of `body`.
    #[track_caller]
    fn register(&self, node: &str, mut body: Value) {
        body["Node"] = json!(node);
        body["Address"] = json!("127.0.0.9");
        assert!(self.put("/v1/catalog/register", body));
    }

    /// The text at `pointer` in each item of the list at `path`.
    #[track_caller]
    fn column(&self, path: &str, pointer: &str) -> Vec<String> {
        column(&self.get(path), pointer)
    }
}

#[track_caller]
fn column(list: &Value, pointer: &str) -> Vec<String> {
    let items = list.as_array().unwrap().iter();
    items.map(|item| item.pointer(pointer).and_then(Value::as_str).unwrap().to_owned()).collect()
}

/// Checks that a reply is a refusal in plain text that names its cause.
#[track_caller]
fn assert_refused(reply: &Reply, status: u16, cause: &str) {
    let text = reply.text();
    assert_eq!((reply.status, reply.header("content-type")), (status, Some("text/plain; charset=utf-8")), "{text}");
    assert!(text.contains(cause), "{cause:?} is missing from {text:?}");
}

const NONE: [&str; 0] = [];

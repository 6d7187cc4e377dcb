//! Streams of deltas.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use legation_e2e::{Node, PATIENCE, port};
use serde_json::{Value, json};

use super::filter::{filtered, web};
use super::{Api, NONE, assert_refused, column};

/// A reader of Server-Sent Events. It speaks HTTP/1.0, which has no chunks.
pub(super) struct Events(BufReader<TcpStream>);

#[derive(Debug)]
pub(super) struct Event {
    pub(super) name: String,
    id: Option<u64>,
    pub(super) data: Value,
}

impl Events {
    fn open(api: &Api, path: &str, last_id: Option<u64>) -> Self {
        Self::open_with(&api.edge, path, &last_id.map(|id| format!("Last-Event-ID: {id}\r\n")).unwrap_or_default())
    }

    /// Each of `headers` ends with its CRLF.
    pub(super) fn open_with(edge: &Node, path: &str, headers: &str) -> Self {
        let mut stream = TcpStream::connect(edge.at(port::HTTP)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        write!(stream, "GET {path} HTTP/1.0\r\nAccept-Encoding: gzip\r\n{headers}\r\n").unwrap();
        let mut events = Self(BufReader::new(stream));
        let head = events.paragraph();
        assert!(head.contains(&"Content-Type: text/event-stream".into()), "{head:?}");
        events
    }

    /// The lines up to a blank one, or to the end.
    fn paragraph(&mut self) -> Vec<String> {
        (&mut self.0).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect()
    }

    #[track_caller]
    pub(super) fn next(&mut self) -> Event {
        let mut lines = self.paragraph();
        while lines == [": keep-alive"] {
            lines = self.paragraph();
        }
        let fields: BTreeMap<_, _> = lines.iter().map(|line| line.split_once(": ").unwrap()).collect();
        let (id, data) = (fields.get("id").map(|id| id.parse().unwrap()), fields["data"].parse().unwrap());
        Event { name: fields["event"].into(), id, data }
    }
}

#[test]
fn a_prefix_gives_a_snapshot_and_then_only_what_changes() {
    let api = Api::start();
    assert!(api.put("/v1/kv/app/a", "1") && api.put("/v1/kv/app/b", "line\n\nbreaks"));
    let mut events = Events::open(&api, "/v1/watch/kv/app/", None);
    let (snapshot, listed) = (events.next(), api.http.get("/v1/kv/app/?recurse"));
    assert_eq!((snapshot.name.as_str(), snapshot.id), ("snapshot", Some(listed.index())));
    assert_eq!(snapshot.data, listed.json());

    assert!(api.put("/v1/kv/other", "1"));
    let both = json!([{"KV": {"Verb": "set", "Key": "app/c"}}, {"KV": {"Verb": "delete", "Key": "app/a"}}]);
    api.http.put("/v1/txn", both).ok();
    let (delta, set) = (events.next(), api.http.get("/v1/kv/app/c"));
    assert_eq!((delta.name.as_str(), delta.id), ("delta", Some(set.index())));
    assert_eq!(delta.data, json!({"Set": set.json(), "Deleted": [{"Key": "app/a"}]}));
}

#[test]
fn a_client_that_is_current_resumes_without_a_snapshot() {
    let api = Api::start();
    assert!(api.put("/v1/kv/a", "1"));
    let id = Events::open(&api, "/v1/watch/kv/", None).next().id;
    let mut resumed = Events::open(&api, "/v1/watch/kv/", id);
    assert_eq!(resumed.paragraph(), [": keep-alive"]);
    assert!(api.put("/v1/kv/b", "2"));
    assert_eq!(column(&resumed.next().data["Set"], "/Key"), ["b"]);

    for other in [id, Some(u64::MAX)] {
        let again = Events::open(&api, "/v1/watch/kv/", other).next();
        assert_eq!((again.name.as_str(), column(&again.data, "/Key")), ("snapshot", vec!["a".into(), "b".into()]));
    }
    assert_refused(&api.http.clone().with_header("Last-Event-ID", "x").get("/v1/watch/kv/"), 400, "Last-Event-ID");
}

#[test]
fn an_instance_that_stops_being_selected_is_deleted() {
    let api = Api::start();
    let path = filtered("watch/health/service/web", "Node.Node != c") + "&passing&tag=v1";
    let mut events = Events::open(&api, &path, None);
    assert_eq!(column(&events.next().data, "/Node/Node"), NONE);

    for (node, version, status) in [("b", "v2", "passing"), ("c", "v1", "passing"), ("d", "v1", "critical")] {
        api.register(node, web(version, status));
    }
    api.register("a", web("v1", "passing"));
    let listed = api.get(&path.replace("/watch", ""));
    assert_eq!(column(&listed, "/Node/Node"), ["a"]);
    assert_eq!(events.next().data, json!({"Set": listed, "Deleted": []}));
    api.register("a", web("v1", "warning"));
    assert_eq!(events.next().data, json!({"Set": [], "Deleted": [{"Node": "a", "ServiceID": "web"}]}));
}

#[test]
fn a_slow_reader_skips_to_the_newest_state() {
    const WRITES: u64 = 80;
    let api = Api::start();
    let mut events = Events::open(&api, "/v1/watch/kv/", None);
    events.next();
    // Several times what the kernel's buffers hold.
    for flags in 1..=WRITES {
        assert!(api.put(&format!("/v1/kv/large?flags={flags}"), "x".repeat(200_000)));
    }
    let flags = std::iter::repeat_with(|| events.next().data["Set"][0]["Flags"].as_u64().unwrap());
    let before_the_last = flags.take_while(|&flags| flags < WRITES).count();
    assert!(before_the_last < WRITES as usize - 1, "every state was kept for it");
}

#[test]
fn only_a_stale_stream_outlasts_the_servers() {
    let api = Api::start();
    let [mut current, mut stale] = ["", "?stale"].map(|mode| Events::open(&api, &format!("/v1/watch/kv/{mode}"), None));
    assert_eq!([current.next().name, stale.next().name], ["snapshot"; 2]);
    api.cluster.servers[0].kill();
    let error = current.next();
    assert_eq!((error.name.as_str(), error.id), ("error", None));
    assert!(error.data["Error"].as_str().unwrap().starts_with("No cluster leader"), "{error:?}");
    assert_eq!(current.paragraph(), NONE);
    assert_eq!(stale.paragraph(), [": keep-alive"]);
}

#[test]
fn nodes_instances_and_checks_stream_the_rows_of_their_plain_routes() {
    let api = Api::start();
    let rack = json!({"Node": "rack", "Address": "127.0.0.9", "Service": {"Service": "db"}, "Check": {"Name": "up"}});
    api.http.put("/v1/catalog/register", rack).ok();
    let streams = [
        ("catalog/nodes", json!({"Node": "rack"})),
        ("catalog/service/", json!({"Node": "rack", "ServiceID": "db"})),
        ("catalog/service/db", json!({"Node": "rack", "ServiceID": "db"})),
        ("health/state/critical", json!({"Node": "rack", "CheckID": "up"})),
    ];
    let opened = streams.map(|(route, deleted)| {
        let mut events = Events::open(&api, &format!("/v1/watch/{route}?filter=Node==rack"), None);
        let plain = if route.ends_with('/') { "catalog/service/db" } else { route };
        assert_eq!(events.next().data, api.http.get(&format!("/v1/{plain}?filter=Node==rack")).json());
        (events, deleted)
    });
    api.http.put("/v1/catalog/deregister", json!({"Node": "rack"})).ok();
    for (mut events, deleted) in opened {
        assert_eq!(events.next().data, json!({"Set": [], "Deleted": [deleted]}));
    }
    assert_eq!(api.http.get("/v1/watch/health/state/poorly").status, 400);
}

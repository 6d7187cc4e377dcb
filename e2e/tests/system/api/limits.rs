//! How much a client may send, and how many connections it may hold.

use base64::prelude::{BASE64_STANDARD, Engine};
use legation_e2e::eventually;
use legation_proto::limits::VALUE_BYTES;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use super::wire::Sent;
use super::{Api, assert_refused};

#[test]
fn a_value_fits_up_to_its_limit_however_it_is_sent() {
    let api = Api::start();
    for (size, status) in [(VALUE_BYTES, 200), (VALUE_BYTES + 1, 413), (8 * VALUE_BYTES, 413)] {
        let value = "x".repeat(size);
        assert_eq!(api.http.put("/v1/kv/whole", &value).status, status);
        let chunks = format!("1\r\nx\r\n{:x}\r\n{}\r\n0\r\n\r\n", size - 1, &value[1..]);
        let chunked = Sent::new(&api.edge, "PUT /v1/kv/chunked", "Transfer-Encoding: chunked\r\n", chunks.as_bytes());
        assert_eq!(chunked.receive().status, status);
        let txn = json!([{"KV": {"Verb": "set", "Key": "txn", "Value": BASE64_STANDARD.encode(&value)}}]);
        assert_eq!(api.http.put("/v1/txn", txn).status, status);
    }
    for key in ["whole", "chunked", "txn"] {
        assert_eq!(api.http.get(&format!("/v1/kv/{key}?raw")).body.len(), VALUE_BYTES);
    }
}

#[test]
fn what_is_too_large_is_refused_before_it_is_read() {
    let api = Api::start();
    let unsent = Sent::new(&api.edge, "PUT /v1/catalog/register", "Content-Length: 9000000000\r\n", b"");
    assert_eq!(unsent.receive().status, 413);
    assert_eq!(Sent::get(&api.edge, &format!("/v1/kv/{}", "k".repeat(40_000))).receive().status, 414);
    assert_eq!(
        Sent::new(&api.edge, "GET /", &format!("Cookie: {}\r\n", "c".repeat(300_000)), b"").receive().status,
        431
    );
    let operations = vec![json!({"KV": {"Verb": "set", "Key": "k"}}); 129];
    assert_refused(&api.http.put("/v1/txn", json!(operations)), 413, "128 operations");
}

#[test]
fn one_client_holds_two_thousand_blocking_queries_and_frees_them_by_hanging_up() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let api = Api::start();
    let open_files = || std::fs::read_dir(format!("/proc/{}/fd", api.edge.pid())).unwrap().count();
    let index = api.http.get("/v1/kv/shared").index();
    let watch = |key: String| Sent::get(&api.edge, &format!("/v1/kv/{key}?raw&index={index}"));
    let (shared, apart): (Vec<_>, Vec<_>) =
        (0..1000).map(|n| (watch("shared".into()), watch(format!("own/{n}")))).unzip();
    eventually("every query is accepted", || open_files() > 2000);

    assert!(api.put("/v1/kv/shared", "news"));
    assert!(shared.into_iter().all(|request| request.receive().body == "news"));
    assert!(apart.iter().all(Sent::is_unanswered));
    drop(apart);
    eventually("the connections are closed", || open_files() < 100);
}

//! A client's mistakes, and what Legation lacks.

use serde_json::json;

use super::{Api, assert_refused};

#[test]
fn each_mistake_is_refused_by_name_and_changes_nothing() {
    let api = Api::start();
    let l7 = r#"{"Kind": "service-intentions", "Name": "a", "Sources": [{"Name": "b", "Permissions": [{"Action": "deny"}]}]}"#;
    for (method, path, body, status, cause) in [
        ("GET", "/v1/kv/k?index=1&wait=10", "", 400, "?wait"),
        ("GET", "/v1/kv/k?stale&consistent", "", 400, "?stale and ?consistent"),
        ("PUT", "/v1/kv/k?flags=-1", "x", 400, "?flags"),
        ("PUT", "/v1/kv/k?cas=", "x", 400, "?cas"),
        ("PUT", "/v1/kv/k?ns=team", "x", 400, "the namespace \"team\" does not exist"),
        ("PUT", "/v1/kv/k?dc=dc2", "x", 500, "No path to datacenter"),
        ("DELETE", "/v1/kv/", "", 400, "no key"),
        ("POST", "/v1/kv/k", "x", 405, "GET, PUT, DELETE"),
        ("GET", "/v1/health/service/web?passing=maybe", "", 400, "?passing"),
        ("GET", "/v1/catalog/nodes?filter=Nope%3D%3Da", "", 400, "?filter"),
        ("PUT", "/v1/catalog/register", "{", 400, "request body:1"),
        ("PUT", "/v1/catalog/register", r#"{"Node": "n", "Adress": "127.0.0.9"}"#, 400, "did you mean `address`?"),
        (
            "PUT",
            "/v1/catalog/register",
            r#"{"Node": "n", "Address": "a", "Check": {"Name": "c", "ServiceID": "s"}}"#,
            400,
            r#"the service "s""#,
        ),
        ("PUT", "/v1/agent/service/register", r#"{"Name": "web", "Port": 70000}"#, 400, "70000"),
        ("PUT", "/v1/agent/check/update/c", r#"{"Status": "fine"}"#, 400, "fine"),
        ("PUT", "/v1/txn", r#"[{"KV": {"Verb": "set", "Key": "k", "Value": "?"}}]"#, 400, "base64"),
        ("PUT", "/v1/config", r#"{"Kind": "udp-route", "Name": "a"}"#, 400, "udp-route"),
        ("PUT", "/v1/config", l7, 400, "Permissions"),
        ("GET", "/v1/acl/tokens", "", 401, "ACL support disabled"),
        ("PUT", "/v1/coordinate/update", "", 501, "/v1/coordinate/update"),
        ("GET", "/v1/catalogue", "", 404, "/v1/catalogue"),
    ] {
        assert_refused(&api.http.send(method, path, body), status, cause);
    }
    assert_refused(
        &api.http.clone().with_header("X-Consul-Namespace", "team").put("/v1/kv/k", "x"),
        400,
        "the namespace \"team\" does not exist",
    );
    assert_eq!(api.get("/v1/kv/?keys&dc=dc1&ns=default&unheard-of"), json!([]));
    assert_eq!(api.column("/v1/catalog/nodes", "/Node"), ["node1"]);
    assert_eq!(api.get("/v1/agent/services"), json!({}));
}

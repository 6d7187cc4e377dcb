//! Sessions and their locks.

use legation_e2e::eventually_eq;
use serde_json::{Value, json};

use super::{Api, assert_refused};

fn create(api: &Api, body: Value) -> String {
    api.http.put("/v1/session/create", body).json()["ID"].as_str().unwrap().to_owned()
}

#[test]
fn a_lock_has_one_holder_at_a_time() {
    let api = Api::start();
    let [one, other] = [(); 2].map(|()| create(&api, json!({})));
    let lock = |verb, session| api.put(&format!("/v1/kv/lock?{verb}={session}"), verb);
    let state = || ["Session", "LockIndex"].map(|key| api.get("/v1/kv/lock")[0][key].clone());
    assert_eq!(
        [lock("acquire", &one), lock("acquire", &other), lock("release", &other), lock("acquire", &one)],
        [true, false, false, true]
    );
    assert_eq!(state(), [json!(one), json!(1)]);
    assert!(lock("release", &one) && lock("acquire", &other));
    assert_eq!(state(), [json!(other), json!(2)]);

    assert!(api.put(&format!("/v1/session/destroy/{other}"), ""));
    assert_eq!(state(), [Value::Null, json!(2)]);
    assert!(!lock("acquire", &one), "the lock delay holds");
    assert_eq!(api.column("/v1/session/node/node1", "/ID"), [one]);
}

#[test]
fn a_session_ends_with_its_check_and_takes_its_keys_along() {
    let api = Api::start();
    api.http.put("/v1/agent/check/register", json!({"Name": "alive", "TTL": "1h", "Status": "passing"})).ok();
    eventually_eq("the checks", || api.column("/v1/health/node/node1", "/CheckID"), ["alive", "serfHealth"]);
    let session = create(&api, json!({"checks": ["alive"], "behavior": "delete", "ttl": "3600.0s"}));
    assert!(api.put(&format!("/v1/kv/leader?acquire={session}"), "me"));
    let renewed = api.http.put(&format!("/v1/session/renew/{session}"), "").json();
    assert_eq!((&renewed[0]["TTL"], &renewed), (&json!("3600.0s"), &api.get("/v1/session/list")));

    api.http.put("/v1/agent/check/fail/alive", "").ok();
    eventually_eq("the session", || api.get(&format!("/v1/session/info/{session}")), json!([]));
    assert_eq!(api.http.get("/v1/kv/leader").status, 404);
    assert_refused(&api.http.put(&format!("/v1/session/renew/{session}"), ""), 404, &session);
}

#[test]
fn the_two_refusals_that_patroni_matches_are_bare_500s() {
    let api = Api::start();
    for (path, body, start) in [
        ("/v1/kv/leader?acquire=00000000-0000-4000-8000-000000000001", "", "invalid session"),
        ("/v1/session/create", r#"{"ttl": "5s"}"#, "Invalid Session TTL"),
    ] {
        let reply = api.http.put(path, body);
        assert!(reply.status == 500 && reply.text().starts_with(start), "{}: {}", reply.status, reply.text());
    }
    assert_refused(&api.http.put("/v1/session/create", json!({"Node": "nowhere"})), 400, "nowhere");
}

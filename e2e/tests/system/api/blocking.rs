//! Blocking queries, and the modes of reading.

use std::time::{Duration, Instant};

use legation_e2e::{eventually, eventually_eq, throughout};
use serde_json::json;

use super::wire::{Received, Sent};
use super::{Api, NONE, assert_refused, column};

/// Blocks on a path, which must sleep through `unrelated` and be woken by `related`.
#[track_caller]
fn woken(api: &Api, path: &str, unrelated: impl FnOnce(), related: impl FnOnce()) -> Received {
    let index = api.http.get(path).index();
    let separator = if path.contains('?') { '&' } else { '?' };
    let blocked = Sent::get(&api.edge, &format!("{path}{separator}index={index}"));
    stays_blocked(&blocked);
    unrelated();
    stays_blocked(&blocked);
    related();
    let received = blocked.receive();
    assert!(received.index() > index, "{received:?}");
    received
}

#[track_caller]
pub(super) fn stays_blocked(request: &Sent) {
    throughout(Duration::from_millis(500), "the query blocks", || request.is_unanswered());
}

#[test]
fn a_watch_on_what_is_absent_sleeps_through_other_writes() {
    let api = Api::start();
    let write = |key| assert!(api.put(&format!("/v1/kv/{key}"), "x"));
    let key = woken(&api, "/v1/kv/wanted", || write("wanted-too"), || write("wanted"));
    assert_eq!(key.json()[0]["ModifyIndex"], key.index());

    let register = |name| api.register("n", json!({"Service": {"Service": name}}));
    let service = woken(&api, "/v1/health/service/wanted?stale", || register("other"), || register("wanted"));
    assert_eq!(column(&service.json(), "/Service/ID"), ["wanted"]);
}

#[test]
fn a_watch_sleeps_through_changes_that_its_parameters_leave_out() {
    let api = Api::start();
    let tagged = |tag| api.register("n", json!({"Service": {"ID": tag, "Service": "web", "Tags": [tag]}}));
    let instances = woken(&api, "/v1/health/service/web?tag=blue", || tagged("green"), || tagged("blue"));
    assert_eq!(column(&instances.json(), "/Service/ID"), ["blue"]);

    let checked = || api.register("n", json!({"Check": {"Name": "disk"}}));
    let racked = || api.register("n", json!({"NodeMeta": {"rack": "r1"}}));
    let checks = woken(&api, "/v1/health/state/any?node-meta=rack:r1", checked, racked);
    assert_eq!(column(&checks.json(), "/CheckID"), ["disk"]);
}

#[test]
fn a_prefix_that_empties_wakes_its_watch_with_a_404() {
    let api = Api::start();
    assert!(api.put("/v1/kv/app/a", "x") && api.put("/v1/kv/apple", "x"));
    let delete = |key| drop(api.http.delete(&format!("/v1/kv/{key}")).ok());
    assert_eq!(woken(&api, "/v1/kv/app/?recurse", || delete("apple"), || delete("app/a")).status, 404);
}

#[test]
fn a_service_is_found_in_any_letter_case() {
    let api = Api::start();
    let register = |name| drop(api.http.put("/v1/agent/service/register", json!({"Name": name})).ok());
    let watched = woken(&api, "/v1/health/service/redis", || register("Other"), || register("Redis"));
    assert_eq!(column(&watched.json(), "/Service/Service"), ["Redis"]);
    assert_eq!(api.column("/v1/catalog/service/REDIS", "/ServiceName"), ["Redis"]);
}

#[test]
fn a_future_index_waits_out_a_change_and_then_gives_the_real_one() {
    let api = Api::start();
    let start = Instant::now();
    let blocked = Sent::get(&api.edge, "/v1/kv/k?index=99999999&wait=2s");
    assert!(api.put("/v1/kv/k", "x"));
    assert!(blocked.receive().index() < 99_999_999 && start.elapsed() >= Duration::from_secs(2));
}

#[test]
fn a_local_service_is_watched_by_its_hash() {
    let api = Api::start();
    let register = |port| api.http.put("/v1/agent/service/register", json!({"Name": "web", "Port": port})).ok();
    register(1);
    let hash = api.get("/v1/agent/service/web")["ContentHash"].as_str().unwrap().to_owned();
    let blocked = Sent::get(&api.edge, &format!("/v1/agent/service/web?hash={hash}"));
    register(1);
    stays_blocked(&blocked);
    register(2);
    let changed = blocked.receive();
    assert_eq!(changed.json()["Port"], 2);
    assert_ne!(changed.header("x-consul-contenthash").unwrap(), hash);
}

#[test]
fn a_stopping_dataplane_answers_its_blocked_queries() {
    let api = Api::start();
    assert!(api.put("/v1/kv/k", "kept"));
    let blocked = Sent::get(&api.edge, &format!("/v1/kv/k?raw&index={}", api.http.get("/v1/kv/k").index()));
    stays_blocked(&blocked);
    api.edge.stop().ok();
    assert_eq!(blocked.receive().body, "kept");
}

#[test]
fn without_servers_each_mode_keeps_its_word() {
    let api = Api::start();
    let path = "/v1/health/service/web?cached";
    let cached = |control| api.http.clone().with_header("Cache-Control", control).get(path);
    assert_eq!([(); 2].map(|()| api.http.get(path).header("x-cache").unwrap().to_owned()), ["MISS", "HIT"]);
    assert_eq!(cached("must-revalidate").header("x-cache"), Some("MISS"));
    let lock_watch = Sent::get(&api.edge, "/v1/kv/lock?index=99999999");
    stays_blocked(&lock_watch);

    api.cluster.servers[0].kill();
    eventually("the answer ages", || api.http.get(path).ok().header("age").unwrap().parse::<u64>().unwrap() >= 2);
    let known_leader = || api.http.get("/v1/health/service/web?stale").header("x-consul-knownleader").map(String::from);
    eventually_eq("the known leader", known_leader, Some("false".to_owned()));
    assert_eq!(lock_watch.receive().status, 500);
    std::thread::scope(|scope| {
        scope.spawn(|| assert_refused(&cached("max-age=1"), 500, "No cluster leader"));
        scope.spawn(|| assert_refused(&cached("max-age=1, stale-if-error=1"), 500, "No cluster leader"));
        scope.spawn(|| assert_eq!(column(&cached("max-age=1, stale-if-error=600").json(), ""), NONE));
        scope.spawn(|| assert_refused(&api.http.get("/v1/health/service/web?max_stale=1s"), 500, "No cluster leader"));
        scope.spawn(|| assert_refused(&api.http.get("/v1/health/service/unseen?stale"), 500, "No cluster leader"));
        scope.spawn(|| assert_refused(&api.http.put("/v1/kv/k", "x"), 500, "may or may not have been applied"));
    });
}

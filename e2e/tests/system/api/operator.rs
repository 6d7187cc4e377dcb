//! The operator's routes.

use legation_e2e::{eventually_some, port};
use serde_json::json;

use super::{Api, assert_refused, column};

#[test]
fn the_servers_are_shown_alike_by_raft_and_autopilot() {
    let api = Api::start();
    let raft = api.get("/v1/operator/raft/configuration");
    assert_eq!(column(&raft["Servers"], "/Address"), [api.cluster.servers[0].at(port::LINK).to_string()]);
    let id = raft["Servers"][0]["ID"].as_str().unwrap();
    let health = eventually_some("a healthy cluster", || api.http.try_json("/v1/operator/autopilot/health"));
    assert_eq!((column(&health["Servers"], "/ID"), &health["FailureTolerance"]), (vec![id.to_owned()], &json!(0)));
    let state = api.get("/v1/operator/autopilot/state");
    assert_eq!((&state["Leader"], &state["Servers"][id]["Status"]), (&json!(id), &json!("leader")));
    assert_refused(&api.http.delete("/v1/operator/raft/peer"), 400, "?id");
}

#[test]
fn autopilot_is_configured_by_its_index_and_keeps_what_is_not_given() {
    let api = Api::start();
    let path = "/v1/operator/autopilot/configuration";
    let before = api.get(path);
    let set = |logs| api.put(&format!("{path}?cas={}", before["ModifyIndex"]), json!({"MaxTrailingLogs": logs}));
    assert_eq!([set(777), set(888)], [true, false]);
    let after = api.get(path);
    assert_eq!(
        (&after["MaxTrailingLogs"], &after["LastContactThreshold"]),
        (&json!(777), &before["LastContactThreshold"])
    );
}

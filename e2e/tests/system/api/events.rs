//! Events, from the dataplane that fires one to those that list it.

use std::time::Duration;

use legation_e2e::{Node, eventually_eq, throughout};
use serde_json::json;

use super::wire::Sent;
use super::{Api, NONE, assert_refused, column};

fn names(edge: &Node) -> Vec<String> {
    column(&edge.http().get("/v1/event/list").json(), "/Name")
}

#[test]
fn an_event_reaches_the_nodes_that_its_filters_match_and_none_that_joins_later() {
    let api = Api::start();
    let other = api.cluster.dataplane().start();
    other.http().put("/v1/agent/service/register", json!({"Name": "web", "Tags": ["blue"]})).ok();
    for event in ["first?node=e1$", "green?service=web&tag=green", "blue?service=w.b&tag=bl", "all"] {
        api.http.put(&format!("/v1/event/fire/{event}"), "").ok();
    }
    assert_eq!(names(&api.edge), ["first", "all"]);
    eventually_eq("the other's events", || names(&other), ["blue", "all"]);

    let late = api.cluster.dataplane().start();
    assert_eq!(names(&late), NONE);
    api.http.put("/v1/event/fire/since", "").ok();
    eventually_eq("the newcomer's events", || names(&late), ["since"]);
    api.cluster.servers[0].kill();
    assert_eq!(names(&api.edge), ["first", "all", "since"]);
}

#[test]
fn a_watcher_waits_while_its_index_is_that_of_the_last_event_with_its_name() {
    let api = Api::start();
    let list = "/v1/event/list?name=deploy";
    assert_eq!(api.http.get(list).index(), 1);
    let fired = api.http.send("PUT", "/v1/event/fire/deploy", b"\x00\xff").json();
    assert_eq!((&fired["Payload"], api.get(list)), (&json!("AP8="), json!([fired])));
    let id = u128::from_str_radix(&fired["ID"].as_str().unwrap().replace('-', ""), 16).unwrap();
    let index = (id >> 64) as u64 ^ id as u64;
    assert_eq!(api.http.get(&format!("{list}&index={}", u64::MAX)).index(), index);

    let blocked = Sent::get(&api.edge, &format!("{list}&index={index}"));
    api.http.put("/v1/event/fire/other", "").ok();
    throughout(Duration::from_millis(500), "the watcher waits", || blocked.is_unanswered());
    api.http.put("/v1/event/fire/deploy", "2").ok();
    assert_eq!(column(&blocked.receive().json(), "/Payload"), ["AP8=", "Mg=="]);
}

#[test]
fn a_bad_event_is_refused_and_reaches_no_one() {
    let api = Api::start();
    assert_refused(&api.http.put("/v1/event/fire/a?node=(", ""), 400, "the node filter is not a usable regular");
    assert_refused(&api.http.put("/v1/event/fire/a?tag=blue", ""), 400, "needs a service filter");
    assert_refused(&api.http.put("/v1/event/fire/a", "x".repeat(9217)), 413, "the payload is over 9216 bytes");
    api.http.put("/v1/event/fire/largest", "x".repeat(9216)).ok();
    assert_eq!(names(&api.edge), ["largest"]);
}

//! `/v1/timeline`.

use std::thread;

use legation_e2e::eventually_eq;

use super::*;
use crate::guards::token_with;

fn instance(name: &str, status: &str) -> Value {
    let check = json!({"CheckID": name, "Name": "ping", "ServiceID": name, "Status": status, "Output": "<b>é</b>"});
    json!({"Service": {"Service": name}, "Check": check})
}

fn defaults(name: &str) -> Value {
    json!({"Kind": "service-defaults", "Name": name, "Protocol": "http"})
}

/// Each entry, without its index and its time.
fn told(http: &Http, query: &str) -> Value {
    let mut entries = http.get(&format!("/v1/timeline?{query}")).json();
    for entry in entries.as_array_mut().unwrap().iter_mut().filter_map(Value::as_object_mut) {
        assert!(entry.remove("Index").unwrap().is_u64() && entry.remove("Time").unwrap().is_string());
    }
    entries
}

#[test]
fn the_timeline_tells_what_changed_newest_first() {
    let api = Api::start();
    api.register("far", instance("web", "passing"));
    api.register("far", instance("web", "critical"));
    api.register("other", instance("db", "passing"));
    api.put("/v1/config", defaults("web"));
    api.put("/v1/catalog/deregister", json!({"Node": "far", "ServiceID": "web"}));

    let web = json!([
        {"Kind": "service", "Node": "far", "ServiceName": "web", "ServiceID": "web", "From": "registered", "To": "absent"},
        {"Kind": "config", "ServiceName": "web", "EntryKind": "service-defaults", "Name": "web", "From": "absent",
            "To": "written"},
        {"Kind": "health", "Node": "far", "ServiceName": "web", "ServiceID": "web", "CheckID": "web", "From": "passing",
            "To": "critical", "Output": "<b>é</b>"},
        {"Kind": "service", "Node": "far", "ServiceName": "web", "ServiceID": "web", "From": "absent", "To": "registered"},
    ]);
    assert_eq!(told(&api.http, "service=WEB&node=&since=&until=&limit="), web);
    assert_eq!(told(&api.http, "service=web&node=far&limit=2"), json!([web[0], web[2]]));
    assert_eq!(
        told(&api.http, "node=other")[1],
        json!({"Kind": "node", "Node": "other", "From": "absent", "To": "registered"})
    );
    assert_eq!(told(&api.http, "service=none"), json!([]));

    let failed_at = &api.column("/v1/timeline?service=web", "/Time")[2];
    let at_that_time = api.column(&format!("/v1/timeline?since={failed_at}&until={failed_at}"), "/Time");
    assert!(!at_that_time.is_empty() && at_that_time.iter().all(|time| time == failed_at), "{at_that_time:?}");
    assert_eq!(told(&api.http, "service=web&since=2001-01-01T00:00:00+02:00"), web);
    for outside in ["until=2001-01-01T00:00:00Z", "since=9001-01-01T00:00:00Z"] {
        assert_eq!(told(&api.http, outside), json!([]));
    }
    for (query, cause) in [
        ("since=yesterday", "?since must be a time"),
        ("limit=-1", "?limit must be a whole number"),
        ("since=2002-01-01T00:00:00Z&until=2001-01-01T00:00:00Z", "?since is later than ?until"),
    ] {
        assert_refused(&api.http.get(&format!("/v1/timeline?{query}")), 400, cause);
    }

    let index = api.http.get("/v1/timeline?service=db").index();
    thread::scope(|scope| {
        let woken = scope.spawn(|| told(&api.http, &format!("service=db&index={index}")));
        api.register("other", instance("db", "warning"));
        assert_eq!(woken.join().unwrap()[0]["To"], "warning");
    });
}

#[test]
fn a_nodes_health_is_in_the_history_of_the_services_that_were_on_it_then() {
    let api = Api::start();
    let power = |node, status, output| {
        api.register(node, json!({"Check": {"Name": "power", "Status": status, "Output": output}}));
    };
    power("far", "warning", "before");
    api.register("far", instance("web", "passing"));
    power("far", "critical", "during");
    power("other", "critical", "elsewhere");
    let of_nodes = |query| {
        let entries = told(&api.http, query);
        Value::from_iter(entries.as_array().unwrap().iter().filter_map(|entry| entry.get("Output").cloned()))
    };
    assert_eq!(of_nodes("service=web"), json!(["during"]));
    api.put("/v1/catalog/deregister", json!({"Node": "far", "ServiceID": "web"}));
    power("far", "passing", "after");
    assert_eq!(
        ["service=web", "service=web&ns=*", "service=db"].map(of_nodes),
        [json!(["during"]), json!(["during"]), json!([])]
    );
}

#[test]
fn a_token_sees_the_history_of_what_it_may_read_in_the_namespace_that_it_asks_for() {
    let cluster = Cluster::secure(1);
    let edge = cluster.dataplane().start();
    let admin = edge.http().with_token(&cluster.admin_token());
    admin.put("/v1/namespace", json!({"Name": "team"})).ok();
    for (name, namespace) in [("web", "default"), ("db", "default"), ("queue", "team")] {
        let mut body = instance(name, "critical");
        (body["Node"], body["Address"]) = (json!("far"), json!("127.0.0.9"));
        admin.put(&format!("/v1/catalog/register?ns={namespace}"), body).ok();
        admin.put(&format!("/v1/config?ns={namespace}"), defaults(name)).ok();
    }
    let seen = |http: &Http, query: &str| {
        let entries = told(http, query);
        let of_services = entries.as_array().unwrap().iter().filter(|entry| entry["ServiceName"].is_string());
        Vec::from_iter(of_services.map(|entry| format!("{} {}", entry["ServiceName"], entry["Kind"]).replace('"', "")))
    };
    assert_eq!(seen(&admin, "ns=team"), ["queue config", "queue health", "queue service"]);
    assert_eq!(column(&told(&admin, "ns=team&node=far"), "/Kind"), ["health", "service", "node"]);
    assert_eq!([seen(&admin, "").len(), seen(&admin, "ns=*").len()], [6, 9]);

    let with = |rules| edge.http().with_token(&token_with(&admin, rules).0);
    let reader = with(r#"service "web" { policy = "read" } node "far" { policy = "read" }"#);
    assert_eq!(seen(&reader, "ns=*"), ["web config", "web health", "web service"]);
    assert_eq!(seen(&with(r#"service "web" { policy = "read" }"#), "ns=*"), ["web config"]);
    assert_eq!(told(&edge.http(), "ns=*"), json!([]));

    // A node's failure would tell where a service is.
    admin.put("/v1/catalog/register", json!({"Node": "far", "Address": "127.0.0.9", "Check": {"Name": "power"}})).ok();
    assert_eq!(told(&reader, "service=web")[0]["CheckID"], "power");
    assert_eq!(told(&reader, "service=db"), json!([]));
}

#[test]
fn the_timeline_outlives_its_leader() {
    let cluster = Cluster::start(3);
    let edge = cluster.dataplane().start();
    let http = edge.http();
    http.put("/v1/agent/service/register", json!({"Name": "web", "Check": {"TTL": "1h", "Status": "passing"}})).ok();
    let history = || http.try_json("/v1/timeline?service=web").unwrap_or_default();
    eventually_eq("the registration", || history()[0]["To"].take(), "registered");
    http.put("/v1/agent/check/fail/service:web?note=refused", "").ok();
    eventually_eq("the failure", || history()[0]["Output"].take(), "refused");
    let before = history();

    cluster.wait_for_leader(&edge).kill();
    http.put("/v1/agent/check/pass/service:web", "").ok();
    eventually_eq("the recovery", || history()[0]["To"].take(), "passing");
    // A dataplane that is new has no copy from the old leader.
    let newcomer = cluster.dataplane().start();
    let after = newcomer.http().get("/v1/timeline?service=web").json();
    assert_eq!(after.as_array().unwrap()[1..], before.as_array().unwrap()[..]);
}

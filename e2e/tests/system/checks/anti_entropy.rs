//! A live node's own state wins over the catalog.

use legation_e2e::eventually_eq;
use serde_json::{Value, json};

use super::Bench;

#[test]
fn a_catalog_edit_on_a_live_node_is_undone_and_the_caller_is_told() {
    let bench = Bench::start(r#"service { name = "web" port = 80 check { ttl = "1h" } }"#);
    let other = bench.cluster.dataplane().start();
    let contents = || {
        let (node, checks) =
            (other.http().get("/v1/catalog/node/node1").json(), other.http().get("/v1/health/node/node1"));
        let services = node["Services"].as_object().into_iter().flatten().map(|(id, it)| json!([id, it["Port"]]));
        let checks = checks.json();
        let checks = checks.as_array().unwrap().iter().map(|it| json!([it["CheckID"], it["Status"]]));
        Value::from_iter(services.chain(checks))
    };
    let own = json!([["web", 80], ["serfHealth", "passing"], ["service:web", "critical"]]);
    eventually_eq("the node", contents, own.clone());

    let forged = json!({"CheckID": "service:web", "Name": "forged", "ServiceID": "web", "Status": "passing"});
    for (verb, mut edit) in [
        ("register", json!({"SkipNodeUpdate": true, "Service": {"Service": "stray"}})),
        ("register", json!({"SkipNodeUpdate": true, "Service": {"Service": "web", "Port": 81}})),
        ("register", json!({"SkipNodeUpdate": true, "Check": forged})),
        ("deregister", json!({"CheckID": "service:web"})),
        ("deregister", json!({"ServiceID": "web"})),
        ("deregister", json!({})),
    ] {
        edit["Node"] = json!("node1");
        let reply = other.http().put(&format!("/v1/catalog/{verb}"), &edit).ok();
        assert!(reply.header("warning").is_some_and(|text| text.contains("anti-entropy will undo this")), "{edit}");
        eventually_eq(&format!("the node after {edit}"), contents, own.clone());
    }
}

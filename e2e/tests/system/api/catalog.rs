//! The catalog and its health.

use serde_json::{Value, json};

use super::{Api, NONE};

/// Three instances of `web`: one passing, one with a warning, and one on a node whose disk is failing.
fn populated() -> Api {
    let api = Api::start();
    for (node, rack, tags, status, of) in [
        ("C", "r2", json!(["v2"]), "critical", ""),
        ("a", "r1", json!(["v1", "Canary"]), "passing", "web"),
        ("b", "r1", json!(["v1"]), "warning", "web"),
    ] {
        let check = json!({"CheckID": format!("on-{node}"), "Status": status, "ServiceID": of});
        api.register(
            node,
            json!({"NodeMeta": {"rack": rack}, "Service": {"Service": "web", "Tags": tags}, "Check": check}),
        );
    }
    api
}

#[test]
fn instances_are_picked_by_tag_node_and_health() {
    let api = populated();
    let healthy = |query| api.column(&format!("/v1/health/service/web?{query}"), "/Node/Node");
    assert_eq!(healthy(""), ["a", "b", "C"]);
    assert_eq!(healthy("passing"), ["a"]);
    assert_eq!(healthy("tag=canary&tag=v1"), ["a"]);
    assert_eq!(healthy("node-meta=rack:r2"), ["C"]);
    assert_eq!(healthy("near=c"), ["C", "a", "b"]);
    assert_eq!(api.column("/v1/catalog/service/web?tag=v1&near=b", "/Node"), ["b", "a"]);
    assert_eq!(api.column("/v1/catalog/nodes?node-meta=rack:r1", "/Node"), ["a", "b"]);
    assert_eq!(api.get("/v1/catalog/services?node-meta=rack:r1"), json!({"web": ["Canary", "v1"]}));
    assert_eq!(api.get("/v1/catalog/services")["web"].as_array().unwrap().len(), 3);
}

#[test]
fn checks_are_listed_by_node_service_and_status() {
    let api = populated();
    let checks = |path| api.column(&format!("/v1/health/{path}"), "/CheckID");
    assert_eq!(checks("node/c"), ["on-C"]);
    assert_eq!(checks("checks/web"), ["on-a", "on-b"]);
    assert_eq!(checks("checks/web?node-meta=rack:r2"), NONE);
    assert_eq!(checks("state/any"), ["on-a", "on-b", "on-C", "serfHealth"]);
    assert_eq!(checks("state/critical"), ["on-C"]);
    assert_eq!(checks("state/any?node-meta=rack:r2"), ["on-C"]);
    assert_eq!(checks("state/warning?node-meta=rack:r1"), ["on-b"]);
}

#[test]
fn a_node_is_found_by_name_or_id_and_goes_with_all_that_is_on_it() {
    let api = Api::start();
    let id = "00000000-0000-4000-8000-000000000042";
    api.register(
        "db",
        json!({"ID": id, "Service": {"Service": "pg", "Meta": {}}, "Check": {"Name": "up", "ServiceID": "pg"}}),
    );
    api.register("db", json!({"SkipNodeUpdate": true, "Service": {"Service": "pool"}}));
    let node = api.get("/v1/catalog/node/DB");
    assert_eq!((&node["Services"]["pg"]["Meta"], &node["Services"]["pool"]["Meta"]), (&json!({}), &Value::Null));
    assert_eq!(api.get(&format!("/v1/catalog/node/{id}")), node);

    assert!(api.put("/v1/catalog/deregister", json!({"Node": "db", "ServiceID": "pool"})));
    assert_eq!(super::column(&api.get("/v1/catalog/node-services/db")["Services"], "/ID"), ["pg"]);
    assert!(api.put("/v1/catalog/deregister", json!({"Node": "db"})));
    assert_eq!((api.get("/v1/catalog/node/db"), api.get("/v1/health/checks/pg")), (Value::Null, json!([])));
    assert_eq!(api.get("/v1/catalog/node-services/db"), json!({"Node": null, "Services": null}));
}

#[test]
fn a_definition_for_an_external_monitor_is_kept_and_can_be_written_back() {
    let api = Api::start();
    for (kind, definition) in [
        ("http", json!({"HTTP": "http://db.test/", "DisableRedirects": true})),
        ("tcp", json!({"TCP": "db.test:1", "TCPUseTLS": true})),
        ("udp", json!({"UDP": "db.test:2"})),
        ("grpc", json!({"GRPC": "db.test:3/pg", "GRPCUseTLS": true})),
        ("h2ping", json!({"H2PING": "db.test:4", "H2PingUseTLS": true})),
        ("os_service", json!({"OSService": "pg.service"})),
    ] {
        api.register("db", json!({"Check": {"Name": "up", "Definition": definition}}));
        let shown = api.get("/v1/health/node/db")[0].take();
        assert_eq!((&shown["Type"], &shown["Definition"]), (&json!(kind), &definition));
        api.register("db", json!({"Check": shown}));
    }
}

#[test]
fn a_catalog_write_that_anti_entropy_will_undo_carries_a_warning() {
    let api = Api::start();
    let other = api.cluster.dataplane().start();
    legation_e2e::eventually("the other node", || !api.get("/v1/catalog/node/node2").is_null());
    for node in [&api.edge, &other] {
        let register = json!({"Node": node.name(), "SkipNodeUpdate": true, "Service": {"Service": "stray"}});
        for (path, body) in [("register", register), ("deregister", json!({"Node": node.name()}))] {
            let reply = api.http.put(&format!("/v1/catalog/{path}"), body).ok();
            assert!(reply.header("warning").unwrap().contains("anti-entropy will undo this"), "{reply:?}");
        }
    }
    let external = api.http.put("/v1/catalog/register", json!({"Node": "external", "Address": "127.0.0.9"})).ok();
    assert_eq!(external.header("warning"), None);
}

//! Prepared queries.

use legation_e2e::{Reply, eventually_eq};
use serde_json::{Value, json};

use super::{Api, NONE, assert_refused, column};

/// `web` on three nodes: passing and blue, warning and green, and critical.
fn with_web() -> Api {
    let api = Api::start();
    for (number, status, tag) in [(1, "passing", "blue"), (2, "warning", "green"), (3, "critical", "blue")] {
        let service = json!({"Service": "web", "Tags": [tag], "Address": format!("127.0.1.{number}"), "Port": 80});
        let check = json!({"CheckID": "load", "ServiceID": "web", "Status": status});
        api.register(&format!("n{number}"), json!({"Service": service, "Check": check}));
    }
    api
}

fn post(api: &Api, query: Value) -> Reply {
    api.http.send("POST", "/v1/query", query.to_string())
}

#[track_caller]
fn create(api: &Api, query: Value) -> String {
    post(api, query).json()["ID"].as_str().unwrap().into()
}

#[track_caller]
fn nodes(api: &Api, name: &str, params: &str) -> Vec<String> {
    let mut nodes = column(&api.get(&format!("/v1/query/{name}/execute?{params}"))["Nodes"], "/Node/Node");
    nodes.sort();
    nodes
}

#[test]
fn a_query_is_created_run_changed_and_deleted() {
    let api = with_web();
    let id = create(&api, json!({"Name": "main", "Service": {"Service": "web"}}));
    let path = format!("/v1/query/{id}");
    assert_eq!((api.column("/v1/query", "/ID"), api.column(&path, "/Name")), (vec![id.clone()], vec!["main".into()]));
    assert_eq!(nodes(&api, &id, ""), ["n1", "n2"]);
    assert_eq!(nodes(&api, "MAIN", "near=n2&limit=1"), ["n2"]);
    assert_eq!(nodes(&api, "main", "connect=true"), NONE);

    let service = json!({"Service": "web", "Tags": ["!green"], "IgnoreCheckIDs": ["load"]});
    api.http.put(&path, json!({"Name": "renamed", "Service": service})).ok();
    assert_eq!(nodes(&api, "renamed", ""), ["n1", "n3"]);
    assert_refused(&api.http.get("/v1/query/main/execute"), 404, "Query not found");

    api.http.delete(&path).ok();
    for reply in [api.http.get(&path), api.http.delete(&path), api.http.put(&path, json!({"Service": service}))] {
        assert_refused(&reply, 404, "Query not found");
    }
}

#[test]
fn a_template_is_filled_in_from_the_name_that_is_asked_for() {
    let api = with_web();
    let template = json!({"Type": "name_prefix_match", "Regexp": r"^geo-(\w+)(-(.+))?$", "RemoveEmptyTags": true});
    let service = json!({"Service": "${match(1)}", "Tags": ["${match(3)}"]});
    let id = create(&api, json!({"Name": "geo-", "Template": template, "Service": service}));
    assert_eq!(nodes(&api, "geo-web", ""), ["n1", "n2"]);
    assert_eq!(nodes(&api, "geo-web-green", ""), ["n2"]);
    assert_eq!(api.get("/v1/query/geo-db-main/explain")["Query"]["Service"]["Tags"], json!(["main"]));
    assert_refused(&api.http.get(&format!("/v1/query/{id}/execute")), 400, "not under its id");
}

#[test]
fn a_query_ends_with_its_session() {
    let api = Api::start();
    let session = api.http.put("/v1/session/create", "").json()["ID"].take();
    create(&api, json!({"Session": session, "Service": {"Service": "web"}}));
    let lasting = create(&api, json!({"Service": {"Service": "web"}}));
    assert!(api.put(&format!("/v1/session/destroy/{}", session.as_str().unwrap()), ""));
    assert_eq!(api.column("/v1/query", "/ID"), [lasting]);
}

#[test]
fn what_cannot_work_is_refused_or_warned_of_by_name() {
    let api = Api::start();
    let (web, catch_all) = (json!({"Service": "web"}), json!({"Type": "name_prefix_match"}));
    let failover = json!({"Service": "web", "Failover": {"Datacenters": ["dc2"]}});
    create(&api, json!({"Name": "main", "Service": failover}));
    create(&api, json!({"Template": catch_all, "Service": web}));
    for (query, status, cause) in [
        (json!({"Name": "Main", "Service": web}), 409, r#"the name "Main" is taken"#),
        (json!({"Template": catch_all, "Service": web}), 409, r#"the name "" is taken"#),
        (json!({"Name": "a"}), 400, "`service` is required"),
        (json!({"ID": "chosen", "Service": web}), 400, "is given its ID"),
        (json!({"Session": "none", "Service": web}), 400, r#"the session "none" does not exist"#),
        (json!({"Service": web, "DNS": {"TTL": "soon"}}), 400, "DNS.TTL"),
        (json!({"Service": {"Service": "web", "SamenessGroup": "all"}}), 400, "cannot follow a sameness group"),
        (json!({"Name": "a", "Template": catch_all, "Service": {"Service": "${nmae}"}}), 400, "${nmae} is not"),
    ] {
        assert_refused(&post(&api, query), status, cause);
    }
    assert_eq!(api.column("/v1/query", "/ID").len(), 2);
}

#[test]
fn a_query_that_has_run_keeps_running_with_the_servers_down() {
    let api = with_web();
    create(&api, json!({"Name": "main", "Service": {"Service": "web", "OnlyPassing": true}}));
    eventually_eq("the nodes", || nodes(&api, "main", "stale"), ["n1"]);
    api.cluster.servers[0].kill();
    assert_eq!(nodes(&api, "main", "cached"), ["n1"]);
}

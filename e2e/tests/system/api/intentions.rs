//! Intentions by id and by name, and the verdicts that follow from them.

use std::thread;

use legation_e2e::{Cluster, Http, eventually_eq};
use serde_json::{Value, json};

const ALL: &str = "/v1/connect/intentions";

fn create(http: &Http, source: &str, destination: &str, action: &str) -> legation_e2e::Reply {
    http.send("POST", ALL, json!({"SourceName": source, "DestinationName": destination, "Action": action}).to_string())
}

fn pairs(list: &Value) -> Vec<String> {
    let end = |it: &Value, end| format!("{}/{}", it[format!("{end}NS")], it[format!("{end}Name")]).replace('"', "");
    let pair = |it| format!("{} {} {}", end(it, "Source"), end(it, "Destination"), it["Precedence"]);
    list.as_array().unwrap().iter().map(|it| pair(it).replace("default/", "")).collect()
}

#[test]
fn the_routes_by_id_and_by_name_edit_the_destinations_entry() {
    let cluster = Cluster::start(1);
    let edge = cluster.dataplane().start();
    let (http, entry) = (edge.http(), "/v1/config/service-intentions/db");
    let id = create(&http, "web", "db", "allow").json()["ID"].as_str().unwrap().to_owned();
    let (by_id, by_name) = (format!("{ALL}/{id}"), format!("{ALL}/exact?source=WEB&destination=db"));
    assert_eq!(create(&http, "Web", "DB", "deny").status, 409);
    assert_eq!(http.get(&by_id).json(), http.get(&by_name).json());

    // What a client reads, it can write back, and the id survives.
    http.put(&by_name, json!({"Action": "deny", "Description": "why"})).ok();
    http.put("/v1/config", http.get(entry).json()).ok();
    http.put(&by_id, http.get(&by_id).json()).ok();
    let shown = http.get(&by_id).json();
    assert!(shown["Action"] == "deny" && shown["Description"] == "why" && shown["CreatedAt"].is_string(), "{shown}");
    let moved = http.put(&by_id, json!({"SourceName": "web", "DestinationName": "other", "Action": "deny"}));
    assert!(moved.status == 400 && moved.text().contains("destination cannot change"), "{}", moved.text());

    thread::scope(|scope| {
        (0..16).for_each(|number| {
            let http = &http;
            scope.spawn(move || create(http, &format!("job{number}"), "db", "allow").ok());
        })
    });
    assert_eq!(http.get(entry).json()["Sources"].as_array().unwrap().len(), 17);
    assert_eq!(pairs(&http.get(&format!("{ALL}?filter=Action==deny")).json()), ["WEB db 9"]);

    (0..16).for_each(|number| drop(http.delete(&format!("{ALL}/exact?source=job{number}&destination=db")).ok()));
    http.delete(&by_id).ok();
    let statuses = [http.get(entry), http.get(&by_id), http.delete(&by_id), http.delete(&by_name)].map(|it| it.status);
    assert_eq!(statuses, [404, 404, 404, 200]);
}

#[test]
fn of_several_writes_with_one_cas_only_one_is_made() {
    let cluster = Cluster::start(1);
    let edge = cluster.dataplane().start();
    let (http, exact) = (edge.http(), format!("{ALL}/exact?source=web&destination=db"));
    let winners = |cas: u64| {
        let write = |n: u8| {
            http.put(&format!("{exact}&cas={cas}"), json!({"Action": "allow", "Description": format!("{cas} {n}")}))
        };
        let replies = thread::scope(|scope| [0, 1, 2, 3].map(|n| scope.spawn(move || write(n))).map(|it| it.join()));
        Vec::from_iter(
            (0..).zip(replies).filter_map(|(n, reply)| (reply.unwrap().json() == true).then(|| format!("{cas} {n}"))),
        )
    };
    let version = || http.get(&exact).json()["ModifyIndex"].as_u64().unwrap();
    create(&http, "other", "db", "deny").ok();
    assert_eq!(winners(0), [http.get(&exact).json()["Description"].as_str().unwrap()]);
    let first = version();
    assert_eq!(winners(first), [http.get(&exact).json()["Description"].as_str().unwrap()]);

    let deleted = [0, first, version()].map(|cas| http.delete(&format!("{exact}&cas={cas}")).json());
    assert_eq!(deleted, [false, false, true]);
    assert_eq!(pairs(&http.get(ALL).json()), ["other db 9"]);
    assert_eq!(http.delete(&format!("{exact}&cas=")).status, 400);
}

#[test]
fn wildcards_rank_by_their_breadth_and_a_native_service_gets_verdicts_without_the_servers() {
    let cluster = Cluster::start(1);
    let edge = cluster.dataplane().start();
    let http = edge.http();
    http.put("/v1/namespace", json!({"Name": "team"})).ok();
    for (source, destination, action) in
        [("*/*", "*/*", "deny"), ("team/*", "db", "allow"), ("team/cron", "db", "deny"), ("web", "*", "allow")]
    {
        http.put(&format!("{ALL}/exact?source={source}&destination={destination}"), json!({"Action": action})).ok();
    }
    let matched = |by, name: &str| pairs(&http.get(&format!("{ALL}/match?by={by}&name={name}")).json()[name]);
    assert_eq!(matched("destination", "db"), ["team/cron db 9", "team/* db 8", "web * 6", "*/* */* 1"]);
    assert_eq!(matched("source", "team/api"), ["team/* db 8", "*/* */* 1"]);
    let everywhere = http.get("/v1/config/service-intentions/*?ns=*").json();
    assert_eq!((&everywhere["Name"], &everywhere["Namespace"]), (&json!("*"), &json!("*")));
    http.put("/v1/config", everywhere).ok();
    assert_eq!(pairs(&http.get(&format!("{ALL}?ns=team")).json()), ["*/* */* 1"]);

    let check = |source| http.get(&format!("{ALL}/check?source={source}&destination=db")).json()["Allowed"] == true;
    assert_eq!(["team/api", "team/cron", "web", "cron"].map(check), [true, false, true, false]);

    let authorize = |namespace: &str, name: &str| {
        let uri = format!("spiffe://a.consul/ns/{namespace}/dc/dc1/svc/{name}");
        let body = json!({"Target": "db", "ClientCertURI": uri, "ClientCertSerial": "04:00"});
        http.send("POST", "/v1/agent/connect/authorize", body.to_string())
    };
    let denied = json!({"Authorized": false, "Reason": "the intention team/cron => db (precedence 9)"});
    eventually_eq("the verdict", || authorize("team", "cron").json(), denied.clone());
    assert_eq!(authorize("team", "*").status, 400);
    cluster.kill_servers();
    assert_eq!(authorize("team", "cron").json(), denied);
    assert_eq!(authorize("team", "api").json()["Authorized"], true);
}

#[test]
fn an_entrys_jwt_does_not_go_quietly_with_its_last_intention() {
    let cluster = Cluster::start(1);
    let edge = cluster.dataplane().start();
    let (http, sources) = (edge.http(), json!([{"Name": "web", "Action": "allow"}]));
    for entry in [
        json!({"Kind": "service-defaults", "Name": "api", "Protocol": "http"}),
        json!({"Kind": "jwt-provider", "Name": "okta", "JSONWebKeySet": {"Local": {"Filename": "keys"}}}),
        json!({"Kind": "service-intentions", "Name": "api", "JWT": {"Providers": [{"Name": "okta"}]}, "Sources": sources}),
    ] {
        http.put("/v1/config", entry).ok();
    }
    assert_eq!(http.get(&format!("{ALL}/check?source=web&destination=api")).json()["Allowed"], false);
    super::assert_refused(&http.delete(&format!("{ALL}/exact?source=web&destination=api")), 400, "asks for a JWT");
    super::assert_refused(&http.delete("/v1/config/jwt-provider/okta"), 400, "need the jwt-provider");
}

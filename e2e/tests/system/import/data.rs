//! Keys, the mesh's configuration, external services and queries.

use std::collections::BTreeSet;

use legation_e2e::{Cluster, Http, Launch, Node, binary, eventually, port};
use serde_json::{Value, json};

use super::Move;

const ODD_KEYS: [&str; 5] = ["dir/", "sp%20ace", "%C3%A9", "why%3F%23", "a%252Fb"];

fn put_keys(consul: &Http, count: usize) {
    for batch in Vec::from_iter(0..count).chunks(64) {
        let set = |n| json!({"KV": {"Verb": "set", "Key": format!("many/{n}"), "Value": "dg==", "Flags": n}});
        consul.put("/v1/txn", Value::from_iter(batch.iter().map(set))).ok();
    }
}

/// Fills Consul, and gives the ids of an intention and a query.
fn fill(consul: &Http) -> [String; 2] {
    put_keys(consul, 600);
    ODD_KEYS.iter().for_each(|key| _ = consul.put(&format!("/v1/kv/{key}"), "").ok());
    consul.send("PUT", &format!("/v1/kv/large?flags={}", u64::MAX), vec![0xff; 512 * 1024]).ok();
    for entry in [
        json!({"Kind": "proxy-defaults", "Name": "global", "Config": {"protocol": "http", "off": false}}),
        json!({"Kind": "service-defaults", "Name": "db", "Protocol": "tcp"}),
        json!({
            "Kind": "service-resolver", "Name": "api", "ConnectTimeout": "3s", "DefaultSubset": "v1",
            "Subsets": {"v1": {"Filter": "Service.Meta.v == 1"}, "v2": {"Filter": "Service.Meta.v == 2"}},
        }),
        // It sorts before the entry that it needs.
        json!({"Kind": "service-resolver", "Name": "alias", "Redirect": {"Service": "api", "ServiceSubset": "v2"}}),
        json!({"Kind": "service-splitter", "Name": "api", "Splits": [{"Weight": 90}, {"Weight": 10, "ServiceSubset": "v2"}]}),
        json!({
            "Kind": "service-router", "Name": "api",
            "Routes": [{"Match": {"HTTP": {"PathPrefix": "/new"}}, "Destination": {"Service": "alias", "RequestTimeout": "2s"}}],
        }),
    ] {
        consul.put("/v1/config", entry).ok();
    }
    let create =
        |route, body: Value| consul.send("POST", route, body.to_string()).json()["ID"].as_str().unwrap().into();
    let intend = |source, destination, action| {
        let intention =
            json!({"SourceName": source, "DestinationName": destination, "Action": action, "Meta": {"by": "ops"}});
        create("/v1/connect/intentions", intention)
    };
    let [intention, ..]: [String; 4] = [
        intend("web", "api", "allow"),
        intend("*", "api", "deny"),
        intend("ops", "*", "allow"),
        intend("*", "*", "deny"),
    ];

    let probe = json!({"HTTP": "http://billing.invalid/health", "Interval": "30s"});
    let registration = json!({
        "Node": "billing", "Address": "10.1.2.3", "NodeMeta": {"external-node": "true"},
        "Service": {"ID": "billing-1", "Service": "billing", "Port": 443, "Tags": ["eu"], "Meta": {"team": "red"}},
        "Checks": [
            {"CheckID": "up", "Name": "Up", "Status": "passing"},
            {"CheckID": "http", "Name": "HTTP", "Status": "warning", "Output": "slow", "ServiceID": "billing-1", "Definition": probe},
        ],
    });
    consul.put("/v1/catalog/register", registration).ok();
    let proxy =
        json!({"DestinationServiceName": "billing", "Upstreams": [{"DestinationName": "db", "LocalBindPort": 1}]});
    let proxy = json!({"Service": "billing-proxy", "Kind": "connect-proxy", "Port": 21000, "Proxy": proxy});
    consul
        .put(
            "/v1/catalog/register",
            json!({"Node": "billing", "Address": "10.1.2.3", "SkipNodeUpdate": true, "Service": proxy}),
        )
        .ok();
    consul.put("/v1/agent/service/register", json!({"Name": "guest"})).ok();
    create(
        "/v1/query",
        json!({"Name": "geo-", "Template": {"Type": "name_prefix_match"}, "Service": {"Service": "${name.suffix}"}}),
    );
    [
        intention,
        create(
            "/v1/query",
            json!({"Name": "pay", "Service": {"Service": "billing", "Tags": ["eu"]}, "DNS": {"TTL": "5s"}}),
        ),
    ]
}

fn keys(http: &Http) -> Vec<[Value; 3]> {
    let all: Vec<Value> = serde_json::from_value(http.get("/v1/kv/?recurse").json()).unwrap();
    all.iter().map(|entry| ["Key", "Flags", "Value"].map(|key| entry[key].clone())).collect()
}

/// The methods of the requests that Consul has logged, in order.
fn methods(agent: &Node) -> Vec<String> {
    let log = agent.output();
    log.split("Request finished: method=").skip(1).filter_map(|rest| rest.split(' ').next()).map(Into::into).collect()
}

#[test]
#[ignore = "needs Consul: e2e/run --all"]
fn clients_get_the_same_answers_and_consul_is_left_as_it_was() {
    let moving = Move::without_acls();
    let Move { consul, legation, .. } = &moving;
    let [intention, query] = fill(consul);
    let before = methods(&moving.agent).len();
    let all =
        ["606 key", "6 config entry", "2 intentions", "1 external node", "2 external service", "2 prepared query"];

    let rehearsed = moving.import("--dry-run");
    assert_eq!(rehearsed.written(), all, "{rehearsed:?}");
    for list in ["kv/?keys", "config/service-resolver", "connect/intentions", "catalog/service/billing", "query"] {
        assert_eq!(legation.get(&format!("/v1/{list}")).json(), json!([]), "{list}");
    }

    let done = moving.import("");
    assert_eq!(done.written(), all, "{done:?}");
    done.lists("NotCarried", &[]);
    done.lists("LeftBehind", &["node old: a dataplane takes its place, and has to register guest"]);
    done.lists(
        "Warnings",
        &[r#"config entry proxy-defaults/global: ignoring the config key "off""#, "cluster external-checks"],
    );
    assert_eq!(keys(legation), keys(consul));
    let alike = |path: &str, pointers: &[&str]| {
        let [ours, theirs] = [legation, consul].map(|http| http.get(&format!("/v1/{path}")).json());
        for pointer in pointers {
            assert_eq!(ours.pointer(pointer), Some(theirs.pointer(pointer).expect(pointer)), "{path} {pointer}");
        }
    };
    alike("config/proxy-defaults/global", &["/Config"]);
    alike("config/service-resolver/api", &["/Subsets", "/ConnectTimeout", "/DefaultSubset"]);
    alike("config/service-router/api", &["/Routes"]);
    alike(&format!("connect/intentions/{intention}"), &["/ID", "/SourceName", "/DestinationName", "/Action", "/Meta"]);
    for (source, destination) in [("web", "api"), ("ops", "api"), ("ops", "db"), ("web", "db")] {
        alike(&format!("connect/intentions/check?source={source}&destination={destination}"), &["/Allowed"]);
    }
    let instance = ["/0/Node/Address", "/0/Node/Meta", "/0/Service/Port", "/0/Service/Meta", "/0/Service/Tags"];
    alike("health/service/billing", &instance);
    alike("health/checks/billing", &["/0/Status", "/0/Output", "/0/Definition/HTTP", "/0/Definition/Interval"]);
    for name in [&query, "pay", "geo-billing"] {
        alike(&format!("query/{name}/execute"), &["/Nodes/0/Service/ID", "/DNS"]);
    }

    let again = moving.import("");
    assert_eq!(again.written(), [""; 0], "{again:?}");
    assert_eq!(BTreeSet::from_iter(methods(&moving.agent).split_off(before)), ["GET".into()].into());
}

#[test]
#[ignore = "needs Consul: e2e/run --all"]
fn another_run_brings_what_has_changed_and_deletes_nothing() {
    let moving = Move::without_acls();
    let Move { consul, legation, .. } = &moving;
    let protocol = |name| json!({"Kind": "service-defaults", "Name": "db", "Protocol": name});
    for key in ["changed", "deleted", "locked", "same"] {
        consul.put(&format!("/v1/kv/{key}"), "first").ok();
    }
    consul.put("/v1/config", protocol("tcp")).ok();
    assert_eq!(moving.import("--only KV").written(), ["4 key"]);
    assert_eq!(moving.import("").written(), ["1 config entry"]);
    let untouched = legation.get("/v1/kv/same").json();

    let session = |http: &Http| http.put("/v1/session/create", "{}").json()["ID"].as_str().unwrap().to_owned();
    eventually("the dataplane's node", || legation.get("/v1/health/node/node1").text().contains("passing"));
    legation.put(&format!("/v1/kv/locked?acquire={}", session(legation)), "ours").ok();
    consul.put(&format!("/v1/kv/changed?acquire={}", session(consul)), "second").ok();
    consul.delete("/v1/kv/deleted").ok();
    consul.put("/v1/config", protocol("grpc")).ok();

    let outcome = moving.import("");
    let (changed, deleted) = (json!([{"Name": "changed"}]), json!([{"Name": "deleted"}]));
    let expected = json!({"Kind": "key", "New": 0, "Overwritten": changed, "Same": 1, "OnlyInLegation": deleted});
    assert_eq!(outcome.tally("key"), &expected);
    outcome.lists("NotCarried", &["key locked: a session holds it in Legation"]);
    outcome.lists("LeftBehind", &["lock changed", "node old"]);
    let value = |key| legation.get(&format!("/v1/kv/{key}?raw")).text();
    assert_eq!(["changed", "deleted", "locked"].map(value), ["second", "first", "ours"]);
    assert_eq!(legation.get("/v1/kv/same").json(), untouched);
    assert_eq!(legation.get("/v1/config/service-defaults/db").json()["Protocol"], "grpc");

    let text = moving.command("").run().output;
    assert!(text.ends_with("\nNot carried:\n  key locked: a session holds it in Legation\n"), "{text}");
}

#[test]
#[ignore = "needs Consul: e2e/run --all"]
fn a_terminal_shows_progress_and_a_pipe_does_not() {
    let moving = Move::without_acls();
    put_keys(&moving.consul, 300);
    assert_eq!(moving.command("--dry-run").run().log, "");

    let [from, to] = [&moving.agent, &moving.edge].map(|node| node.at(port::HTTP));
    let line = format!("'{}' import --from {from} --http-addr {to}", binary("dataplane").display());
    let terminal =
        Launch::new(&moving.cluster.site, "terminal", "script").args(["-qec", &line, "/dev/null"]).run().ok();
    for drawn in
        ["[                        ] 0/300 copying keys\r", "[########################] 300/300 copying keys\r"]
    {
        assert!(terminal.contains(drawn), "{terminal:?}");
    }
}

#[test]
#[ignore = "needs Consul: e2e/run --all"]
fn a_rate_limit_and_an_odd_node_do_not_stop_it_and_a_check_that_consul_has_lost_is_listed() {
    let moving = Move::start(Cluster::start_with(1, |server| server.flag("--node-write-rate", "3")), Value::Null);
    for node in (0..20).map(|n| format!("node-{n}")).chain(["a//b".into()]) {
        let registration = json!({"Node": node, "Address": "10.1.2.3", "Check": {"Name": "up"}});
        moving.consul.put("/v1/catalog/register", registration).ok();
    }
    let outcome = moving.import("--only external");
    assert_eq!(outcome.written(), ["20 external node"]);
    outcome.lists("NotCarried", &["external node a//b: Consul lists it, but does not give it"]);

    moving.consul.put("/v1/catalog/deregister", json!({"Node": "node-7", "CheckID": "up"})).ok();
    let again = moving.import("--only external");
    assert_eq!(again.written(), [""; 0]);
    assert_eq!(again.tally("external check")["OnlyInLegation"], json!([{"Name": "node-7/up"}]));
}

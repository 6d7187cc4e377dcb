//! Config entries and prepared queries steer calls, all the way from the API to the callee.

mod canary;

use legation_e2e::{Cluster, Service, Workload, answerers, eventually_eq};
use serde_json::{Value, json};

use crate::outage::wait_until_saved;

/// Starts a service with a changed definition.
fn start(cluster: &Cluster, service: Service, change: impl FnOnce(&mut Value)) -> Workload {
    let launch = service.launch(cluster);
    let mut definition = service.definition(launch.ip());
    change(&mut definition);
    std::fs::write(launch.value("--config-file").unwrap(), json!({"service": definition}).to_string()).unwrap();
    let workload = service.spawn(launch);
    workload.dataplane.wait_ready();
    workload
}

/// `api-N`, of the version `vN`, in the zone `zN`.
fn api(cluster: &Cluster, number: u8) -> Workload {
    start(cluster, Service::new(&format!("api-{number}")), |api| {
        api["meta"] = json!({"version": format!("v{number}")});
        api["locality"] = json!({"region": "west", "zone": format!("z{number}")});
    })
}

#[test]
fn resolvers_and_prepared_queries_pick_instances_and_outlast_the_servers() {
    let cluster = Cluster::start(1);
    let [api1, api2] = [1, 2].map(|number| api(&cluster, number));
    let web = start(&cluster, Service::new("web-1").calling("api").calling("front").calling("api-v2"), |web| {
        web["locality"] = json!({"region": "west", "zone": "z2"});
        let upstreams = &mut web["connect"]["sidecar_service"]["proxy"]["upstreams"];
        upstreams[1]["config"] = json!({"limits": {"max_connections": 100}});
        upstreams[2]["destination_type"] = "prepared_query".into();
    });
    let http = web.dataplane.http();
    let write = |kind: &str, name: &str, mut entry: Value| {
        (entry["Kind"], entry["Name"]) = (kind.into(), name.into());
        http.put("/v1/config", entry).ok();
    };
    let resolve = |fields| write("service-resolver", "api", fields);
    let expect = |what, upstream, ids: &[&str]| eventually_eq(what, || answerers(web.upstream(upstream)), ids);
    let check = json!({"Name": "disk", "ServiceID": "api-1", "TTL": "1h", "Status": "passing"});
    api1.dataplane.http().put("/v1/agent/check/register", check).ok();
    expect("with no entries", "api", &["api-1", "api-2"]);

    resolve(json!({"PrioritizeByLocality": {"Mode": "failover"}}));
    expect("the caller's own zone", "api", &["api-2"]);
    api2.app.set_healthy(false);
    expect("the rest of its region", "api", &["api-1"]);
    api2.app.set_healthy(true);

    let v1 = json!({"Filter": "Service.Meta.version == v1", "OnlyPassing": true});
    let subsets = json!({"v1": v1, "v2": {"Filter": "Node.Node == \"api-2\""}, "odd": {"Filter": "Colour == red"}});
    resolve(json!({"Subsets": subsets, "DefaultSubset": "odd"}));
    web.dataplane.wait_for_log(r#"the upstream "api" cannot reach the subset "odd" of "api": its filter is not valid"#);
    expect("a filter that cannot apply", "api", &["nobody"]);

    let targets = json!([{"Datacenter": "dc2"}, {"ServiceSubset": "v2"}]);
    resolve(json!({"Subsets": subsets, "DefaultSubset": "v1", "Failover": {"v1": {"Targets": targets}}}));
    expect("the default subset", "api", &["api-1"]);
    web.dataplane.wait_for_log(r#"No path to datacenter "dc2": it is not federated with this one"#);
    api1.dataplane.http().put("/v1/agent/check/warn/disk", "").ok();
    expect("a warning, where only passing will do", "api", &["api-2"]);
    api1.dataplane.http().put("/v1/agent/check/pass/disk", "").ok();
    expect("passing again", "api", &["api-1"]);

    write("proxy-defaults", "global", json!({"Config": {"protocol": "http"}}));
    write("service-router", "front", json!({"Routes": [{"Destination": {"Service": "api", "ServiceSubset": "v2"}}]}));
    web.dataplane.wait_for_log(r#"the upstream "api-v2" cannot reach "api-v2": Query not found"#);
    let service = json!({"Service": "api", "ServiceMeta": {"version": "${name.suffix}"}});
    let query = json!({"Name": "api-", "Template": {"Type": "name_prefix_match"}, "Service": service});
    http.send("POST", "/v1/query", query.to_string()).ok();
    let shown = http.get("/v1/agent/service/web-1-sidecar-proxy").json();
    assert_eq!(shown["Proxy"]["Upstreams"][2]["DestinationType"], "prepared_query");
    let expect_all = || {
        expect("a subset", "api", &["api-1"]);
        expect("a route to another service", "front", &["api-2"]);
        expect("a prepared query", "api-v2", &["api-2"]);
        web.envoy().assert_accepted_everything();
    };
    expect_all();

    wait_until_saved(&web.dataplane);
    cluster.kill_servers();
    web.dataplane.restart();
    web.dataplane.wait_ready();
    expect_all();
}

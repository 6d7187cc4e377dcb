//! A dataplane's own services and checks.

use legation_e2e::{eventually_eq, port};
use serde_json::json;

use super::{Api, NONE, assert_refused};

#[test]
fn a_dataplane_describes_itself_and_its_cluster() {
    let api = Api::start();
    let described = api.get("/v1/agent/self");
    assert_eq!(described["Config"]["Datacenter"], "dc1");
    let release = env!("CARGO_PKG_VERSION");
    assert_eq!(described["Config"]["Version"], format!("1.21.0+legation.{release}"));
    assert_eq!(described["Stats"]["build"]["version"], release);
    assert_eq!(described["Config"]["NodeID"], api.get("/v1/catalog/node/node1")["Node"]["ID"]);
    assert_eq!(described["Member"]["Addr"], api.edge.ip().to_string());
    let server = api.cluster.servers[0].at(port::LINK).to_string();
    assert_eq!((api.get("/v1/status/leader"), api.get("/v1/status/peers")), (json!(server), json!([server])));
    assert_eq!(described["Stats"]["consul"]["leader_addr"], server);
    assert_eq!(described["xDS"]["Ports"], json!({"Plaintext": port::XDS, "TLS": -1}));
    assert_eq!(described["DebugConfig"]["GRPCAddrs"], json!([format!("tcp://{}", api.edge.at(port::XDS))]));
    assert_eq!(api.http.get("/ready").ok().text(), "ready\n");

    api.cluster.servers[0].kill();
    eventually_eq("the leader", || api.get("/v1/status/leader"), "");
    assert!(api.http.get("/ready").ok().text().starts_with("ready, but out of touch"));
}

#[test]
fn a_services_health_follows_its_checks_and_maintenance() {
    let api = Api::start();
    api.http.put("/v1/agent/service/register", json!({"ID": "web-1", "Name": "web", "Check": {"TTL": "1h"}})).ok();
    for (change, status, word) in [
        ("check/pass/service:web-1", 200, "passing"),
        ("maintenance?enable=true", 503, "maintenance"),
        ("maintenance?enable=false", 200, "passing"),
        ("check/fail/service:web-1", 503, "critical"),
        ("service/maintenance/web-1?enable=true", 503, "maintenance"),
        ("service/maintenance/web-1?enable=false", 503, "critical"),
        ("check/warn/service:web-1?note=running+hot", 429, "warning"),
    ] {
        api.http.put(&format!("/v1/agent/{change}"), "").ok();
        for path in ["id/web-1", "name/web"] {
            let reply = api.http.get(&format!("/v1/agent/health/service/{path}?format=text"));
            assert_eq!((reply.status, reply.text().as_str()), (status, word), "after {change}");
        }
    }
    assert_eq!(api.get("/v1/agent/checks")["service:web-1"]["Output"], "running hot");
    api.http.put("/v1/agent/check/update/service:web-1", json!({"Status": "passing", "Output": "cooled"})).ok();
    eventually_eq("the catalog", || api.column("/v1/health/checks/web", "/Output"), ["cooled"]);
    assert_refused(&api.http.put("/v1/agent/check/pass/web-1", ""), 404, r#"no check with the id "web-1""#);
}

#[test]
fn a_service_whose_id_has_a_slash_can_be_deregistered() {
    let api = Api::start();
    for spelling in ["a/b", "a%2Fb"] {
        api.http.put("/v1/agent/service/register", json!({"ID": "a/b", "Name": "web"})).ok();
        eventually_eq("the catalog", || api.column("/v1/catalog/service/web", "/ServiceID"), ["a/b"]);
        let removed = api.http.put(&format!("/v1/agent/service/deregister/{spelling}"), "").ok();
        assert_eq!((removed.header("warning"), api.get("/v1/agent/services")), (None, json!({})));
        eventually_eq("the catalog", || api.column("/v1/catalog/service/web", "/ServiceID"), NONE);
    }
    let again = api.http.put("/v1/agent/service/deregister/a/b", "").ok();
    assert!(again.header("warning").unwrap().contains("no service with the id 'a/b'"));
}

#[test]
fn a_change_is_in_the_catalog_once_it_is_answered() {
    let api = Api::start();
    let statuses = || api.column("/v1/health/checks/web", "/Status");
    for _ in 0..5 {
        api.http.put("/v1/agent/service/register", json!({"Name": "web", "Check": {"TTL": "1h"}})).ok();
        assert_eq!(statuses(), ["critical"]);
        api.http.put("/v1/agent/check/pass/service:web", "").ok();
        assert_eq!(statuses(), ["passing"]);
        api.http.put("/v1/agent/service/maintenance/web?enable=true", "").ok();
        assert_eq!(statuses(), ["critical", "passing"]);
        api.http.put("/v1/agent/service/deregister/web", "").ok();
        assert_eq!(statuses(), [""; 0]);
    }
}

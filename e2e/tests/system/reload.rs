//! SIGHUP and `PUT /v1/agent/reload`.

use legation_e2e::{Cluster, Node, Signal, Site, eventually_eq};
use serde_json::json;

const WEB: &str = r#"service { name = "web", port = 80, check { ttl = "1h" } }"#;

fn start(cluster: &Cluster, text: &str) -> Node {
    cluster.dataplane().flag("--config-file", cluster.site.write("node.hcl", text)).start()
}

fn services(edge: &Node) -> Vec<String> {
    let node = edge.http().get(&format!("/v1/catalog/node/{}", edge.name())).json();
    node["Services"].as_object().unwrap().keys().cloned().collect()
}

#[test]
fn a_reload_takes_new_files_and_keeps_registrations_and_health() {
    let cluster = Cluster::start(1);
    let edge = start(&cluster, &format!("{WEB} service {{ name = \"old\" }}"));
    edge.http().put("/v1/agent/service/register", json!({"Name": "api"})).ok();
    edge.http().put("/v1/agent/check/pass/service:web?note=fine", "").ok();

    cluster.site.write("node.hcl", format!("{WEB} service {{ name = \"new\" }} alt_domain = \"corp\""));
    edge.signal(Signal::HUP);
    eventually_eq("the services", || services(&edge), ["api", "new", "web"]);
    let check = &edge.http().get("/v1/agent/checks").json()["service:web"];
    assert_eq!((&check["Status"], &check["Output"]), (&json!("passing"), &json!("fine")));
    eventually_eq("the new domain", || edge.dns().a("web.service.corp"), [edge.ip().to_string()]);

    edge.restart();
    edge.wait_ready();
    let own = edge.http().get("/v1/agent/services").json();
    assert_eq!(Vec::from_iter(own.as_object().unwrap().keys()), ["api", "new", "web"]);
}

#[test]
fn a_bad_reload_changes_nothing_and_says_why() {
    let cluster = Cluster::start(1);
    let edge = start(&cluster, WEB);
    cluster.site.write("node.hcl", "domain = \"corp\"\nservice { name = \"new\", prot = 1 }");
    let reply = edge.http().put("/v1/agent/reload", "");
    let cause = "node.hcl:2: service.prot: unknown key; did you mean `port`?";
    assert!(reply.status == 400 && reply.text().contains(cause), "{reply:?}");
    edge.wait_for_log(cause);
    assert_eq!(services(&edge), ["web"]);
    eventually_eq("the old domain", || edge.dns().a("node1.node.consul"), [edge.ip().to_string()]);
}

#[test]
fn a_change_that_takes_a_restart_is_named() {
    let cluster = Cluster::start(1);
    let edge = start(&cluster, "ports { sidecar_min_port = 21000 } enable_debug = true");
    assert_eq!(edge.http().put("/v1/agent/reload", "").ok().header("warning"), None);
    cluster.site.write("node.hcl", format!("ports {{ sidecar_min_port = 21001 }} enable_debug = false {WEB}"));
    let reply = edge.http().put("/v1/agent/reload", "").ok();
    assert!(reply.header("warning").unwrap().contains("ports.sidecar_min_port has changed, which takes a restart"));
    assert_eq!(edge.log().matches("takes a restart").count(), 1);
}

#[test]
fn both_binaries_take_a_new_log_level() {
    let site = Site::claim();
    let path = site.write("log.hcl", "log_level = \"error\"");
    let cluster = Cluster::start_with(1, |server| server.flag("--config-file", &path));
    let edge = cluster.dataplane().flag("--config-file", &path).start();
    site.write("log.hcl", "log_level = \"info\"");
    for node in [&cluster.servers[0], &edge] {
        assert_eq!(node.log(), "");
        node.signal(Signal::HUP);
        node.wait_for_log("reloaded the configuration");
    }
}

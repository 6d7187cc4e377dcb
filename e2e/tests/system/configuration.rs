//! Consul's agent files, and `validate`.

use std::fs;

use legation_e2e::{Cluster, Exit, Launch, Site, binary, eventually_eq};
use serde_json::json;

fn validate(site: &Site, program: &str, arguments: &str) -> Exit {
    Launch::new(site, program, binary(program)).args(["validate"]).args(arguments.split(' ')).run()
}

fn meshed(name: &str, datacenter: &str) -> String {
    let upstream = json!({"destination_name": "db", "local_bind_port": 9191, "datacenter": datacenter});
    let sidecar = json!({"proxy": {"upstreams": [upstream]}});
    json!({"service": {"name": name, "port": 80, "connect": {"sidecar_service": sidecar}}}).to_string()
}

#[test]
fn a_consul_client_agents_file_needs_only_a_join_token() {
    let cluster = Cluster::start(1);
    let launch = Launch::new(&cluster.site, "edge", binary("dataplane"));
    let (ip, server) = (launch.ip(), cluster.servers[0].ip());
    let file = format!(
        r#"
        datacenter = "dc1"
        node_name = "edge"
        data_dir = "edge"
        pid_file = "edge.pid"
        server = false
        bind_addr = "{ip}"
        client_addr = "{ip}"
        retry_join = ["{server}"]
        encrypt = "c2VjcmV0IGdvc3NpcCBrZXk="
        node_meta {{ city = "Zürich" }}
        ui_config {{ enabled = true }}
        performance {{ raft_multiplier = 1 }}
        connect {{ enabled = true }}
        ports {{ grpc = 8502, serf_lan = 8301 }}
        dns_config {{ node_ttl = "7s" }}
        "#
    );
    let file = cluster.site.write("consul.hcl", format!("\u{feff}{}", file.replace('\n', "\r\n")));
    let edge = launch.args(["run", "--join-token-file", "secrets/join.token"]).flag("--config-file", file).start();

    let node = &edge.http().get("/v1/catalog/node/edge").json()["Node"];
    assert_eq!((&node["Address"], &node["Meta"]["city"]), (&json!(ip), &json!("Zürich")));
    eventually_eq("the node", || edge.dns().a("edge.node.consul"), [ip.to_string()]);
    assert_eq!(fs::read_to_string(cluster.site.path("edge.pid")).unwrap(), edge.pid().to_string());

    let log = edge.stop().log;
    assert_eq!(log.matches("has no effect").count(), 3, "{log}");
    assert!(!log.contains("c2VjcmV0") && !cluster.site.path("edge.pid").exists());
}

#[test]
fn validate_takes_files_and_folders_and_lists_every_fault() {
    let site = Site::claim();
    site.write("conf.d/a.json", meshed("a", "dc1"));
    site.write("conf.d/b.json", meshed("b", "dc1"));
    let fragment = validate(&site, "dataplane", "conf.d");
    assert_eq!((fragment.code, fragment.log.as_str()), (Some(0), ""));

    site.write("node.hcl", "data_dir = \"data\"\nui_dir = \"ui\"");
    let partial = validate(&site, "dataplane", "node.hcl conf.d");
    assert!(
        partial.log.contains("warning: node.hcl:2: ui_dir:") && partial.log.contains("warning: --join-token-file:")
    );
    assert_eq!(partial.ok(), "The configuration is valid.\n");
    let quiet = validate(&site, "dataplane", "--quiet node.hcl");
    assert_eq!((quiet.code, quiet.output + &quiet.log), (Some(0), String::new()));
    assert!(!site.path("data").exists());

    site.write("bad.hcl", "datacenter = \"dc2\"\nrecursor = []");
    let faults = ["missing.hcl: cannot read", "bad.hcl:2: recursor: unknown key"];
    validate(&site, "dataplane", "--quiet bad.hcl missing.hcl conf.d").failed_with(&faults);
}

#[test]
fn a_server_validates_its_own_settings() {
    let site = Site::claim();
    site.write("server.hcl", "bind_addr = \"127.0.0.1\"\nbootstrap_expect = 3");
    assert_eq!(validate(&site, "server", "server.hcl").ok(), "The configuration is valid.\n");
    site.write("more.hcl", "leaf_cert_ttl = \"1s\"");
    validate(&site, "server", "server.hcl more.hcl --cluster-key-file none")
        .failed_with(&["more.hcl:1", "cannot read none"]);
}

//! Help, versions, logs, secrets and `--dev`.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;

use legation_e2e::{Cluster, Launch, Node, Service, Site, binary, eventually_eq, port};
use serde_json::{Value, json};

fn command(site: &Site, line: &str) -> Launch {
    let mut words = line.split(' ');
    let program = words.next().unwrap();
    Launch::new(site, program, binary(program)).args(words)
}

fn dev_server(site: &Site) -> Node {
    let launch = command(site, "server run --dev");
    let listen = SocketAddr::new(launch.ip(), port::LINK);
    launch.flag("--listen", listen.to_string()).spawn()
}

fn dev_dataplane(site: &Site, server: &Node) -> Launch {
    let launch = command(site, "dataplane run -dev -dns off -xds=off");
    let ip = launch.ip().to_string();
    launch.flag("--http", ip).flag("--server", server.ip().to_string())
}

#[test]
fn both_binaries_tell_their_version_and_explain_their_flags() {
    let site = Site::claim();
    for (program, flags) in [
        ("server", ["--dev", "--cluster-key-file", "--bootstrap-expect", "--log-json"]),
        ("dataplane", ["--dev", "--join-token-file", "--envoy-bin", "--log-json"]),
    ] {
        let output = |arguments| command(&site, &format!("{program} {arguments}")).run().ok();
        assert_eq!(output("--version"), format!("{program} {}\n", env!("CARGO_PKG_VERSION")));
        assert!(output("--help").contains(&format!("{program} run --dev")));
        let help = output("run --help");
        assert!(flags.iter().all(|flag| help.contains(flag)), "{help}");
        command(&site, program).run().failed_with(&["Usage:"]);
    }
}

#[test]
fn json_logs_are_one_object_to_a_line_with_envoys_among_them() {
    let cluster = Cluster::start_with(1, |server| server.args(["--log-json"]));
    let api = Service::new("api-1").launch(&cluster).env("LEGATION_LOG_JSON", "true").start();
    let targets = |node: &Node| -> Vec<String> {
        node.stop().ok();
        let entries = node.log().lines().map(|line| serde_json::from_str(line).expect(line)).collect::<Vec<Value>>();
        assert!(entries.iter().all(|entry| ["timestamp", "level", "message"].iter().all(|key| entry[key].is_string())));
        entries.iter().map(|entry| entry["target"].as_str().unwrap().into()).collect()
    };
    assert!(targets(&api).iter().any(|target| target == "envoy"));
    assert!(targets(&cluster.servers[0]).iter().any(|target| target.starts_with("legation")));
}

#[test]
fn init_writes_private_secrets_and_never_overwrites_them() {
    let site = Site::claim();
    let init = command(&site, "server init --out secrets");
    let output = init.clone().run().ok();
    let files = ["cluster.key", "join.token", "admin.token"].map(|name| site.path("secrets").join(name));
    let read = || files.each_ref().map(|file| fs::read_to_string(file).unwrap());
    let secrets = read();
    assert!(files.iter().all(|file| file.metadata().unwrap().permissions().mode() & 0o777 == 0o600));
    assert!(secrets.iter().all(|secret| !output.contains(secret.trim())));

    init.run().failed_with(&["cluster.key"]);
    assert_eq!(read(), secrets);
}

#[test]
fn dev_mode_needs_no_secrets_and_keeps_nothing() {
    let site = Site::claim();
    let server = dev_server(&site);
    let edge = dev_dataplane(&site, &server).start();
    edge.http().put("/v1/kv/greeting", "hello").ok();
    edge.http().put("/v1/agent/service/register", json!({"Name": "web"})).ok();

    // The new server has another CA and an empty catalog, so the dataplane has to enrol and sync afresh.
    server.restart();
    let status = || edge.http().get("/v1/kv/greeting").status;
    eventually_eq("the key's status", status, 404);
    let instances = || edge.http().try_json("/v1/catalog/service/web").map(|found| found[0]["ServiceName"].clone());
    eventually_eq("the service", instances, Some(json!("web")));

    edge.stop().ok();
    server.stop().ok();
    let mut files: Vec<_> = fs::read_dir(site.path("")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    files.sort();
    assert_eq!(files, ["dataplane.log", "dataplane.out", "server.log", "server.out"]);
}

#[test]
fn dev_mode_refuses_to_listen_beyond_loopback() {
    let site = Site::claim();
    // This address is reserved for documentation and is on no interface, so even a broken check could not bind it.
    command(&site, "server run --dev --listen 203.0.113.1:8300").run().failed_with(&["--listen", "loopback"]);
    let server = dev_server(&site);
    dev_dataplane(&site, &server).set("--http", "203.0.113.1:8500").run().failed_with(&["--http", "loopback"]);
}

#[test]
fn a_dev_dataplane_cannot_join_a_real_cluster() {
    let cluster = Cluster::start(1);
    dev_dataplane(&cluster.site, &cluster.servers[0]).run().failed_with(&["needs a join token", "--join-token-file"]);
}

//! `dataplane debug`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use legation_e2e::{Launch, Signal, binary, files_in};
use serde_json::Value;

use super::*;

const SECRET: &str = "hush-hush";

fn debug(cluster: &Cluster, edge: &Node, name: &str, duration: &str) -> Launch {
    Launch::new(&cluster.site, name, binary("dataplane"))
        .args(["debug", "-output", "bundle.tar.gz", "--duration", duration])
        .env("CONSUL_HTTP_ADDR", edge.at(port::HTTP).to_string())
}

/// The bundle's files, by name.
fn unpacked(cluster: &Cluster) -> BTreeMap<String, String> {
    Launch::new(&cluster.site, "tar", "tar").args(["-xzf", "bundle.tar.gz"]).run().ok();
    let files = files_in(&cluster.site.path("legation-debug")).into_iter();
    files.map(|file| (file.file_name().unwrap().to_str().unwrap().into(), fs::read_to_string(&file).unwrap())).collect()
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn a_bundle_tells_what_happened_and_holds_no_secret() {
    let cluster = Cluster::secure(1);
    let file = cluster.site.write("edge.json", json!({"node_meta": {"Name": SECRET}}).to_string());
    let edge = cluster.dataplane().flag("--config-file", file).start();
    let token = cluster.admin_token();
    let admin = edge.http().with_token(&token);
    let probe = json!({"HTTP": format!("http://{}/?key={SECRET}", edge.at(port::APP)), "Interval": "1s",
        "Header": {"Authorization": [SECRET]}, "Notes": SECRET});
    let proxy = json!({"Config": {"ID": SECRET}, "Upstreams": [{"DestinationName": "db", "LocalBindPort": 1}]});
    let service = json!({"Name": "web", "Port": 80, "Tags": [SECRET], "Meta": {"ID": SECRET},
        "Checks": [{"CheckID": "ttl", "TTL": "1h"}, probe], "Connect": {"SidecarService": {"Proxy": proxy}}});
    admin.put("/v1/agent/service/register", service).ok();
    admin.put("/v1/namespace", json!({"Name": "team"})).ok();
    let tenant = json!({"Name": "queue", "Port": 81, "Connect": {"SidecarService": {}}});
    admin.put("/v1/agent/service/register?ns=team", tenant).ok();
    admin.put(&format!("/v1/agent/check/warn/ttl?note={SECRET}"), "").ok();
    eventually("the timeline has the secret", || admin.get("/v1/timeline").text().contains(SECRET));

    debug(&cluster, &edge, "anonymous", "0s").run().failed_with(&["403", "agent"]);
    debug(&cluster, &edge, "endless", "2h").run().failed_with(&["--duration is at most 1h"]);
    let running = debug(&cluster, &edge, "debug", "1h").env("CONSUL_HTTP_TOKEN", &token).spawn();
    running.wait_for_log("Following the log");
    edge.http().put(&format!("/v1/kv/key?token={token}"), SECRET).ok();
    admin.put(&format!("/v1/agent/check/pass/ttl?note={SECRET}"), "").ok();
    eventually("the check's change is in the catalog", || admin.get("/v1/timeline").text().contains("\"passing\""));
    running.signal(Signal::INT);
    assert_eq!(running.wait().ok(), "Saved bundle.tar.gz\n");
    assert_eq!(cluster.site.path("bundle.tar.gz").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    debug(&cluster, &edge, "again", "0s").run().failed_with(&["it exists already"]);

    let files = unpacked(&cluster);
    assert_eq!(parsed(&files["index.json"])["Missing"], json!({}));
    for (file, told) in [
        ("agent.json", r#""NodeName": "node1""#),
        ("members.json", "server1"),
        ("servers.json", "server1"),
        ("services.json", r#""DestinationName": "db""#),
        ("checks.json", r#""CheckID": "ttl""#),
        ("proxies.json", "web-sidecar-proxy"),
        ("services.json", r#""Service": "queue""#),
        ("proxies.json", "queue-sidecar-proxy"),
        ("timeline.json", r#""ServiceName": "queue""#),
        ("roots.json", "NotAfter"),
        ("timeline.json", r#""To": "warning""#),
        ("metrics-start.txt", "legation_agent_services 4"),
        ("metrics-end.txt", "legation_agent_services 4"),
    ] {
        assert!(files[file].contains(told), "{file}: {}", files[file]);
    }
    for (file, text) in &files {
        assert!([SECRET, &token, "-----BEGIN"].iter().all(|secret| !text.contains(secret)), "{file}: {text}");
    }
}

#[test]
fn in_an_outage_a_bundle_has_what_the_dataplane_knew_and_said_and_names_the_rest() {
    let cluster = Cluster::start(1);
    let edge = cluster.dataplane().flag("--config-file", cluster.site.write("edge.json", "{}")).start();
    edge.http().put("/v1/agent/service/register", json!({"Name": "web"})).ok();
    cluster.kill_servers();
    let running = debug(&cluster, &edge, "debug", "1h").spawn();
    running.wait_for_log("Following the log");
    cluster.site.write("edge.json", json!({"checks": [{"name": "odd", "ttl": SECRET}]}).to_string());
    assert!(edge.http().put("/v1/agent/reload", "").text().contains(SECRET));
    edge.stop();
    let exit = running.wait();
    assert!(exit.log.contains("servers.json is left out"), "{}", exit.log);
    exit.ok();
    let files = unpacked(&cluster);
    assert_eq!(parsed(&files["services.json"])[0]["ID"], "web");
    let log = &files["log.jsonl"];
    assert!(log.contains("stopping") && log.contains("run::reload") && !log.contains(SECRET), "{log}");
    assert!(parsed(&files["index.json"])["Missing"]["servers.json"].is_string() && !files.contains_key("servers.json"));
}

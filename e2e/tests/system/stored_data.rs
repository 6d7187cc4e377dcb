//! Today's binaries open the data directories and backups of every earlier format, and find all that was in them.
//!
//! The scripts in `e2e/fixtures` made each set, and show what is in it. The certificates in them have expired.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::path::{Path, PathBuf};

use legation_e2e::{Cluster, Http, Node, copy_folder, eventually, eventually_eq, eventually_some, port, unix_seconds};
use serde_json::{Value, json};

/// Where the server was when the fixtures were made, and so where their dataplane looks for it too.
const OLD_ADDRESS: &str = "127.1.0.1:8300";
/// A day before the lone server's root expires. A server replaces a root ahead of its end, and drops it then.
const ROOT_END_UNIX: u64 = 2_050_397_974;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/v1").join(name)
}

#[track_caller]
fn assert_has_the_clusters_state(http: &Http) {
    assert_eq!(http.get("/v1/kv/early?raw").text(), "in the snapshot");
    assert_eq!(http.get("/v1/kv/early").json()[0]["Flags"], 42);
    assert_eq!(http.get("/v1/kv/late?raw").text(), "in the log");
    let session = &http.get("/v1/session/list").json()[0];
    assert_eq!(session["Name"], "holder");
    assert_eq!(http.get("/v1/kv/lock").json()[0]["Session"], session["ID"]);
    assert_eq!(http.get("/v1/catalog/service/db").json()[0]["ServicePort"], 5432);
    assert_eq!(http.get("/v1/catalog/service/web").json()[0]["ServiceTags"], json!(["v1"]));
    assert_eq!(http.get("/v1/config/service-intentions/db").json()["Sources"][0]["Action"], "deny");
    let (ca, root_id) = (http.get("/v1/connect/ca/roots").json(), fs::read_to_string(fixture("root-id")).unwrap());
    assert_eq!(ca["TrustDomain"], "a96f4f4e-b4cf-442c-aec9-987eaa089d4b.consul");
    let has_root = ca["Roots"].as_array().unwrap().iter().any(|root| root["ID"] == root_id.trim());
    assert!(has_root || unix_seconds() > ROOT_END_UNIX, "{ca}");
}

#[test]
fn data_directories_of_version_1_open() {
    let silence = || TcpListener::bind(OLD_ADDRESS).ok().zip(UdpSocket::bind(OLD_ADDRESS).ok());
    let _silence = eventually_some("the old address is free", silence);
    let cluster = Cluster::start(0);
    for (from, to) in [("test-only-secrets", "secrets"), ("server", "server"), ("edge", "edge")] {
        copy_folder(&fixture(from), &cluster.site.path(to));
    }
    let server = cluster.server("server");
    // Its saved views do not say whether ACLs are on.
    let no_acls = cluster.site.write("no-acls.hcl", "acl { enabled = false }");
    let edge = cluster
        .dataplane_named("edge")
        .flag("--config-file", no_acls)
        .flag("--server", format!("{}:{}", server.ip(), port::LINK))
        .start();

    // With no server yet, these can only come from the dataplane's own files.
    let http = edge.http();
    assert_eq!(http.get("/v1/kv/late?raw&stale").text(), "in the log");
    assert_eq!(http.get("/v1/catalog/service/db?stale").json()[0]["Node"], "external");
    assert_eq!(http.get("/v1/agent/services").json()["web-sidecar-proxy"]["Proxy"]["DestinationServiceName"], "web");
    assert_eq!(http.get("/v1/agent/checks").json()["disk"]["ServiceID"], "web-sidecar-proxy");

    let _server = server.start();
    let address = || http.try_json("/v1/catalog/node/edge").unwrap_or_default()["Node"]["Address"].clone();
    eventually_eq("the address of the node that moved", address, edge.ip().to_string());
    assert_has_the_clusters_state(&http);
    assert_eq!(http.get("/v1/operator/autopilot/configuration").json()["MinQuorum"], 5);
    assert_eq!(http.put("/v1/kv/new", "").json(), true);
    let log = edge.log();
    assert!(
        ["dropping the saved", "new identity", "the servers refuse"].iter().all(|loss| !log.contains(loss)),
        "{log}"
    );
}

#[test]
fn a_backup_of_version_1_restores() {
    let cluster = Cluster::start(1);
    let dataplane = cluster.dataplane().start();
    dataplane.http().send("PUT", "/v1/snapshot", fs::read(fixture("backup.snap")).unwrap()).ok();
    assert_has_the_clusters_state(&dataplane.http());
}

/// Whether all that was written is there, beside whatever else is shown.
fn holds(shown: &Value, written: &Value) -> bool {
    match (shown, written) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, written)| holds(&shown[key], written)),
        (Value::Array(all), Value::Array(items)) => {
            all.len() == items.len() && all.iter().zip(items).all(|(one, other)| holds(one, other))
        }
        _ => shown == written,
    }
}

/// A management token in each fixture that was made from a table.
const TOKEN: &str = "00000000-0000-4000-8000-00000000000b";

/// Restores `NAME.snap`, and reads back all that `NAME.table` wrote.
fn restore_table(cluster: &Cluster, name: &str) -> (Node, Http) {
    let edge = cluster.dataplane().start();
    let backup = fs::read(fixture(&format!("{name}.snap"))).unwrap();
    edge.http().with_token(&cluster.admin_token()).send("PUT", "/v1/snapshot", backup).ok();
    let http = edge.http().with_token(TOKEN);
    eventually_eq("the backup's token", || http.get("/v1/acl/token/self").status, 200);
    assert_has_table(&http, name);
    (edge, http)
}

#[track_caller]
fn assert_has_table(http: &Http, name: &str) {
    let table = fs::read_to_string(fixture(&format!("{name}.table"))).unwrap();
    for line in table.lines().skip(1).filter(|line| !line.contains(" | - | ")) {
        let [_, path, written] = Vec::from_iter(line.split(" | "))[..] else { panic!("{line}") };
        let shown = http.get(path).json();
        assert!(holds(&shown, &serde_json::from_str(written).unwrap()), "{path}: {shown}");
    }
}

#[test]
fn tenancies_acls_resources_and_config_entries_of_version_1_restore() {
    let cluster = Cluster::secure(1);
    let (edge, http) = restore_table(&cluster, "mesh");
    http.put("/v1/agent/token/dns", json!({"Token": TOKEN})).ok();
    assert_eq!(edge.dns().a("api.virtual.consul"), ["240.0.0.1"]);
    assert_eq!(http.get("/v1/discovery-chain/api").json()["Chain"]["Targets"].as_object().unwrap().len(), 4);
    let port = || http.get("/v1/catalog/service/db?ns=team&partition=east").json()[0]["ServicePort"].clone();
    eventually_eq("the workload's port", port, 5432);
}

#[test]
fn gateways_exports_and_peerings_of_version_1_restore() {
    let cluster = Cluster::secure(1);
    let (_edge, http) = restore_table(&cluster, "gateways");
    assert_eq!(http.get("/v1/catalog/gateway-services/egress").json()[0]["CAFile"], "/ca.pem");
    assert!(holds(&http.get("/v1/peering/east").json(), &json!({"State": "PENDING", "Meta": {"team": "shop"}})));
}

#[track_caller]
fn assert_shows(http: &Http, path: &str, expected: Value) {
    let shown = http.get(path).json();
    assert!(holds(&shown, &expected), "{path}: {shown}");
}

#[test]
fn a_secondary_of_version_1_opens_alone_with_its_imports_and_then_finds_its_primary() {
    let cluster = Cluster::start(0);
    for (from, to) in [("test-only-secrets", "secrets"), ("east", "east"), ("west", "west")] {
        copy_folder(&fixture("federation").join(from), &cluster.site.path(to));
    }
    let [east, west] = ["east", "west"].map(|name| {
        cluster.server(name).set("--acl", "allow").flag("--datacenter", name).flag("--primary-datacenter", "east")
    });
    let west = west.flag("--join-wan", format!("{}:{}", east.ip(), port::LINK)).start();
    let edge = cluster.dataplane().flag("--server", west.at(port::LINK).to_string()).start();
    let http = edge.http().with_token(TOKEN);

    assert_has_table(&http, "secondary");
    assert_shows(&http, "/v1/acl/policy/name/in-the-log", json!({"Name": "in-the-log"}));
    assert_shows(&http, "/v1/acl/binding-rules", json!([{"AuthMethod": "jwt", "Selector": "value.name == web"}]));
    assert_shows(&http, "/v1/timeline?service=shop", json!([{"EntryKind": "service-defaults", "To": "written"}]));
    assert_shows(&http, "/v1/internal/federation-states", json!([{"Datacenter": "east"}, {"Datacenter": "west"}]));
    let root_id = fs::read_to_string(fixture("federation/root-id")).unwrap();
    assert_shows(&http, "/v1/connect/ca/roots", json!({"ActiveRootID": root_id.trim()}));

    let import =
        |id, status| json!({"Node": {"PeerName": "north"}, "Service": {"ID": id}, "Checks": [{"Status": status}]});
    let imports = json!([import("in-the-log", "warning"), import("in-the-snapshot", "passing")]);
    assert_shows(&http, "/v1/health/service/api?peer=north", imports);
    assert_eq!(http.get("/v1/query/any-api/execute").json()["Nodes"].as_array().unwrap().len(), 2);
    assert_shows(&http, "/api/peering/v1/TrustBundle/north", json!({"data": {"identity": {"datacenter": "dc1"}}}));

    // Only the primary can renew the secondary's intermediate, which has expired.
    let _east = east.start();
    eventually("a write to the primary", || http.put("/v1/config", json!({"Kind": "mesh"})).status == 200);
    assert_shows(&http, "/v1/acl/policy/name/reader?dc=east", json!({"Name": "reader"}));
    eventually("a leaf", || http.get("/v1/agent/connect/ca/leaf/web").status == 200);
    assert_shows(&http, "/v1/connect/ca/roots", json!({"ActiveRootID": root_id.trim()}));
    assert_has_table(&http, "secondary");
}

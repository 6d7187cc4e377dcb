//! What templates can read.

use legation_e2e::{Documents, copy_folder, eventually, port};

use super::*;

#[test]
fn each_function_gives_what_its_route_does() {
    let rig = Rig::start();
    rig.register("web-1", "127.0.0.1", "passing", json!({"Port": 80, "Tags": ["v1"], "Meta": {"zone": "x"}}));
    rig.register("web-2", "127.0.0.2", "critical", json!({"Port": 81, "Connect": {"Native": true}}));
    ["app/a%b", "app/dir/c d"].into_iter().for_each(|key| rig.put(&key.replace('%', "%25").replace(' ', "%20"), "1"));
    let calls = [
        ("datacenters()", "catalog/datacenters"),
        ("services()", "catalog/services"),
        (r#"service("WEB")"#, "health/service/web"),
        (r#"service("web", passing=true, tag="v1", dc="dc1")"#, "health/service/web?passing&tag=v1"),
        (r#"service("web", filter="Service.Port == 81")"#, "health/service/web?filter=Service.Port==81"),
        (r#"service("none")"#, "health/service/none"),
        (r#"connect("web")"#, "health/connect/web"),
        (r#"nodes(node_meta={"rack": "a"})"#, "catalog/nodes?node-meta=rack:a"),
        (r#"node("web-1")"#, "catalog/node/web-1"),
        (r#"checks_for_service("web")"#, "health/checks/web"),
        (r#"checks_for_node("web-2")"#, "health/node/web-2"),
        (r#"checks_in_state("critical")"#, "health/state/critical"),
        (r#"kv("/app/a%b") | int"#, "kv/app/a%25b?raw"),
        (r#"kv_tree("app/")"#, "kv/app/?recurse"),
        (r#"kv_keys("app/", separator="/")"#, "kv/app/?keys&separator=/"),
        ("roots()", "agent/connect/ca/roots"),
        ("members()", "agent/members"),
    ];
    eventually("the CA", || rig.http.try_json("/v1/connect/ca/roots").is_some());
    let text = format!("{{{{ [{}] }}}}", calls.map(|(call, _)| call).join(", "));
    // Under the name of a live node, whose place it must not take.
    let output = rig.renderer("all.json", &text).args(["--dry-run", "--node", rig.edge.name()]).run().ok();
    let found: Vec<Value> = serde_json::from_str(&output).unwrap();
    for (found, (call, path)) in found.iter().zip(calls) {
        assert_eq!(*found, rig.http.get(&format!("/v1/{path}")).json(), "{call}");
    }
    assert_eq!((found.len(), rig.read("all.json")), (calls.len(), "(absent)".into()));

    let text = r#"{{ leaf("web").ServiceURI is endingwith("/svc/web") }} {{ agent().Config.Datacenter }} {{ round_trip() > 0 }}
        {{- " " ~ (agent_metrics().Gauges | length > 3) }} {{ node("none") is defined }} {{ kv_tree("none") }}"#;
    assert_eq!(rig.renderer("own", text).args(["--dry-run"]).run().ok(), "True dc1 True True False []");
    let refused = rig.renderer("bad", "\n {{ service('web', filter='Colour == 1') }}").args(["--once"]).run();
    refused.failed_with(&["bad.j2:2:5: cannot read /v1/health/service/web", "Colour"]);
}

#[test]
fn a_renderer_follows_the_members_and_is_not_one_of_them() {
    let rig = Rig::start();
    let renderer = rig.renderer("names", "{{ members() | map(attribute='Name') | join(' ') }}").spawn();
    rig.wait_for("names", "server1 node1");
    let other = rig.cluster.dataplane().start();
    rig.wait_for("names", "server1 node1 node2");
    other.stop().ok();
    rig.wait_for("names", "server1 node1");
    assert_eq!(rig.http.get("/v1/catalog/nodes").json().as_array().unwrap().len(), 1);

    let descriptors = fs::read_dir(format!("/proc/{}/fd", renderer.pid())).unwrap().flatten();
    let own = Vec::from_iter(descriptors.filter_map(|it| Some(fs::read_link(it.path()).ok()?.display().to_string())));
    let table =
        ["tcp", "tcp6"].map(|name| fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default()).concat();
    let sockets = table.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    let mut listening = sockets.filter(|fields| fields[3] == "0A").map(|fields| format!("socket:[{}]", fields[9]));
    assert!(!listening.any(|socket| own.contains(&socket)));
    renderer.stop().ok();
}

#[test]
fn other_datacenters_and_peers_are_read_by_name() {
    let start = |site, name: &str, seed: Option<String>| {
        Cluster::start_named(site, name, 1, |launch| {
            let launch = launch.flag("--datacenter", name).flag("--primary-datacenter", "east");
            seed.iter().fold(launch, |launch, seed| launch.flag("--join-wan", seed))
        })
    };
    let (east, site) = (start(Site::claim(), "east", None), Site::claim());
    copy_folder(&east.site.path("secrets"), &site.path("secrets"));
    let west = start(site, "west", Some(east.servers[0].at(port::LINK).to_string()));
    let (near, far, peer) = (east.dataplane().start(), west.dataplane().start(), Rig::start());
    far.http().put("/v1/kv/greeting", "hello").ok();

    peer.register("api-1", "127.0.0.1", "passing", json!({"Port": 80}));
    let mut order = peer.http.send("POST", "/v1/peering/token", json!({"PeerName": "east"}).to_string()).json();
    order["PeerName"] = "shop".into();
    near.http().send("POST", "/v1/peering/establish", order.to_string()).ok();
    let exports = json!([{"Name": "api", "Consumers": [{"Peer": "east"}]}]);
    peer.http.put("/v1/config", json!({"Kind": "exported-services", "Name": "default", "Services": exports})).ok();

    let text = "{% for dc in datacenters() %}{{ dc }}={{ kv('greeting', dc=dc) | default('-') }} {% endfor %}\
        {{ service('api', peer='shop') | map(attribute='Service.PeerName') | join }}";
    east.site.write("all.j2", text);
    let _renderer = east.renderer("renderer").args(["all.j2"]).spawn();
    eventually_eq("the file", || read(&east.site, "all"), "east=- west=hello shop");
    far.http().put("/v1/kv/greeting", "again").ok();
    eventually_eq("the file", || read(&east.site, "all"), "east=- west=again shop");
}

#[test]
fn json_from_a_url_has_a_default_is_refreshed_and_outlasts_a_bad_answer() {
    let rig = Rig::start();
    let web = Documents::start(&rig.site);
    let text =
        format!(r#"{{{{ http_json("{}/n?key=hush", refresh="1s", body=[1], default={{"n": 0}}).n }}}}"#, web.url);
    let roots = rig.site.write("roots.pem", &web.certificate);
    let renderer = rig.renderer("n", &text).env("SSL_CERT_FILE", roots).spawn();
    rig.wait_for("n", "0");
    for number in ["1", "2"] {
        web.put("/n?key=hush", format!(r#"{{"n": {number}}}"#));
        rig.wait_for("n", number);
    }
    web.put("/n?key=hush", "<html>");
    renderer.wait_for_log("its last answer stays");
    assert_eq!(rig.read("n"), "2");
    assert!(!renderer.log().contains("hush"));
}

#[test]
fn templates_share_an_endpoint_and_count_its_changes() {
    let rig = Rig::start();
    rig.put("k", "one");
    let counts =
        "{{ kv('k') }}{% for it in endpoints() if 'kv' in it.Name %} {{ it.Changes }} {{ it.Bytes }}{% endfor %}";
    rig.site.write("counts.j2", counts);
    let _renderer = rig.renderer("k", "{{ kv('k') }}").args(["counts.j2"]).spawn();
    rig.wait_for("counts", "one 0 3");
    rig.put("k", "three");
    rig.wait_for("k", "three");
    rig.wait_for("counts", "three 1 8");
}

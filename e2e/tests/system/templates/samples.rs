//! examples/templates.

use std::{collections::BTreeSet, net::SocketAddr};

use legation_e2e::{App, copy_folder, eventually, example, files_in, haproxy, nginx, port};

use super::*;

const HOSTILE: &str = "<b>\"a\"\nserver x &";

/// Copies the samples to `t`.
fn with_samples() -> Rig {
    let rig = Rig::start();
    copy_folder(&example("templates"), &rig.site.path("t"));
    rig
}

#[test]
fn every_sample_renders_and_keeps_users_text_as_text() {
    let rig = with_samples();
    let tags = json!(["http", "metrics", HOSTILE]);
    rig.register("web-1", "127.0.0.1", "passing", json!({"Port": 80, "Tags": tags, "Meta": {"owner": "shop"}}));
    rig.register("web-2", "::1", "critical", json!({"Port": 81, "Tags": tags, "Meta": {"metrics_path": HOSTILE}}));
    rig.register("odd-1", "127.0.0.3", "warning", json!({"Port": 82, "Tags": tags, "Address": "a;b"}));
    rig.put("templates/motd", "{{ params.greeting }}, {{ service('web') | length }} webs");
    rig.put("%3Cb%3E", "four");
    let sources = files_in(&rig.site.path("t")).into_iter().filter(|file| file.extension().unwrap() == "j2");
    // A reload signal would end the child, and with it the renderer.
    let child = ["--exec", "touch ready; exec sleep 600", "--exec-reload-signal", "none"];
    let _renderer = rig.cluster.renderer("all").args(sources).args(child).spawn();
    rig.wait_for("ready", "");

    for (name, phrases) in [
        ("haproxy.cfg", &["server web-1_web-1_1 127.0.0.1:80 weight 1\n", " [::1]:81 weight 0 disabled\n"][..]),
        ("nginx.conf", &["{\n    server 127.0.0.1:80 weight=1;\n}", "service_odd {\n    server 127.0.0.1:9 down;"]),
        ("hosts", &["\n127.0.0.1\tweb-1.node.dc1.consul\n::1\tweb-2.node"]),
        ("metrics.prom", &["{service=\"web\",status=\"critical\"} 1\n", "_errors_total{endpoint=\"/v1/catalog/serv"]),
        ("ownership.txt", &["\"odd\": NO OWNER\n", "\"web\": \"shop\"\n  no owner: \"web-2\" on \"web-2\"\n"]),
        ("from-kv.txt", &["Hello, 2 webs\n"]),
        ("catalog.xml", &["<services>\n", "<item>&#60;b&#62;&#34;a&#34;&#10;server x &#38;</item>"]),
        ("site/services.html", &["<td>[::1]:81<td>http, metrics, &lt;b&gt;", "<title>Services · dc1"]),
        ("site/nodes.html", &["rack=a", "<div class=\"critical\">alive"]),
        ("site/keys.html", &["<td>&lt;b&gt;<td>4<td>"]),
    ] {
        let text = rig.read(&format!("t/{name}"));
        assert!(phrases.iter().all(|phrase| text.contains(phrase)), "{name}:\n{text}");
        assert!(!text.contains(if name.ends_with("ml") { "<b>" } else { "\nserver x" }), "{name}:\n{text}");
    }
    let json = |name| serde_json::from_str::<Value>(&rig.read(name)).unwrap();
    let labels = json!({"job": "web", "node": "web-2", "__metrics_path__": HOSTILE});
    assert_eq!(json("t/prometheus-targets.json")[2], json!({"targets": ["[::1]:81"], "labels": labels}));
    assert_eq!(json("t/catalog.json")["web"], rig.http.get("/v1/health/service/web").json());
    let again = rig.renderer("again.json", "{{ file('t/catalog.yaml') | fromyaml }}").args(["--dry-run"]).run().ok();
    assert_eq!(serde_json::from_str::<Value>(&again).unwrap(), json("t/catalog.json"));

    let events = || {
        let page = rig.read("t/site/timeline.html");
        let cells = page.lines().filter_map(|line| line.strip_prefix("  <tr><td>")?.split_once("<td>"));
        Vec::from_iter(cells.map(|(_, rest)| rest.replace("<td class=", " ").replace('"', "")))
    };
    assert_eq!(events(), [""; 0]);
    rig.register("web-1", "127.0.0.1", "warning", json!({"Port": 80}));
    let failure = "web-1 · alive passing>passing warning>warning";
    eventually_eq("the timeline", events, [failure]);
    rig.http.put("/v1/catalog/deregister", json!({"Node": "odd-1"})).ok();
    eventually_eq("the timeline", events, ["odd-1 · alive warning>warning absent>absent", failure]);
}

/// Two instances of `web` with real checks, and the address for a balancer.
fn two_webs(rig: &Rig) -> ([App; 2], SocketAddr) {
    let start = |id: &str| {
        let address = SocketAddr::new(rig.site.next_ip(), port::APP);
        let check = json!({"HTTP": format!("http://{address}/health"), "Interval": "1s"});
        let service = json!({"ID": id, "Name": "web", "Address": address.ip(), "Port": port::APP, "Tags": ["http"], "Check": check});
        let app = App::start(id, address);
        rig.http.put("/v1/agent/service/register", service).ok();
        app
    };
    (["web-1", "web-2"].map(start), SocketAddr::new(rig.site.next_ip(), port::APP))
}

fn follows_a_failing_instance(apps: &[App; 2], balancer: SocketAddr) {
    // A new connection each time, since one that is open stays with the worker of the old configuration.
    let ask = |_| {
        let reply = Http::new(balancer).with_header("Host", "web.localhost").try_send("GET", "/", "");
        reply.map_or("no answer".into(), |reply| reply.text().trim().to_owned())
    };
    let answerers = || Vec::from_iter(BTreeSet::from_iter((0..8).map(ask)));
    eventually_eq("the answerers", answerers, ["web-1", "web-2"]);
    apps[0].set_healthy(false);
    eventually_eq("the answerers", answerers, ["web-2"]);
    apps[0].set_healthy(true);
    eventually_eq("the answerers", answerers, ["web-1", "web-2"]);
}

#[test]
#[ignore = "needs HAProxy: e2e/run --all"]
fn haproxy_follows_a_failing_instance() {
    let rig = with_samples();
    let ((apps, bind), program) = (two_webs(&rig), haproxy().display().to_string());
    let config = json!({
        "template": {"source": "t/haproxy.cfg.j2", "params": {"bind": bind}, "check_command": format!("{program} -c -f \"$1\"")},
        "exec": {"command": format!("{program} -W -f t/haproxy.cfg"), "reload_signal": "USR2"},
    });
    let config = rig.site.write("haproxy.json", config.to_string());
    let renderer = rig.cluster.renderer("haproxy").flag("--config-file", config).spawn();
    follows_a_failing_instance(&apps, bind);
    renderer.stop().ok();
    eventually("HAProxy has gone", || Http::new(bind).try_send("GET", "/", "").is_err());
}

#[test]
#[ignore = "needs nginx: e2e/run --all"]
fn nginx_follows_a_failing_instance() {
    let rig = with_samples();
    let (apps, listen) = two_webs(&rig);
    let folders =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path tmp;")).concat();
    let main = format!("daemon off; pid pid; events {{}} http {{ access_log off; {folders} include t/nginx.conf; }}");
    rig.site.write("main.conf", main);
    let exec = format!("{} -e stderr -p . -c main.conf", nginx().display());
    let template = format!("t/nginx.conf.j2:::{}", json!({"listen": listen}));
    let renderer = rig.cluster.renderer("nginx").args([&template, "--exec", &exec]).spawn();
    follows_a_failing_instance(&apps, listen);
    renderer.stop().ok();
}

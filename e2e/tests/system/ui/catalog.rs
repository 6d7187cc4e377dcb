//! Services, nodes and their health.

use legation_e2e::{Cluster, eventually_eq};
use serde_json::{Value, json};

use super::Desk;

const NAMES: &str = "tbody td:first-child a";

#[test]
#[ignore = "needs Chromium and root: e2e/run --all"]
fn the_catalog_is_live_and_says_when_it_is_stale() {
    Desk::at(Cluster::start, |desk| {
        desk.register("api", "v1", "passing", "");
        desk.register("web", "front", "passing", "");
        desk.open("");
        desk.browser.shows("tbody tr", &["api passing 1 passing v1", "web passing 1 passing front"]);
        desk.register("web", "front", "critical", "the disk is full");
        desk.browser.shows("tbody tr", &["web critical 1 critical front", "api passing 1 passing v1"]);

        for key in ["/", "f", "r", "o"] {
            desk.browser.press(key);
        }
        desk.browser.shows(NAMES, &["web"]);
        assert_eq!(desk.browser.evaluate("location.hash"), "#/services?q=fro");
        desk.browser.press("ArrowDown");
        desk.browser.press("Enter");
        desk.browser.shows(".output", &["the disk is full"]);
        desk.browser.click("rack");
        desk.browser.shows(NAMES, &["web", "api"]);

        desk.browser.click("Nodes");
        desk.browser.shows(NAMES, &["edge", "rack"]);
        desk.http
            .put("/v1/catalog/register", json!({"Node": "rack", "Address": "127.0.0.9", "Check": {"Name": "power"}}))
            .ok();
        desk.browser.shows(NAMES, &["rack", "edge"]);
        desk.open("services?q=v1");
        desk.browser.shows("tbody tr", &["api critical 1 critical v1"]);
        desk.http.put("/v1/catalog/deregister", json!({"Node": "rack", "CheckID": "power"})).ok();
        desk.browser.shows("tbody tr", &["api passing 1 passing v1"]);

        desk.cluster.kill_servers();
        desk.browser.says("This page may be stale. The dataplane is out of touch");
        desk.edge.kill();
        desk.browser.says("This page may be stale. The dataplane does not answer");
        desk.browser.shows(NAMES, &["api"]);
        desk.cluster.restart_servers();
        desk.edge.restart();
        desk.browser.shows(".freshness", &["Live"]);
        desk.edge.wait_ready();
        desk.http.put("/v1/catalog/deregister", json!({"Node": "rack", "ServiceID": "api"})).ok();
        desk.browser.says("No services match");
    });
}

#[test]
#[ignore = "needs Chromium and root: e2e/run --all"]
fn markup_stays_text_in_any_namespace_and_theme() {
    Desk::at(Cluster::start, |desk| {
        const MARKUP: &str = "<img src=x onerror=alert(1)>";
        desk.register("plain", "", "passing", "");
        desk.http.put("/v1/namespace", json!({"Name": "team"})).ok();
        desk.http = desk.edge.http().with_header("X-Consul-Namespace", "team");
        desk.register(MARKUP, MARKUP, "warning", MARKUP);
        desk.http.put("/v1/kv/%3Cb%3E%3F%23%25", MARKUP).ok();

        desk.open("services");
        desk.browser.shows(NAMES, &["plain"]);
        eventually_eq("namespaces", || desk.browser.evaluate("document.querySelector('[name=namespace]').length"), 2);
        desk.pick_next("namespace");
        desk.browser.click(MARKUP);
        desk.browser.shows("h1, .tag, .output", &[MARKUP; 3]);
        assert_eq!(desk.browser.texts("main img"), [""; 0]);
        desk.browser.click("Keys");
        desk.browser.click("<b>?#%");
        desk.browser.shows("textarea", &[MARKUP]);
        assert_eq!(desk.browser.evaluate("location.hash"), "#/key/%3Cb%3E%3F%23%25?ns=team");

        let background = "getComputedStyle(document.body).backgroundColor";
        let light = desk.browser.evaluate(background);
        desk.browser.command(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]}),
        );
        assert_ne!(desk.browser.evaluate(background), light);
        desk.pick_next("theme");
        eventually_eq("the chosen theme", || desk.browser.evaluate(background), light);
    });
}

#[test]
#[ignore = "needs Chromium and root: e2e/run --all"]
fn twenty_thousand_instances_are_a_small_page_that_follows_one_change() {
    Desk::at(Cluster::start, |desk| {
        let node = |n: usize| format!("rack-{}", n % 199);
        let nodes =
            (0..199).map(|n| json!({"Node": {"Verb": "set", "Node": {"Node": node(n), "Address": "127.0.0.9"}}}));
        let instances = (0..20_000).map(|n| {
            let service = json!({"ID": format!("i{n}"), "Service": format!("service-{}", n % 2000)});
            json!({"Service": {"Verb": "set", "Node": node(n), "Service": service}})
        });
        for batch in Vec::from_iter(nodes.chain(instances)).chunks(128) {
            desk.http.put("/v1/txn", Value::from(batch)).ok();
        }
        desk.open("services");
        desk.browser.says("20,000 instances of 2,000 services");
        assert_eq!(desk.browser.texts(NAMES).len(), 100);
        desk.browser.click("Next");
        desk.browser.says("101–200 of 2,000");

        let ended = "performance.getEntriesByType('resource').filter((it) => it.name.includes('/watch/')).length";
        let ended_before = desk.browser.evaluate(ended);
        desk.browser.fill("[type=search]", "service-1999");
        let check =
            json!({"Node": node(1999), "Name": "probe", "CheckID": "probe", "ServiceID": "i1999", "Status": "warning"});
        desk.http.put("/v1/txn", json!([{"Check": {"Verb": "set", "Check": check}}])).ok();
        desk.browser.shows("tbody tr", &["service-1999 warning 9 passing, 1 warning"]);
        assert_eq!(desk.browser.evaluate(ended), ended_before, "the change came on a stream that was open");
    });
}

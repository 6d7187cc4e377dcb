//! Who may open the UI, see through it and write through it.

use legation_e2e::{App, Cluster, port};
use serde_json::json;

use super::Desk;

#[test]
fn the_ui_is_served_under_a_strict_policy_unless_it_is_off() {
    let cluster = Cluster::start(1);
    let (on, off) = (cluster.dataplane().start(), cluster.dataplane().env("LEGATION_UI", "false").start());
    let page = on.http().get("/ui").ok();
    assert!(page.text().contains("<title>Legation</title>"));
    let policy = page.header("content-security-policy").unwrap();
    assert!(policy.starts_with("default-src 'none'; script-src 'self';") && policy.contains("frame-ancestors 'none'"));
    assert_eq!(on.http().get("/ui/..%2FCargo.toml").status, 404);
    let refusal = off.http().get("/ui/");
    assert_eq!((refusal.status, refusal.text().contains("--ui true")), (404, true));
}

#[test]
#[ignore = "needs Chromium and root: e2e/run --all"]
fn a_token_shows_what_it_allows_for_as_long_as_it_lasts() {
    Desk::at(Cluster::secure, |desk| {
        desk.register("web", "", "passing", "");
        desk.register("vault", "", "passing", "");
        desk.http.put("/v1/kv/motd", "hello").ok();
        desk.http.put("/v1/connect/intentions/exact?source=web&destination=vault", json!({"Action": "allow"})).ok();
        let rules =
            r#"service "web" { policy = "read" } node "rack" { policy = "read" } key "motd" { policy = "read" }"#;
        desk.http.put("/v1/acl/policy", json!({"Name": "web", "Rules": rules})).ok();
        let token =
            desk.http.put("/v1/acl/token", json!({"Description": "web team", "Policies": [{"Name": "web"}]})).json();
        let [secret, accessor] = ["SecretID", "AccessorID"].map(|key| token[key].as_str().unwrap());

        desk.open("services");
        desk.browser.says("There are no services that you may see");
        desk.browser.click("Log in");
        desk.browser.fill("[name=token]", "mistaken");
        desk.browser.press("Enter");
        desk.browser.says("ACL not found");
        desk.browser.fill("[name=token]", secret);
        desk.browser.press("Enter");
        desk.browser.shows(".who, tbody a", &["web team", "web"]);

        desk.open("topology");
        desk.browser.says("web vault not known here");
        desk.open("key/motd");
        desk.browser.says("You may read this key, but not change it");
        desk.open("cluster");
        desk.browser.says("lacks permission 'operator:read'");
        let traces = "[location.href, document.cookie, ...Object.values(localStorage), ...performance.getEntries().map((it) => it.name)]";
        let traces = desk.browser.evaluate(traces).to_string();
        assert!(traces.contains("/v1/kv/motd") && !traces.contains(secret));

        desk.open("services");
        desk.browser.shows("tbody a", &["web"]);
        desk.http.delete(&format!("/v1/acl/token/{accessor}")).ok();
        desk.browser.shows("tbody a, [role=alert]", &["ACL not found"]);
        desk.browser.click("Log out");
        desk.browser.says("You are not logged in");
    });
}

#[test]
#[ignore = "needs Chromium and root: e2e/run --all"]
fn another_site_cannot_make_the_browser_write_or_read() {
    Desk::at(Cluster::start, |desk| {
        let own = format!("http://{}", desk.edge.at(port::HTTP));
        let other = App::start("another site", desk.edge.at(port::APP));
        let body = json!({"SourceName": "*", "DestinationName": "db", "Action": "allow"}).to_string();
        let post = |origin: &str| {
            let options = json!({"method": "POST", "mode": "no-cors", "body": body});
            format!("fetch('{origin}/v1/connect/intentions', {options}).then((response) => response.status)")
        };

        desk.browser.open(&format!("http://{}/", desk.edge.at(port::APP)));
        assert_eq!(desk.browser.evaluate(&post(&own)), 0, "it is sent, and the page may not read the answer");
        drop(other);
        desk.browser.open(&format!("http://rebound.test:{}/ui/", port::HTTP));
        assert_eq!(desk.browser.evaluate(&post("")), 403);
        let read = "fetch('/v1/catalog/nodes', {headers: {'Accept-Language': ''}}).then((response) => response.status)";
        assert_eq!(desk.browser.evaluate(read), 403);
        desk.browser.says("opened by HTTPS, an IP address or localhost");
        assert_eq!(desk.http.get("/v1/connect/intentions").json(), json!([]));

        desk.browser.open(&format!("{own}/"));
        assert_eq!(desk.browser.evaluate(&post("")), 200);
        assert_eq!(desk.browser.evaluate(read), 200);
    });
}

//! The pages about the mesh and the cluster, beside a real Envoy.

use std::net::TcpListener;

use legation_e2e::{Cluster, Service, port};
use serde_json::json;

use super::Desk;

#[test]
#[ignore = "needs Chromium and root: e2e/run --all"]
fn the_mesh_is_drawn_and_explained_as_it_changes() {
    Desk::at(Cluster::start, |desk| {
        let _web = Service::new("web-1").calling("api").start(&desk.cluster);
        desk.open("topology");
        desk.browser.shows(".box .title", &["web", "api"]);
        desk.browser.shows("tbody tr", &["web api allowed the default an upstream Explain"]);
        desk.http.put("/v1/connect/intentions/exact?source=*&destination=api", json!({"Action": "deny"})).ok();
        desk.browser.shows(".arrow.critical text", &["denied"]);
        desk.http.put("/v1/connect/intentions/exact?source=web&destination=api", json!({"Action": "allow"})).ok();
        desk.browser.shows("tbody tr", &["web api allowed web → api an upstream Explain"]);
        desk.browser.click("Explain");
        desk.browser.says("web → api over tcp is allowed.");

        desk.browser.click("Routes");
        let splits = json!([{"Weight": 90}, {"Weight": 10, "Service": "canary"}]);
        let routes = json!([{"Match": {"HTTP": {"PathPrefix": "/admin"}}, "Destination": {"Service": "admin"}}]);
        for entry in [
            json!({"Kind": "proxy-defaults", "Name": "global", "Config": {"protocol": "http"}}),
            json!({"Kind": "service-splitter", "Name": "api", "Splits": splits}),
            json!({"Kind": "service-router", "Name": "api", "Routes": routes}),
        ] {
            desk.http.put("/v1/config", entry).ok();
        }
        desk.browser.shows("tbody tr", &["api 1 route 90% api 10% canary"]);
        desk.browser.click("api");
        desk.browser.shows(".arrow text", &["90%", "10%"]);
        desk.browser.says("path starts with /admin");

        desk.browser.click("Proxies");
        desk.browser.shows("tbody .badge", &["current"]);
        desk.http.send("POST", "/v1/peering/token", json!({"PeerName": "west"}).to_string()).ok();
        desk.browser.click("Cluster");
        for phrase in ["server1 healthy leader", "west pending", "(active)", "on its link to the servers"] {
            desk.browser.says(phrase);
        }
    });
}

#[test]
#[ignore = "needs Chromium and root: e2e/run --all"]
fn a_proxy_that_rejects_its_configuration_is_shown_with_envoys_reason() {
    Desk::at(Cluster::start, |desk| {
        let api = Service::new("api-1").start(&desk.cluster);
        let host = &api.dataplane;
        let taken = TcpListener::bind(host.at(port::UPSTREAM)).unwrap();
        host.http().put("/v1/agent/service/register", Service::new("api-1").calling("db").definition(host.ip())).ok();
        desk.open("proxies");
        desk.browser.shows("td:nth-child(3)", &["rejected"]);
        let [lag, rejection] = ["td:nth-child(4)", ".output"].map(|selector| desk.browser.texts(selector).concat());
        assert!(lag.starts_with(|first: char| first.is_ascii_digit()), "{lag}");
        assert!(rejection.contains("Address already in use"), "{rejection}");

        drop(taken);
        desk.browser.shows("tbody .badge, td:nth-child(4)", &["current", "none"]);
        desk.browser.says("Address already in use");
    });
}

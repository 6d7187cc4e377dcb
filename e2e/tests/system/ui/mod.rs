//! The web UI, in real Chromium.

mod access;
mod catalog;
mod editors;
mod mesh;
mod timeline;

use legation_e2e::{Browser, Cluster, Http, Node, port, sandboxed};
use serde_json::json;

/// A dataplane, and a browser to open its UI with. Any exception or breach of the security policy fails the test.
struct Desk {
    browser: Browser,
    http: Http,
    edge: Node,
    cluster: Cluster,
}

impl Desk {
    /// The test gets a network of its own, because Chromium drops its requests whenever an address comes or goes,
    /// as they do while other tests start containers.
    fn at(start: fn(usize) -> Cluster, test: impl FnOnce(&mut Self)) {
        sandboxed(|_| {
            let cluster = start(1);
            let edge = cluster.dataplane_named("edge").start();
            let browser = Browser::start(&cluster.site, Some(&format!("rebound.test {}", edge.ip())));
            let mut desk = Self { browser, http: edge.http().with_token(&cluster.admin_token()), edge, cluster };
            test(&mut desk);
            assert_eq!(desk.browser.faults(), [""; 0]);
        });
    }

    fn open(&mut self, page: &str) {
        self.browser.open(&format!("http://{}/ui/#/{page}", self.edge.at(port::HTTP)));
    }

    /// Puts an instance on the node `rack`, with one check.
    fn register(&self, service: &str, tag: &str, status: &str, output: &str) {
        let registration = json!({
            "Node": "rack", "Address": "127.0.0.9",
            "Service": {"Service": service, "Port": 80, "Tags": [tag]},
            "Check": {"CheckID": service, "Name": "probe", "ServiceID": service, "Status": status, "Output": output},
        });
        self.http.put("/v1/catalog/register", registration).ok();
    }

    /// Picks the next option of a list, by keyboard.
    fn pick_next(&mut self, name: &str) {
        self.browser.evaluate(&format!("document.querySelector('select[name={name}]').focus()"));
        self.browser.press("ArrowDown");
    }
}

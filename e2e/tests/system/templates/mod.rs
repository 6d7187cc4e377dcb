//! Templates, from `dataplane template` and from `dataplane run`.

mod children;
mod files;
mod functions;
mod outages;
mod samples;
mod vault;

use std::fs;

use legation_e2e::{Cluster, Http, Launch, Node, Site, eventually_eq};
use serde_json::{Value, json};

/// A server, and a dataplane to change its data through.
struct Rig {
    cluster: Cluster,
    site: Site,
    edge: Node,
    http: Http,
}

impl Rig {
    fn start() -> Self {
        let cluster = Cluster::start(1);
        let edge = cluster.dataplane().start();
        Self { site: cluster.site.clone(), http: edge.http(), cluster, edge }
    }

    /// The command line that renders this text, with no wait, from `NAME.j2` to `NAME`.
    fn renderer(&self, name: &str, text: &str) -> Launch {
        self.site.write(&format!("{name}.j2"), text);
        let launch = self.cluster.renderer(&format!("{name}-renderer"));
        launch.args([&format!("{name}.j2"), "--template-wait", "0", "--template-flap-penalty", "0"])
    }

    #[track_caller]
    fn put(&self, key: &str, value: &str) {
        self.http.put(&format!("/v1/kv/{key}"), value).ok();
    }

    /// Puts an instance in the catalog, on a node that is named as it is. `service` adds to its fields.
    #[track_caller]
    fn register(&self, id: &str, address: &str, status: &str, mut service: Value) {
        service["ID"] = id.into();
        service["Service"] = id.split('-').next().into();
        let check = json!({"CheckID": "alive", "Name": "alive", "ServiceID": id, "Status": status});
        let node =
            json!({"Node": id, "Address": address, "NodeMeta": {"rack": "a"}, "Service": service, "Check": check});
        self.http.put("/v1/catalog/register", node).ok();
    }

    fn read(&self, name: &str) -> String {
        read(&self.site, name)
    }

    #[track_caller]
    fn wait_for(&self, name: &str, text: &str) {
        eventually_eq(name, || self.read(name), text);
    }
}

fn read(site: &Site, name: &str) -> String {
    fs::read_to_string(site.path(name)).unwrap_or_else(|_| "(absent)".into())
}

//! A change of endpoints, certificates or unrelated intentions drops no connection.

use std::collections::BTreeSet;
use std::time::SystemTime;

use legation_e2e::{
    Cluster, Connection, Service, Workload, answerers, ask, connect_tls, eventually, eventually_eq, is_denied,
};

/// Opens a connection from `caller` to `api-1`, the only instance so far.
fn open_to_api(caller: &Workload) -> Connection {
    eventually_eq("who answers", || answerers(caller.upstream("api")), ["api-1"]);
    let mut connection = Connection::open(caller.upstream("api")).unwrap();
    assert_eq!(connection.ask("/").unwrap(), "api-1");
    connection
}

/// Envoy cuts a replaced listener's connections only after minutes of draining, so ask whether any was replaced.
fn assert_no_listener_was_replaced(workloads: [&Workload; 2]) {
    for envoy in workloads.map(Workload::envoy) {
        assert_eq!((envoy.stat(".listener_modified"), envoy.stat(".listener_removed")), (0, 0));
        envoy.assert_accepted_everything();
    }
}

#[test]
fn an_open_connection_survives_instances_coming_and_going() {
    let cluster = Cluster::start(1);
    let api1 = Service::new("api-1").start(&cluster);
    let web = Service::new("web-1").calling("api").start(&cluster);
    let mut connection = open_to_api(&web);

    let api2 = Service::new("api-2").start(&cluster);
    eventually_eq("who answers with two", || answerers(web.upstream("api")), ["api-1", "api-2"]);
    assert_eq!(connection.ask("/").unwrap(), "api-1");

    api1.app.set_healthy(false);
    eventually_eq("who answers with api-1 sick", || answerers(web.upstream("api")), ["api-2"]);
    assert_eq!(connection.ask("/").unwrap(), "api-1");

    api2.dataplane.stop().ok();
    eventually_eq("who answers with none left", || answerers(web.upstream("api")), ["nobody"]);
    assert_eq!(connection.ask("/").unwrap(), "api-1");
    assert_no_listener_was_replaced([&web, &api1]);
}

#[test]
fn an_open_connection_survives_intentions_about_other_callers() {
    let cluster = Cluster::start(1);
    let api = Service::new("api-1").start(&cluster);
    let [web, batch] = ["web-1", "batch-1"].map(|id| Service::new(id).calling("api").start(&cluster));
    let mut connection = open_to_api(&web);
    eventually("batch is served", || ask(batch.upstream("api")).is_some());

    web.set_intentions("api", &[("batch", "deny")]);
    eventually("batch is denied", || is_denied(batch.upstream("api")));
    assert_eq!(connection.ask("/").unwrap(), "api-1");

    web.set_intentions("api", &[("batch", "allow"), ("web", "allow"), ("*", "deny")]);
    eventually("batch is served again", || ask(batch.upstream("api")).is_some());
    assert_eq!(connection.ask("/").unwrap(), "api-1");
    assert_no_listener_was_replaced([&web, &api]);
}

#[test]
fn leaves_renew_through_several_lifetimes_and_no_request_fails() {
    let cluster = Cluster::start_with(1, |server| server.flag("--leaf-ttl", "10s"));
    let api = Service::new("api-1").start(&cluster);
    let web = Service::new("web-1").calling("api").start(&cluster);
    let (mut connection, root) = (open_to_api(&web), web.root());

    // The handshake fails on an expired certificate. Each lifetime begins where the one before has ended.
    let presented = || connect_tls(api.public(), &root, None).unwrap().1;
    let mut serials = BTreeSet::new();
    for _ in 0..3 {
        let leaf = presented();
        eventually("the leaf expires", || {
            presented();
            assert_eq!(ask(web.upstream("api")).as_deref(), Some("api-1"));
            assert_eq!(connection.ask("/").unwrap(), "api-1");
            SystemTime::now() > leaf.expires_at
        });
        serials.insert(leaf.serial);
    }
    assert_eq!(serials.len(), 3);
    assert_no_listener_was_replaced([&web, &api]);
}

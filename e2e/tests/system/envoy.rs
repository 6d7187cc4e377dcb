//! The life of a dataplane's Envoy.

use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use legation_e2e::{
    Cluster, Connection, EnvoyAdmin, Launch, Node, STRICT_ENVOY, Service, Signal, answerers, ask, binary, envoy,
    eventually, eventually_eq, port, throughout,
};
use rustix::process::{Pid, kill_process};

fn listens(address: SocketAddr) -> bool {
    TcpStream::connect(address).is_ok()
}

fn envoy_of(dataplane: &Node) -> Pid {
    let [envoy] = dataplane.children().try_into().expect("a dataplane has one child");
    envoy
}

/// An orphan stays a zombie for as long as nobody reaps it.
fn is_dead(pid: Pid) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/status")).map_or(true, |status| status.contains("(zombie)"))
}

#[test]
fn ready_means_that_envoy_listens() {
    let cluster = Cluster::start(1);
    cluster.servers[0].signal(Signal::STOP);
    let service = Service::new("web-1").calling("api");
    let web = service.clone().spawn(service.launch(&cluster));
    eventually("Envoy runs", || listens(web.dataplane.at(port::ENVOY_ADMIN)));
    eventually("readiness names Envoy", || web.dataplane.pending().is_some_and(|pending| pending.contains("envoy")));
    assert!(!listens(web.public()));

    cluster.servers[0].signal(Signal::CONT);
    web.dataplane.wait_ready();
    assert!(listens(web.public()) && listens(web.upstream("api")));
    assert_eq!(web.envoy().stat("listener_manager.workers_started"), 1);
}

#[test]
fn envoy_dies_with_a_killed_dataplane_and_returns_with_it() {
    let cluster = Cluster::start(1);
    let api = Service::new("api-1").calling("api").start(&cluster);
    let envoy = envoy_of(&api.dataplane);

    api.dataplane.kill();
    eventually("Envoy dies", || is_dead(envoy) && !listens(api.public()));

    api.dataplane.restart();
    api.dataplane.wait_ready();
    eventually_eq("who answers after the restart", || answerers(api.upstream("api")), ["api-1"]);
}

#[test]
fn an_envoy_that_dies_is_started_again() {
    let cluster = Cluster::start(1);
    let api = Service::new("api-1").calling("api").start(&cluster);
    for _ in 0..2 {
        let envoy = envoy_of(&api.dataplane);
        kill_process(envoy, Signal::KILL).unwrap();
        eventually("another Envoy runs", || api.dataplane.children().iter().any(|child| *child != envoy));
        api.dataplane.wait_ready();
        eventually_eq("who answers", || answerers(api.upstream("api")), ["api-1"]);
    }
    assert_eq!(api.dataplane.log().matches("starting it again").count(), 2);
}

#[test]
fn a_stop_leaves_discovery_then_drains_inbound_and_closes_outbound_last() {
    let cluster = Cluster::start(1);
    let _db = Service::new("db-1").start(&cluster);
    let web = Service::new("web-1").calling("api").start(&cluster);
    let service = Service::new("api-1").calling("db");
    let api = service.clone().spawn(service.launch(&cluster).flag("--drain-timeout", "10m"));
    eventually_eq("who answers web", || answerers(web.upstream("api")), ["api-1"]);
    eventually_eq("who answers api", || answerers(api.upstream("db")), ["db-1"]);
    let mut inbound = Connection::open(web.upstream("api")).unwrap();
    assert_eq!(inbound.ask("/").unwrap(), "api-1");
    let envoy = envoy_of(&api.dataplane);

    api.dataplane.signal(Signal::TERM);
    eventually("the public listener closes", || !listens(api.public()));
    assert_eq!(web.dataplane.http().get("/v1/health/connect/api?passing").json(), serde_json::json!([]));
    assert!(api.dataplane.pending().unwrap().contains("stopping"));
    throughout(Duration::from_secs(1), "the open connection and the upstreams work", || {
        inbound.ask("/").is_ok() && ask(api.upstream("db")).is_some()
    });

    drop(inbound);
    api.dataplane.wait().ok();
    assert!(is_dead(envoy));
}

#[test]
fn a_stop_waits_for_an_outbound_connection_while_it_is_in_use_but_not_once_it_is_idle() {
    let cluster = Cluster::start(1);
    let _db = Service::new("db-1").start(&cluster);
    let service = Service::new("web-1").calling("db");
    let web = service.clone().spawn(service.launch(&cluster).flag("--drain-timeout", "10m"));
    eventually_eq("who answers", || answerers(web.upstream("db")), ["db-1"]);
    let mut outbound = Connection::open(web.upstream("db")).unwrap();
    outbound.ask("/").unwrap();

    web.dataplane.signal(Signal::TERM);
    web.dataplane.wait_for_log("draining connections");
    throughout(Duration::from_secs(6), "the connection outlasts the time allowed for silence", || {
        outbound.ask("/").is_ok()
    });
    web.dataplane.wait().ok();
    assert!(web.dataplane.log().contains("not waiting for outbound connections"));
}

#[test]
fn a_connection_that_never_ends_holds_a_stop_up_only_until_the_drain_timeout() {
    let cluster = Cluster::start(1);
    let service = Service::new("api-1").calling("api");
    let api = service.clone().spawn(service.launch(&cluster).flag("--drain-timeout", "1s"));
    eventually_eq("who answers", || answerers(api.upstream("api")), ["api-1"]);
    let mut connection = Connection::open(api.upstream("api")).unwrap();
    connection.ask("/").unwrap();

    api.dataplane.stop().ok();
    assert!(api.dataplane.log().contains("will be cut"));
    assert!(connection.ask("/").is_err());
}

#[test]
fn someone_elses_envoy_runs_from_the_printed_bootstrap_for_a_proxy_registered_over_http() {
    let cluster = Cluster::start(1);
    let _api = Service::new("api-1").start(&cluster);
    let edge = cluster.dataplane().start();
    edge.http().put("/v1/agent/service/register", Service::new("web-1").calling("api").definition(edge.ip())).ok();

    let admin = edge.at(port::ENVOY_ADMIN);
    let bootstrap = Launch::new(&cluster.site, "bootstrap", binary("dataplane"))
        .args(["bootstrap", "--proxy-id", "web-1-sidecar-proxy"])
        .flag("--xds", edge.at(port::XDS).to_string())
        .flag("--envoy-admin", admin.to_string())
        .run();
    let _envoy = Launch::new(&cluster.site, "envoy", envoy())
        .flag("--config-path", cluster.site.write("envoy.json", bootstrap.ok()))
        .args(["--disable-hot-restart", "--concurrency", "1"])
        .args(STRICT_ENVOY)
        .spawn();

    eventually_eq("who answers", || answerers(edge.at(port::UPSTREAM)), ["api-1"]);
    EnvoyAdmin::new(admin).assert_accepted_everything();
    assert_eq!(edge.children(), []);
}

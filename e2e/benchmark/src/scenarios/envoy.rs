//! From a check's new status until the caller's Envoy acts on it, as seen by requests through the mesh.
//!
//! The callee has one instance that can serve, so requests fail exactly while the caller takes it for critical. The
//! clock stops when the first request with the new outcome returns, so each time includes up to two requests.

use std::net::IpAddr;
use std::thread;
use std::time::{Duration, Instant};

use legation_e2e::{Cluster, Node, PATIENCE, Service, Workload, ask, eventually, eventually_eq, port};
use legation_proto::Health;
use serde_json::{Value, json};

use crate::controls::{Controls, Stalls};
use crate::latencies::Latencies;
use crate::options::Options;
use crate::report::{self, Table, Targets};
use crate::usage::Meter;
use crate::{block_on, catalog};

/// Endpoints of the callee that are always critical. They give each update its size.
const BYSTANDERS: usize = 100;
/// The caller's, of which the callee is one. The others are never called.
const UPSTREAMS: usize = 200;
const INSTANCES_OF_OTHERS: usize = 5;
const CHANGES_A_SECOND: f64 = 50.0;
/// Longer than the dataplane holds back an update that follows another.
const BETWEEN_CHANGES: Duration = Duration::from_millis(40);
const BETWEEN_REQUESTS: Duration = Duration::from_micros(500);

pub(super) fn run(options: &Options) {
    let (bystanders, upstreams) = (options.scaled(BYSTANDERS), options.scaled(UPSTREAMS));
    let endpoints = bystanders + 1;
    println!(
        "A TTL check changes on one of {endpoints} endpoints of one of {upstreams} upstreams, with three servers."
    );
    let (cluster, others) = (Cluster::start(3), Vec::from_iter((1..upstreams).map(|number| format!("other{number}"))));
    let web = others.iter().fold(Service::new("web-1").calling("api"), |web, other| web.calling(other));
    let (api, web) = (Service::new("api-1").start(&cluster), web.start(&cluster));
    let unused = cluster.site.next_ip();
    let sizes = others.iter().map(|other| (other.as_str(), INSTANCES_OF_OTHERS)).chain([("api", bystanders)]);
    let idle = sizes.flat_map(|(service, size)| (0..size).map(move |number| bystander(service, number, unused)));
    block_on(catalog::register(&api.dataplane, idle));
    let in_envoy = || web.envoy().stat(".consul.membership_total") as usize;
    eventually_eq("the endpoints", in_envoy, endpoints + others.len() * INSTANCES_OF_OTHERS);
    let nodes = cluster.servers.iter().chain([&api.dataplane, &web.dataplane]);
    time_changes(options, [&web, &api], nodes, ("the caller's Envoy", Duration::from_millis(50)));
}

/// Switches the health of `api` again and again, and reports how soon `web` knows. The target is for the p99.
pub(super) fn time_changes<'a>(
    options: &Options,
    [web, api]: [&Workload; 2],
    nodes: impl IntoIterator<Item = &'a Node>,
    (whom, target): (&str, Duration),
) {
    let (agent, upstream) = (api.dataplane.http(), web.upstream("api"));
    let check = json!({"Name": "switch", "ServiceID": "api-1", "TTL": "24h", "Status": "passing"});
    agent.put("/v1/agent/check/register", check).ok();
    let is_served = || ask(upstream).inspect(|answerer| assert_eq!(answerer, "api-1")).is_some();
    eventually("web reaches api", is_served);

    let meter = Meter::of(nodes).with_new_peak();
    let time = |change| {
        let health = catalog::health_after(change);
        thread::sleep(BETWEEN_CHANGES);
        assert_eq!(is_served(), health == Health::Critical, "Envoy keeps to the last change");
        thread::scope(|scope| {
            let start = Instant::now();
            scope.spawn(|| agent.put("/v1/agent/check/update/switch", json!({"Status": health.as_str()})).ok());
            while is_served() != (health == Health::Passing) {
                assert!(start.elapsed() < PATIENCE, "Envoy never took the instance for {health}");
                thread::sleep(BETWEEN_REQUESTS);
            }
            start.elapsed()
        })
    };
    let changes = (options.duration.as_secs_f64() * CHANGES_A_SECOND) as usize;
    let controls = Controls::start();
    let times: Vec<_> = (0..changes).map(time).collect();
    let Stalls { oversleep, sync } = controls.take();
    let [cpu, peak] = [report::time(meter.cpu().div_f64(changes as f64)), report::size(meter.peak())];
    web.envoy().assert_accepted_everything();

    let mut table = Table::new(["", "changes", "p50", "p99", "worst"]);
    let every = |step, first| times.iter().copied().skip(first).step_by(step).collect::<Latencies>();
    for (name, times) in [("to critical", every(2, 0)), ("to passing", every(2, 1)), ("both", every(1, 0))] {
        let [p50, p99, worst] = [50, 99, 100].map(|percent| report::time(times.percentile(percent)));
        table.row([name, &times.count().to_string(), &p50, &p99, &worst]);
    }
    let (mut targets, p99) = (Targets::new(), every(1, 0).percentile(99));
    targets.judge(&format!("live in {whom}, p99 under {} ms", target.as_millis()), report::time(p99), p99 < target);
    println!("{table}\n\nThe servers and dataplanes took {cpu} of CPU a change, and {peak} at their peak.");
    let [oversleep, sync] = [oversleep, sync].map(report::time);
    println!(
        "As controls, a timer overslept by {oversleep} at worst, and a small file took {sync} to sync.\n{targets}"
    );
}

fn bystander(destination: &str, number: usize, address: IpAddr) -> Value {
    let mut registration = catalog::instance(&format!("{destination}-sidecar-proxy"), number, number, Health::Critical);
    let service = &mut registration["Service"];
    service["Kind"] = "connect-proxy".into();
    service["Proxy"] = json!({"DestinationServiceName": destination});
    service["Address"] = json!(address);
    service["Port"] = (usize::from(port::PUBLIC) + number).into();
    registration
}

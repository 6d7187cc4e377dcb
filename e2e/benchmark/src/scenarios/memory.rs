//! Resident memory of an idle edge, of one that watches services, and of a server with a large catalog.

use std::ops::Range;
use std::time::Duration;

use legation_e2e::Node;
use legation_proto::Health;
use serde_json::Value;
use tokio::time::sleep;

use crate::block_on;
use crate::catalog::{self, Census};
use crate::deployment::{Deployment, Product};
use crate::load::http::Client;
use crate::options::Options;
use crate::report::{self, Table, Targets};
use crate::usage::Memory;

const SERVICES: usize = 2000;
const INSTANCES_EACH: usize = 10;
const WATCHED: usize = 50;
const REST: Duration = Duration::from_millis(1500);

pub(super) fn run(options: &Options) {
    let (services, watched) = (options.scaled(SERVICES), options.scaled(WATCHED));
    println!("Services of {INSTANCES_EACH} instances, on {services} hosts. Memory is read after a short rest.");
    let (ours, consul) = options.side_by_side(|product| block_on(measure(product, services, watched)));
    let states = [
        ("idle edge".into(), "two fifths", 0.4),
        (format!("edge watching {watched} services"), "two fifths", 0.4),
        (format!("server with {} instances", services * INSTANCES_EACH), "a third", 1.0 / 3.0),
    ];
    let (mut table, mut targets) = (Table::new(["", "resident", "to Consul", "anonymous", "peak"]), Targets::new());
    let cells = |name, Memory { resident, anonymous, peak }, share| {
        [name, report::size(resident), report::ratio(share), report::size(anonymous), report::size(peak)]
    };
    for (at, (state, in_words, limit)) in states.into_iter().enumerate() {
        let (ours, consul) = (ours[at], consul.map(|consul| consul[at]));
        let share = consul.map(|consul| ours.resident as f64 / consul.resident as f64);
        table.row(cells(format!("Legation, {state}"), ours, share));
        consul.inspect(|&consul| table.row(cells(format!("Consul, {state}"), consul, None)));
        targets.judge_ratio(&format!("{state}: {in_words} of Consul's"), share, |share| share <= limit);
    }
    println!("{table}\n{targets}");
}

async fn measure(product: Product, services: usize, watched: usize) -> [Memory; 3] {
    let deployment = Deployment::start(product, 1);
    // Registrations have an edge of their own, so that they leave no garbage in the one that is measured.
    let (edge, registrar) = (deployment.edge(), deployment.edge());
    let idle = at_rest(&edge).await;

    catalog::register(&registrar, instances(0..watched, services)).await;
    let mut watchers = Client::connect_many(&edge, watched).await;
    for (service, watcher) in watchers.iter_mut().enumerate() {
        let index = read_back(watcher, service).await;
        watcher.send("GET", &format!("/v1/health/service/service{service}?index={index}&wait=5m"), b"").await;
    }
    let watching = at_rest(&edge).await;
    assert!(watchers.into_iter().all(|watcher| watcher.is_waiting()), "{product:?} ended a blocking query early");

    catalog::register(&registrar, instances(watched..services, services)).await;
    let server = at_rest(&deployment.servers()[0]).await;
    let mut reader = Client::connect(&registrar).await;
    for service in (0..services).rev().step_by(services.div_ceil(WATCHED)) {
        read_back(&mut reader, service).await;
    }
    let names = registrar.http().get("/v1/catalog/services").json();
    let names = names.as_object().into_iter().flatten().filter(|(name, _)| name.starts_with("service"));
    assert_eq!(names.count(), services, "the services that {product:?} holds");
    [idle, watching, server]
}

fn instances(services: Range<usize>, hosts: usize) -> impl Iterator<Item = Value> {
    (services.start * INSTANCES_EACH..services.end * INSTANCES_EACH).map(move |n| {
        catalog::instance(&format!("service{}", n / INSTANCES_EACH), n % INSTANCES_EACH, n % hosts, Health::Passing)
    })
}

/// Checks a service's instances, and gives their index.
async fn read_back(client: &mut Client, service: usize) -> u64 {
    let response = client.get(&format!("/v1/health/service/service{service}")).await;
    assert_eq!(Census::of(response.body()), Census::all_passing(INSTANCES_EACH));
    response.index
}

async fn at_rest(node: &Node) -> Memory {
    sleep(REST).await;
    Memory::of(node.pid())
}

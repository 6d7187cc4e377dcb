//! Durable writes of new keys to three servers. Afterwards the keys are counted, and a sample is read back.

use std::cell::Cell;
use std::io::Write;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use crate::block_on;
use crate::deployment::{Deployment, Product, Via};
use crate::etcd::{self, Etcd};
use crate::latencies::Latencies;
use crate::load::{self, Throughput, http::Client};
use crate::options::Options;
use crate::report::{self, Targets};

const SERVERS: usize = 3;
const WRITERS: usize = 64;
const VALUE_BYTES: usize = 256;
const SAMPLE: usize = 50;

pub(super) fn run(options: &Options) {
    let (writers, duration) = (options.scaled(WRITERS), options.duration);
    let sync = report::time(sync_time());
    println!("{writers} writers of {VALUE_BYTES} bytes, and {SERVERS} servers. The disk syncs in {sync}.");
    let through_edge = |product, via| block_on(through_edge(product, via, writers, duration));
    let (via_leader, consul) = options.side_by_side(|product| through_edge(product, Via::Leader));
    let via_follower = through_edge(Product::Legation, Via::Follower);
    // etcd's clients share a connection, which may suit it better than one each.
    let connections = [writers, 1].into_iter().filter(|_| !options.no_peers);
    let etcd: Vec<_> = connections.map(|count| (count, block_on(to_etcd(writers, count, duration)))).collect();

    let (mut table, consul) = (Throughput::table("write"), consul.as_ref());
    via_leader.add_to(&mut table, "Legation, via the leader", consul);
    via_follower.add_to(&mut table, "Legation, via a follower", consul);
    consul.inspect(|consul| consul.add_to(&mut table, "Consul, via the leader", None));
    for (connections, etcd) in &etcd {
        etcd.add_to(&mut table, &format!("etcd's leader, gRPC connections: {connections}"), consul);
    }
    let slower = if via_leader.rate < via_follower.rate { via_leader } else { via_follower };
    let etcd = etcd.iter().map(|(_, etcd)| etcd).max_by(|one, other| one.rate.total_cmp(&other.rate));
    let mut targets = Targets::new();
    targets.judge_ratio("3x Consul, by the slower path", slower.ratio_to(consul), |ratio| ratio >= 3.0);
    targets.judge_ratio("ahead of etcd's best, by the slower path", slower.ratio_to(etcd), |ratio| ratio > 1.0);
    println!("{table}\n{targets}");
}

async fn through_edge(product: Product, via: Via, writers: usize, duration: Duration) -> Throughput {
    let deployment = Deployment::start(product, SERVERS);
    let edge = deployment.edge_via(via);
    let (mut clients, written) = (Client::connect_many(&edge, writers).await, Cell::new(0));
    let write = async |client: &mut Client| {
        let number = written.replace(written.get() + 1);
        client.put(&format!("/v1/kv/load/{number}"), value(number).as_bytes()).await;
    };
    let load = async |duration| load::repeat(&mut clients, duration, &write).await;
    let throughput = Throughput::measure(&deployment.with([&edge]), duration, load).await;

    let keys = edge.http().get("/v1/kv/load/?keys&consistent").json();
    assert_eq!(keys.as_array().map(Vec::len), Some(written.get()), "the keys that {product:?} holds");
    for number in sample(written.get()) {
        assert_eq!(edge.http().get(&format!("/v1/kv/load/{number}?raw")).ok().text(), value(number));
    }
    throughput
}

async fn to_etcd(writers: usize, connections: usize, duration: Duration) -> Throughput {
    let etcd = Etcd::start(SERVERS);
    let leader = etcd.leader();
    let connections = join_all((0..connections).map(|_| etcd::Client::connect(leader))).await;
    let (mut clients, written) = (Vec::from_iter(connections.into_iter().cycle().take(writers)), Cell::new(0));
    let write = async |client: &mut etcd::Client| {
        let number = written.replace(written.get() + 1);
        client.put(format!("load/{number}"), value(number)).await;
    };
    let load = async |duration| load::repeat(&mut clients, duration, &write).await;
    let throughput = Throughput::measure(&Vec::from_iter(&etcd.members), duration, load).await;

    assert_eq!(clients[0].count("load").await, written.get(), "the keys that etcd holds");
    for number in sample(written.get()) {
        assert_eq!(clients[0].get(format!("load/{number}")).await, Some(value(number)));
    }
    throughput
}

/// A value that tells which write it came from.
pub(super) fn value(number: usize) -> String {
    let digits = number.to_string();
    ".".repeat(VALUE_BYTES - digits.len()) + &digits
}

fn sample(count: usize) -> impl Iterator<Item = usize> {
    (0..count).rev().step_by(count.div_ceil(SAMPLE))
}

/// The median time of a synced append, on the disk that the servers use.
fn sync_time() -> Duration {
    let mut file = tempfile::tempfile().expect("a temporary file can be made");
    let append = |_| {
        let start = Instant::now();
        file.write_all(&[0; 4096]).and_then(|()| file.sync_data()).expect("the disk is writable");
        start.elapsed()
    };
    (0..SAMPLE).map(append).collect::<Latencies>().percentile(50)
}

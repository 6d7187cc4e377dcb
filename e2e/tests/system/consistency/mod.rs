//! Default reads, writes and swaps through several dataplanes are linearizable, whatever befalls the servers.
//!
//! A key that is read again and again is served from a view, so these are the reads that the barrier guards.
//! `LEGATION_SEED` picks another order of faults and operations.

mod client;
mod history;
mod nemesis;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{array, env, fs};

use client::{Client, KEYS};
use history::{History, Op};
use legation_e2e::{Cluster, Node, Sandbox, repeating, sandboxed, take_cores, wait_for_progress};
use nemesis::{Fault, Nemesis};
use porcupine_rs::CheckResult;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

const DATAPLANES: usize = 3;
/// The first client of each dataplane only reads, so that it goes on while the others' writes are stuck.
const CLIENTS: usize = 3 * DATAPLANES;
/// The changes that must be answered while a fault lasts.
const CHANGES_PER_FAULT: usize = 40;
/// The operations that every client must have answered between one fault and the next.
const OPERATIONS_BETWEEN_FAULTS: usize = 5;

#[test]
fn three_servers_are_linearizable_under_kills_and_pauses() {
    let _cores = take_cores();
    check(&Cluster::start(3), None, Fault::OF_PROCESSES.to_vec());
}

#[test]
#[ignore = "needs root and nftables: e2e/run --all"]
fn three_servers_are_linearizable_under_partitions() {
    let _cores = take_cores();
    sandboxed(|sandbox| check(&sandbox.cluster(3), Some(sandbox), Fault::OF_THE_NETWORK.to_vec()));
}

#[test]
#[ignore = "needs root and nftables: e2e/run --all"]
fn five_servers_are_linearizable_under_kills_pauses_and_partitions() {
    let _cores = take_cores();
    sandboxed(|sandbox| {
        check(&sandbox.cluster(5), Some(sandbox), [Fault::OF_PROCESSES, Fault::OF_THE_NETWORK].concat())
    });
}

fn check(cluster: &Cluster, sandbox: Option<&Sandbox>, mut faults: Vec<Fault>) {
    let seed = env::var("LEGATION_SEED").map_or(1, |seed| seed.parse().expect("LEGATION_SEED is a number"));
    let mut random = StdRng::seed_from_u64(seed);
    faults.shuffle(&mut random);
    let launch = || sandbox.iter().fold(cluster.dataplane(), |launch, sandbox| sandbox.host(launch));
    let dataplanes: [Node; DATAPLANES] = array::from_fn(|_| launch().spawn());
    dataplanes.iter().for_each(Node::wait_ready);
    let histories: [History; KEYS] = array::from_fn(|_| History::new());
    let answered: [AtomicUsize; CLIENTS] = Default::default();

    let clients: [_; CLIENTS] = array::from_fn(|n| {
        let mut client = Client::new(dataplanes[n % DATAPLANES].http(), random.random(), &histories);
        let answered = &answered[n];
        move || {
            let was_answered = if n < DATAPLANES { client.read() } else { client.change() };
            answered.fetch_add(was_answered.into(), Ordering::Relaxed);
        }
    });
    let everyone_works = || answered.chunks(1).for_each(|client| wait_for(OPERATIONS_BETWEEN_FAULTS, client));
    let mut nemesis = Nemesis { cluster, dataplanes: &dataplanes, sandbox, random };
    repeating(clients, || {
        everyone_works();
        for &fault in &faults {
            println!("seed {seed}, at {} ns: {fault:?}", histories[0].now());
            nemesis.inflict(fault, || wait_for(CHANGES_PER_FAULT, &answered[DATAPLANES..]));
            cluster.servers.iter().for_each(Node::wait_ready);
            everyone_works();
        }
    });
    histories.iter().for_each(assert_linearizable);
    assert_varied(&histories);
}

/// Waits until these clients have had `more` operations answered between them.
fn wait_for(more: usize, clients: &[AtomicUsize]) {
    let total = || clients.iter().map(|answered| answered.load(Ordering::Relaxed)).sum::<usize>();
    wait_for_progress("operations are answered", more, total);
}

fn assert_linearizable(history: &History) {
    let verdict = history.check();
    if verdict != CheckResult::Ok {
        // A sandbox's temporary folder does not outlast it.
        let file = format!("{}/history-{}.txt", env!("CARGO_TARGET_TMPDIR"), history.now());
        fs::write(&file, history.describe()).unwrap();
        panic!("the checker's verdict is {verdict:?} on the history in {file}");
    }
}

/// A history in which little happened would pass for nothing.
fn assert_varied(histories: &[History]) {
    let count = |is_of_kind: fn(&Op) -> bool| histories.iter().map(|history| history.count(is_of_kind)).sum::<usize>();
    let work = [
        count(|op| matches!(op, Op::Read(_))),
        count(|op| matches!(op, Op::Write(_))),
        count(|op| matches!(op, Op::Swap { swapped: Some(true), .. })),
        count(|op| matches!(op, Op::Swap { swapped: Some(false), .. })),
    ];
    assert!(work.iter().all(|&count| count >= 10), "too few reads, writes, swaps or failed swaps: {work:?}");
}

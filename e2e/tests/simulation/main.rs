//! A seeded simulation of the pure cores: the store, both ends of the feed, and liveness.
//!
//! Raft is reduced to what it promises, one log that each server applies at its own pace. Around it, streams are cut
//! and stalled, servers are partitioned and restarted, and dataplanes restart from old copies of their views.
//! A failure names its seed: run that one alone with `SIMULATION_SEED=N`.

mod dataplane;
mod history;
mod server;
mod workload;
mod world;

use world::{Tally, World};

const SEEDS: u64 = 16;
const STEPS_WITH_FAULTS: usize = 1500;

#[test]
fn views_and_barriers_stay_true_through_faults_and_everything_heals() {
    let chosen = std::env::var("SIMULATION_SEED").ok().map(|seed| seed.parse().expect("SIMULATION_SEED is a number"));
    let mut tally = Tally::default();
    for seed in chosen.map_or(0..SEEDS, |seed| seed..seed + 1) {
        println!("seed {seed}");
        let mut world = World::new(seed, &mut tally);
        (0..STEPS_WITH_FAULTS).for_each(|_| world.step_with_faults());
        world.heal();
    }
    println!("{tally:?}");
    if chosen.is_none() {
        tally.assert_all_happened();
    }
}

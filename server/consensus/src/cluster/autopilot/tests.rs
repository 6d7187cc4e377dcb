use super::*;
use crate::{member::Member, types::LeaderId};

const LEADER: ServerId = ServerId(1);

/// A cluster on a virtual clock, which carries out the autopilot's steps.
struct World {
    autopilot: Autopilot,
    now: Instant,
    settings: AutopilotConfiguration,
    expect: u32,
    last_index: u64,
    /// The configuration, with whether each votes.
    seats: BTreeMap<ServerId, (Node, bool)>,
    /// What gossip sees.
    alive: BTreeMap<ServerId, Node>,
    /// When those that replication does not reach were last heard.
    silent: BTreeMap<ServerId, Instant>,
    /// The last index of those that do not keep up.
    stuck: BTreeMap<ServerId, u64>,
}

fn node(n: u64) -> Node {
    Node { name: format!("s{n}"), address: ([127, 0, 0, n as u8], 8300).into(), ..Node::default() }
}

impl World {
    fn new(voters: u64, expect: u32) -> Self {
        Self {
            autopilot: Autopilot::new(1, 0),
            now: Instant::now(),
            settings: DEFAULT_SETTINGS,
            expect,
            last_index: 0,
            seats: (1..=voters).map(|n| (ServerId(n), (node(n), true))).collect(),
            alive: (1..=voters).map(|n| (ServerId(n), node(n))).collect(),
            silent: BTreeMap::new(),
            stuck: BTreeMap::new(),
        }
    }

    fn start(&mut self, id: u64, node: Node) {
        self.alive.insert(ServerId(id), node);
        self.silent.remove(&ServerId(id));
    }

    fn kill(&mut self, id: u64) {
        self.alive.remove(&ServerId(id));
        self.silent.insert(ServerId(id), self.now);
    }

    fn survey(&mut self, is_joint: bool) -> Survey {
        let servers = self.seats.iter().map(|(&id, (node, voter))| Progress {
            id,
            node: node.clone(),
            voter: *voter,
            last_contact: Some(self.silent.get(&id).map_or(Duration::ZERO, |since| self.now - *since)),
            matched: Some(LogId::new(
                LeaderId { term: 1, node_id: LEADER },
                self.stuck.get(&id).copied().unwrap_or(self.last_index),
            )),
        });
        let member = |id, node: &Node| Member { id, node: node.clone(), bootstrap_expect: self.expect, generation: 0 };
        let roster = self.alive.iter().map(|(&id, node)| (id, member(id, node))).collect();
        let (settings, servers) = (self.settings, servers.collect());
        let seen = Observation { leader: LEADER, settings, configuration: None, is_joint, servers, roster };
        self.autopilot.observe(seen, self.now)
    }

    /// Runs for that many seconds, with a thousand writes in each, and returns the steps that were taken.
    fn run(&mut self, seconds: u64) -> Vec<Step> {
        (0..seconds).filter_map(|_| self.tick()).collect()
    }

    fn tick(&mut self) -> Option<Step> {
        self.now += Duration::from_secs(1);
        self.last_index += 1000;
        self.autopilot.tick(self.last_index);
        let survey = self.survey(false);
        let step = self.autopilot.plan(&survey, self.now).into_iter().next()?;
        match step.clone() {
            Step::Add(id, node) => drop(self.seats.insert(id, (node, false))),
            Step::Update(id, node) => self.seats.get_mut(&id).unwrap().0 = node,
            Step::Promote(id) => self.seats.get_mut(&id).unwrap().1 = true,
            Step::Remove(id) => drop(self.seats.remove(&id)),
            Step::Settle => panic!("nothing is half made"),
        }
        self.autopilot.took(&survey, &step, self.now);
        Some(step)
    }
}

fn joins(id: u64, node: Node) -> [Step; 2] {
    [Step::Add(ServerId(id), node), Step::Promote(ServerId(id))]
}

fn removal(id: u64) -> [Step; 1] {
    [Step::Remove(ServerId(id))]
}

#[test]
fn a_newcomer_learns_until_it_has_been_healthy_for_the_stabilization_time() {
    let mut world = World::new(3, 3);
    world.settings.server_stabilization_nanos = Duration::from_secs(10).as_nanos() as u64;
    world.start(4, node(4));
    world.stuck.insert(ServerId(4), 0);
    assert_eq!(world.run(60), joins(4, node(4))[..1]);

    world.stuck.clear();
    assert_eq!(world.run(8), []);
    world.silent.insert(ServerId(4), world.now);
    assert_eq!(world.run(1), []);
    world.silent.clear();
    assert_eq!(world.run(10), [], "a lapse starts the wait again");
    assert_eq!(world.run(1), joins(4, node(4))[1..]);
}

#[test]
fn health_follows_the_settings_and_ignores_entries_in_flight() {
    let mut world = World::new(3, 3);
    world.run(5);
    let mut health = |lag: u64, silence_ms: u64, adjust: fn(&mut AutopilotConfiguration)| {
        world.settings = DEFAULT_SETTINGS;
        adjust(&mut world.settings);
        world.stuck.insert(ServerId(2), world.last_index - lag);
        world.silent.insert(ServerId(2), world.now - Duration::from_millis(silence_ms));
        world.survey(false).failure_tolerance()
    };
    assert_eq!(health(1250, 600, |_| ()), 1);
    assert_eq!(health(1251, 0, |_| ()), 0);
    assert_eq!(health(1251, 0, |settings| settings.max_trailing_logs = 251), 1);
    assert_eq!(health(0, 601, |_| ()), 0);
    assert_eq!(health(0, 601, |settings| settings.last_contact_threshold_nanos *= 2), 1);
}

#[test]
fn a_dead_voter_keeps_its_seat_for_five_minutes() {
    let mut world = World::new(5, 3);
    world.kill(5);
    assert_eq!(world.run(299), []);
    assert_eq!(world.run(1), removal(5));
}

#[test]
fn neither_gossip_nor_replication_alone_removes_a_server() {
    let mut world = World::new(5, 3);
    world.alive.remove(&ServerId(4));
    world.silent.insert(ServerId(5), world.now);
    assert_eq!(world.run(1000), []);
}

#[test]
fn each_newcomer_replaces_one_dead_voter_without_the_wait() {
    let mut world = World::new(5, 3);
    world.kill(4);
    world.kill(5);
    world.run(20);
    world.start(6, node(6));
    assert_eq!(world.run(60), [&joins(6, node(6))[..], &removal(4)].concat());
}

#[test]
fn a_server_that_joined_earlier_is_no_replacement_for_one_that_restarts() {
    let mut world = World::new(3, 3);
    world.start(4, node(4));
    assert_eq!(world.run(10), joins(4, node(4)));
    world.kill(2);
    assert_eq!(world.run(200), []);
}

#[test]
fn the_voters_never_shrink_below_the_expected_number_or_the_minimum_or_three() {
    for (voters, expect, min_quorum) in [(5, 5, 0), (5, 3, 5), (3, 1, 0)] {
        let mut world = World::new(voters, expect);
        world.settings.min_quorum = min_quorum;
        world.kill(2);
        assert_eq!(world.run(1000), [], "{voters} voters, {expect} expected, at least {min_quorum}");
    }
}

#[test]
fn nothing_is_removed_unless_the_healthy_voters_are_a_quorum() {
    let mut world = World::new(5, 3);
    world.kill(4);
    world.kill(5);
    world.stuck.insert(ServerId(3), 0);
    assert_eq!(world.run(1000), []);
    world.stuck.clear();
    assert_eq!(world.run(10), [removal(4), removal(5)].concat());
}

#[test]
fn cleaning_up_can_be_turned_off() {
    let mut world = World::new(5, 3);
    world.settings.cleanup_dead_servers = false;
    world.kill(5);
    assert_eq!(world.run(1000), []);
}

#[test]
fn a_dead_learner_goes_after_seconds() {
    let mut world = World::new(3, 3);
    world.start(4, node(4));
    world.run(1);
    world.kill(4);
    assert_eq!(world.run(10), removal(4));
}

#[test]
fn a_wiped_server_takes_the_seat_of_its_old_name_or_address() {
    for wiped in [Node { name: "S3".into(), ..node(9) }, Node { name: "other".into(), ..node(3) }] {
        let mut world = World::new(3, 3);
        world.settings.cleanup_dead_servers = false;
        world.kill(3);
        world.start(9, wiped.clone());
        assert_eq!(world.run(9), [&joins(9, wiped)[..], &removal(3)].concat());
    }
}

#[test]
fn the_namesake_of_a_running_server_is_kept_out() {
    let mut world = World::new(3, 3);
    world.start(9, Node { name: "s3".into(), ..node(9) });
    assert_eq!(world.run(1000), []);
    assert_eq!(world.survey(false).namesakes().map(|member| member.id).collect::<Vec<_>>(), [ServerId(9)]);
}

#[test]
fn a_move_is_recorded_before_the_old_address_can_be_taken_for_a_wipe() {
    let mut world = World::new(3, 3);
    let (moved, newcomer) = (Node { name: "s3".into(), ..node(8) }, Node { name: "s4".into(), ..node(3) });
    world.start(3, moved.clone());
    world.silent.insert(ServerId(3), world.now);
    world.start(4, newcomer.clone());
    assert_eq!(world.run(60), [&[Step::Update(ServerId(3), moved)][..], &joins(4, newcomer)].concat());
}

#[test]
fn a_half_made_change_is_finished_before_any_other() {
    let mut world = World::new(3, 3);
    world.start(4, node(4));
    let survey = world.survey(true);
    assert_eq!(world.autopilot.plan(&survey, world.now), [Step::Settle]);
}

#[test]
fn the_successor_is_the_running_voter_with_the_longest_log() {
    let mut world = World::new(4, 3);
    world.run(1);
    world.stuck.insert(ServerId(3), 0);
    world.kill(4);
    assert_eq!(world.survey(false).successor(), Some(ServerId(2)));
    assert_eq!(World::new(1, 1).survey(false).successor(), None);
}

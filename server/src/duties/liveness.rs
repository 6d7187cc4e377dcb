//! Which nodes have gone silent, as a leader judges it. Only the transitions enter the log.

use std::{
    collections::{HashMap, VecDeque},
    time::{Duration, Instant},
};

use legation_proto::MemberRef;
use legation_store::Member;

/// How long a node may be silent before it fails.
pub const GRACE: Duration = Duration::from_secs(10);
/// A node that has missed a heartbeat counts towards a mass silence.
const QUIET_AFTER: Duration = Duration::from_secs(6);
/// Fewer silent nodes than this are never a mass silence.
const MASS_SILENCE: usize = 20;
/// How long health is held through a mass silence.
pub const LONGEST_HOLD: Duration = Duration::from_secs(300);

/// One leader's record of when it heard from each node. A new one grants everyone a full grace.
#[derive(Debug)]
pub struct Liveness {
    reap_after: Duration,
    /// By node id.
    nodes: HashMap<String, Sighting>,
    first_review: Option<Instant>,
    /// When the last few quiet nodes came back, oldest first.
    returns: VecDeque<Instant>,
    /// While a crowd is away: when it went, or when a node last came back.
    crowd_stirred_at: Option<Instant>,
    holding_since: Option<Instant>,
}

#[derive(Clone, Copy, Debug)]
struct Sighting {
    at: Instant,
    /// A member that has joined again has been heard from.
    modify_index: u64,
    /// Set during a review, which ends by forgetting the rest.
    is_member: bool,
}

/// What the leader should do.
#[derive(Debug, Default, PartialEq)]
pub struct Verdict {
    /// Nodes that have been silent for the grace.
    pub fail: Vec<MemberRef>,
    /// Nodes that failed long ago.
    pub reap: Vec<MemberRef>,
    /// How many nodes would have failed, were the fault not likelier the servers' own.
    pub held: usize,
}

impl Liveness {
    /// A record of no one, which removes nodes once they have been failed for `reap_after`.
    pub fn new(reap_after: Duration) -> Self {
        Self {
            reap_after,
            nodes: HashMap::new(),
            first_review: None,
            returns: VecDeque::new(),
            crowd_stirred_at: None,
            holding_since: None,
        }
    }

    /// Notes that some server has heard from the node with this id.
    pub fn heard(&mut self, id: &str, now: Instant) {
        if let Some(sighting) = self.nodes.get_mut(id)
            && now >= std::mem::replace(&mut sighting.at, now) + QUIET_AFTER
        {
            self.crowd_stirred_at = self.crowd_stirred_at.and(Some(now));
            self.returns.push_back(now);
            if self.returns.len() > MASS_SILENCE {
                self.returns.pop_front();
            }
        }
    }

    /// Judges the store's members, at a time given by both the monotonic and the wall clock.
    pub fn review<'a>(&mut self, members: impl Iterator<Item = &'a Member>, now: Instant, unix_millis: u64) -> Verdict {
        let (mut verdict, mut alive, mut quiet) = (Verdict::default(), 0, 0);
        for member in members {
            let fresh = Sighting { at: now, modify_index: member.modify_index, is_member: true };
            let heard_at = match self.nodes.get_mut(&member.id) {
                Some(seen) if seen.modify_index == member.modify_index => {
                    seen.is_member = true;
                    seen.at
                }
                _ => self.nodes.entry(member.id.clone()).insert_entry(fresh).get().at,
            };
            let silence = now.saturating_duration_since(heard_at);
            alive += usize::from(member.alive);
            quiet += usize::from(member.alive && silence >= QUIET_AFTER);
            if silence < GRACE {
                continue;
            }
            if member.alive {
                verdict.fail.push(member.to_ref());
            } else if Duration::from_millis(unix_millis.saturating_sub(member.since_unix_millis)) >= self.reap_after {
                verdict.reap.push(member.to_ref());
            }
        }
        self.nodes.retain(|_, seen| std::mem::take(&mut seen.is_member));
        self.weigh_mass_silence(quiet, alive, now, &mut verdict);
        verdict
    }

    /// Thousands of links take longer than a grace to come back, so a hold lasts while they keep coming.
    fn weigh_mass_silence(&mut self, quiet: usize, alive: usize, now: Instant, verdict: &mut Verdict) {
        let is_most = quiet >= MASS_SILENCE && quiet > alive / 2;
        let is_new_leader = now < *self.first_review.get_or_insert(now) + GRACE;
        // Hosts that vanish do not come back in numbers, as the nodes of a lost server do.
        let is_returning = self.returns.len() == MASS_SILENCE && now < self.returns[0] + GRACE;
        if is_most || (is_new_leader || is_returning) && quiet >= MASS_SILENCE {
            self.crowd_stirred_at.get_or_insert(now);
        }
        self.crowd_stirred_at.take_if(|at| !is_most && now >= *at + GRACE);
        if self.crowd_stirred_at.is_none() || verdict.fail.is_empty() {
            self.holding_since = None;
        } else if now < *self.holding_since.get_or_insert(now) + LONGEST_HOLD {
            verdict.held = std::mem::take(&mut verdict.fail).len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REAP_AFTER: u64 = 600;

    /// Members named by number, of which the first few go on sending heartbeats.
    struct Rig {
        liveness: Liveness,
        members: Vec<Member>,
        start: Instant,
        second: u64,
    }

    impl Rig {
        fn new(count: usize) -> Self {
            let member = |n: usize| Member {
                tenancy: None,
                node: n.to_string(),
                id: n.to_string(),
                alive: true,
                modify_index: 1,
                since_unix_millis: 0,
            };
            let liveness = Liveness::new(Duration::from_secs(REAP_AFTER));
            Self { liveness, members: (0..count).map(member).collect(), start: Instant::now(), second: 0 }
        }

        /// Reviews once a second until a verdict is `wanted`, and gives that second and the verdict.
        fn until(&mut self, talking: usize, wanted: impl Fn(&Verdict) -> bool) -> (u64, Verdict) {
            loop {
                let (second, now) = (self.second, self.start + Duration::from_secs(self.second));
                assert!(second < 1000, "it never came");
                self.second += 1;
                self.members[..talking].iter().for_each(|member| self.liveness.heard(&member.id, now));
                let verdict = self.liveness.review(self.members.iter(), now, second * 1000);
                if wanted(&verdict) {
                    return (second, verdict);
                }
            }
        }

        /// Reviews up to that second, and expects no node to fail.
        fn run_until(&mut self, second: u64, talking: usize) {
            while self.second < second {
                assert_eq!(self.until(talking, |_| true).1.fail, []);
            }
        }

        fn first_failure(&mut self, talking: usize) -> (u64, usize) {
            let (second, verdict) = self.until(talking, |verdict| !verdict.fail.is_empty());
            (second, verdict.fail.len())
        }
    }

    #[test]
    fn a_silent_node_fails_after_the_grace_and_is_reaped_later() {
        let mut rig = Rig::new(3);
        assert_eq!(rig.first_failure(2), (10, 1));
        (rig.members[2].alive, rig.members[2].since_unix_millis) = (false, 10_000);
        let (second, verdict) = rig.until(2, |verdict| *verdict != Verdict::default());
        assert_eq!((second, verdict.reap[0].node.as_str()), (10 + REAP_AFTER, "2"));
    }

    #[test]
    fn joining_again_counts_as_a_heartbeat() {
        let mut rig = Rig::new(1);
        rig.until(0, |_| true);
        (rig.second, rig.members[0].modify_index) = (9, 2);
        assert_eq!(rig.first_failure(0), (19, 1));
    }

    #[test]
    fn a_third_of_the_nodes_or_all_of_a_few_fail_on_time() {
        let mut rig = Rig::new(90);
        rig.run_until(21, 90);
        assert_eq!(rig.first_failure(60), (30, 30));
        assert_eq!(Rig::new(19).first_failure(0), (10, 19));
    }

    #[test]
    fn a_mass_silence_is_held_for_five_minutes_and_no_longer() {
        let mut rig = Rig::new(40);
        assert_eq!(rig.until(19, |verdict| verdict.held == 21).0, 10);
        assert_eq!(rig.first_failure(19), (310, 21));
    }

    #[test]
    fn stragglers_get_a_new_grace_when_a_mass_silence_ends() {
        let mut rig = Rig::new(40);
        assert_eq!(rig.until(0, |verdict| verdict.held == 40).0, 10);
        assert_eq!(rig.first_failure(39), (21, 1));
    }

    #[test]
    fn no_node_fails_while_those_of_a_lost_server_are_returning() {
        let mut rig = Rig::new(300);
        for (second, talking) in [(21, 300), (28, 200), (35, 230), (42, 260), (49, 290), (80, 300)] {
            rig.run_until(second, talking);
        }
    }

    #[test]
    fn no_node_fails_while_a_crowd_is_still_returning_to_a_new_leader() {
        let mut rig = Rig::new(100);
        for (second, back) in (1..=8).map(|step| (5 * step + 1, 55 + 5 * step as usize)) {
            rig.run_until(second, back);
        }
        assert_eq!(rig.first_failure(95), (46, 5));
    }
}

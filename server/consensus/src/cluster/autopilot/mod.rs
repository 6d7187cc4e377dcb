//! Decides who should vote, from what gossip and the leader's own replication see. It has no clock and does no I/O.

#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use legation_proto::AutopilotConfiguration;

use crate::{
    ServerId,
    limits::{HEARTBEAT, LEADER_SILENCE},
    member::{Member, Roster},
    types::{LogId, Node},
};

/// What holds until an operator sets something else.
pub(super) const DEFAULT_SETTINGS: AutopilotConfiguration = AutopilotConfiguration {
    cleanup_dead_servers: true,
    last_contact_threshold_nanos: Duration::from_millis(500).as_nanos() as u64,
    max_trailing_logs: 250,
    min_quorum: 0,
    server_stabilization_nanos: Duration::from_secs(2).as_nanos() as u64,
    create_index: 0,
    modify_index: 0,
};

/// The silence after which a server that gossip also holds to be down is dead.
const DEAD_AFTER: Duration = Duration::from_secs(10);

/// How long a dead voter that nobody has replaced keeps its seat, in case it is only restarting.
const REAP_AFTER: Duration = Duration::from_secs(300);

/// Fewer voters than this tolerate no failure, so nothing is gained by shrinking to them.
const FEWEST_VOTERS: u32 = 3;

/// What a leader knows at one moment.
pub(super) struct Observation {
    pub leader: ServerId,
    pub settings: AutopilotConfiguration,
    pub configuration: Option<LogId>,
    /// Whether a change of voters was left half made.
    pub is_joint: bool,
    pub servers: Vec<Progress>,
    pub roster: Roster,
}

/// A server of the Raft configuration, and how its replication stands.
pub(super) struct Progress {
    pub id: ServerId,
    pub node: Node,
    pub voter: bool,
    pub last_contact: Option<Duration>,
    pub matched: Option<LogId>,
}

/// A server of the Raft configuration, judged.
#[derive(Clone, Debug)]
pub(crate) struct Seat {
    pub id: ServerId,
    pub node: Node,
    pub voter: bool,
    pub last_contact: Option<Duration>,
    pub matched: Option<LogId>,
    /// What gossip says.
    pub alive: bool,
    pub healthy: bool,
    /// How long `healthy` has had its value.
    pub stable_for: Duration,
    /// How long this leader has tried to reach it in vain.
    silence: Duration,
}

impl Seat {
    /// Whether the leader's replication reaches it.
    pub(crate) fn answers(&self) -> bool {
        self.last_contact.is_some_and(|age| age < LEADER_SILENCE)
    }

    fn is_dead(&self) -> bool {
        !self.alive && self.silence >= DEAD_AFTER
    }

    /// Whether `node` stands where this server stood, as it does after a wipe. Gossip need not have noticed yet.
    fn is_succeeded_by(&self, node: &Node) -> bool {
        self.silence >= LEADER_SILENCE && (self.has_name_of(node) || self.node.address == node.address)
    }

    fn has_name_of(&self, node: &Node) -> bool {
        self.node.name.eq_ignore_ascii_case(&node.name)
    }
}

/// The whole configuration, judged.
pub(crate) struct Survey {
    pub leader: ServerId,
    pub settings: AutopilotConfiguration,
    /// The configuration that this describes, and to which alone its steps apply.
    pub configuration: Option<LogId>,
    pub seats: Vec<Seat>,
    is_joint: bool,
    roster: Roster,
}

impl Survey {
    /// How many more voters can be lost before the quorum is.
    pub(crate) fn failure_tolerance(&self) -> u32 {
        let healthy = self.voters().filter(|seat| seat.healthy).count();
        healthy.saturating_sub(self.voters().count() / 2 + 1) as u32
    }

    /// The other voter that could lead soonest.
    pub(crate) fn successor(&self) -> Option<ServerId> {
        let others = self.voters().filter(|seat| seat.id != self.leader && seat.alive && seat.answers());
        others.max_by_key(|seat| (seat.matched, std::cmp::Reverse(seat.silence))).map(|seat| seat.id)
    }

    /// The live servers that are kept out, because a running server of the cluster has their name.
    pub(super) fn namesakes(&self) -> impl Iterator<Item = &Member> {
        self.strangers().filter(|member| self.seats.iter().any(|seat| seat.answers() && seat.has_name_of(&member.node)))
    }

    fn voters(&self) -> impl Iterator<Item = &Seat> {
        self.seats.iter().filter(|seat| seat.voter)
    }

    fn strangers(&self) -> impl Iterator<Item = &Member> {
        self.roster.values().filter(|member| self.seats.iter().all(|seat| seat.id != member.id))
    }

    /// The fewest voters that cleaning up may leave.
    fn floor(&self) -> usize {
        let expected = self.roster.values().map(|member| member.bootstrap_expect).max().unwrap_or(0);
        expected.max(self.settings.min_quorum).max(FEWEST_VOTERS) as usize
    }

    /// Whether the healthy voters are a quorum both with `seat` and without it.
    fn can_spare(&self, seat: &Seat) -> bool {
        let healthy = self.voters().filter(|other| other.healthy && other.id != seat.id).count();
        healthy > self.voters().count() / 2
    }
}

/// One change to the Raft configuration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Finishes a change that an earlier leader began.
    Settle,
    /// Records a server's new name, address or version.
    Update(ServerId, Node),
    /// Adds a learner.
    Add(ServerId, Node),
    Promote(ServerId),
    Remove(ServerId),
}

/// What a leader remembers, for one term.
pub(crate) struct Autopilot {
    pub(super) term: u64,
    records: BTreeMap<ServerId, Record>,
    /// When each new voter was promoted, until it has been counted as a dead one's replacement.
    recruits: Vec<Instant>,
    /// The log's end at the last two ticks. Lag is measured from the older, so that entries which are merely in
    /// flight do not count against a follower of a busy leader.
    ends: [u64; 2],
}

struct Record {
    first_seen: Instant,
    healthy: bool,
    since: Instant,
}

impl Autopilot {
    pub(super) fn new(term: u64, last_index: u64) -> Self {
        Self { term, records: BTreeMap::new(), recruits: Vec::new(), ends: [last_index; 2] }
    }

    /// Called at a steady rate, before [`Self::observe`].
    pub(super) fn tick(&mut self, last_index: u64) {
        self.ends = [self.ends[1], last_index];
    }

    pub(super) fn observe(&mut self, seen: Observation, now: Instant) -> Survey {
        let Observation { leader, settings, configuration, is_joint, servers, roster } = seen;
        self.records.retain(|id, _| servers.iter().any(|server| server.id == *id));
        // An idle follower is heard from only once a heartbeat.
        let threshold = Duration::from_nanos(settings.last_contact_threshold_nanos) + HEARTBEAT;
        let seats = servers.into_iter().map(|Progress { id, node, voter, last_contact, matched }| {
            let alive = roster.contains_key(&id);
            let keeps_up =
                matched.is_some_and(|id| self.ends[0].saturating_sub(id.index) <= settings.max_trailing_logs);
            let healthy = alive && keeps_up && last_contact.is_some_and(|age| age <= threshold);
            let record = self.records.entry(id).or_insert(Record { first_seen: now, healthy, since: now });
            if record.healthy != healthy {
                (record.healthy, record.since) = (healthy, now);
            }
            let (stable_for, silence) = (now - record.since, last_contact.unwrap_or(now - record.first_seen));
            Seat { id, node, voter, last_contact, matched, alive, healthy, stable_for, silence }
        });
        Survey { leader, settings, configuration, seats: seats.collect(), is_joint, roster }
    }

    /// The changes that are due, most urgent first. Each is safe by itself, and only one may be made per survey.
    pub(super) fn plan(&self, survey: &Survey, now: Instant) -> Vec<Step> {
        if survey.is_joint {
            return vec![Step::Settle];
        }
        let updates = survey.seats.iter().filter_map(|seat| {
            let member = survey.roster.get(&seat.id).filter(|member| member.node != seat.node)?;
            Some(Step::Update(seat.id, member.node.clone()))
        });
        let removals = survey.seats.iter().filter(|seat| self.is_expendable(survey, seat, now));
        let stabilization = Duration::from_nanos(survey.settings.server_stabilization_nanos);
        let ready = survey.seats.iter().filter(|seat| !seat.voter && seat.healthy && seat.stable_for >= stabilization);
        let newcomers = survey.strangers().filter(|member| {
            survey.seats.iter().all(|seat| !seat.has_name_of(&member.node) || seat.is_succeeded_by(&member.node))
        });
        updates
            .chain(removals.map(|seat| Step::Remove(seat.id)))
            .chain(ready.map(|seat| Step::Promote(seat.id)))
            .chain(newcomers.map(|member| Step::Add(member.id, member.node.clone())))
            .collect()
    }

    /// Notes that a step was committed.
    pub(super) fn took(&mut self, survey: &Survey, step: &Step, now: Instant) {
        match step {
            Step::Promote(_) => self.recruits.push(now),
            Step::Remove(id) if survey.voters().any(|seat| seat.id == *id) => drop(self.recruits.pop()),
            _ => {}
        }
    }

    fn is_expendable(&self, survey: &Survey, seat: &Seat, now: Instant) -> bool {
        let mut heirs = survey.seats.iter().filter(|other| other.healthy && seat.is_succeeded_by(&other.node));
        let may_clean = survey.settings.cleanup_dead_servers && seat.is_dead();
        if !seat.voter {
            return may_clean || heirs.next().is_some();
        }
        let is_replaced = self.recruits.last().is_some_and(|promoted| now - *promoted < seat.silence);
        let is_surplus = survey.voters().count() > survey.floor() && (is_replaced || seat.silence >= REAP_AFTER);
        survey.can_spare(seat) && (heirs.any(|heir| heir.voter) || (may_clean && is_surplus))
    }
}

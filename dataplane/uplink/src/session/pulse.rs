//! Heartbeats on one stream, and what their answers say of its freshness.
//!
//! Freshness is counted from when a heartbeat was *sent*, so a delay anywhere on the way shows in the age.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use legation_proto::Progress;

/// Heartbeats are all that an idle link costs its server. One of these, the patience below and a move to another
/// server fit in the grace after which a silent node fails.
const IDLE_INTERVAL: Duration = Duration::from_secs(4);
/// While reads depend on them. An age can be too high by this much, and a lock's holder must learn that it is cut off
/// within what the grace leaves after this and the servers' own report.
const READ_INTERVAL: Duration = Duration::from_secs(2);
/// How long that lasts after such a read, which is longer than any blocks for.
const READ_SPELL: Duration = Duration::from_secs(11 * 60);
/// A killed server closes nothing, so a caller who has heard nothing for this long has it probed.
const PROBE_AFTER: Duration = Duration::from_millis(200);
/// How long a heartbeat may go unanswered while a caller waits. Being wrong costs only a look at another server.
const BUSY_PATIENCE: Duration = Duration::from_millis(500);
/// The same while no one waits, when it is better that a server's pause does not move thousands of links.
const IDLE_PATIENCE: Duration = Duration::from_millis(1500);
/// Longer than an election takes.
const LEADERLESS_AFTER: Duration = Duration::from_secs(2);
const REMEMBERED_HEARTBEATS: usize = 16;
/// The welcome answers the hello as if that were a heartbeat with this id.
const HELLO: u64 = 0;

/// Why another server might do better than the present one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// There is no stream, or it does not answer.
    Silent,
    /// The server answers, but is out of touch with a leader.
    Leaderless,
}

#[derive(Debug)]
pub(super) struct Pulse {
    last_id: u64,
    last_sent_at: Instant,
    /// Heartbeats and when they were sent, oldest first.
    unanswered: VecDeque<(u64, Instant)>,
    heard_at: Instant,
    current_at: Option<Instant>,
    leaderless: bool,
    read_at: Option<Instant>,
}

impl Pulse {
    pub(super) fn new(now: Instant, read_at: Option<Instant>) -> Self {
        let unanswered = [(HELLO, now)].into();
        Self {
            last_id: HELLO,
            last_sent_at: now,
            unanswered,
            heard_at: now,
            current_at: None,
            leaderless: false,
            read_at,
        }
    }

    pub(super) fn poll_heartbeat(&mut self, waiting: bool, now: Instant) -> Option<u64> {
        let probe = waiting && self.unanswered.is_empty() && now >= self.heard_at + PROBE_AFTER;
        if !probe && now < self.heartbeat_due() {
            return None;
        }
        (self.last_id, self.last_sent_at) = (self.last_id + 1, now);
        // The oldest is the one to keep: it says how long the server has been silent.
        self.unanswered.truncate(REMEMBERED_HEARTBEATS - 1);
        self.unanswered.push_back((self.last_id, now));
        Some(self.last_id)
    }

    fn heartbeat_due(&self) -> Instant {
        let is_read = self.read_at.is_some_and(|at| at + READ_SPELL > self.last_sent_at);
        self.last_sent_at + if is_read { READ_INTERVAL } else { IDLE_INTERVAL }
    }

    /// Notes a read that depends on heartbeats, and says whether that brings the next heartbeat forward.
    pub(super) fn read(&mut self, now: Instant) -> bool {
        let due = self.heartbeat_due();
        self.read_at = Some(now);
        self.heartbeat_due() < due
    }

    pub(super) fn heard(&mut self, now: Instant) {
        self.heard_at = now;
    }

    pub(super) fn progressed(&mut self, progress: &Progress) {
        let leader_contact = Duration::from_millis(progress.leader_contact_millis);
        self.leaderless = leader_contact > LEADERLESS_AFTER;
        // A server answers only the latest heartbeat that it has.
        while let Some((_, sent_at)) = self.unanswered.pop_front_if(|(id, _)| *id <= progress.heartbeat) {
            self.current_at = self.current_at.max(sent_at.checked_sub(leader_contact));
        }
    }

    /// Notes that a barrier sent at this time has passed.
    pub(super) fn confirmed(&mut self, sent_at: Instant) {
        self.current_at = self.current_at.max(Some(sent_at));
        self.leaderless = false;
    }

    pub(super) fn current_at(&self) -> Option<Instant> {
        self.current_at
    }

    pub(super) fn quiet_until(&self) -> Option<Instant> {
        let overdue = self.unanswered.front().map(|&(_, sent_at)| sent_at + IDLE_PATIENCE);
        (!self.leaderless).then(|| overdue.unwrap_or(self.heartbeat_due()))
    }

    pub(super) fn trouble(&self, waiting: bool, now: Instant) -> Option<Trouble> {
        let patience = if waiting { BUSY_PATIENCE } else { IDLE_PATIENCE };
        match self.unanswered.front() {
            Some(&(_, sent_at)) if now >= sent_at.max(self.heard_at) + patience => Some(Trouble::Silent),
            _ => self.leaderless.then_some(Trouble::Leaderless),
        }
    }
}

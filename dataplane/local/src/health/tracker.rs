//! The health of one check over time.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use legation_proto::Health;

use super::throttle::Throttle;
use super::{SavedHealth, Verdict};
use crate::definition::{CheckDefinition, CheckKind, Thresholds};
use crate::registry::CheckEntry;

/// How long past its next probe a saved result is still believed.
const SAVED_FOR: Duration = Duration::from_secs(10 * 60);
/// How often an unchanged result is saved again, to keep it within that age.
pub(crate) const RESAVE_PERIOD: Duration = Duration::from_secs(60);
const TTL_EXPIRED: &str = "TTL expired";

pub(super) struct Tracker {
    pub(super) definition: Arc<CheckDefinition>,
    pub(super) verdict: Verdict,
    pub(super) throttle: Throttle,
    output_bytes: usize,
    successes: u32,
    failures: u32,
    expires: Option<Instant>,
    critical_since: Option<Instant>,
    saved: Option<Instant>,
}

impl Tracker {
    pub(super) fn new(entry: &CheckEntry, verdict: Verdict, now: Instant) -> Self {
        let CheckEntry { definition, policy, .. } = entry;
        // To drop a check that may not run would make its service look healthy.
        let banned = policy.ban.map(|reason| Verdict::new(Health::Critical, format!("Not run, as {reason}.")));
        let verdict = banned.unwrap_or(verdict).cut(policy.output_bytes);
        Self {
            expires: ttl(definition).map(|ttl| now + ttl),
            critical_since: (verdict.status == Health::Critical).then_some(now),
            definition: definition.clone(),
            verdict,
            throttle: Throttle::new(policy.update_interval),
            output_bytes: policy.output_bytes,
            successes: 0,
            failures: 0,
            saved: None,
        }
    }

    /// Carries on from before a restart, if what was saved still applies.
    pub(super) fn resumed(entry: &CheckEntry, saved: SavedHealth, now: Instant) -> Option<Self> {
        let ttl = ttl(&entry.definition);
        if saved.kind != entry.definition.kind.name() || (saved.valid_for.is_zero() && ttl.is_none()) {
            return None;
        }
        let expires = ttl.map(|ttl| now + ttl.min(saved.valid_for));
        let mut tracker = Self { expires, ..Self::new(entry, saved.verdict, now) };
        tracker.expire(now);
        Some(tracker)
    }

    /// Keeps the verdict for a check that is registered again, and starts any TTL over.
    ///
    /// An unchanged check keeps its run of results and its time as critical too, or a tool that registers it on a timer
    /// would keep it from ever failing.
    pub(super) fn renewed(self, entry: &CheckEntry, now: Instant) -> Self {
        let fresh = Self::new(entry, self.verdict, now);
        if self.definition != fresh.definition {
            return fresh;
        }
        let critical_since = fresh.critical_since.map(|now| self.critical_since.unwrap_or(now));
        Self { successes: self.successes, failures: self.failures, critical_since, ..fresh }
    }

    /// Says whether the verdict differs from the last.
    pub(super) fn set(&mut self, verdict: Verdict, now: Instant) -> bool {
        self.critical_since = (verdict.status == Health::Critical).then(|| self.critical_since.unwrap_or(now));
        let old = mem::replace(&mut self.verdict, verdict.cut(self.output_bytes));
        let changed = old != self.verdict;
        if old.status != self.verdict.status {
            self.throttle.handle_status();
        } else if changed {
            self.throttle.handle_output(old.output, &self.verdict.output, now);
        }
        changed
    }

    /// Takes a TTL check's heartbeat. Any other kind gives false.
    pub(super) fn heartbeat(&mut self, verdict: Verdict, now: Instant) -> bool {
        let Some(ttl) = ttl(&self.definition) else { return false };
        self.expires = Some(now + ttl);
        self.set(verdict, now);
        true
    }

    /// Takes a probe's result, and says whether it is worth saving: output that is held back is not.
    pub(super) fn observe(&mut self, result: Verdict, now: Instant) -> bool {
        let changed = self.count(result.status).is_some_and(|status| self.set(Verdict { status, ..result }, now));
        (changed && self.throttle.held_at().is_none()) || self.saved.is_none_or(|saved| now >= saved + RESAVE_PERIOD)
    }

    /// The status that the run of results calls for, once it is long enough.
    fn count(&mut self, result: Health) -> Option<Health> {
        let thresholds = match &self.definition.kind {
            CheckKind::Probe(probe) => probe.thresholds,
            _ => Thresholds::default(),
        };
        if result != Health::Critical {
            (self.successes, self.failures) = (self.successes.saturating_add(1), 0);
            return (self.successes >= thresholds.passing).then_some(result);
        }
        (self.successes, self.failures) = (0, self.failures.saturating_add(1));
        if self.failures >= thresholds.critical || self.verdict.status == Health::Critical {
            Some(Health::Critical)
        } else {
            (self.failures >= thresholds.warning).then_some(Health::Warning)
        }
    }

    /// When [`Self::expire`] or [`Self::is_overdue`] next has something to do.
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.expires.into_iter().chain(self.overdue_at()).chain(self.throttle.deadline()).min()
    }

    pub(super) fn expire(&mut self, now: Instant) {
        if self.expires.take_if(|expires| *expires <= now).is_some() {
            let output = match self.verdict.output.as_str() {
                "" => TTL_EXPIRED.to_owned(),
                last if last.starts_with(TTL_EXPIRED) => last.to_owned(),
                last => format!("{TTL_EXPIRED}; the last output was: {last}"),
            };
            self.set(Verdict::new(Health::Critical, output), now);
        }
        self.throttle.handle_time(now);
    }

    /// Whether its service should be removed. If that fails, it is overdue again after as long.
    pub(super) fn is_overdue(&mut self, now: Instant) -> bool {
        let overdue = self.overdue_at().is_some_and(|at| at <= now);
        if overdue {
            self.critical_since = Some(now);
        }
        overdue
    }

    fn overdue_at(&self) -> Option<Instant> {
        let after = self.definition.deregister_after.filter(|_| !self.definition.service_id.is_empty())?;
        Some(self.critical_since? + after)
    }

    /// What to save, unless the health follows from the registry alone.
    pub(super) fn save(&mut self, now: Instant) -> Option<SavedHealth> {
        self.saved = Some(now);
        let valid_for = match &self.definition.kind {
            CheckKind::Ttl(_) => self.expires.map_or(Duration::ZERO, |expires| expires.saturating_duration_since(now)),
            CheckKind::Probe(probe) => probe.interval + SAVED_FOR,
            CheckKind::RemoteAlias { .. } => SAVED_FOR,
            CheckKind::LocalAlias(_) | CheckKind::Maintenance => return None,
        };
        Some(SavedHealth { kind: self.definition.kind.name().into(), verdict: self.verdict.clone(), valid_for })
    }
}

fn ttl(definition: &CheckDefinition) -> Option<Duration> {
    if let CheckKind::Ttl(ttl) = definition.kind { Some(ttl) } else { None }
}

//! The health of every check, as a pure core: edits, results and the time go in, and the state to publish comes out.

mod alias;
#[cfg(test)]
mod tests;
mod tracker;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use imbl::OrdMap;
use legation_proto::{Check, Health};

use crate::definition::{CheckDefinition, CheckKind};
use crate::registry::{Edit, Origin, Owner};
use crate::{Error, LocalState, limits};
pub(crate) use alias::remote_verdict;
pub(crate) use tracker::RESAVE_PERIOD;
use tracker::Tracker;

/// A status, and the words that explain it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Verdict {
    pub(crate) status: Health,
    pub(crate) output: String,
}

impl Verdict {
    pub(crate) fn new(status: Health, mut output: String) -> Self {
        output.truncate(output.floor_char_boundary(limits::OUTPUT_BYTES));
        output.shrink_to_fit();
        Self { status, output }
    }
}

/// What a check needs to carry on after a restart.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SavedHealth {
    pub(crate) kind: String,
    pub(crate) verdict: Verdict,
    /// What is left of its TTL, or of its age limit.
    pub(crate) valid_for: Duration,
}

pub(crate) struct Monitor {
    state: LocalState,
    trackers: BTreeMap<String, Tracker>,
    deadlines: BTreeSet<(Instant, String)>,
    unsaved: BTreeSet<String>,
    /// The services whose aliases have yet to follow a change. The empty id is the node.
    unfollowed: Vec<String>,
    unpublished: bool,
}

impl Monitor {
    /// Starts from a restored registry, and from the health that was saved in this boot.
    pub(crate) fn new(restored: Edit, mut saved: BTreeMap<String, SavedHealth>, now: Instant) -> Self {
        let registry = restored.registry;
        let mut monitor = Self {
            state: LocalState { registry: registry.clone(), checks: OrdMap::new() },
            trackers: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            unsaved: BTreeSet::new(),
            unfollowed: vec![String::new()],
            unpublished: false,
        };
        for (id, entry) in &registry.checks {
            let definition = || entry.definition.clone();
            // The status in a stored registration was true when it was made, and says nothing of today.
            let status = if entry.origin == Origin::File { entry.definition.initial_status } else { Health::Critical };
            let resumed = saved.remove(id).and_then(|saved| Tracker::resumed(definition(), saved, now));
            let fresh = || Tracker::new(definition(), Verdict::new(status, String::new()), now);
            monitor.put(resumed.unwrap_or_else(fresh));
        }
        monitor.follow(now);
        // What is left over belongs to checks that are gone. Saving the rest again would renew its age.
        monitor.unsaved = saved.into_keys().collect();
        monitor
    }

    pub(crate) fn state(&self) -> &LocalState {
        &self.state
    }

    /// Takes an edit of the registry. A check that is registered again keeps its health, and its clocks start over.
    pub(crate) fn handle_edit(&mut self, edit: Edit, now: Instant) {
        self.state.registry = edit.registry;
        self.unpublished |= !edit.owners.is_empty();
        for id in edit.checks {
            let old = self.take(&id);
            self.unfollowed.extend(old.as_ref().map(|old| old.definition.service_id.clone()));
            let Some(definition) = self.state.registry.checks.get(&id).map(|entry| entry.definition.clone()) else {
                self.state.checks.remove(&id);
                self.unsaved.insert(id);
                continue;
            };
            let kept = old.filter(|old| old.definition.kind.name() == definition.kind.name()).map(|old| old.verdict);
            let verdict = kept.unwrap_or_else(|| Verdict::new(definition.initial_status, String::new()));
            self.unfollowed.push(definition.service_id.clone());
            if let CheckKind::LocalAlias(target) = &definition.kind {
                self.unfollowed.push(target.clone());
            }
            self.put(Tracker::new(definition, verdict, now));
        }
        for owner in edit.owners {
            if let Owner::Service(service_id) = owner {
                // Checks carry their service's name and tags.
                let ids: Vec<_> = self.state.registry.checks_of(&service_id).map(String::from).collect();
                ids.iter().for_each(|id| self.publish(id));
                self.unfollowed.push(service_id);
            }
        }
        self.follow(now);
    }

    /// Takes a TTL check's heartbeat.
    pub(crate) fn handle_heartbeat(&mut self, id: &str, verdict: Verdict, now: Instant) -> Result<(), Error> {
        let accepted = self.update(id, |tracker| tracker.heartbeat(verdict, now));
        self.follow(now);
        match accepted {
            Some(true) => Ok(()),
            Some(false) => Err(Error::NotTtl(id.to_owned())),
            None => Err(Error::UnknownCheck(id.to_owned())),
        }
    }

    /// Takes the result of a probe or a remote alias, unless its definition was replaced meanwhile.
    pub(crate) fn handle_result(&mut self, definition: &Arc<CheckDefinition>, result: Verdict, now: Instant) {
        self.update(&definition.id, |tracker| {
            Arc::ptr_eq(&tracker.definition, definition) && tracker.observe(result, now)
        });
        self.follow(now);
    }

    /// Expires TTLs, and gives the services that have been critical for too long.
    pub(crate) fn handle_time(&mut self, now: Instant) -> BTreeSet<String> {
        let mut overdue = BTreeSet::new();
        while let Some((_, id)) = self.deadlines.first().filter(|(deadline, _)| *deadline <= now).cloned() {
            self.update(&id, |tracker| {
                tracker.expire(now);
                if tracker.is_overdue(now) {
                    overdue.insert(tracker.definition.service_id.clone());
                }
                true
            });
        }
        self.follow(now);
        overdue
    }

    /// When [`Self::handle_time`] next has something to do.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|(deadline, _)| *deadline)
    }

    /// The state, if it has changed since the last call.
    pub(crate) fn poll_state(&mut self) -> Option<LocalState> {
        mem::take(&mut self.unpublished).then(|| self.state.clone())
    }

    pub(crate) fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    /// The health to save for each check whose copy is out of date, or `None` to forget it.
    pub(crate) fn poll_unsaved(&mut self, now: Instant) -> Vec<(String, Option<SavedHealth>)> {
        let ids = mem::take(&mut self.unsaved).into_iter();
        ids.map(|id| {
            let saved = self.trackers.get_mut(&id).and_then(|tracker| tracker.save(now));
            (id, saved)
        })
        .collect()
    }

    /// Runs `change` on a tracker, which says whether it left anything to publish or to save.
    fn update(&mut self, id: &str, change: impl FnOnce(&mut Tracker) -> bool) -> Option<bool> {
        let tracker = self.trackers.get_mut(id)?;
        let deadline = tracker.deadline();
        let changed = change(tracker);
        if changed {
            self.reschedule(id, deadline);
        }
        Some(changed)
    }

    fn put(&mut self, tracker: Tracker) {
        let id = tracker.definition.id.clone();
        self.trackers.insert(id.clone(), tracker);
        self.reschedule(&id, None);
    }

    fn take(&mut self, id: &str) -> Option<Tracker> {
        let tracker = self.trackers.remove(id)?;
        if let Some(deadline) = tracker.deadline() {
            self.deadlines.remove(&(deadline, id.to_owned()));
        }
        Some(tracker)
    }

    /// Brings the deadlines, the state and the list to save in line with a tracker that has changed.
    fn reschedule(&mut self, id: &str, old_deadline: Option<Instant>) {
        if let Some(deadline) = old_deadline {
            self.deadlines.remove(&(deadline, id.to_owned()));
        }
        self.deadlines.extend(self.trackers[id].deadline().map(|deadline| (deadline, id.to_owned())));
        self.unsaved.insert(id.to_owned());
        self.publish(id);
    }

    fn publish(&mut self, id: &str) {
        let check = render(&self.trackers[id], &self.state);
        let old = self.state.check(id);
        if old == Some(&check) {
            return;
        }
        if let Some(old) = old.filter(|old| old.status != check.status) {
            tracing::info!(check = id, from = %old.status(), to = %check.status(), "a check changed its status");
            self.unfollowed.push(check.service_id.clone());
        }
        self.state.checks.insert(id.to_owned(), Arc::new(check));
        self.unpublished = true;
    }

    fn follow(&mut self, now: Instant) {
        for id in alias::followers(&self.state.registry, mem::take(&mut self.unfollowed)) {
            if let CheckKind::LocalAlias(target) = &self.trackers[&id].definition.kind {
                let verdict = alias::local_verdict(&self.state, target);
                self.update(&id, |tracker| {
                    let changed = tracker.verdict != verdict;
                    tracker.set(verdict, now);
                    changed
                });
            }
        }
        // The followers of those aliases were among them.
        self.unfollowed.clear();
    }
}

fn render(tracker: &Tracker, state: &LocalState) -> Check {
    let CheckDefinition { id, name, notes, service_id, kind, .. } = &*tracker.definition;
    let service = state.service(service_id);
    let probe = if let CheckKind::Probe(probe) = kind { Some(probe) } else { None };
    Check {
        node: state.registry.node().to_owned(),
        id: id.clone(),
        name: name.clone(),
        status: tracker.verdict.status.into(),
        notes: notes.clone(),
        output: tracker.verdict.output.clone(),
        service_id: service_id.clone(),
        service_name: service.map(|service| service.name.clone()).unwrap_or_default(),
        service_tags: service.map(|service| service.tags.clone()).unwrap_or_default(),
        kind: kind.name().to_owned(),
        interval_nanos: probe.map_or(0, |probe| probe.interval.as_nanos() as u64),
        timeout_nanos: probe.map_or(0, |probe| probe.timeout.as_nanos() as u64),
        ..Check::default()
    }
}

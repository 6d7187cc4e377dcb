//! The health of every check, as a pure core: edits, results and the time go in, and the state to publish comes out.

mod alias;
mod exposure;
#[cfg(test)]
mod tests;
mod throttle;
mod tracker;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use imbl::OrdMap;
use legation_proto::{Check, Health};

use crate::definition::{CheckDefinition, CheckKind};
use crate::registry::{Edit, Origin, Owner};
use crate::{Error, LocalState, keys};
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
    pub(crate) fn new(status: Health, output: String) -> Self {
        Self { status, output }
    }

    fn cut(mut self, bytes: usize) -> Self {
        self.output.truncate(self.output.floor_char_boundary(bytes));
        self.output.shrink_to_fit();
        self
    }
}

/// How much a change to the state matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum News {
    /// Only output that the catalog gets later.
    HeldBack,
    Due,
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
    unpublished: Option<News>,
}

impl Monitor {
    /// Starts from a restored registry, and from the health that was saved in this boot.
    pub(crate) fn new(restored: Edit, mut saved: BTreeMap<String, SavedHealth>, now: Instant) -> Self {
        let registry = restored.registry;
        let mut monitor = Self {
            state: LocalState {
                registry: registry.clone(),
                checks: OrdMap::new(),
                reported: OrdMap::new(),
                exposed: OrdMap::new(),
            },
            trackers: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            unsaved: BTreeSet::new(),
            unfollowed: vec![String::new()],
            unpublished: None,
        };
        for (id, entry) in &registry.checks {
            // The status in a stored registration was true when it was made, and says nothing of today.
            let status = if entry.origin == Origin::File { entry.definition.initial_status } else { Health::Critical };
            let resumed = saved.remove(id).and_then(|saved| Tracker::resumed(entry, saved, now));
            let fresh = || Tracker::new(entry, Verdict::new(status, String::new()), now);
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

    /// Takes an edit of the registry. A check that is registered again keeps its health, unless it is of another kind.
    pub(crate) fn handle_edit(&mut self, edit: Edit, now: Instant) {
        self.state.registry = edit.registry;
        if !edit.owners.is_empty() {
            self.unpublished = Some(News::Due);
        }
        for id in edit.checks {
            let old = self.take(&id);
            self.unfollowed.extend(old.as_ref().map(|old| old.definition.service_id.clone()));
            let Some(entry) = self.state.registry.checks.get(&id).cloned() else {
                self.state.checks.remove(&id);
                self.state.reported.remove(&id);
                self.unsaved.insert(id);
                continue;
            };
            let definition = &entry.definition;
            let kept = old.filter(|old| old.definition.kind.name() == definition.kind.name());
            self.unfollowed.push(definition.service_id.clone());
            if let CheckKind::LocalAlias(target) = &definition.kind {
                self.unfollowed.push(target.clone());
            }
            self.put(match kept {
                Some(old) => old.renewed(&entry, now),
                None => Tracker::new(&entry, Verdict::new(definition.initial_status, String::new()), now),
            });
        }
        for owner in edit.owners {
            if let Owner::Service(service_id) = owner {
                // Checks carry their service's name and tags.
                let ids: Vec<_> = self.state.registry.checks_of(&service_id).map(String::from).collect();
                ids.iter().for_each(|id| self.publish(id));
                self.unfollowed.push(service_id);
            }
        }
        self.forget_lost_exposures();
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
        let mut is_worth_saving = false;
        self.update_unsaved(&definition.id, |tracker| {
            let is_current = Arc::ptr_eq(&tracker.definition, definition);
            is_worth_saving = is_current && tracker.observe(result, now);
            is_current
        });
        if is_worth_saving {
            self.unsaved.insert(definition.id.clone());
        }
        self.follow(now);
    }

    /// Expires TTLs, lets held output through, and gives the services that have been critical for too long.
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
    pub(crate) fn poll_state(&mut self) -> Option<(LocalState, News)> {
        self.unpublished.take().map(|news| (self.state.clone(), news))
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
        let changed = self.update_unsaved(id, change)?;
        if changed {
            self.unsaved.insert(id.to_owned());
        }
        Some(changed)
    }

    fn update_unsaved(&mut self, id: &str, change: impl FnOnce(&mut Tracker) -> bool) -> Option<bool> {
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
        self.unsaved.insert(id);
    }

    fn take(&mut self, id: &str) -> Option<Tracker> {
        let tracker = self.trackers.remove(id)?;
        if let Some(deadline) = tracker.deadline() {
            self.deadlines.remove(&(deadline, id.to_owned()));
        }
        Some(tracker)
    }

    /// Brings the deadlines and the state in line with a tracker that has changed.
    fn reschedule(&mut self, id: &str, old_deadline: Option<Instant>) {
        if let Some(deadline) = old_deadline {
            self.deadlines.remove(&(deadline, id.to_owned()));
        }
        self.deadlines.extend(self.trackers[id].deadline().map(|deadline| (deadline, id.to_owned())));
        self.publish(id);
    }

    fn publish(&mut self, id: &str) {
        let tracker = &self.trackers[id];
        let check = Arc::new(render(tracker, &self.state));
        let reported = match tracker.throttle.held_at() {
            Some(output) => Arc::new(Check { output: output.to_owned(), ..Check::clone(&check) }),
            None => check.clone(),
        };
        let old = self.state.checks.get(id);
        if let Some(old) = old.filter(|old| old.status != check.status) {
            let id = keys::qualified(&check.tenancy, &check.id);
            tracing::info!(check = id, from = %old.status(), to = %check.status(), "a check changed its status");
            self.unfollowed.push(tracker.definition.service_id.clone());
        }
        if old != Some(&check) {
            self.state.checks.insert(id.to_owned(), check);
            self.unpublished = self.unpublished.max(Some(News::HeldBack));
        }
        if self.state.reported.get(id) != Some(&reported) {
            self.state.reported.insert(id.to_owned(), reported);
            self.unpublished = Some(News::Due);
        }
    }

    fn follow(&mut self, now: Instant) {
        for id in alias::followers(&self.state.registry, mem::take(&mut self.unfollowed)) {
            if let CheckKind::LocalAlias(target) = &self.trackers[&id].definition.kind {
                let verdict = alias::local_verdict(&self.state, target);
                self.update(&id, |tracker| tracker.set(verdict, now));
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
        tenancy: state.registry.tenancy_of(id),
        node: state.registry.node().to_owned(),
        id: keys::split(id).1.into(),
        name: name.clone(),
        status: tracker.verdict.status.into(),
        notes: notes.clone(),
        output: tracker.verdict.output.clone(),
        service_id: keys::split(service_id).1.into(),
        service_name: service.map(|service| service.name.clone()).unwrap_or_default(),
        service_tags: service.map(|service| service.tags.clone()).unwrap_or_default(),
        kind: kind.name().to_owned(),
        interval_nanos: probe.map_or(0, |probe| probe.interval.as_nanos() as u64),
        timeout_nanos: probe.map_or(0, |probe| probe.timeout.as_nanos() as u64),
        exposed_port: state.exposed.get(id).map_or(0, |exposure| exposure.listener.port().into()),
        ..Check::default()
    }
}

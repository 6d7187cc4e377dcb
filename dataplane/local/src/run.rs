//! The tasks that keep a node's health and its catalog entry current.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use imbl::OrdMap;
use legation_host::{Condition, Readiness};
use legation_proto::{Change, Check, Health, Op, Refusal, names};
use legation_uplink::{Tokens, Uplink, View};
use tokio::task::JoinSet;
use tokio::time;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use tracing::warn;

use crate::definition::CheckKind;
use crate::health::{Monitor, RESAVE_PERIOD, Verdict, remote_verdict};
use crate::probe::{Prober, Turn};
use crate::registry::CheckEntry;
use crate::sync::{Syncer, node_view};
use crate::{CheckDefinition, Error, Local, keys};

/// A stop should not wait long for servers that are down. They notice a silent node by themselves.
const LEAVE_DEADLINE: Duration = Duration::from_secs(2);
/// A change stands without the servers, so its caller is not kept long for them.
const SYNC_DEADLINE: Duration = Duration::from_secs(2);

impl Local {
    /// Adds the condition that [`Self::run`] meets.
    pub fn condition(readiness: &Readiness) -> Condition {
        readiness.condition("catalog", "this node is not registered yet")
    }

    /// Runs the checks and anti-entropy until stopped.
    ///
    /// A new node is not ready until it is in the catalog. One that has known its servers before is ready without
    /// them, unless they refuse it.
    pub async fn run(&self, uplink: &Uplink, tokens: &Tokens, registered: Condition, stop: CancellationToken) {
        if uplink.status().datacenter.is_some() && !uplink.status().in_touch {
            registered.met();
        }
        let checks = TaskTracker::new();
        let tasks = async {
            tokio::join!(
                self.run_checks(uplink, tokens, &checks),
                self.keep_time(),
                self.keep_health_saved(),
                self.keep_synced(uplink, tokens, registered),
                self.hold_permissions(uplink, tokens),
            )
        };
        stop.run_until_cancelled(tasks).await;
        // A script is killed as its task ends, which has to be before the process does.
        checks.close();
        checks.wait().await;
        self.save_health().await;
    }

    /// Waits until the catalog has the changes made so far, unless the servers are away, slow or unwilling.
    pub async fn synced(&self, uplink: &Uplink) {
        if uplink.status().known_leader() {
            let _ = time::timeout(SYNC_DEADLINE, self.0.leaving.run_until_cancelled(self.0.rounds.next())).await;
        }
    }

    /// Ends anti-entropy for good, and takes this node and all that is on it out of the catalog. Checks carry on.
    pub async fn leave(&self, uplink: &Uplink) -> Result<(), Refusal> {
        self.0.leaving.cancel();
        let leave = async {
            let _stopped = self.0.syncing.lock().await;
            uplink
                .acting_as(self.credential())
                .write(Change::new([Op::leave(self.node().clone())]))
                .await?
                .accepted()
                .map(drop)
        };
        let too_late = |_| Err(Refusal::unavailable(format!("no server answered in {LEAVE_DEADLINE:?}")));
        time::timeout(LEAVE_DEADLINE, leave).await.unwrap_or_else(too_late)
    }

    async fn keep_synced(&self, uplink: &Uplink, tokens: &Tokens, registered: Condition) {
        let _syncing = self.0.syncing.lock().await;
        self.0.leaving.run_until_cancelled(Syncer::new(self, uplink, tokens, registered).run()).await;
    }

    async fn keep_health_saved(&self) {
        loop {
            self.save_health().await;
            self.0.health_unsaved.notified().await;
        }
    }

    async fn keep_time(&self) {
        // Removals wait for the disk, and no TTL should wait for them.
        let mut removals = JoinSet::new();
        loop {
            for service in self.with_monitor(Monitor::handle_time) {
                removals.spawn(self.clone().remove_overdue(service));
            }
            let deadline = self.0.monitor.lock().deadline();
            tokio::select! {
                () = sleep_until(deadline) => {}
                () = self.0.deadline_moved.notified() => {}
                Some(_) = removals.join_next() => {}
            }
        }
    }

    async fn remove_overdue(self, service: String) {
        match self.deregister_service(&service).await {
            Ok(()) => warn!(service, "removed a service that was critical past its deregister_critical_service_after"),
            Err(Error::UnknownService(_)) => {}
            Err(error) => warn!(service, %error, "cannot remove a service that has been critical for too long"),
        }
    }

    /// Keeps one task running for each probe and each remote alias.
    async fn run_checks(&self, uplink: &Uplink, tokens: &Tokens, tasks: &TaskTracker) {
        let prober = Arc::new(Prober::new(&self.node().address));
        let mut running = BTreeMap::<String, (Arc<CheckDefinition>, AbortOnDropHandle<()>)>::new();
        let (mut state, mut seen) = (self.watch(), OrdMap::new());
        loop {
            let checks = state.borrow_and_update().registry.checks.clone();
            if !checks.ptr_eq(&seen) {
                running.retain(|id, (run, _)| checks.get(id).is_some_and(|entry| Arc::ptr_eq(run, &entry.definition)));
                let new =
                    Vec::from_iter(checks.iter().filter(|(id, it)| needs_a_task(it) && !running.contains_key(*id)));
                for (place, &(id, entry)) in new.iter().enumerate() {
                    let turn = Turn { place, of: new.len() };
                    let task = tasks.spawn(self.clone().run_check(
                        entry.clone(),
                        turn,
                        prober.clone(),
                        uplink.clone(),
                        tokens.clone(),
                    ));
                    running.insert(id.clone(), (entry.definition.clone(), AbortOnDropHandle::new(task)));
                }
                seen = checks;
            }
            // The channel cannot close while `self` holds its sender.
            let _ = state.changed().await;
        }
    }

    async fn run_check(self, entry: CheckEntry, turn: Turn, prober: Arc<Prober>, uplink: Uplink, tokens: Tokens) {
        let CheckEntry { definition: check, policy, .. } = &entry;
        let report = |verdict: Verdict| {
            self.with_monitor(|monitor, now| {
                monitor.handle_result(check, verdict, now);
                monitor.state().check(&check.id).map_or(Health::Critical, Check::status)
            })
        };
        match &check.kind {
            CheckKind::Probe(probe) => {
                let detour = || probe.through(self.state().exposed.get(&check.id)?.listener);
                prober.repeat(probe, detour, turn, policy.output_bytes, report).await;
            }
            CheckKind::RemoteAlias { node, service } => {
                let is_self = |other: &Check| {
                    keys::key(&other.tenancy, &other.id) == check.id && names::same(node, &self.node().name)
                };
                let follow = async |mut view: View| loop {
                    report(match view.loaded().await {
                        Ok(answer) => remote_verdict(&(&answer).into(), service, is_self),
                        Err(refusal) => Verdict::new(Health::Critical, refusal.message),
                    });
                    // A result that is never repeated would pass its age limit on disk.
                    let _ = time::timeout(RESAVE_PERIOD, view.changed()).await;
                };
                let mut slots = tokens.watch();
                loop {
                    let reader = uplink.acting_as(entry.reading_credential(&slots.borrow_and_update()));
                    tokio::select! {
                        () = follow(node_view(&reader, &self.node().tenancy, node)) => {}
                        _ = slots.changed() => {}
                    }
                }
            }
            CheckKind::Ttl(_) | CheckKind::LocalAlias(_) | CheckKind::Maintenance => {}
        }
    }
}

fn needs_a_task(entry: &CheckEntry) -> bool {
    entry.policy.ban.is_none() && matches!(entry.definition.kind, CheckKind::Probe(_) | CheckKind::RemoteAlias { .. })
}

async fn sleep_until(deadline: Option<std::time::Instant>) {
    match deadline {
        Some(deadline) => time::sleep_until(deadline.into()).await,
        None => pending().await,
    }
}

//! The handle that the rest of the dataplane uses.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Instant, SystemTime};
use std::{fmt, io};

use legation_proto::acl::Authorizer;
use legation_proto::{Access, Credential, Health, Node, Service, Tenancy};
use parking_lot::Mutex;
use tokio::sync::{self, Notify, watch};
use tokio::task;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::definition::other_partition;
use crate::disk::Disk;
use crate::health::{Monitor, News, Verdict};
use crate::registry::{Edit, Origin, Owner, Record, Registry};
use crate::sync::Rounds;
use crate::{CheckDefinition, CheckSettings, Definitions, Error, LocalState, OpenError, ServiceDefinition};

/// The ports that sidecars are given, unless others are configured.
pub const DEFAULT_SIDECAR_PORTS: RangeInclusive<u16> = 21000..=21255;

/// What a node starts with.
#[derive(Clone, Debug)]
pub struct Config {
    /// This node as the catalog should list it, with the uplink's id.
    pub node: Node,
    /// Where to keep registrations and health. Without one, nothing is kept.
    pub data_dir: Option<PathBuf>,
    /// The services and checks of the config files.
    pub definitions: Definitions,
    /// The ports for sidecars that name none. If it is empty, each must name one.
    pub sidecar_ports: RangeInclusive<u16>,
    /// What applies to every check.
    pub checks: CheckSettings,
}

/// A node's services and checks. Clones share them.
///
/// A change is on disk before it shows or its method returns. One whose caller goes away is made whole or not at all.
/// An `id` that a method takes is a [key](crate::key).
#[derive(Clone)]
pub struct Local(pub(crate) Arc<Shared>, Option<Caller>);

/// On whose behalf changes are made.
#[derive(Clone, Debug)]
pub struct Caller {
    /// What it may do.
    pub authorizer: Arc<Authorizer>,
    /// The token that it presented, which publishes what it registers. Without one, the default token of the day does.
    pub token: Option<Credential>,
}

pub(crate) struct Shared {
    node: Node,
    disk: Option<Disk>,
    pub(crate) monitor: Mutex<Monitor>,
    published: watch::Sender<Arc<LocalState>>,
    /// Held from reading the registry until its edit is applied. Checks carry on meanwhile.
    editing: Arc<sync::Mutex<()>>,
    /// Held while health is written. It says whether that failed the last time.
    saving: Arc<sync::Mutex<bool>>,
    pub(crate) deadline_moved: Notify,
    pub(crate) health_unsaved: Notify,
    /// Held while anti-entropy runs.
    pub(crate) syncing: sync::Mutex<()>,
    pub(crate) rounds: Rounds,
    pub(crate) leaving: CancellationToken,
}

impl Local {
    /// Restores what the data directory holds, and adds the definitions. No check runs before [`Self::run`].
    pub fn open(config: Config) -> Result<Self, OpenError> {
        let Config { node, data_dir, definitions, sidecar_ports, checks } = config;
        definitions.faults().or(())?;
        let disk = data_dir.map(|folder| Disk::open(&folder, legation_host::linux::boot_id())).transpose()?;
        let (stored, health) = match &disk {
            Some(disk) => (disk.read_records()?, disk.read_health(SystemTime::now())?),
            None => (BTreeMap::new(), BTreeMap::new()),
        };
        let registry = Registry::new(node.name.clone(), sidecar_ports, checks).in_partition(node.tenancy.clone());
        let mut edit = Edit::new(registry);
        edit.restore(definitions, &stored)?;
        store(disk.as_ref(), &edit, |owner| stored.get(owner).cloned())?;

        let monitor = Monitor::new(edit, health, now());
        Ok(Self(
            Arc::new(Shared {
                node,
                disk,
                published: watch::Sender::new(Arc::new(monitor.state().clone())),
                monitor: Mutex::new(monitor),
                editing: Arc::default(),
                saving: Arc::default(),
                deadline_moved: Notify::new(),
                health_unsaved: Notify::new(),
                syncing: sync::Mutex::default(),
                rounds: Rounds::default(),
                leaving: CancellationToken::new(),
            }),
            None,
        ))
    }

    /// A handle that refuses the changes that `caller` may not make. The one from [`Self::open`] refuses none.
    pub fn on_behalf_of(&self, caller: Caller) -> Self {
        Self(self.0.clone(), Some(caller))
    }

    /// This node, as it asks the catalog to list it.
    pub fn node(&self) -> &Node {
        &self.0.node
    }

    /// The credential of its certificate, for its own node and its partition's events.
    pub fn credential(&self) -> Credential {
        Credential::node().within(&self.0.node.tenancy)
    }

    /// Refuses a tenancy, as it was written, that names another partition than this node's.
    pub fn require_own_partition(&self, written: &Option<Tenancy>) -> Result<(), Error> {
        other_partition(written, &self.0.node.tenancy).map_or(Ok(()), |fault| Err(Error::Invalid(fault)))
    }

    /// The services and checks as they are now.
    pub fn state(&self) -> Arc<LocalState> {
        self.0.published.borrow().clone()
    }

    /// The services and checks as they change. Output that the catalog is not yet due wakes no one.
    pub fn watch(&self) -> watch::Receiver<Arc<LocalState>> {
        self.0.published.subscribe()
    }

    /// Adds or replaces a service and its sidecar. Checks that they had before stay, unless `replace_checks`.
    pub async fn register_service(&self, definition: ServiceDefinition, replace_checks: bool) -> Result<(), Error> {
        self.require_own_partition(definition.tenancy())?;
        let definition = definition.inheriting(self.token());
        self.edit(move |edit| edit.register_service(definition, replace_checks)).await
    }

    /// Puts these definitions and settings in place of the config files', whole or not at all. Registrations made over
    /// HTTP stay as they would across a restart, and a check that is unchanged runs on undisturbed.
    pub async fn redefine(&self, definitions: Definitions, checks: CheckSettings) -> Result<(), Error> {
        let faults = definitions.faults();
        let redefine = move |edit: &mut Edit| faults.or(()).and_then(|()| edit.redefine(definitions, checks));
        self.edit(move |edit| redefine(edit).map_err(|faults| Error::Invalid(faults.to_string()))).await
    }

    /// Removes a service with its checks and its sidecar.
    pub async fn deregister_service(&self, id: &str) -> Result<(), Error> {
        let id = id.to_owned();
        self.edit(move |edit| edit.deregister_service(&id)).await
    }

    /// Adds or replaces a check. One that it replaces hands on its status.
    pub async fn register_check(&self, definition: CheckDefinition) -> Result<(), Error> {
        self.require_own_partition(&definition.tenancy)?;
        let definition = definition.inheriting(self.token());
        self.edit(move |edit| edit.admit(&definition).and_then(|()| edit.register_check(definition, Origin::Api))).await
    }

    /// Removes a check.
    pub async fn deregister_check(&self, id: &str) -> Result<(), Error> {
        let id = id.to_owned();
        self.edit(move |edit| edit.deregister_check(&id)).await
    }

    /// Sets a TTL check's status and output, and starts its TTL again.
    pub async fn update_ttl_check(&self, id: &str, status: Health, output: String) -> Result<(), Error> {
        self.with_monitor(|monitor, now| {
            let registry = &monitor.state().registry;
            if let (Some(caller), Some(check)) = (&self.1, registry.checks.get(id)) {
                registry.require(&caller.authorizer, Access::Write, &check.definition.service_id)?;
            }
            monitor.handle_heartbeat(id, Verdict::new(status, output), now)
        })?;
        self.save_health().await;
        Ok(())
    }

    /// Takes the whole node out of service for a reason, which may be empty, or with `None` puts it back.
    pub async fn set_node_maintenance(&self, reason: Option<String>) -> Result<(), Error> {
        self.edit(move |edit| edit.set_maintenance(None, reason.as_deref(), None)).await
    }

    /// The same, for one service.
    pub async fn set_service_maintenance(&self, id: &str, reason: Option<String>) -> Result<(), Error> {
        let (id, token) = (id.to_owned(), self.token().cloned());
        self.edit(move |edit| edit.set_maintenance(Some(&id), reason.as_deref(), token.as_ref())).await
    }

    pub(crate) async fn adopt_tags(&self, tags: Vec<(Arc<Service>, Vec<String>)>) -> Result<(), Error> {
        if tags.is_empty() {
            return Ok(());
        }
        self.edit(move |edit| {
            tags.into_iter().for_each(|(service, tags)| edit.adopt_tags(&service, tags));
            Ok(())
        })
        .await
    }

    /// Gives the monitor an event, publishes what came of it, and wakes the tasks that have work.
    pub(crate) fn with_monitor<T>(&self, event: impl FnOnce(&mut Monitor, Instant) -> T) -> T {
        let mut monitor = self.0.monitor.lock();
        let deadline = monitor.deadline();
        let result = event(&mut monitor, now());
        if let Some((state, news)) = monitor.poll_state() {
            self.0.published.send_if_modified(|published| {
                *published = Arc::new(state);
                news == News::Due
            });
        }
        if monitor.deadline() != deadline {
            self.0.deadline_moved.notify_one();
        }
        if monitor.has_unsaved() {
            self.0.health_unsaved.notify_one();
        }
        result
    }

    /// Writes the health that has changed. A failure costs only a check's head start after a restart.
    pub(crate) async fn save_health(&self) {
        let mut failed_before = self.0.saving.clone().lock_owned().await;
        let unsaved = self.with_monitor(Monitor::poll_unsaved);
        if !unsaved.is_empty() {
            self.on_disk(move |local| {
                let Some(disk) = &local.0.disk else { return };
                let written = unsaved.into_iter().map(|(id, saved)| disk.write_health(&id, saved, SystemTime::now()));
                let failures: Vec<_> = written.filter_map(Result::err).collect();
                if let (Some(error), false) = (failures.first(), *failed_before) {
                    warn!(%error, "cannot save the health of checks, so after a restart they start as critical");
                }
                *failed_before = !failures.is_empty();
            })
            .await;
        }
    }

    fn token(&self) -> Option<&Credential> {
        self.1.as_ref()?.token.as_ref()
    }

    async fn edit(&self, change: impl FnOnce(&mut Edit) -> Result<(), Error> + Send + 'static) -> Result<(), Error> {
        let editing = self.0.editing.clone().lock_owned().await;
        let edited = self.on_disk(move |local| {
            let _editing = editing;
            let before = local.state();
            let mut edit = Edit::new(before.registry.clone());
            change(&mut edit)?;
            if let Some(caller) = &local.1 {
                edit.require_permitted(&caller.authorizer, &before.registry)?;
            }
            store(local.0.disk.as_ref(), &edit, |owner| before.registry.record(owner))?;
            local.with_monitor(|monitor, now| monitor.handle_edit(edit, now));
            Ok::<_, Error>(())
        });
        edited.await?;
        self.save_health().await;
        Ok(())
    }

    /// Runs work that uses the disk, if there is one, to its end even if this future is dropped.
    async fn on_disk<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> T + Send + 'static) -> T {
        if self.0.disk.is_none() {
            return work(self);
        }
        let local = self.clone();
        match task::spawn_blocking(move || work(&local)).await.map_err(task::JoinError::try_into_panic) {
            Ok(result) => result,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop this task too.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}

/// Writes each record that an edit has made differ from what is `stored`. On an error, it undoes what it can.
fn store(disk: Option<&Disk>, edit: &Edit, stored: impl Fn(&Owner) -> Option<Record>) -> io::Result<()> {
    let Some(disk) = disk else { return Ok(()) };
    let mut written = Vec::new();
    for owner in &edit.owners {
        let (old, new) = (stored(owner), edit.registry.record(owner));
        if old == new {
            continue;
        }
        written.push((owner, old));
        if let Err(error) = disk.write_record(owner, new.as_ref()) {
            for (owner, old) in written.into_iter().rev() {
                // The first error is the one to report.
                let _ = disk.write_record(owner, old.as_ref());
            }
            return Err(error);
        }
    }
    Ok(())
}

/// The clock that timers sleep by.
fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

impl fmt::Debug for Local {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Local").field(&self.0.node.name).finish()
    }
}

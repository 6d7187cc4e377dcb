//! Leaf certificates: one for each service, shared by its Envoys and by HTTP callers, and renewed unasked.
//!
//! A key is made here for each certificate, and only its public half goes to the servers.

mod keeper;
mod leaf;
mod saved;
mod signers;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use legation_proto::{Credential, LeafCertificate, Problems, Refusal, RefusalCode};
use legation_uplink::{Tokens, Uplink};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use self::keeper::Keeper;
pub use self::leaf::{Holder, Leaf};
use self::saved::Saved;
use self::signers::Users;

/// How many services may have a leaf at once. Beyond that, the one that has been unused longest makes room.
const MAX_LEAVES: usize = 1024;
/// A leaf that nobody has held or asked for in this long is not renewed.
const MAX_IDLE: Duration = Duration::from_hours(72);
/// How long a new leaf waits to be saved before it is used. A stalled disk must not let the old one expire.
const SAVE_WAIT: Duration = Duration::from_millis(500);

/// `None` while there is no leaf and a request for one is under way.
type Outcome = Option<Result<Arc<Leaf>, Refusal>>;

/// The dataplane's leaf certificates. Clones share them, and renewal stops when the last is dropped.
#[derive(Clone, Debug)]
pub struct Leaves(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    uplink: Uplink,
    tokens: Tokens,
    state: Mutex<State>,
    /// Locked for the whole of a save, so that saves land in order.
    file: Option<Mutex<PathBuf>>,
}

#[derive(Debug)]
struct State {
    slots: HashMap<Holder, Slot>,
    last_index: u64,
}

#[derive(Debug)]
struct Slot {
    /// What goes on disk, which is a step ahead of what watchers see.
    newest: Option<Arc<Leaf>>,
    outcome: watch::Sender<Outcome>,
    users: Users,
    last_used: Instant,
    _keeper: AbortOnDropHandle<()>,
}

/// One service's leaf, through all its renewals.
#[derive(Clone, Debug)]
pub struct LeafWatch {
    outcome: watch::Receiver<Outcome>,
    _token: Arc<Credential>,
}

impl Leaves {
    /// Starts from the unexpired leaves in `data_dir`, and keeps new ones there. Call it inside a runtime.
    pub fn open(uplink: Uplink, tokens: Tokens, data_dir: Option<&Path>) -> Self {
        let file = data_dir.map(|folder| folder.join(saved::FILE));
        let Saved { last_index, leaves } = file.as_deref().map(Saved::load).unwrap_or_default();
        let state = Mutex::new(State { slots: HashMap::new(), last_index });
        let shared = Arc::new(Shared { uplink, tokens, state, file: file.map(Mutex::new) });
        for leaf in leaves.into_iter().filter(|leaf| !leaf.has_expired(SystemTime::now())) {
            shared.add_slot(&mut shared.state.lock(), leaf.holder(), Some(Arc::new(leaf)), Users::default());
        }
        Self(shared)
    }

    /// Follows a service's leaf, asking for one if there is none. The service need not be registered.
    ///
    /// The token is only for the servers: a leaf that is held is given to anyone, so the caller must guard it.
    pub fn watch(&self, holder: Holder, token: &Credential) -> Result<LeafWatch, Refusal> {
        let mut problems = Problems::default();
        problems.name("the service's name", &holder.service);
        problems.into_result()?;

        let mut state = self.0.state.lock();
        if let Some(slot) = state.slots.get_mut(&holder) {
            slot.last_used = Instant::now();
            let _token = slot.users.add(token);
            // Another token's denial is no answer to this one.
            let is_denial = |result: &mut Result<_, Refusal>| result.as_ref().is_err_and(Refusal::is_denial);
            slot.outcome.send_if_modified(|outcome| outcome.take_if(is_denial).is_some());
            return Ok(LeafWatch { outcome: slot.outcome.subscribe(), _token });
        }
        state.make_room()?;
        let users = Users::default();
        let _token = users.add(token);
        Ok(LeafWatch { outcome: self.0.add_slot(&mut state, holder, None, users), _token })
    }

    /// The time left until the soonest `unix_time` of any leaf, among those that say.
    pub fn seconds_until(&self, unix_time: fn(&LeafCertificate) -> i64) -> Option<u64> {
        let state = self.0.state.lock();
        let times = state.slots.values().filter_map(|slot| Some(unix_time(&slot.newest.as_ref()?.certificate)));
        Some(leaf::time_until(times.filter(|time| *time > 0).min()?, SystemTime::now()).as_secs())
    }
}

impl LeafWatch {
    /// The leaf, unless there is none yet or it has expired.
    pub fn current(&self) -> Option<Arc<Leaf>> {
        self.outcome()?.ok()
    }

    /// The same, or the failure of the last request for one.
    pub fn outcome(&self) -> Option<Result<Arc<Leaf>, Refusal>> {
        unexpired(&self.outcome.borrow())
    }

    /// Waits for a leaf, or for the failure of a request for one.
    pub async fn loaded(&self) -> Result<Arc<Leaf>, Refusal> {
        let mut outcome = self.outcome.clone();
        loop {
            if let Some(result) = unexpired(&outcome.borrow_and_update()) {
                return result;
            }
            outcome.changed().await.map_err(|_| Refusal::unavailable("the dataplane is stopping"))?;
        }
    }

    /// Waits for a change since this was made, or since the last call.
    pub async fn changed(&mut self) {
        if self.outcome.changed().await.is_err() {
            std::future::pending().await
        }
    }
}

fn unexpired(outcome: &Outcome) -> Outcome {
    outcome.clone().filter(|result| !result.as_ref().is_ok_and(|leaf| leaf.has_expired(SystemTime::now())))
}

impl Shared {
    fn add_slot(
        self: &Arc<Self>,
        state: &mut State,
        holder: Holder,
        leaf: Option<Arc<Leaf>>,
        users: Users,
    ) -> watch::Receiver<Outcome> {
        let (outcome, watch) = watch::channel(leaf.clone().map(Ok));
        let keeper = Keeper::new(self, holder.clone(), leaf.clone(), outcome.clone(), &users);
        let _keeper = AbortOnDropHandle::new(tokio::spawn(keeper.run()));
        state.slots.insert(holder, Slot { newest: leaf, outcome, users, last_used: Instant::now(), _keeper });
        watch
    }

    /// Gives a new leaf its index and saves it, so that a restart forgets nothing that a caller has seen.
    async fn record(self: Arc<Self>, mut leaf: Leaf) -> Arc<Leaf> {
        let leaf = {
            let mut state = self.state.lock();
            // Signing writes nothing, so the store's index alone would not tell two leaves apart.
            state.last_index = leaf.certificate.index.max(state.last_index + 1);
            leaf.index = state.last_index;
            let leaf = Arc::new(leaf);
            if let Some(slot) = state.slots.get_mut(&leaf.holder()) {
                slot.newest = Some(leaf.clone());
            }
            leaf
        };
        tokio::time::timeout(SAVE_WAIT, tokio::task::spawn_blocking(move || self.save())).await.ok();
        leaf
    }

    fn save(&self) {
        let Some(path) = self.file.as_ref().map(Mutex::lock) else { return };
        let saved = {
            let state = self.state.lock();
            let leaves = state.slots.values().filter_map(|slot| slot.newest.as_deref().cloned()).collect();
            Saved { last_index: state.last_index, leaves }
        };
        if let Err(error) = saved.write(&path) {
            tracing::warn!(%error, "cannot save a leaf certificate: a restart would need a server for another");
        }
    }

    /// Forgets a service that nobody watches, if it has no leaf to offer, has long been idle, or can get no other.
    fn forget_if_unwanted(&self, holder: &Holder, is_hopeless: bool) {
        let mut state = self.state.lock();
        let Some(slot) = state.slots.get_mut(holder) else { return };
        if slot.is_watched() {
            slot.last_used = Instant::now();
        } else if is_hopeless || slot.newest.is_none() || slot.last_used.elapsed() > MAX_IDLE {
            state.slots.remove(holder);
        }
    }
}

impl State {
    fn make_room(&mut self) -> Result<(), Refusal> {
        if self.slots.len() >= MAX_LEAVES {
            let idle = self.slots.iter().filter(|(_, slot)| !slot.is_watched());
            let oldest = idle.min_by_key(|(_, slot)| slot.last_used).map(|(holder, _)| holder.clone());
            let full = || Refusal::new(RefusalCode::Busy, format!("{MAX_LEAVES} leaf certificates are in use already"));
            self.slots.remove(&oldest.ok_or_else(full)?);
        }
        Ok(())
    }
}

impl Slot {
    fn is_watched(&self) -> bool {
        self.outcome.receiver_count() > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn at_the_limit_the_longest_unused_leaf_goes_and_a_watched_one_never_does() {
        let (mut state, mut watchers) = (State { slots: HashMap::new(), last_index: 0 }, Vec::new());
        let holder = |n: usize| Holder::service(&None, &n.to_string());
        for n in 0..MAX_LEAVES {
            let (outcome, watcher) = watch::channel(None);
            let last_used = Instant::now() + Duration::from_secs(n as u64);
            let _keeper = AbortOnDropHandle::new(tokio::spawn(async {}));
            state.slots.insert(holder(n), Slot { newest: None, outcome, users: Users::default(), last_used, _keeper });
            watchers.push(watcher);
        }
        assert_eq!(state.make_room().unwrap_err().code(), RefusalCode::Busy);

        watchers.truncate(1);
        state.make_room().unwrap();
        assert_eq!([0, 1, 2].map(|n| state.slots.contains_key(&holder(n))), [true, false, true]);
    }
}

//! Answers from views, leaves and files, each of which is followed from when it is first asked for.

use std::collections::HashMap;
use std::future::pending;
use std::hash::Hash;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select_all;
use legation_proto::{Credential, Query, Refusal};
use legation_uplink::{Answer, Asker, Status, Uplink, View};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::answers::Answers;
use super::files::{self, Contents, Followed, PemFiles};
use super::hostnames::Lookups;
use crate::mesh::{Holder, Leaf, LeafWatch, Leaves};

/// How long another datacenter's first answer may hold up a proxy's whole configuration.
const FAR_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Live {
    uplink: Uplink,
    leaves: Leaves,
    views: Held<(Asker, Query), (View, Instant)>,
    leaf_watches: Held<Holder, Result<LeafWatch, Refusal>>,
    files: Held<PemFiles, Followed>,
    hostnames: Held<String, Lookups>,
    status: Held<(), watch::Receiver<Status>>,
    /// When this round would next stop waiting for another datacenter.
    gives_up_at: Option<Instant>,
    index: u64,
}

/// What is followed, each with whether this round has asked for it.
struct Held<K, V>(HashMap<K, (V, bool)>);

impl Live {
    /// As the uplink's credential may have them.
    pub(super) fn new(uplink: Uplink, leaves: Leaves) -> Self {
        let (views, leaf_watches, files, status) = (Held::new(), Held::new(), Held::new(), Held::new());
        Self { uplink, leaves, views, leaf_watches, files, hostnames: Held::new(), status, gives_up_at: None, index: 0 }
    }

    pub(super) fn credential(&self) -> &Credential {
        self.uplink.credential()
    }

    /// Waits for anything to change since the round began.
    pub(super) async fn changed(&mut self) {
        let Self { views, leaf_watches, files, hostnames, status, gives_up_at, .. } = self;
        let mut changes = vec![pending().boxed()];
        changes.extend(views.all().map(|(view, _)| view.changed().boxed()));
        changes.extend(leaf_watches.all().flatten().map(|leaf| leaf.changed().boxed()));
        changes.extend(status.all().map(|status| status.changed().map(drop).boxed()));
        changes.extend(hostnames.all().map(|lookups| lookups.addresses.changed().map(drop).boxed()));
        changes.extend(gives_up_at.map(|due| sleep_until(due).boxed()));
        changes.extend(files.all().map(|followed| {
            let rewritten = async {
                while !followed.refresh() {
                    sleep(files::POLL).await;
                }
            };
            rewritten.boxed()
        }));
        select_all(changes).await;
    }

    /// Starts over, as if nothing had been asked.
    pub(super) fn begin_round(&mut self) {
        (self.index, self.gives_up_at) = (0, None);
        self.views.begin_round(|(view, _)| _ = view.changed().now_or_never());
        self.leaf_watches.begin_round(|leaf| _ = leaf.as_mut().map(|leaf| leaf.changed().now_or_never()));
        self.status.begin_round(watch::Receiver::mark_unchanged);
        self.hostnames.begin_round(|lookups| lookups.addresses.mark_unchanged());
        self.files.begin_round(|_| {});
    }

    /// Lets go of all that this round has not asked for.
    pub(super) fn release_unasked(&mut self) {
        self.views.release_unasked();
        self.leaf_watches.release_unasked();
        self.files.release_unasked();
        self.hostnames.release_unasked();
        self.status.release_unasked();
    }
}

impl Answers for Live {
    fn ask_as(&mut self, asker: Asker, query: Query) -> Option<Result<Answer, Refusal>> {
        let is_far = !asker.datacenter.is_empty();
        let open = |(asker, query): &(Asker, Query)| (self.uplink.through(asker).view(query.clone()), Instant::now());
        let (view, opened) = self.views.ask((asker, query), open);
        match view.outcome() {
            Some(Ok(answer)) if !is_far => {
                self.index = self.index.max(answer.index());
                Some(Ok(answer))
            }
            None if is_far && opened.elapsed() >= FAR_WAIT => {
                Some(Err(Refusal::unavailable("its datacenter has not answered")))
            }
            None if is_far => {
                self.gives_up_at = Some(*opened + FAR_WAIT);
                None
            }
            outcome => outcome,
        }
    }

    fn leaf(&mut self, holder: Holder) -> Option<Result<Arc<Leaf>, Refusal>> {
        match self.leaf_watches.ask(holder, |holder| self.leaves.watch(holder.clone(), self.uplink.credential())) {
            Ok(watch) => watch.outcome(),
            Err(refusal) => Some(Err(refusal.clone())),
        }
    }

    fn files(&mut self, files: PemFiles) -> Contents {
        self.files.ask(files, |files| Followed::new(files.clone())).contents()
    }

    fn addresses_of(&mut self, hostname: &str) -> Vec<IpAddr> {
        self.hostnames.ask(hostname.into(), |hostname| Lookups::start(hostname.clone())).addresses.borrow().clone()
    }

    fn status(&mut self) -> Status {
        self.status.ask((), |()| self.uplink.watch_status()).borrow().clone()
    }

    fn index(&self) -> u64 {
        self.index
    }
}

impl<K: Eq + Hash, V> Held<K, V> {
    fn new() -> Self {
        Self(HashMap::new())
    }

    fn ask(&mut self, key: K, open: impl FnOnce(&K) -> V) -> &mut V {
        let (value, asked) = self.0.entry(key).or_insert_with_key(|key| (open(key), false));
        *asked = true;
        value
    }

    fn all(&mut self) -> impl Iterator<Item = &mut V> {
        self.0.values_mut().map(|(value, _)| value)
    }

    fn begin_round(&mut self, catch_up: impl Fn(&mut V)) {
        for (value, asked) in self.0.values_mut() {
            catch_up(value);
            *asked = false;
        }
    }

    fn release_unasked(&mut self) {
        self.0.retain(|_, (_, asked)| *asked);
    }
}

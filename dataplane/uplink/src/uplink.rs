//! The handle that the rest of the dataplane uses, and its life.

use std::{borrow::Cow, fmt, path::PathBuf, sync::Arc, time::Duration};

use legation_host::{Condition, Readiness, metrics::Counter};
use legation_link::{Channel, ServerName, Validity};
use legation_proto::{Credential, Query, Refusal};
use moka::sync::Cache;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::{
    Asker, Enrolment, LinkError, OpenError, Question, Session, Status, View,
    driver::Driver,
    hub::Hub,
    identity::Identity,
    lingering::{Lingering, SWEEP_INTERVAL},
    renewal::renew_forever,
    saved::{self, Saved},
};

/// How long a request waits for the servers: long enough for an election, or a move to another server.
const REQUEST_DEADLINE: Duration = Duration::from_secs(7);
/// A linearizable read that is repeated within this time gets a view.
const REPEAT_WINDOW: Duration = Duration::from_secs(10);
const REMEMBERED_FETCHES: u64 = 4096;

/// How to reach the servers, and as whom.
#[derive(Clone, Debug)]
pub struct Config {
    /// This node's name.
    pub node: String,
    /// Where to start. The servers themselves then say where the others are.
    pub servers: Vec<ServerName>,
    /// Absent for a development server.
    pub enrolment: Option<Enrolment>,
    /// Where to keep the node's identity and the views. Without one, nothing is kept.
    pub data_dir: Option<PathBuf>,
    /// If given, the servers must be of this datacenter.
    pub datacenter: Option<String>,
}

/// A dataplane's one link to its servers, and a credential that all this handle's requests carry. Clones share the link.
#[derive(Clone)]
pub struct Uplink {
    pub(crate) shared: Arc<Shared>,
    pub(crate) credential: Arc<Credential>,
}

pub(crate) struct Shared {
    pub(crate) hub: Arc<Hub>,
    pub(crate) identity: Identity,
    pub(crate) seeds: Vec<ServerName>,
    pub(crate) datacenter: Option<String>,
    pub(crate) linked: Condition,
    pub(crate) lingering: Lingering,
    pub(crate) fetched: Cache<Question, ()>,
    /// What the anonymous token may do, which also says whether ACLs are on.
    pub(crate) anonymous: View,
    pub(crate) channel: watch::Sender<Option<Channel>>,
    connections: Counter,
    /// The views from disk, which cannot be had again until a server is reached.
    restored: Mutex<Vec<View>>,
    views_file: Option<PathBuf>,
}

impl Uplink {
    /// Loads what the data directory holds, and gives the anonymous handle. No server is contacted before [`Self::run`].
    ///
    /// The dataplane is not ready until it has reached a server. Once it has, even in an earlier run, losing them does
    /// not make it unready: it goes on serving.
    pub fn open(config: Config, readiness: &Readiness) -> Result<Self, OpenError> {
        let identity = Identity::open(&config.node, config.enrolment, config.data_dir.as_deref())?;
        let views_file = config.data_dir.map(|folder| folder.join(saved::FILE));
        // Without a certificate for this cluster, the views may be another's.
        let saved = views_file.as_deref().filter(|_| identity.is_enrolled()).map(Saved::load).unwrap_or_default();

        let linked = readiness.condition("link", "looking for a server");
        if saved.datacenter.is_some() {
            linked.met();
        }
        let status = Status { datacenter: saved.datacenter, servers: saved.servers, ..Status::default() };
        let hub = Arc::new(Hub::new(Session::new(rand::random(), saved.newest), status));
        let lingering = Lingering::new(hub.clone());
        *hub.dormant.lock() = saved.views;
        let shared = Arc::new(Shared {
            restored: Mutex::default(),
            anonymous: hub.view(Query::permissions().into()),
            hub,
            identity,
            seeds: config.servers,
            datacenter: config.datacenter,
            linked,
            lingering,
            fetched: Cache::builder().max_capacity(REMEMBERED_FETCHES).time_to_live(REPEAT_WINDOW).build(),
            channel: watch::Sender::new(None),
            connections: Counter::new(),
            views_file,
        });
        let uplink = Self { shared, credential: Arc::default() };
        uplink.resume();
        uplink.acting_as(Credential::node()).resume();
        Ok(uplink)
    }

    /// A handle on the same link, with another credential.
    pub fn acting_as(&self, credential: impl Into<Arc<Credential>>) -> Self {
        Self { shared: self.shared.clone(), credential: credential.into() }
    }

    /// A handle whose requests go to another datacenter or, with the empty name, to this one.
    pub fn in_datacenter(&self, datacenter: &str) -> Self {
        self.acting_as(Credential::clone(&self.credential).in_datacenter(datacenter))
    }

    /// The handle that puts an asker's questions.
    pub fn through(&self, Asker { lent, datacenter }: &Asker) -> Cow<'_, Self> {
        match lent {
            None if datacenter.is_empty() => Cow::Borrowed(self),
            None => Cow::Owned(self.in_datacenter(datacenter)),
            Some(lent) => Cow::Owned(self.acting_as(lent.clone().in_datacenter(datacenter))),
        }
    }

    /// The credential that this handle's requests carry.
    pub fn credential(&self) -> &Arc<Credential> {
        &self.credential
    }

    /// Keeps current again the views that this credential had in the last run, before anyone asks for them.
    pub fn resume(&self) {
        let queries = self.shared.hub.dormant.lock().queries_of(&self.credential);
        let views = Vec::from_iter(queries.into_iter().map(|query| self.view(query)));
        self.shared.restored.lock().extend(views);
    }

    pub(crate) fn question(&self, query: Query) -> Question {
        Question { credential: self.credential.clone(), query: query.canonical() }
    }

    /// Keeps a link to some server, and the views saved, until stopped.
    pub async fn run(&self, stop: CancellationToken) -> Result<(), LinkError> {
        let stop = stop.child_token();
        let link = async {
            let _stop_saving = stop.drop_guard_ref();
            tokio::select! {
                error = Driver::new(&self.shared).run() => Err(error),
                () = self.sweep_forever() => Ok(()),
                () = renew_forever(&self.shared.identity, self.shared.channel.subscribe()) => Ok(()),
                () = stop.cancelled() => Ok(()),
            }
        };
        let saving = async {
            if let Some(path) = self.shared.views_file.clone() {
                saved::keep_saved(self.shared.hub.clone(), path, stop.clone()).await;
            }
        };
        let (result, ()) = tokio::join!(link, saving);
        self.shared.set_channel(None);
        result
    }

    /// The node's id, which follows from its key.
    pub fn node_id(&self) -> Uuid {
        self.shared.identity.node_id()
    }

    /// The life of the node's certificate, once it has one.
    pub fn certificate_validity(&self) -> Option<Validity> {
        self.shared.identity.credentials().map(|credentials| credentials.validity())
    }

    /// What is known of the cluster and the link now.
    pub fn status(&self) -> Status {
        self.shared.hub.status.borrow().clone()
    }

    /// How many feeds have been opened.
    pub fn connection_count(&self) -> u64 {
        self.shared.connections.get()
    }

    /// How long ago the feed was last known to have brought all that was committed, if it ever was.
    pub fn feed_lag(&self) -> Option<Duration> {
        // This view is always held, and is of no other cluster.
        self.shared.anonymous.age()
    }

    /// The greatest age of any view that has an answer.
    pub fn oldest_view_age(&self) -> Option<Duration> {
        self.shared.hub.oldest_age()
    }

    /// The status as it changes. Borrowing from this is cheaper than [`Self::status`].
    pub fn watch_status(&self) -> watch::Receiver<Status> {
        self.shared.hub.status.subscribe()
    }

    /// Gives up on work that needs the servers once its deadline has passed, saying why.
    pub(crate) async fn in_time<T>(&self, work: impl Future<Output = Result<T, Refusal>>) -> Result<T, Refusal> {
        tokio::time::timeout(REQUEST_DEADLINE, work).await.unwrap_or_else(|_| {
            Err(Refusal::unavailable(match self.shared.hub.status.borrow().server {
                Some(server) => {
                    format!("no answer from {server} in {REQUEST_DEADLINE:?}: the cluster may have no leader")
                }
                None => format!("no server could be reached in {REQUEST_DEADLINE:?}, so there is no known leader"),
            }))
        })
    }

    async fn sweep_forever(&self) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            let in_touch = self.shared.hub.status.borrow().in_touch;
            if in_touch {
                self.shared.restored.lock().clear();
                std::mem::take(&mut *self.shared.hub.dormant.lock());
            }
            self.shared.lingering.sweep(in_touch);
        }
    }
}

impl Shared {
    pub(crate) fn set_channel(&self, channel: Option<Channel>) {
        self.hub.update_status(|status| status.server = channel.as_ref().map(Channel::address));
        self.connections.add(channel.is_some().into());
        self.channel.send_replace(channel);
    }
}

impl fmt::Debug for Uplink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Uplink").field(&self.status()).finish()
    }
}

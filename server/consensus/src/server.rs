//! The parts of a running server, and their start and end.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use openraft::{errors::Fatal, rt::WatchReceiver};
use parking_lot::Mutex;
use tokio::sync::{SetOnce, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    Config, Failure, Machine, ServerId, Status, StorageError, Unavailable,
    cluster::{self, Autopilot, Gossip},
    compaction,
    contact::Contact,
    freshness::{Claim, Freshness},
    limits::raft_config,
    member::Member,
    net::{Network, Peers, Target},
    pulse,
    requests::{self, Queues},
    status,
    storage::{Published, Replica, Storage, blocking},
    types::{Metrics, Raft},
};

/// What the handle, the gRPC service and the background tasks share.
pub(crate) struct Shared {
    pub config: Config,
    pub id: ServerId,
    pub raft: Raft,
    pub storage: Storage,
    pub published: watch::Receiver<Published>,
    pub peers: Arc<Peers>,
    pub gossip: Arc<Gossip>,
    pub contact: Arc<Contact>,
    freshness: Mutex<Freshness>,
    pub queues: Queues,
    /// Present on a leader.
    pub autopilot: Mutex<Option<Autopilot>>,
    pub status: watch::Sender<Status>,
    pub replayed: SetOnce<()>,
    /// Set once the server has been asked to stop, and must not stand for election.
    pub leaving: SetOnce<()>,
    /// Ends every task, and then Raft.
    pub stop: CancellationToken,
    /// Set once the data directory has been let go.
    pub ended: SetOnce<Option<Failure>>,
    failure: SetOnce<Failure>,
}

impl Shared {
    /// Replays what is known to be committed, and starts the tasks.
    pub(crate) async fn start(
        config: Config,
        storage: Storage,
        machine: impl Machine,
        dialer: legation_link::Dialer,
    ) -> Result<Arc<Self>, StorageError> {
        let (id, stop) = (storage.identity.id, CancellationToken::new());
        let peers = Arc::new(Peers::new(dialer, storage.identity.clone(), stop.clone()));
        let gossip = Arc::new(Gossip::new(Member::new(id, &config), peers.clone()));
        let contact = Arc::new(Contact::default());

        let replica = Replica::open(machine, storage.snapshots.clone()).await.map_err(replay_error)?;
        let published = replica.published();
        let network = Network::new(peers.clone(), gossip.roster(), contact.clone(), storage.snapshots.clone());
        let raft = Raft::new(id, raft_config().into(), network, storage.log.clone(), replica).await;
        let raft = raft.map_err(replay_error)?;
        // A round trip through Raft's task, which reports its first metrics before it takes requests.
        raft.is_initialized().await.map_err(replay_error)?;
        contact.follow(raft.metrics());

        let status = Status::new(&raft.metrics().borrow_watched(), &gossip.roster().borrow(), false);
        let replayed = SetOnce::new_with(published.borrow().index.map(drop));
        let (queues, workers) = requests::queues();
        let server = Arc::new(Self {
            config,
            id,
            raft,
            storage,
            published,
            peers,
            gossip,
            contact,
            freshness: Mutex::default(),
            queues,
            autopilot: Mutex::default(),
            status: watch::Sender::new(status),
            replayed,
            leaving: SetOnce::new(),
            stop,
            ended: SetOnce::new(),
            failure: SetOnce::new(),
        });
        server.spawn(|server| workers.run(server));
        server.spawn(|server| async move { server.gossip.run().await });
        server.spawn(|server| async move { pulse::run(&server).await });
        server.spawn(|server| async move { status::run(&server).await });
        server.spawn(|server| async move { compaction::run(&server).await });
        server.spawn(|server| async move { cluster::form(&server).await });
        server.spawn(|server| async move { cluster::pilot(&server).await });
        server.spawn(|server| async move { server.catch_up().await });
        tokio::spawn(server.clone().supervise());
        Ok(server)
    }

    pub(crate) fn metrics(&self) -> Metrics {
        self.raft.metrics().borrow_watched().clone()
    }

    pub(crate) fn current_status(&self) -> Status {
        Status::new(&self.metrics(), &self.gossip.roster().borrow(), self.contact.is_recent())
    }

    /// Notes that a leader, which had a quorum `age` ago, has committed up to `index`.
    pub(crate) fn heard_from_leader(&self, age: Duration, index: Option<u64>) {
        self.contact.record(age);
        let now = Instant::now();
        if let Some(at) = now.checked_sub(age) {
            self.freshness.lock().record(Claim { index, at }, self.published.borrow().index, now);
        }
    }

    /// How long ago the machine last had all that was committed.
    pub(crate) fn staleness(&self) -> Option<Duration> {
        let led_at = self.contact.own_quorum_age().and_then(|age| Instant::now().checked_sub(age));
        let mut freshness = self.freshness.lock();
        led_at.inspect(|at| freshness.led_at(*at));
        freshness.current_at(self.published.borrow().index).map(|at| at.elapsed())
    }

    /// The leader as Raft knows it, which may be dead or without a quorum.
    pub(crate) fn leader(&self) -> Option<ServerId> {
        self.raft.server_metrics().borrow_watched().current_leader
    }

    /// Resolves once [`Self::leader`] is no longer `known`.
    pub(crate) async fn leader_changed(&self, known: Option<ServerId>) {
        let mut roles = self.raft.server_metrics();
        while roles.borrow_watched().current_leader == known {
            if roles.changed().await.is_err() {
                std::future::pending().await
            }
        }
    }

    /// Where to call a server: gossip knows of a move before the log does.
    pub(crate) fn locate(&self, id: ServerId) -> Option<Target> {
        let gossiped = self.gossip.roster().borrow().get(&id).map(|member| member.node.address);
        let recorded = || Some(self.raft.server_metrics().borrow_watched().membership_config.get_node(&id)?.address);
        Some(Target::new(id, gossiped.or_else(recorded)?))
    }

    /// Stops the server. The first cause is the one that is reported.
    pub(crate) fn fail(&self, cause: Failure) {
        let _ = self.failure.set(cause);
        self.stop.cancel();
    }

    fn spawn<F: Future<Output: Send> + Send + 'static>(self: &Arc<Self>, task: impl FnOnce(Arc<Self>) -> F) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(task(self.clone())));
    }

    /// A server that starts with nothing has nothing to show until it has caught up with a leader.
    async fn catch_up(&self) {
        while !self.replayed.initialized() {
            match requests::read_barrier(self).await {
                Ok(_) => _ = self.replayed.set(()),
                Err(Unavailable::Stopped) => return,
                Err(_) => {}
            }
        }
    }

    async fn supervise(self: Arc<Self>) {
        if let Some(cause) = self.stop.run_until_cancelled(self.raft_failure()).await {
            self.fail(Failure::Raft(cause));
        }
        self.status.send_modify(|status| (status.leader, status.is_leader) = (None, false));
        let _ = self.raft.shutdown().await;
        let storage = self.storage.clone();
        // Raft may have seen only the aftermath of a failed write, where the log knows the cause.
        let failure = match blocking(move || storage.close()).await {
            Err(cause) => Some(Failure::Raft(format!("cannot write the log: {cause}"))),
            Ok(()) => self.failure.get().cloned(),
        };
        let _ = self.ended.set(failure);
    }

    async fn raft_failure(&self) -> String {
        let mut metrics = self.raft.metrics();
        loop {
            if let Err(fatal) = &metrics.borrow_watched().running_state {
                return fatal.to_string();
            }
            if metrics.changed().await.is_err() {
                return Fatal::<crate::types::Types>::Panicked.to_string();
            }
        }
    }
}

fn replay_error(error: impl ToString) -> StorageError {
    StorageError::Replay(error.to_string())
}

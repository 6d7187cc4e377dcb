//! The handle on a running server.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use legation_link::{Channel, Dialer};
use legation_proto::{OperatorReply, OperatorRequest, Refusal};
use tokio::sync::watch;
use tokio_util::sync::DropGuard;
use tonic::service::Routes;

use crate::{
    Config, Failure, Indexes, Machine, Status, StorageError, Unavailable, cluster, operator, requests,
    server::Shared,
    service::service,
    storage::{Storage, blocking},
};

/// One server's part in the cluster. Dropping the last clone stops it abruptly.
#[derive(Clone)]
pub struct Consensus {
    pub(crate) server: Arc<Shared>,
    _running: Arc<DropGuard>,
}

impl Consensus {
    /// Checks the data directory, replays it into `machine`, and starts to look for the other servers. They cannot
    /// call back until the routes from [`Self::add_routes`] are served.
    pub async fn start(config: Config, machine: impl Machine, dialer: Dialer) -> Result<Self, StorageError> {
        let (data_dir, datacenter) = (config.data_dir.clone(), config.datacenter.clone());
        let storage = match data_dir {
            Some(data_dir) => blocking(move || Storage::open(&data_dir, &datacenter)).await?,
            None => Storage::in_memory(&datacenter),
        };
        Self::start_on(storage, config, machine, dialer).await
    }

    pub(crate) async fn start_on(
        storage: Storage,
        config: Config,
        machine: impl Machine,
        dialer: Dialer,
    ) -> Result<Self, StorageError> {
        let server = Shared::start(config, storage, machine, dialer).await?;
        Ok(Self { _running: Arc::new(server.stop.clone().drop_guard()), server })
    }

    /// Adds the service that the other servers call.
    #[must_use]
    pub fn add_routes(&self, routes: Routes) -> Routes {
        routes.add_service(service(self.server.clone()))
    }

    /// Commits a command, by way of the leader, and returns the machine's reply.
    ///
    /// It retries across elections until [`REQUEST_DEADLINE`](crate::REQUEST_DEADLINE), so a command may be applied
    /// more than once, and after later ones. It also waits for this server's own machine to publish the command,
    /// though not beyond that deadline.
    pub async fn propose(&self, command: Bytes) -> Result<Bytes, Unavailable> {
        requests::propose(&self.server, command).await
    }

    /// Commits a command only if this server leads, for duties that are the leader's alone.
    pub async fn propose_as_leader(&self, command: Bytes) -> Result<Bytes, Unavailable> {
        requests::propose_as_leader(&self.server, command).await
    }

    /// Waits until this server's machine has published every command that was acknowledged before the call, and
    /// returns a log index that covers them.
    pub async fn read_barrier(&self) -> Result<u64, Unavailable> {
        requests::read_barrier(&self.server).await
    }

    /// Who leads and who belongs. It changes only when one of its fields does.
    pub fn status(&self) -> watch::Receiver<Status> {
        self.server.status.subscribe()
    }

    /// How far this server's log reaches now.
    pub fn indexes(&self) -> Indexes {
        Indexes::of(&self.server)
    }

    /// How long ago this server's machine last had all that a leader with a quorum had committed. `None` if it has not
    /// since it started.
    pub fn leader_contact(&self) -> Option<Duration> {
        self.server.staleness()
    }

    /// Resolves once the machine holds something worth reading: what this server knew to be committed before it
    /// restarted, with or without a quorum, or else the leader's state.
    pub async fn replayed(&self) {
        self.server.replayed.wait().await;
    }

    /// The connection to the leader. `None` on the leader, without one, and while it is being dialled.
    ///
    /// A call on it may outlive the leader by seconds, so race it with a change of [`Self::status`].
    pub fn leader_channel(&self) -> Option<Channel> {
        let leader = self.server.leader().filter(|leader| *leader != self.server.id)?;
        self.server.peers.channel(self.server.locate(leader)?.address)
    }

    /// Answers an operator, asking the leader where that is needed.
    pub async fn operate(&self, request: OperatorRequest) -> Result<OperatorReply, Refusal> {
        operator::operate(&self.server, request).await
    }

    /// Hands over the leadership if this server has it, says goodbye, and closes the data directory. The server stays
    /// a voter. Keep its routes served until this returns.
    pub async fn stop(&self) {
        self.server.stop.run_until_cancelled(cluster::leave(&self.server)).await;
        self.server.stop.cancel();
        self.server.ended.wait().await;
    }

    /// Resolves if the server stops by itself, as it does on a full disk.
    pub async fn failed(&self) -> Failure {
        match self.server.ended.wait().await {
            Some(failure) => failure.clone(),
            None => std::future::pending().await,
        }
    }
}

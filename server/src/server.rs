//! What the parts of a running server share.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use legation_consensus::Consensus;
use legation_proto::{Command, Outcome, Refusal, command::Kind};
use legation_store::Store;
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    audit::Audit,
    ca::Signing,
    federation::Federation,
    hub::Hub,
    login::Verifiers,
    metrics::Proposals,
    presence::Heard,
    rates::Limits,
    replica::Published,
    stamps::{command, unix_millis},
    trust::Trust,
};

pub(crate) struct Server {
    pub(crate) consensus: Consensus,
    pub(crate) published: Arc<Published>,
    pub(crate) hub: Arc<Hub>,
    pub(crate) verifiers: Verifiers,
    pub(crate) limits: Limits,
    pub(crate) audit: Audit,
    pub(crate) trust: Trust,
    /// Absent if its datacenter stands alone.
    pub(crate) federation: Option<Federation>,
    pub(crate) peers: crate::peering::Peers,
    pub(crate) inquiries: crate::rollout::Inquiries,
    /// The nodes that have been heard from, here or, on a leader, anywhere.
    pub(crate) heard: Heard,
    /// Since when this server's calls have not reached the leader.
    pub(crate) unheard_since: Mutex<Option<Instant>>,
    /// Whether the store has this server's ACL mode. No dataplane is served before.
    pub(crate) settled: watch::Sender<bool>,
    pub(crate) leaf_ttl: Duration,
    pub(crate) signing: Signing,
    pub(crate) proposals: Proposals,
    /// Cancelled first when the server stops, so that dataplanes have moved before Raft goes.
    pub(crate) stopping: CancellationToken,
}

impl Server {
    /// The store as it is now, which may be stale.
    pub(crate) fn store(&self) -> Store {
        self.published.store()
    }

    /// The store, with every write that was acknowledged before this call.
    pub(crate) async fn current_store(&self) -> Result<Store, Refusal> {
        self.consensus.read_barrier().await?;
        Ok(self.store())
    }

    /// Commits a command, by way of the leader.
    pub(crate) async fn commit(&self, command: Command) -> Result<Outcome, Refusal> {
        let command = self.encode(&command).await?;
        outcome(self.proposals.count(|| self.consensus.propose(command)).await?)
    }

    /// Commits a command that rests on what this server saw as the leader, and only while it still leads.
    pub(crate) async fn commit_as_leader(&self, kind: Kind) -> Result<Outcome, Refusal> {
        let command = self.encode(&command(kind)).await?;
        outcome(self.proposals.count(|| self.consensus.propose_as_leader(command)).await?)?.accepted()
    }

    /// Does `work` whenever this server leads, afresh for each term, and once all that was committed has been applied.
    pub(crate) async fn whenever_leading<F: Future>(&self, work: impl Fn() -> F) {
        let mut status = self.consensus.status();
        loop {
            let Ok(term) = status.wait_for(|status| status.is_leader).await.map(|status| status.term) else { return };
            if self.current_store().await.is_err() {
                continue;
            }
            tokio::select! {
                _ = work() => return,
                _ = status.wait_for(|status| !status.is_leader || status.term != term) => {}
            }
        }
    }

    /// How stale the store may be. A server that has not met a leader since it started goes by its last command.
    ///
    /// One that hears the leader but cannot call it counts as out of touch, so that its nodes move before they fail.
    pub(crate) fn leader_contact(&self) -> Duration {
        let since_last_command = || Duration::from_millis(unix_millis().saturating_sub(self.store().unix_millis()));
        let unheard_for = self.unheard_since.lock().map_or(Duration::ZERO, |since| since.elapsed());
        self.consensus.leader_contact().unwrap_or_else(since_last_command).max(unheard_for)
    }

    /// A command that some server does not know would stop that server, so it must never reach the log.
    async fn encode(&self, command: &Command) -> Result<Bytes, Refusal> {
        if command.version > self.published.read(Store::cluster_version) {
            self.current_store().await?.require_version("the request", command.version)?;
        }
        Ok(command.encode_to_vec().into())
    }
}

fn outcome(reply: Bytes) -> Result<Outcome, Refusal> {
    Outcome::decode(reply).map_err(|error| Refusal::unavailable(format!("the leader's reply cannot be read: {error}")))
}

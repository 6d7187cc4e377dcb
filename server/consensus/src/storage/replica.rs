//! openraft's state machine: the caller's [`Machine`], and the little replicated state that is Raft's own.

use std::{io, sync::Arc};

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use legation_proto::{AutopilotConfiguration, SetAutopilotConfiguration};
use openraft::{
    RaftSnapshotBuilder,
    alias::SnapshotOf,
    storage::{EntryResponder, RaftStateMachine},
};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Header, Image, Snapshots, blocking};
use crate::{
    Machine,
    machine::{AnyMachine, Capture},
    types::{Command, Entry, LogId, Payload, SnapshotMeta, StoredMembership, Types},
};

/// How far the machine's readers can see.
#[derive(Clone, Copy, Default)]
pub(crate) struct Published {
    pub index: Option<u64>,
    pub autopilot: Option<AutopilotConfiguration>,
}

pub(crate) struct Replica {
    /// Shared only so that a restore can run on a blocking thread.
    machine: Arc<Mutex<dyn AnyMachine>>,
    state: Header,
    snapshots: Arc<Snapshots>,
    published: watch::Sender<Published>,
}

impl Replica {
    /// The reply to an autopilot change whose check-and-set failed. Any other change has an empty one.
    pub(crate) const CONFLICT: Bytes = Bytes::from_static(b"conflict");

    /// Restores `machine` from the current snapshot, if there is one.
    pub(crate) async fn open(machine: impl Machine, snapshots: Arc<Snapshots>) -> io::Result<Self> {
        let machine = Arc::new(Mutex::new(machine));
        let mut replica = Self { machine, state: Header::default(), snapshots, published: watch::Sender::default() };
        if let Some((_, image)) = replica.snapshots.current() {
            replica.restore(image).await?;
            replica.publish();
        }
        Ok(replica)
    }

    pub(crate) fn published(&self) -> watch::Receiver<Published> {
        self.published.subscribe()
    }

    async fn restore(&mut self, image: Image) -> io::Result<()> {
        let machine = self.machine.clone();
        self.state = blocking(move || {
            let mut input = image.open()?;
            let header = Header::read(&mut input)?;
            machine.lock().restore(header.meta.last_log_id.map_or(0, |id| id.index), &mut input)?;
            io::Result::Ok(header)
        })
        .await?;
        Ok(())
    }

    fn apply_entry(&mut self, Entry { log_id, payload }: Entry) -> io::Result<Bytes> {
        self.state.meta.last_log_id = Some(log_id);
        match payload {
            Payload::Normal(Command::Machine(command)) => self.machine.lock().apply(log_id.index, command),
            Payload::Normal(Command::Autopilot(change)) => Ok(self.configure(log_id.index, change)),
            Payload::Membership(membership) => {
                self.state.meta.last_membership = StoredMembership::new(Some(log_id), membership);
                Ok(Bytes::new())
            }
            Payload::Blank => Ok(Bytes::new()),
        }
    }

    fn configure(&mut self, index: u64, change: SetAutopilotConfiguration) -> Bytes {
        let old = self.state.autopilot;
        if change.cas.is_some_and(|cas| cas != old.map_or(0, |old| old.modify_index)) {
            return Self::CONFLICT;
        }
        let create_index = old.map_or(index, |old| old.create_index);
        let new = change.configuration.unwrap_or_default();
        self.state.autopilot = Some(AutopilotConfiguration { create_index, modify_index: index, ..new });
        Bytes::new()
    }

    fn publish(&mut self) {
        if let Some(LogId { index, .. }) = self.state.meta.last_log_id {
            self.machine.lock().publish(index);
            self.published.send_replace(Published { index: Some(index), autopilot: self.state.autopilot });
        }
    }
}

impl RaftStateMachine<Types> for Replica {
    type SnapshotData = Image;
    type SnapshotBuilder = Builder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        Ok((self.state.meta.last_log_id, self.state.meta.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut answers = Vec::new();
        while let Some((entry, responder)) = entries.try_next().await? {
            let reply = self.apply_entry(entry)?;
            answers.extend(responder.map(|responder| (responder, reply)));
            // A long batch must not keep heartbeats off this thread.
            tokio::task::coop::consume_budget().await;
        }
        self.publish();
        for (responder, reply) in answers {
            responder.send(reply);
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Builder {
        let capture = Mutex::new(Some(self.machine.lock().snapshot()));
        Builder { header: self.state.clone(), capture, snapshots: self.snapshots.clone() }
    }

    async fn install_snapshot(&mut self, _: &SnapshotMeta, image: Image) -> io::Result<()> {
        // A snapshot that the machine refuses must not replace the one that this server can start from.
        self.restore(image.clone()).await?;
        let (snapshots, header) = (self.snapshots.clone(), self.state.clone());
        blocking(move || snapshots.keep(header, image)).await?;
        self.publish();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Image>>> {
        Ok(current(&self.snapshots))
    }
}

/// Writes out a state that was captured earlier.
pub(crate) struct Builder {
    header: Header,
    /// In a mutex because openraft wants a builder to be `Sync`.
    capture: Mutex<Option<Capture>>,
    snapshots: Arc<Snapshots>,
}

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = Image;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Image>> {
        let capture = self.capture.get_mut().take().ok_or_else(|| io::Error::other("a builder is used once"))?;
        let (snapshots, header) = (self.snapshots.clone(), self.header.clone());
        blocking(move || {
            let image = snapshots.draft(|out| header.write(out).and_then(|()| capture(out)))?;
            snapshots.keep(header, image)
        })
        .await?;
        let mut snapshot = current(&self.snapshots).expect("a snapshot has just been kept");
        // Raft must not hear of a later snapshot from here, before it knows that one to be installed.
        snapshot.meta = self.header.meta.clone();
        tracing::debug!(index = snapshot.meta.last_log_id.map(|id| id.index), "wrote a snapshot");
        Ok(snapshot)
    }
}

fn current(snapshots: &Snapshots) -> Option<SnapshotOf<Types, Image>> {
    snapshots.current().map(|(header, image)| openraft::Snapshot { meta: header.meta, snapshot: image })
}

//! The store as Raft's state machine, and the place where readers find it.

use std::{
    io::{self, Read, Write},
    sync::Arc,
};

use bytes::Bytes;
use legation_consensus::Machine;
use legation_controllers::Watches;
use legation_proto::{Command, command::Kind};
use legation_store::{Store, Touched};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::{Notify, watch};

/// If the feed falls this many changed rows behind, it reads everything again, so the list stays bounded.
const PENDING_TOUCHES: usize = 256 * 1024;

/// The writer's copy of the store.
pub(crate) struct Replica {
    store: Store,
    touched: Touched,
    published: Arc<Published>,
}

/// The latest store. Its lock is held only to clone or swap, so no reader ever holds up the writer.
#[derive(Default)]
pub(crate) struct Published {
    latest: Mutex<Latest>,
    /// For the feed alone.
    pub(crate) changed: Notify,
    /// For anyone else.
    pub(crate) changes: watch::Sender<()>,
    pub(crate) watches: Watches,
}

#[derive(Default)]
struct Latest {
    store: Store,
    /// What was touched since the feed last looked, if anything was published.
    unseen: Option<Touched>,
}

impl Replica {
    pub(crate) fn new(published: Arc<Published>) -> Self {
        Self { store: Store::default(), touched: Touched::default(), published }
    }
}

impl Published {
    pub(crate) fn store(&self) -> Store {
        self.latest.lock().store.clone()
    }

    /// Takes a brief look, which is cheaper than a copy.
    pub(crate) fn read<T>(&self, look: impl FnOnce(&Store) -> T) -> T {
        look(&self.latest.lock().store)
    }

    /// For the feed alone: the store, if it has changed since the last call, and what was touched meanwhile.
    pub(crate) fn take_news(&self) -> Option<(Store, Touched)> {
        let mut latest = self.latest.lock();
        latest.unseen.take().map(|touched| (latest.store.clone(), touched))
    }
}

impl Machine for Replica {
    fn apply(&mut self, log_index: u64, command: Bytes) -> io::Result<Bytes> {
        // Decoding from a slice copies, or a small value would keep alive the whole batch that it arrived in.
        let command = Command::decode(&command[..])?;
        let rewrites_everything = matches!(command.kind, Some(Kind::RestoreCommit(_) | Kind::Recovered(_)));
        let apply = || self.store.apply(log_index, command, &mut self.touched);
        let outcome = if rewrites_everything { tokio::task::block_in_place(apply) } else { apply() };
        Ok(outcome.map_err(io::Error::other)?.encode_to_vec().into())
    }

    fn publish(&mut self, log_index: u64) {
        self.store.advance(log_index);
        let mut latest = self.published.latest.lock();
        // The earlier store is freed after the lock.
        let before = std::mem::replace(&mut latest.store, self.store.clone());
        self.published.watches.publish(&before, &self.store, &self.touched);
        let unseen = latest.unseen.get_or_insert_default();
        unseen.rows.append(&mut self.touched.rows);
        unseen.regrants.append(&mut self.touched.regrants);
        if std::mem::take(&mut self.touched.everything) || unseen.rows.len() > PENDING_TOUCHES {
            *unseen = Touched { everything: true, ..Touched::default() };
        }
        drop(latest);
        self.published.changed.notify_one();
        // This does nothing while no one listens.
        let _ = self.published.changes.send(());
    }

    fn snapshot(&self) -> impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static {
        let store = self.store.clone();
        move |out| store.write_snapshot(out)
    }

    fn restore(&mut self, _log_index: u64, snapshot: &mut dyn Read) -> io::Result<()> {
        self.store = Store::read_snapshot(snapshot)?;
        self.touched.everything = true;
        Ok(())
    }
}

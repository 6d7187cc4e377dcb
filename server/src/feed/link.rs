//! What one dataplane is owed, and the order in which it gets it.
//!
//! Replies go first. Subscriptions then take turns, a chunk each. Barriers and progress vouch for the views, so each
//! waits until the debts that were open before it are settled.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use legation_proto::{
    Bearer, DownFrame, Lag, Position, Progress, Query, Reply, ServerList, Welcome, down_frame,
    limits::{CALLS_PER_LINK, CHUNK_BYTES, RESULT_BYTES},
    reply,
};
use legation_store::{Grant, Store};
use prost::Message;

use super::{
    mirror::Mirror,
    subscription::{Debt, Debts, Subscription},
    topic::{Delta, Topic},
};

/// How far a link is from being served.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Admission {
    /// It has not said hello.
    #[default]
    Silent,
    /// It waits for this server to reach the position that it has seen.
    Reaching(Position),
    /// This server is current with the leader, so whatever the dataplane has seen does not matter.
    Confirmed,
    Welcoming,
    Admitted,
}

/// The server's state, as a link reports it.
pub(super) struct World<'a> {
    pub(super) datacenter: &'a str,
    pub(super) servers: &'a ServerList,
    pub(super) topics: &'a mut BTreeMap<Query, Topic>,
    pub(super) mirrors: &'a mut BTreeMap<String, Mirror>,
    pub(super) lags: &'a [Lag],
    pub(super) store: &'a Store,
    pub(super) leader_contact: Duration,
}

impl World<'_> {
    fn progress(&self, heartbeat: u64) -> Progress {
        Progress {
            heartbeat,
            position: Some(self.store.position()),
            leader_contact_millis: self.leader_contact.as_millis() as u64,
            lags: self.lags.to_vec(),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Link {
    /// Whose certificate it has.
    pub(super) node: Bearer,
    pub(super) admission: Admission,
    /// Work that has been handed out and not completed.
    pub(super) working: usize,
    /// Boxed, since a map's nodes are half empty.
    subscriptions: BTreeMap<u64, Box<Subscription>>,
    /// The subscriptions that are owed something, in the order of their turns.
    turns: VecDeque<u64>,
    debts: Debts,
    /// Each barrier's id, after the last debt that it waits for.
    barriers: VecDeque<(Debt, u64)>,
    replies: VecDeque<Reply>,
    reply_bytes: usize,
    /// The latest heartbeat that has no progress yet.
    heartbeat: Option<u64>,
    progress: Option<(Debt, Progress)>,
    servers_changed: bool,
}

#[derive(Default)]
struct Batch {
    frames: Vec<DownFrame>,
    bytes: usize,
}

impl Batch {
    fn push(&mut self, kind: down_frame::Kind) {
        self.bytes += kind.encoded_len();
        self.frames.push(DownFrame { kind: Some(kind) });
    }

    fn is_full(&self) -> bool {
        self.bytes >= CHUNK_BYTES
    }
}

impl Link {
    pub(super) fn new(node: Bearer) -> Self {
        Self { node, ..Self::default() }
    }

    pub(super) fn has_room(&self) -> bool {
        self.working + self.barriers.len() + self.replies.len() < CALLS_PER_LINK && self.reply_bytes < RESULT_BYTES
    }

    pub(super) fn subscription_count(&self) -> usize {
        self.subscriptions.len()
    }

    pub(super) fn owed_count(&self) -> usize {
        self.turns.len()
    }

    pub(super) fn is_stranded(&self, id: u64, topic: &Topic) -> bool {
        self.subscriptions.get(&id).is_some_and(|subscription| subscription.is_stranded(topic))
    }

    pub(super) fn heartbeat(&mut self, id: u64) {
        self.heartbeat = Some(id);
    }

    pub(super) fn servers_changed(&mut self) {
        self.servers_changed = true;
    }

    pub(super) fn reply(&mut self, id: u64, kind: reply::Kind) {
        let reply = Reply { id, kind: Some(kind) };
        self.reply_bytes += reply.encoded_len();
        self.replies.push_back(reply);
    }

    pub(super) fn hold_barrier(&mut self, id: u64) {
        self.barriers.push_back((self.debts.last, id));
    }

    pub(super) fn add(&mut self, id: u64, subscription: Subscription, topic: &Topic) {
        self.subscriptions.insert(id, subscription.into());
        self.mark(id, &Delta::Everything, topic);
    }

    pub(super) fn remove(&mut self, id: u64) -> Option<Subscription> {
        let mut subscription = self.subscriptions.remove(&id)?;
        if subscription.is_owed() {
            self.turns.retain(|&turn| turn != id);
        }
        subscription.end(&mut self.debts);
        Some(*subscription)
    }

    pub(super) fn into_subscriptions(self) -> impl Iterator<Item = (u64, Subscription)> {
        self.subscriptions.into_iter().map(|(id, subscription)| (id, *subscription))
    }

    /// Notes that a subscription's topic has changed.
    pub(super) fn mark(&mut self, id: u64, delta: &Delta, topic: &Topic) {
        self.incur(id, |subscription, debts| subscription.owe(delta, topic, debts));
    }

    /// Notes that what a subscription may see has changed.
    pub(super) fn regrant(&mut self, id: u64, grant: Arc<Grant>) {
        self.incur(id, |subscription, debts| subscription.regrant(grant, debts));
    }

    fn incur(&mut self, id: u64, debt: impl FnOnce(&mut Subscription, &mut Debts)) {
        let Some(subscription) = self.subscriptions.get_mut(&id) else { return };
        let was_owed = subscription.is_owed();
        debt(subscription, &mut self.debts);
        if subscription.is_owed() && !was_owed {
            self.turns.push_back(id);
        }
    }

    /// The next frames, and the fetches that they complete. There are no frames yet while a large topic is loading.
    pub(super) fn poll(&mut self, world: &mut World) -> Option<(Vec<DownFrame>, Vec<u64>)> {
        if !matches!(self.admission, Admission::Welcoming | Admission::Admitted) {
            return None;
        }
        let (mut batch, mut fetched) = (Batch::default(), Vec::new());
        self.push_news(&mut batch, world);
        self.push_replies(&mut batch);
        self.push_chunks(&mut batch, world, &mut fetched);
        self.push_markers(&mut batch, world);
        (!batch.frames.is_empty() || !self.turns.is_empty()).then_some((batch.frames, fetched))
    }

    fn push_news(&mut self, batch: &mut Batch, world: &World) {
        let servers_changed = std::mem::take(&mut self.servers_changed);
        if let Admission::Welcoming = std::mem::replace(&mut self.admission, Admission::Admitted) {
            let (servers, progress) = (Some(world.servers.clone()), Some(world.progress(0)));
            batch.push(down_frame::Kind::Welcome(Welcome { datacenter: world.datacenter.into(), servers, progress }));
        } else if servers_changed {
            batch.push(down_frame::Kind::Servers(world.servers.clone()));
        }
    }

    fn push_markers(&mut self, batch: &mut Batch, world: &World) {
        while let Some((_, id)) = self.barriers.pop_front_if(|(debt, _)| self.debts.settled_through(*debt)) {
            batch.push(down_frame::Kind::Reply(Reply {
                id,
                kind: Some(reply::Kind::BarrierPassed(world.store.position())),
            }));
        }
        if self.progress.is_none() {
            self.progress = self.heartbeat.take().map(|heartbeat| (self.debts.last, world.progress(heartbeat)));
        }
        if let Some((_, progress)) = self.progress.take_if(|(debt, _)| self.debts.settled_through(*debt)) {
            batch.push(down_frame::Kind::Progress(progress));
        }
    }

    fn push_replies(&mut self, batch: &mut Batch) {
        while !batch.is_full()
            && let Some(reply) = self.replies.pop_front()
        {
            self.reply_bytes -= reply.encoded_len();
            batch.push(down_frame::Kind::Reply(reply));
        }
    }

    /// Adds at least one chunk if any is owed, so that a flood of replies cannot starve the views.
    fn push_chunks(&mut self, batch: &mut Batch, world: &mut World, fetched: &mut Vec<u64>) {
        while let Some(id) = self.turns.pop_front() {
            let Some(subscription) = self.subscriptions.get_mut(&id) else { continue };
            let topic = match subscription.datacenter() {
                Some(datacenter) => world.mirrors.get_mut(datacenter).and_then(|it| it.topic(subscription.query())),
                None => world.topics.get_mut(subscription.query()),
            };
            let Some(topic) = topic else { continue };
            if subscription.needs_every_row(topic) && !topic.load_more(world.store, subscription.query()) {
                return self.turns.push_back(id);
            }
            let Some(update) = subscription.next_chunk(id, topic, world.store, &mut self.debts) else { continue };
            // A chunk may be empty after much work, if its rows were hidden.
            let is_partial = update.position.is_none();
            if subscription.once && update.position.is_some() {
                fetched.push(id);
            } else if subscription.is_owed() {
                self.turns.push_back(id);
            }
            batch.push(down_frame::Kind::Update(update));
            if batch.is_full() || is_partial && subscription.is_filtered() {
                break;
            }
        }
    }
}

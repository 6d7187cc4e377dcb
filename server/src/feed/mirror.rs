//! The answers of other datacenters. This server subscribes there once for each query, whoever asks it here, and each
//! subscriber's permissions are applied here, as for any topic. The answers outlast the stream that brought them.

use std::collections::{BTreeMap, BTreeSet};

use imbl::ordmap::DiffItem;
use legation_proto::{Position, Query, Refusal, RowChange, Subscribe, UpFrame, Update, reply, up_frame};

use super::{
    Feed, LinkId, Rows,
    topic::{ChangedRow, Delta, Topic},
};

/// Keeps a batch well inside gRPC's message limit.
const FRAMES_PER_BATCH: usize = 256;
/// Stands for this server's own interest in a topic. No link has this id.
const OWN: (LinkId, u64) = (LinkId(0), 0);

/// What is followed in one datacenter.
#[derive(Debug, Default)]
pub(super) struct Mirror {
    /// Each with the id of its subscription there.
    topics: BTreeMap<Query, (u64, Topic)>,
    queries: BTreeMap<u64, Query>,
    last_id: u64,
    /// Absent if it is not one of the federation's.
    reach: Option<Reach>,
    unsent: BTreeSet<u64>,
    cancelled: Vec<u64>,
    /// Answers whose last chunk is still to come.
    partial: BTreeMap<u64, Rows>,
}

type Reach = Result<(), Refusal>;

impl Mirror {
    pub(super) fn topic(&mut self, query: &Query) -> Option<&mut Topic> {
        self.topics.get_mut(query).map(|(_, topic)| topic)
    }

    pub(super) fn follow(&mut self, query: &Query) -> &mut Topic {
        let (_, topic) = self.topics.entry(query.clone()).or_insert_with(|| {
            self.last_id += 1;
            self.queries.insert(self.last_id, query.clone());
            self.unsent.insert(self.last_id);
            (self.last_id, Topic::default())
        });
        topic
    }

    fn forget(&mut self, query: &Query) {
        let Some((id, _)) = self.topics.remove(query) else { return };
        self.queries.remove(&id);
        self.partial.remove(&id);
        if !self.unsent.remove(&id) {
            self.cancelled.push(id);
        }
    }

    fn next_frame(&mut self) -> Option<up_frame::Kind> {
        if let Some(id) = self.cancelled.pop() {
            return Some(up_frame::Kind::Unsubscribe(id));
        }
        let id = self.unsent.pop_first()?;
        let (query, (_, topic)) = self.topics.get_key_value(self.queries.get(&id)?)?;
        // Even with no answer it claims one, so that a barrier waits for the first.
        Some(up_frame::Kind::Subscribe(Subscribe {
            id,
            query: Some(query.clone()),
            known: Some(topic.position),
            credential: None,
        }))
    }
}

impl Feed {
    /// Notes that a stream to a datacenter is about to open, or why none will for now. With `None` it is not one of
    /// the federation's. In each case any earlier stream has ended.
    pub(crate) fn set_reach(&mut self, datacenter: &str, reach: Option<Reach>) {
        let mirror = self.mirrors.entry(datacenter.into()).or_default();
        (mirror.reach, mirror.unsent) = (reach, mirror.queries.keys().copied().collect());
        (mirror.cancelled, mirror.partial) = Default::default();
        Vec::from_iter(mirror.topics.keys().cloned()).iter().for_each(|query| self.refuse_stranded(datacenter, query));
    }

    /// The next frames for a datacenter.
    pub(crate) fn poll_mirror(&mut self, datacenter: &str) -> Vec<UpFrame> {
        let Some(mirror) = self.mirrors.get_mut(datacenter) else { return Vec::new() };
        std::iter::from_fn(|| mirror.next_frame())
            .take(FRAMES_PER_BATCH)
            .map(|kind| UpFrame { kind: Some(kind) })
            .collect()
    }

    /// The datacenters that have frames waiting.
    pub(crate) fn woken_mirrors(&self) -> impl Iterator<Item = &String> {
        let has_frames = |mirror: &Mirror| !mirror.unsent.is_empty() || !mirror.cancelled.is_empty();
        self.mirrors.iter().filter(move |(_, it)| it.reach == Some(Ok(())) && has_frames(it)).map(|(name, _)| name)
    }

    /// Takes a chunk of an answer from a datacenter.
    pub(crate) fn mirror(&mut self, datacenter: &str, update: Update) {
        let Self { mirrors, links, woken, .. } = self;
        let Some(Mirror { topics, queries, partial, .. }) = mirrors.get_mut(datacenter) else { return };
        let Some((_, topic)) = queries.get(&update.id).and_then(|query| topics.get_mut(query)) else { return };
        let begun = partial.remove(&update.id).unwrap_or_else(|| topic.rows.clone());
        let mut rows = if update.reset { Rows::new() } else { begun };
        for RowChange { key, row } in update.rows {
            match rows.get(&key) {
                _ if row.is_empty() => drop(rows.remove(&key)),
                Some(same) if *same == row => {}
                // Copy, or each row would keep alive the whole buffer that it arrived in.
                _ => drop(rows.insert(key.to_vec().into(), row.to_vec().into())),
            }
        }
        let Some(position) = update.position else { return drop(partial.insert(update.id, rows)) };
        let is_another_history = std::mem::replace(&mut topic.position, position).epoch != position.epoch;
        let earlier = std::mem::replace(&mut topic.rows, rows);
        let changes = earlier.diff(&topic.rows).take_while(|_| !is_another_history).map(|change| match change {
            DiffItem::Add(key, new) => ChangedRow::mirrored(key, [None, Some(new)]),
            DiffItem::Update { old: (key, old), new: (_, new) } => ChangedRow::mirrored(key, [Some(old), Some(new)]),
            DiffItem::Remove(key, old) => ChangedRow::mirrored(key, [Some(old), None]),
        });
        for delta in changes.map(Delta::Row).chain([if is_another_history { Delta::Everything } else { Delta::Index }])
        {
            for &(link_id, id) in &topic.subscribers {
                if let Some(link) = links.get_mut(&link_id) {
                    link.mark(id, &delta, topic);
                    woken.insert(link_id);
                }
            }
        }
    }

    /// Takes a datacenter's refusal of a subscription, and passes it to those who have no answer.
    pub(crate) fn mirror_refusal(&mut self, datacenter: &str, id: u64, refusal: &Refusal) {
        if let Some(query) = self.mirrors.get(datacenter).and_then(|mirror| mirror.queries.get(&id)).cloned() {
            self.refuse(datacenter, &query, refusal);
        }
    }

    /// Follows a query for this server's own sake, until [`Self::unpin`], and gives its answer once it has one.
    pub(crate) fn pinned(&mut self, datacenter: &str, query: &Query) -> Option<(Rows, Position)> {
        let topic = self.mirrors.entry(datacenter.into()).or_default().follow(query);
        topic.subscribers.insert(OWN);
        topic.is_answered().then(|| (topic.rows.clone(), topic.position))
    }

    pub(crate) fn unpin(&mut self, datacenter: &str, query: &Query) {
        self.leave_mirror(datacenter, query, OWN);
    }

    pub(super) fn leave_mirror(&mut self, datacenter: &str, query: &Query, subscriber: (LinkId, u64)) {
        let Some(mirror) = self.mirrors.get_mut(datacenter) else { return };
        if mirror
            .topic(query)
            .is_some_and(|topic| topic.subscribers.remove(&subscriber) && topic.subscribers.is_empty())
        {
            mirror.forget(query);
        }
        if mirror.topics.is_empty() && mirror.reach.is_none() {
            self.mirrors.remove(datacenter);
        }
    }

    /// While a datacenter is out of reach, a subscriber that has an answer keeps it, and any other is told why not.
    pub(super) fn refuse_stranded(&mut self, datacenter: &str, query: &Query) {
        let reach = self.mirrors.get(datacenter).and_then(|mirror| mirror.reach.clone());
        if let Err(refusal) = reach.unwrap_or_else(|| Err(Refusal::no_path_to(datacenter))) {
            self.refuse(datacenter, query, &refusal);
        }
    }

    fn refuse(&mut self, datacenter: &str, query: &Query, refusal: &Refusal) {
        let Some(topic) = self.mirrors.get_mut(datacenter).and_then(|mirror| mirror.topic(query)) else { return };
        let is_stranded =
            |(link, id): &(LinkId, u64)| self.links.get(link).is_some_and(|it| it.is_stranded(*id, topic));
        for (link_id, id) in Vec::from_iter(topic.subscribers.iter().copied().filter(is_stranded)) {
            self.unsubscribe(link_id, id);
            self.links.entry(link_id).and_modify(|link| link.reply(id, reply::Kind::Refusal(refusal.clone())));
            self.woken.insert(link_id);
        }
    }
}

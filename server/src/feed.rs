//! The server's end of every feed, with no sockets and no clock.
//!
//! Frames and new states of the store go in; frames come out of [`Feed::poll_transmit`]. What needs Raft is handed
//! back as [`Work`]. No row leaves unless its subscription's credential may see it.
//! A link that is not polled costs bounded memory and delays no other.

mod holders;
mod inquiries;
mod link;
mod load;
mod mirror;
mod subscription;
#[cfg(test)]
mod tests;
mod topic;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use holders::{Holder, Holders};
use legation_proto::{
    Bearer, Call, DownBatch, Lag, Position, Problems, Query, Refusal, RefusalCode, ServerList, limits::VIEWS_PER_LINK,
    reply, up_frame,
};
use legation_store::{Store, Touched};
use link::{Admission, Link};
use mirror::Mirror;
use subscription::Subscription;
pub(crate) use topic::Rows;
use topic::{Delta, Topic};

/// Names a stream, among all that this server has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(u64);

/// What a frame needs from outside the feed.
#[derive(Debug)]
pub enum Work {
    /// Bring the feed up to the leader's read index, as of now, and then call [`Feed::confirmed`].
    Confirm(Ticket),
    /// Carry out the call, and then call [`Feed::answered`].
    Call(Call),
}

/// What waits for a confirmation.
#[derive(Debug)]
pub struct Ticket(Waiting);

#[derive(Debug)]
enum Waiting {
    Hello(Position),
    Barrier(u64),
    Fetch(u64, Box<Query>, Bearer),
}

/// Every link of one server, and the answers that they subscribe to.
#[derive(Debug)]
pub struct Feed {
    datacenter: String,
    servers: ServerList,
    store: Store,
    /// Whether the store may be served without first asking a leader.
    loaded: bool,
    topics: BTreeMap<Query, Topic>,
    /// By datacenter.
    mirrors: BTreeMap<String, Mirror>,
    lags: Vec<Lag>,
    holders: Holders,
    links: HashMap<LinkId, Box<Link>>,
    last_link: u64,
    unadmitted: BTreeSet<LinkId>,
    woken: BTreeSet<LinkId>,
    inquiries: inquiries::Unsent,
}

impl Feed {
    /// A feed whose store is not loaded yet.
    pub fn new(datacenter: String) -> Self {
        Self {
            datacenter,
            servers: ServerList::default(),
            store: Store::default(),
            loaded: false,
            topics: BTreeMap::new(),
            mirrors: BTreeMap::new(),
            lags: Vec::new(),
            holders: Holders::default(),
            links: HashMap::new(),
            last_link: 0,
            unadmitted: BTreeSet::new(),
            woken: BTreeSet::new(),
            inquiries: Default::default(),
        }
    }

    /// Notes that the store has all that this server ever knew to be committed, and so is at worst stale.
    pub fn set_loaded(&mut self) {
        self.loaded = true;
        self.admit();
    }

    /// Tells every link of a change among the servers.
    pub fn set_servers(&mut self, servers: ServerList) {
        if self.servers != servers {
            self.servers = servers;
            self.links.values_mut().for_each(|link| link.servers_changed());
            self.woken.extend(self.links.keys());
        }
    }

    /// Has every progress from now on tell of these.
    pub fn set_lags(&mut self, lags: Vec<Lag>) {
        self.lags = lags;
    }

    /// Moves to a later state of the store, given what was touched on the way.
    pub fn advance(&mut self, store: Store, touched: &Touched) {
        let earlier = std::mem::replace(&mut self.store, store);
        let Self { store, topics, holders, links, woken, .. } = self;
        holders.review(store, touched, |link_id, id, grant| {
            if let Some(link) = links.get_mut(&link_id) {
                link.regrant(id, grant.clone());
                woken.insert(link_id);
            }
        });
        let mut spread = |topic: &Topic, delta: Delta| {
            for &(link_id, id) in &topic.subscribers {
                if let Some(link) = links.get_mut(&link_id) {
                    link.mark(id, &delta, topic);
                    woken.insert(link_id);
                }
            }
        };
        if touched.everything {
            for (query, topic) in topics.iter_mut() {
                if let Some(delta) = topic.review(store, query) {
                    spread(topic, delta);
                }
            }
        } else {
            for touch in &touched.rows {
                for query in touch.reaches(topics).into_iter().cloned().collect::<Vec<_>>() {
                    if let Some(topic) = topics.get_mut(&query)
                        && let Some(delta) = topic.refresh([&earlier, store], &query, touch)
                    {
                        spread(topic, delta);
                    }
                }
            }
        }
        self.admit();
    }

    /// Starts the stream of a node.
    pub fn open(&mut self, node: Bearer) -> LinkId {
        self.last_link += 1;
        self.links.insert(LinkId(self.last_link), Box::new(Link::new(node)));
        LinkId(self.last_link)
    }

    /// Ends a stream.
    pub fn close(&mut self, link_id: LinkId) {
        self.unadmitted.remove(&link_id);
        for (id, subscription) in self.links.remove(&link_id).into_iter().flat_map(|link| link.into_subscriptions()) {
            self.release(link_id, id, &subscription);
        }
    }

    /// Whether the link has room for the reply to another frame. While it has none, stop reading from it.
    pub fn wants_input(&self, link_id: LinkId) -> bool {
        self.links.get(&link_id).is_some_and(|link| link.has_room())
    }

    /// Takes a frame from a dataplane.
    pub fn handle(&mut self, link_id: LinkId, frame: up_frame::Kind) -> Option<Work> {
        let link = self.links.get_mut(&link_id)?;
        let work = match frame {
            up_frame::Kind::Hello(newest) => {
                link.admission = Admission::Reaching(newest);
                self.unadmitted.insert(link_id);
                self.admit();
                self.unadmitted.contains(&link_id).then_some(Work::Confirm(Ticket(Waiting::Hello(newest))))?
            }
            up_frame::Kind::Heartbeat(id) => {
                link.heartbeat(id);
                return None;
            }
            up_frame::Kind::Subscribe(ask) => {
                let (query, bearer) = (ask.query.unwrap_or_default(), link.node.presenting(ask.credential));
                self.subscribe(link_id, ask.id, query, bearer, |query, holder| {
                    Subscription::new(query, holder, ask.known)
                });
                return None;
            }
            up_frame::Kind::Unsubscribe(id) => {
                self.unsubscribe(link_id, id);
                return None;
            }
            up_frame::Kind::Fetch(ask) => {
                let (query, bearer) = (ask.query.unwrap_or_default(), link.node.presenting(ask.credential));
                Work::Confirm(Ticket(Waiting::Fetch(ask.id, query.into(), bearer)))
            }
            up_frame::Kind::Barrier(id) => Work::Confirm(Ticket(Waiting::Barrier(id))),
            up_frame::Kind::Call(call) => Work::Call(call),
            // They are for whoever inquired, and the shell hands them over.
            up_frame::Kind::Findings(_) => return None,
        };
        self.links.get_mut(&link_id)?.working += 1;
        Some(work)
    }

    /// Completes a [`Work::Confirm`].
    pub fn confirmed(&mut self, link_id: LinkId, ticket: Ticket, result: Result<(), Refusal>) {
        let Some(link) = self.links.get_mut(&link_id) else { return };
        link.working -= 1;
        match (ticket.0, result) {
            (Waiting::Hello(seen), Ok(())) if link.admission == Admission::Reaching(seen) => {
                link.admission = Admission::Confirmed;
                self.admit();
            }
            // It is admitted if this server catches up by itself. Otherwise the dataplane gives up on it.
            (Waiting::Hello(_), _) => {}
            (Waiting::Barrier(id), Ok(())) => link.hold_barrier(id),
            (Waiting::Fetch(id, _, bearer), Ok(())) if !bearer.datacenter.is_empty() => {
                link.reply(id, reply::Kind::Refusal(Refusal::invalid("another datacenter is read through a view")))
            }
            (Waiting::Fetch(id, query, bearer), Ok(())) => {
                self.subscribe(link_id, id, *query, bearer, Subscription::once)
            }
            (Waiting::Barrier(id) | Waiting::Fetch(id, ..), Err(refusal)) => {
                link.reply(id, reply::Kind::Refusal(refusal))
            }
        }
    }

    /// Completes a [`Work::Call`].
    pub fn answered(&mut self, link_id: LinkId, id: u64, reply: reply::Kind) {
        if let Some(link) = self.links.get_mut(&link_id) {
            link.working -= 1;
            link.reply(id, reply);
        }
    }

    /// The next frames for a link, given how long ago this server was in contact with a leader.
    ///
    /// Call it after anything is done for the link, and when [`Self::poll_woken`] names it, until it gives nothing.
    pub fn poll_transmit(&mut self, link_id: LinkId, leader_contact: Duration) -> Option<DownBatch> {
        if let Some(inquiry) = self.inquiries.take(link_id) {
            return Some(inquiry);
        }
        let Self { datacenter, servers, store, topics, mirrors, lags, .. } = self;
        let mut world = link::World { datacenter, servers, topics, mirrors, lags, store, leader_contact };
        let (frames, fetched) = self.links.get_mut(&link_id)?.poll(&mut world)?;
        for id in fetched {
            self.unsubscribe(link_id, id);
        }
        Some(DownBatch { frames })
    }

    /// A link that has something new to send.
    pub fn poll_woken(&mut self) -> Option<LinkId> {
        self.woken.pop_first()
    }

    fn subscribe(
        &mut self,
        link_id: LinkId,
        id: u64,
        query: Query,
        bearer: Bearer,
        make: impl FnOnce(Query, Holder) -> Subscription,
    ) {
        self.unsubscribe(link_id, id);
        let (Some(link), query) = (self.links.get_mut(&link_id), query.canonical()) else { return };
        // Another datacenter's server asks for all its dataplanes, each of which has had its limit there.
        if let Err(refusal) = check(&query, if bearer.server { 0 } else { link.subscription_count() }) {
            return link.reply(id, reply::Kind::Refusal(refusal));
        }
        let subscription = make(query.clone(), self.holders.add(bearer, (link_id, id), &self.store));
        let Some(datacenter) = subscription.datacenter().map(str::to_owned) else {
            let topic = self.topics.entry(query).or_insert_with_key(|query| Topic::new(&self.store, query));
            topic.subscribers.insert((link_id, id));
            return link.add(id, subscription, topic);
        };
        let topic = self.mirrors.entry(datacenter.clone()).or_default().follow(&query);
        topic.subscribers.insert((link_id, id));
        link.add(id, subscription, topic);
        self.refuse_stranded(&datacenter, &query);
    }

    fn unsubscribe(&mut self, link_id: LinkId, id: u64) {
        if let Some(subscription) = self.links.get_mut(&link_id).and_then(|link| link.remove(id)) {
            self.release(link_id, id, &subscription);
        }
    }

    fn release(&mut self, link_id: LinkId, id: u64, subscription: &Subscription) {
        self.holders.remove(subscription.bearer(), (link_id, id));
        let query = subscription.query();
        if let Some(datacenter) = subscription.datacenter() {
            return self.leave_mirror(datacenter, query, (link_id, id));
        }
        let Some(topic) = self.topics.get_mut(query) else { return };
        topic.subscribers.remove(&(link_id, id));
        if topic.subscribers.is_empty() {
            self.topics.remove(query);
        }
    }

    /// Welcomes each waiting link to which this server would show nothing older than it has seen.
    fn admit(&mut self) {
        if !self.store.is_initialized() {
            return;
        }
        let ours = self.store.position();
        let reached =
            |seen: Position| seen == Position::default() || seen.epoch == ours.epoch && seen.index <= ours.index;
        self.unadmitted.retain(|link_id| {
            let Some(link) = self.links.get_mut(link_id) else { return false };
            if matches!(link.admission, Admission::Reaching(seen) if !(self.loaded && reached(seen))) {
                return true;
            }
            link.admission = Admission::Welcoming;
            self.woken.insert(*link_id);
            false
        });
    }
}

fn check(query: &Query, subscriptions: usize) -> Result<(), Refusal> {
    if query.kind.is_none() {
        return Err(Refusal::new(RefusalCode::Unsupported, "this server does not know that query: upgrade it"));
    }
    if subscriptions >= VIEWS_PER_LINK {
        return Err(Refusal::new(
            RefusalCode::Busy,
            format!("this dataplane holds its limit of {VIEWS_PER_LINK} views"),
        ));
    }
    let mut problems = Problems::default();
    problems.tenancy_or_peer(query.tenancy.as_ref());
    problems.into_result()
}

//! The feed, shared between the tasks of its links.

use std::{collections::HashMap, sync::Arc};

use legation_proto::Bearer;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    feed::{Feed, LinkId},
    replica::Published,
};

pub(crate) struct Hub {
    published: Arc<Published>,
    state: Mutex<State>,
}

struct State {
    feed: Feed,
    wakers: HashMap<LinkId, Arc<Notify>>,
    /// By datacenter.
    mirror_wakers: HashMap<String, Arc<Notify>>,
}

/// A link's place in the feed, which it gives up when dropped.
pub(crate) struct Seat {
    hub: Arc<Hub>,
    pub(crate) link: LinkId,
    /// The link has something new to send.
    pub(crate) woken: Arc<Notify>,
}

impl Hub {
    pub(crate) fn new(datacenter: String, published: Arc<Published>) -> Self {
        let state = State { feed: Feed::new(datacenter), wakers: HashMap::new(), mirror_wakers: HashMap::new() };
        Self { published, state: state.into() }
    }

    /// Works on the feed, once it has all that is published. That is what makes a read barrier hold for the feed too.
    pub(crate) fn feed<T>(&self, work: impl FnOnce(&mut Feed) -> T) -> T {
        let State { feed, wakers, mirror_wakers } = &mut *self.state.lock();
        if let Some((store, touched)) = self.published.take_news() {
            feed.advance(store, &touched);
        }
        let result = work(feed);
        while let Some(link) = feed.poll_woken() {
            wakers.get(&link).inspect(|waker| waker.notify_one());
        }
        feed.woken_mirrors().filter_map(|name| mirror_wakers.get(name)).for_each(|waker| waker.notify_one());
        result
    }

    /// Tells that there are frames for a datacenter.
    pub(crate) fn mirror_waker(&self, datacenter: &str) -> Arc<Notify> {
        self.state.lock().mirror_wakers.entry(datacenter.into()).or_default().clone()
    }

    pub(crate) fn seat(self: &Arc<Self>, node: Bearer) -> Seat {
        let mut state = self.state.lock();
        let link = state.feed.open(node);
        Seat { hub: self.clone(), link, woken: state.wakers.entry(link).or_default().clone() }
    }

    /// Passes each published store to the feed, if no link has done so first.
    pub(crate) async fn follow_store(&self) {
        loop {
            self.published.changed.notified().await;
            self.feed(|_| ());
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut state = self.hub.state.lock();
        state.wakers.remove(&self.link);
        state.feed.close(self.link);
    }
}

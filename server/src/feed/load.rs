//! How much the feed carries, for the metrics.

use super::Feed;

pub(crate) struct Load {
    pub(crate) links: usize,
    pub(crate) links_opened: u64,
    pub(crate) queries: usize,
    pub(crate) subscriptions: usize,
    /// The subscriptions that are owed something.
    pub(crate) behind: usize,
}

impl Feed {
    pub(crate) fn load(&self) -> Load {
        Load {
            links: self.links.len(),
            links_opened: self.last_link,
            queries: self.topics.len(),
            subscriptions: self.links.values().map(|link| link.subscription_count()).sum(),
            behind: self.links.values().map(|link| link.owed_count()).sum(),
        }
    }
}

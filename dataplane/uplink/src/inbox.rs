//! The servers' questions about this node's proxies, until they are read.

use std::collections::VecDeque;

use legation_proto::Inquiry;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// Any more are dropped, and the server reports that this dataplane does not answer.
const UNREAD_INQUIRIES: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct Inbox {
    unread: Mutex<VecDeque<Inquiry>>,
    arrived: Notify,
}

impl Inbox {
    pub(crate) fn put(&self, inquiry: Inquiry) {
        let mut unread = self.unread.lock();
        if unread.len() < UNREAD_INQUIRIES {
            unread.push_back(inquiry);
            self.arrived.notify_one();
        }
    }

    /// Dropping the future loses nothing.
    pub(crate) async fn next(&self) -> Inquiry {
        loop {
            if let Some(inquiry) = self.unread.lock().pop_front() {
                return inquiry;
            }
            self.arrived.notified().await;
        }
    }
}

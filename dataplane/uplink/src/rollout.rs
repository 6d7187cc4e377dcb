//! Questions about proxies: this dataplane's to the servers, and theirs to it.

use std::collections::VecDeque;

use legation_proto::{Canvass, CanvassRequest, Findings, Inquiry, Refusal, Rehearsal, RehearsalRequest};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{Uplink, calls::ask};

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
}

impl Uplink {
    /// Asks where some proxies stand, wherever in the cluster they are.
    pub async fn canvass(&self, request: CanvassRequest) -> Result<Canvass, Refusal> {
        ask!(self, Canvass(request) => Canvass)
    }

    /// Has a server try a write without storing it.
    pub async fn rehearse(&self, request: RehearsalRequest) -> Result<Rehearsal, Refusal> {
        ask!(self, Rehearse(request) => Rehearsal).map(|rehearsal| *rehearsal)
    }

    /// Waits for a server to ask about this node's proxies. Dropping the future loses nothing.
    pub async fn next_inquiry(&self) -> Inquiry {
        let inbox = &self.shared.hub.inquiries;
        loop {
            if let Some(inquiry) = inbox.unread.lock().pop_front() {
                return inquiry;
            }
            inbox.arrived.notified().await;
        }
    }

    /// Answers an inquiry.
    pub fn answer(&self, findings: Findings) {
        self.shared.hub.session(|session| session.answer(findings));
        self.shared.hub.outgoing.notify_one();
    }
}

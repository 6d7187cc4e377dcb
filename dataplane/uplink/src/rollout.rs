//! Questions about proxies: this dataplane's to the servers, and theirs to it.

use legation_proto::{Canvass, CanvassRequest, Findings, Inquiry, Refusal, Rehearsal, RehearsalRequest};

use crate::{Uplink, calls::ask};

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
        self.shared.hub.inquiries.next().await
    }

    /// Answers an inquiry.
    pub fn answer(&self, findings: Findings) {
        self.shared.hub.session(|session| session.answer(findings));
        self.shared.hub.outgoing.notify_one();
    }
}

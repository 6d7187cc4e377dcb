//! Connections that are kept for later requests.

use std::sync::OnceLock;

use hyper::client::conn::http1::SendRequest;
use parking_lot::Mutex;

use super::request::Body;

/// Keeps nothing until it is opened. It then holds about as many connections as there are requests at once.
#[derive(Default)]
pub(super) struct Pool(OnceLock<Mutex<Vec<SendRequest<Body>>>>);

impl Pool {
    pub(super) fn open(&self) {
        self.0.get_or_init(Mutex::default);
    }

    pub(super) fn is_open(&self) -> bool {
        self.0.get().is_some()
    }

    /// A connection whose last response has been read to its end.
    pub(super) fn take(&self) -> Option<SendRequest<Body>> {
        let mut kept = self.0.get()?.lock();
        kept.retain(|sender| !sender.is_closed());
        let idle = kept.iter().position(SendRequest::is_ready)?;
        Some(kept.swap_remove(idle))
    }

    pub(super) fn give_back(&self, sender: SendRequest<Body>) {
        if let Some(kept) = self.0.get() {
            kept.lock().push(sender);
        }
    }
}

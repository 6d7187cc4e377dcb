//! Tells an operator how far the proxies are, and what a change would do. Nothing here is stored or kept.

mod affected;
mod canvass;
mod inquiries;
mod rehearsal;

use legation_proto::{Refusal, Service};
use legation_store::{Grant, Shown};

pub(crate) use self::{
    canvass::canvass,
    inquiries::{Inquiries, service},
    rehearsal::rehearse,
};

fn may_see(grant: &Grant, proxy: &Service) -> bool {
    grant.is_unrestricted() || grant.shows(&proxy.clone().into()) == Shown::Whole
}

/// Runs work that grows with the catalog where it holds up no link.
async fn aside<T: Send + 'static>(work: impl FnOnce() -> Result<T, Refusal> + Send + 'static) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Refusal::unavailable(error.to_string()))?
}

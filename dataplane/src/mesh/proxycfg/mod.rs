//! Each local proxy's configuration, as a stream of complete snapshots.
//!
//! A stream lives as long as the Envoy that asked for it. Views and leaves are shared, so it keeps no cache.

mod connect_proxy;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use futures_util::{Stream, stream};
use legation_local::{Local, LocalState};
use legation_uplink::Uplink;
use legation_xds::{Caller, ConfigSnapshot, Proxies, Refusal, Report, Sidecar};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use self::connect_proxy::Watches;
use super::Leaves;
use super::envoy::Tracker;

/// An Envoy may well be started a moment before its proxy is registered.
const REGISTRATION_WAIT: Duration = Duration::from_secs(5);
/// The least time between two snapshots. A lone change goes at once, and those that follow it closely go together.
const DEBOUNCE: Duration = Duration::from_millis(20);

/// A part of a proxy's configuration that the dataplane lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Missing {
    #[error("waiting for the proxy to be registered")]
    Registration,
    #[error("waiting for an unexpired leaf certificate")]
    Leaf,
    #[error("waiting for the CA's roots")]
    Roots,
    #[error("waiting for the intentions")]
    Intentions,
    #[error("waiting for the upstreams' instances")]
    Instances,
}

/// Where a proxy's configuration comes from.
#[derive(Clone, Debug)]
pub(super) struct Sources {
    pub(super) uplink: Uplink,
    pub(super) local: Local,
    pub(super) leaves: Leaves,
    pub(super) default_bind: IpAddr,
}

impl Sources {
    /// The proxy's registration as it is now.
    pub(super) fn sidecar(&self, proxy_id: &str) -> Result<Sidecar, Refusal> {
        let state = self.local.watch().borrow().clone();
        let service = state.service(proxy_id).ok_or_else(|| Refusal::UnknownProxy(proxy_id.into()))?;
        Sidecar::read(service, self.default_bind).ok_or_else(|| Refusal::NotAProxy(proxy_id.into()))
    }
}

/// Serves every local proxy to whoever asks. With no ACLs, there is nothing by which to tell callers apart.
pub(super) struct LocalProxies {
    sources: Sources,
    supervised: Option<Tracker>,
}

impl LocalProxies {
    pub(super) fn new(sources: Sources, supervised: Option<Tracker>) -> Self {
        Self { sources, supervised }
    }

    fn tracker_of(&self, caller: &Caller) -> Option<&Tracker> {
        self.supervised.as_ref().filter(|tracker| tracker.tracks(caller))
    }
}

impl Proxies for LocalProxies {
    fn snapshots<'a>(&'a self, caller: &'a Caller) -> impl Stream<Item = Result<ConfigSnapshot, Refusal>> + Send {
        let follower = Follower {
            sources: &self.sources,
            proxy_id: &caller.proxy_id,
            tracker: self.tracker_of(caller),
            registrations: self.sources.local.watch(),
            watches: None,
            refused: false,
            last: None,
        };
        stream::unfold(follower, |mut follower| async { Some((follower.next().await, follower)) })
    }

    fn report(&self, caller: &Caller, report: &Report) {
        if let Some(tracker) = self.tracker_of(caller) {
            tracker.set_report(report);
        }
    }
}

/// Follows one proxy for one Envoy.
struct Follower<'a> {
    sources: &'a Sources,
    proxy_id: &'a str,
    tracker: Option<&'a Tracker>,
    registrations: watch::Receiver<Arc<LocalState>>,
    watches: Option<Watches>,
    /// Whether the stream has been told that the proxy is not registered, and nothing since.
    refused: bool,
    /// The last snapshot given, and when.
    last: Option<(ConfigSnapshot, Instant)>,
}

impl Follower<'_> {
    /// Waits for a complete snapshot that differs from the last, or for the loss of the registration.
    async fn next(&mut self) -> Result<ConfigSnapshot, Refusal> {
        loop {
            self.wait_for_change().await;
            let sidecar = self.sources.sidecar(self.proxy_id);
            if sidecar.is_err() {
                (self.watches, self.last) = (None, None);
                self.note_missing(Some(Missing::Registration));
            }
            let was_refused = std::mem::replace(&mut self.refused, sidecar.is_err());
            if was_refused && self.refused {
                continue;
            }
            let joined = self.watches_for(sidecar?)?.join();
            self.note_missing(joined.as_ref().err().copied());
            if let Ok(snapshot) = joined
                && self.last.as_ref().is_none_or(|(last, _)| *last != snapshot)
            {
                self.last = Some((snapshot.clone(), Instant::now()));
                return Ok(snapshot);
            }
        }
    }

    async fn wait_for_change(&mut self) {
        if self.watches.is_none() && !self.refused {
            let registered = self.registrations.wait_for(|state| state.service(self.proxy_id).is_some());
            return drop(timeout(REGISTRATION_WAIT, registered).await);
        }
        tokio::select! {
            Some(()) = OptionFuture::from(self.watches.as_mut().map(Watches::changed)) => {}
            Ok(()) = self.registrations.changed() => {}
            else => unreachable!("the sources hold the sender of the registrations"),
        }
        // Even a timer that is due waits for the next millisecond.
        if let Some(due) = self.last.as_ref().map(|(_, sent)| *sent + DEBOUNCE).filter(|due| *due > Instant::now()) {
            sleep_until(due).await;
        }
    }

    /// The watches that the registration calls for.
    fn watches_for(&mut self, sidecar: Sidecar) -> Result<&mut Watches, Refusal> {
        // The old watches go last, so that the views that both need stay loaded.
        let watches = match self.watches.take() {
            Some(watches) if *watches.sidecar() == sidecar => watches,
            _old => Watches::open(self.sources, sidecar)?,
        };
        Ok(self.watches.insert(watches))
    }

    fn note_missing(&self, missing: Option<Missing>) {
        if let Some(missing) = missing {
            tracing::debug!("{missing}");
        }
        if let Some(tracker) = self.tracker {
            tracker.set_missing(missing);
        }
    }
}

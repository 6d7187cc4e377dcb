//! Each local proxy's configuration, as a stream of complete snapshots.
//!
//! A stream lives as long as the Envoy that asked for it. Views and leaves are shared, so it keeps no cache.

mod answers;
mod connect_proxy;
mod files;
mod gateways;
mod hostnames;
mod join;
mod live;
mod peers;
mod preview;
#[cfg(test)]
mod tests;
mod transparent;
mod upstreams;
mod watches;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use futures_util::{Stream, stream};
use legation_local::{Local, LocalState};
use legation_proto::{Credential, RefusalCode, Subject, acl::Authorizer};
use legation_uplink::{Permit, Slots, Tokens, Uplink};
use legation_xds::{Caller, ConfigSnapshot, Proxies, Refusal, Report, Sidecar, Uptake};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

pub(crate) use self::preview::{Preview, preview};
pub(crate) use self::upstreams::{Subset, nearness};
use self::watches::Watches;
use super::Leaves;
use super::envoy::Tracker;
use super::missing::Missing;
use super::rollout::{Envoys, Seat};

/// An Envoy may well be started a moment before its proxy is registered.
const REGISTRATION_WAIT: Duration = Duration::from_secs(5);
/// The least time between two snapshots. A lone change goes at once, and those that follow it closely go together.
const DEBOUNCE: Duration = Duration::from_millis(20);

/// Where a proxy's configuration comes from.
#[derive(Clone, Debug)]
pub(super) struct Sources {
    pub(super) uplink: Uplink,
    pub(super) tokens: Tokens,
    pub(super) local: Local,
    pub(super) leaves: Leaves,
    pub(super) default_bind: IpAddr,
    pub(super) own_ports: Vec<u16>,
}

impl Sources {
    /// The proxy's registration as it is now.
    pub(super) fn sidecar(&self, proxy_id: &str) -> Result<Sidecar, Refusal> {
        let state = self.local.watch().borrow().clone();
        let service = state.proxy(proxy_id).ok_or_else(|| Refusal::UnknownProxy(proxy_id.into()))?;
        let mut sidecar =
            Sidecar::read(service, self.default_bind).ok_or_else(|| Refusal::NotAProxy(proxy_id.into()))?;
        sidecar.locality = sidecar.locality.or_else(|| self.local.node().locality.clone());
        Ok(sidecar)
    }
}

/// A proxy's configuration holds its service's private key, so having it takes what a leaf does.
fn require_identity(sidecar: &Sidecar, caller: &Authorizer) -> Result<(), legation_proto::Refusal> {
    caller.require(Subject::Service.write().of(&sidecar.service).within(&sidecar.tenancy))
}

/// Serves the supervised Envoy its own proxy, and any other Envoy those that its token allows.
pub(super) struct LocalProxies {
    sources: Sources,
    supervised: Option<Tracker>,
    envoys: Envoys,
}

impl LocalProxies {
    pub(super) fn new(sources: Sources, supervised: Option<Tracker>, envoys: Envoys) -> Self {
        Self { sources, supervised, envoys }
    }

    fn tracker_of(&self, caller: &Caller) -> Option<&Tracker> {
        self.supervised.as_ref().filter(|tracker| tracker.tracks(caller))
    }
}

impl Proxies for LocalProxies {
    fn snapshots<'a>(&'a self, caller: &'a Caller) -> impl Stream<Item = Result<ConfigSnapshot, Refusal>> + Send {
        let tracker = self.tracker_of(caller);
        let stranger = tracker.is_none().then(|| {
            let uplink = self.sources.uplink.acting_as(Credential::token(caller.token.as_deref().unwrap_or_default()));
            Stranger { permit: uplink.permit(), uplink }
        });
        let follower = Follower {
            sources: &self.sources,
            proxy_id: &caller.proxy_id,
            tracker,
            seat: self.envoys.seat(caller, tracker.is_some()),
            stranger,
            slots: self.sources.tokens.watch(),
            registrations: self.sources.local.watch(),
            watches: None,
            refused: false,
            missing: None,
            last: None,
        };
        stream::unfold(follower, |mut follower| async { Some((follower.next().await, follower)) })
    }

    fn report(&self, caller: &Caller, report: &Report) {
        if let Some(tracker) = self.tracker_of(caller) {
            tracker.set_report(report);
        }
    }

    fn uptake(&self, caller: &Caller, uptake: &Uptake) {
        self.envoys.note_uptake(caller, uptake);
    }
}

/// An Envoy that someone else runs.
struct Stranger {
    /// It acts as the token that Envoy presents. The default token never stands in for that.
    uplink: Uplink,
    permit: Permit,
}

impl Stranger {
    async fn admit(&self, sidecar: &Sidecar) -> Result<(), Refusal> {
        let admitted = self.uplink.authorize(|caller| require_identity(sidecar, caller)).await;
        admitted.map_err(|refusal| match refusal.code() {
            RefusalCode::Denied => Refusal::Denied(refusal.message),
            _ => Refusal::Unavailable(refusal.message),
        })
    }
}

/// Follows one proxy for one Envoy.
struct Follower<'a> {
    sources: &'a Sources,
    proxy_id: &'a str,
    tracker: Option<&'a Tracker>,
    seat: Seat<'a>,
    stranger: Option<Stranger>,
    slots: watch::Receiver<Slots>,
    registrations: watch::Receiver<Arc<LocalState>>,
    watches: Option<Watches>,
    /// Whether the stream has been told that the proxy is not registered, and nothing since.
    refused: bool,
    missing: Option<Missing>,
    /// The last snapshot given, and when.
    last: Option<(ConfigSnapshot, Instant)>,
}

impl Follower<'_> {
    /// Waits for a complete snapshot that differs from the last, or for the loss of the registration or the permission.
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
            let sidecar = sidecar?;
            if let Some(stranger) = &self.stranger {
                stranger.admit(&sidecar).await?;
            }
            let round = self.seat.begin_join();
            let joined = self.watches_for(sidecar)?.join().map(|snapshot| self.exposing(snapshot));
            self.note_missing(joined.as_ref().err().cloned());
            let Ok(snapshot) = joined else { continue };
            let is_new = self.last.as_ref().is_none_or(|(last, _)| *last != snapshot);
            self.seat.joined(round, is_new);
            if is_new {
                self.last = Some((snapshot.clone(), Instant::now()));
                return Ok(snapshot);
            }
        }
    }

    async fn wait_for_change(&mut self) {
        if self.watches.is_none() && !self.refused {
            let registered = self.registrations.wait_for(|state| state.proxy(self.proxy_id).is_some());
            return drop(timeout(REGISTRATION_WAIT, registered).await);
        }
        tokio::select! {
            Some(()) = OptionFuture::from(self.watches.as_mut().map(Watches::changed)) => {}
            Some(()) = OptionFuture::from(self.stranger.as_mut().map(|stranger| stranger.permit.changed())) => {}
            () = self.seat.asked() => {}
            Ok(()) = self.slots.changed() => {}
            Ok(()) = self.registrations.changed() => {}
        }
        // Even a timer that is due waits for the next millisecond.
        if let Some(due) = self.last.as_ref().map(|(_, sent)| *sent + DEBOUNCE).filter(|due| *due > Instant::now()) {
            sleep_until(due).await;
        }
    }

    /// The watches that the registration calls for.
    fn watches_for(&mut self, sidecar: Sidecar) -> Result<&mut Watches, Refusal> {
        let token = self.sources.local.state().credential_of(self.proxy_id, &self.slots.borrow_and_update());
        let token = token.unwrap_or_default();
        let watches = match self.watches.take() {
            Some(watches) if watches.are_for(&sidecar, &token) => watches.following(sidecar),
            _ => Watches::open(self.sources, sidecar, token)?,
        };
        Ok(self.watches.insert(watches))
    }

    /// Has the node's checks go through the proxy, or not, as its settings say, and never the dataplane's own ports.
    fn exposing(&self, snapshot: ConfigSnapshot) -> ConfigSnapshot {
        let ConfigSnapshot::ConnectProxy(mut proxy) = snapshot else { return snapshot };
        proxy.never_expose(&self.sources.own_ports);
        let address = proxy.settings().expose.checks.then(|| super::dialable(proxy.settings().public).ip());
        proxy.exposed_checks = self.sources.local.expose_checks(self.proxy_id, address);
        ConfigSnapshot::ConnectProxy(proxy)
    }

    fn note_missing(&mut self, missing: Option<Missing>) {
        match &missing {
            Some(refused @ Missing::Refused(_)) if missing != self.missing => tracing::warn!("{refused}"),
            Some(missing) => tracing::debug!("{missing}"),
            None => {}
        }
        self.missing.clone_from(&missing);
        self.seat.set_missing(missing.as_ref());
        if let Some(tracker) = self.tracker {
            tracker.set_missing(missing);
        }
    }
}

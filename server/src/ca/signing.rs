//! Signing leaves at a steady rate, so that a rotation does not take a server's processors from everything else.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use legation_proto::{LeafCertificate, LeafRequest, Refusal, RefusalCode};
use legation_resources::{
    mesh::{IngressGateway, chain::ServiceId, defaults::stored},
    tenancy::require_existing,
};
use legation_store::Store;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::{authority, leaf, off_thread, settings::LEAVES_PER_SECOND};
use crate::{server::Server, stamps::unix_seconds};

/// How much unused time counts toward a burst.
const BURST: Duration = Duration::from_secs(1);
/// A request whose turn is further off than this is turned away.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

/// One server's pace and counts.
#[derive(Default)]
pub(crate) struct Signing {
    pace: Mutex<Pace>,
    signed: AtomicU64,
    deferred: AtomicU64,
}

impl Signing {
    pub(crate) fn signed(&self) -> u64 {
        self.signed.load(Ordering::Relaxed)
    }

    pub(crate) fn deferred(&self) -> u64 {
        self.deferred.load(Ordering::Relaxed)
    }

    async fn wait_for_turn(&self, per_second: f64) -> Result<(), Refusal> {
        let Some(wait) = self.pace.lock().book(per_second, Instant::now()) else {
            self.deferred.fetch_add(1, Ordering::Relaxed);
            let message = format!("the CA is at its CSRMaxPerSecond of {per_second}: try again");
            return Err(Refusal::new(RefusalCode::Busy, message));
        };
        sleep(wait).await;
        Ok(())
    }
}

/// Signs a service's certificate when its turn comes. It needs no quorum.
pub(crate) async fn sign_leaf(server: &Server, request: LeafRequest) -> Result<LeafCertificate, Refusal> {
    // A namespace or an entry may be newer than this server's store.
    if require_grounds(&request, &server.store()).is_err() {
        require_grounds(&request, &server.current_store().await?)?;
    }
    let rate = server.store().authority().and_then(|authority| authority.settings.as_ref()?.leaves_per_second);
    server.signing.wait_for_turn(rate.unwrap_or(LEAVES_PER_SECOND)).await?;
    let store = server.store();
    let (authority, index) = (authority(&store)?, store.position().index);
    let leaf = off_thread(move || leaf::sign(&authority, &request, unix_seconds())).await?;
    server.signing.signed.fetch_add(1, Ordering::Relaxed);
    Ok(LeafCertificate { index, ..leaf })
}

/// A hostname in a certificate is one that an operator gave its ingress gateway.
fn require_grounds(
    LeafRequest { tenancy, service, dns_names, .. }: &LeafRequest,
    store: &Store,
) -> Result<(), Refusal> {
    require_existing(tenancy, store)?;
    let Some((roots, _)) = store.ca().filter(|_| !dns_names.is_empty()) else { return Ok(()) };
    let entry = stored::<IngressGateway>(store, tenancy, service).unwrap_or_default();
    let given = entry.dns_names(&ServiceId::new(tenancy, service), &roots.datacenter);
    match dns_names.iter().find(|name| !given.contains(name)) {
        Some(name) => {
            Err(Refusal::invalid(format!("the ingress-gateway {service:?} does not serve {name:?} over TLS")))
        }
        None => Ok(()),
    }
}

#[derive(Default)]
struct Pace {
    last_turn: Option<Instant>,
}

impl Pace {
    /// Takes the next turn and says how far off it is, unless that is too far. A rate of 0 is no limit.
    fn book(&mut self, per_second: f64, now: Instant) -> Option<Duration> {
        let interval = Duration::try_from_secs_f64(1.0 / per_second).unwrap_or_default();
        let turn = self.last_turn.map_or(now, |last| now.max(last + interval));
        let wait = turn.saturating_duration_since(now + BURST);
        (wait <= LONGEST_WAIT).then(|| {
            self.last_turn = Some(turn);
            wait
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_served_at_once_then_in_turn_and_the_rest_are_turned_away() {
        let (mut pace, now) = (Pace::default(), Instant::now());
        let mut book = |rate, at| pace.book(rate, at).map(|wait| wait.as_millis());
        let waits: Vec<_> = (0..8).map(|_| book(4.0, now)).collect();
        assert_eq!(waits, [Some(0), Some(0), Some(0), Some(0), Some(0), Some(250), Some(500), None]);
        assert_eq!(book(4.0, now + Duration::from_millis(250)), Some(500));
        assert!((0..1000).all(|_| book(0.0, now + Duration::from_secs(1)) == Some(0)));
    }
}

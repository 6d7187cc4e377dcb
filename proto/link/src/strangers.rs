//! The places for peers that have yet to show a certificate, shared out so that no one host can take them all.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::limits::{
    HANDSHAKE_TIMEOUT, MAX_ARRIVALS, MAX_ARRIVALS_PER_SOURCE, MAX_STRANGERS, MAX_STRANGERS_PER_SOURCE,
};

/// One transport's places, and the queue for them.
pub(crate) struct Strangers {
    places: Arc<Semaphore>,
    arrivals: Mutex<Arrivals>,
}

#[derive(Default)]
struct Arrivals {
    count: usize,
    by_source: HashMap<IpAddr, Source>,
}

struct Source {
    count: usize,
    share: Arc<Semaphore>,
}

/// A stranger that has a place or is waiting for one.
pub(crate) struct Arrival {
    strangers: Arc<Strangers>,
    source: IpAddr,
    share: Arc<Semaphore>,
}

/// A place, which is given up by dropping it.
pub(crate) struct Place {
    _permits: [OwnedSemaphorePermit; 2],
    _arrival: Arrival,
}

impl Strangers {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self { places: Arc::new(Semaphore::new(MAX_STRANGERS)), arrivals: Mutex::default() })
    }

    /// Whether half of the places are spoken for, of all or of this address's share.
    pub(crate) fn is_crowded_for(&self, address: IpAddr) -> bool {
        let arrivals = self.arrivals();
        arrivals.count >= MAX_STRANGERS / 2 || arrivals.count_from(source_of(address)) >= MAX_STRANGERS_PER_SOURCE / 2
    }

    /// Joins the queue, unless it is full.
    pub(crate) fn arrive(self: &Arc<Self>, address: IpAddr) -> Option<Arrival> {
        let (source, mut arrivals) = (source_of(address), self.arrivals());
        if arrivals.count >= MAX_ARRIVALS || arrivals.count_from(source) >= MAX_ARRIVALS_PER_SOURCE {
            return None;
        }
        arrivals.count += 1;
        let first = || Source { count: 0, share: Arc::new(Semaphore::new(MAX_STRANGERS_PER_SOURCE)) };
        let known = arrivals.by_source.entry(source).or_insert_with(first);
        known.count += 1;
        Some(Arrival { strangers: self.clone(), source, share: known.share.clone() })
    }

    fn arrivals(&self) -> MutexGuard<'_, Arrivals> {
        self.arrivals.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Arrivals {
    fn count_from(&self, source: IpAddr) -> usize {
        self.by_source.get(&source).map_or(0, |source| source.count)
    }
}

impl Arrival {
    /// Waits for a place, for as long as a dialer would.
    pub(crate) async fn place(self) -> Option<Place> {
        // The share comes first, so that a source's surplus never stands in the way of other sources.
        let permits = async {
            let share = self.share.clone().acquire_owned().await.ok()?;
            Some([share, self.strangers.places.clone().acquire_owned().await.ok()?])
        };
        let permits = timeout(HANDSHAKE_TIMEOUT, permits).await.ok()??;
        Some(Place { _permits: permits, _arrival: self })
    }
}

impl Drop for Arrival {
    fn drop(&mut self) {
        let mut arrivals = self.strangers.arrivals();
        arrivals.count -= 1;
        match arrivals.by_source.get_mut(&self.source) {
            Some(Source { count: count @ 2.., .. }) => *count -= 1,
            _ => drop(arrivals.by_source.remove(&self.source)),
        }
    }
}

/// An IPv6 host can use any address of its /64.
fn source_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & (u128::MAX << 64)).into(),
        address @ IpAddr::V4(_) => address,
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    fn host(number: u8) -> IpAddr {
        [10, 0, 0, number].into()
    }

    fn flood(strangers: &Arc<Strangers>, address: IpAddr) -> Vec<Arrival> {
        std::iter::from_fn(|| strangers.arrive(address)).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn one_source_gets_only_its_share_and_is_forgotten_when_it_leaves() {
        let strangers = Strangers::new();
        let arrivals = flood(&strangers, host(1));
        assert_eq!(arrivals.len(), 128);
        let places = Vec::from_iter(join_all(arrivals.into_iter().map(Arrival::place)).await.into_iter().flatten());
        assert_eq!(places.len(), 64);
        assert_eq!([1, 2].map(|number| strangers.is_crowded_for(host(number))), [true, false]);
        assert!(strangers.arrive(host(2)).unwrap().place().await.is_some());

        drop(places);
        let arrivals = strangers.arrivals();
        assert_eq!((arrivals.count, arrivals.by_source.len()), (0, 0));
    }

    #[tokio::test(start_paused = true)]
    async fn a_crowd_behind_one_address_gets_in_as_places_are_given_up() {
        let handshake = async |arrival: Arrival| {
            let place = arrival.place().await;
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            place.is_some()
        };
        assert_eq!(join_all(flood(&Strangers::new(), host(1)).into_iter().map(handshake)).await, [true; 128]);
    }

    #[tokio::test(start_paused = true)]
    async fn many_sources_together_are_bounded_too() {
        let strangers = Strangers::new();
        let arrivals = Vec::from_iter((0..5).flat_map(|number| flood(&strangers, host(number))));
        assert_eq!(arrivals.len(), 512);
        assert_eq!(join_all(arrivals.into_iter().map(Arrival::place)).await.iter().flatten().count(), 256);
    }

    #[test]
    fn a_source_is_an_ipv4_address_or_an_ipv6_network() {
        let source = |address: &str| source_of(address.parse().unwrap()).to_string();
        assert_eq!(["::ffff:10.0.0.1", "2001:db8:0:1:a:b:c:d"].map(source), ["10.0.0.1", "2001:db8:0:1::"]);
    }
}

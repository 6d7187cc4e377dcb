//! Ties to clusters that share nothing with this one: no key, no ACLs and no CA.
//!
//! One cluster makes a token, and the other spends it for a lasting secret. From then on the spender's leader calls the
//! maker's, and one stream carries each side's exports to the other.

mod exchange;
mod exporter;
mod importer;
mod orders;
mod service;
mod token;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::IpAddr,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use legation_proto::{
    Change, Lag, Op, PeerIdentity, PeerRoute, Refusal, RefusalCode, Resource, ResourceId, ResourceType, Resources,
    Tenancy, Verb, command::Kind,
};
use legation_resources::{
    mesh::{Mesh, defaults::stored},
    peering::{Peering, PeeringState},
};
use legation_store::Store;
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

pub(crate) use self::{orders::obey, service::service};
use crate::{
    server::Server,
    stamps::{command, unix_millis},
};

/// A peer that has been silent for this long is failing.
const PATIENCE: Duration = Duration::from_secs(5);
const REVIEW_INTERVAL: Duration = Duration::from_millis(500);
/// How often a change to a peering is worked out, if others keep coming in between.
const ATTEMPTS: usize = 8;

/// This server's streams to peers.
pub(crate) struct Peers {
    /// The address that it dials from.
    source: IpAddr,
    /// By the uid of the peering: what ends its stream, and when that last brought anything.
    streams: Mutex<HashMap<String, (CancellationToken, Instant)>>,
}

impl Peers {
    pub(crate) fn new(source: IpAddr) -> Self {
        Self { source, streams: Mutex::default() }
    }
}

pub(crate) async fn run_forever(server: &Server) {
    server.whenever_leading(|| tend(server)).await;
}

/// How old the imports are from each peer that is failing.
pub(crate) fn lags(store: &Store, now: u64) -> Vec<Lag> {
    let lag = |(resource, peering): (&Resource, Peering)| Lag {
        datacenter: String::new(),
        peer: Tenancy::of_peer(&resource.tenancy, &resource.name),
        millis: now.saturating_sub(peering.heard_unix_millis),
    };
    all(store).filter(|(_, peering)| peering.state() == PeeringState::Failing).map(lag).collect()
}

/// Calls the peers that this cluster must call, and notes which have gone silent.
async fn tend(server: &Server) {
    let (began, changes) = (Instant::now(), server.published.watches.watch(&[Peering::TYPE_NAME]));
    let (mut calls, mut called, mut first_seen) = (FuturesUnordered::new(), BTreeSet::new(), BTreeMap::new());
    loop {
        changes.take();
        let store = server.store();
        let standing = BTreeMap::from_iter(all(&store).filter(|(_, it)| it.stands()).map(|it| (it.0.uid.clone(), it)));
        first_seen.retain(|uid, _| standing.contains_key(uid));
        server.peers.streams.lock().retain(|uid, (_, at)| standing.contains_key(uid) || at.elapsed() < PATIENCE);
        for (uid, (resource, peering)) in &standing {
            if peering.route.is_some() && called.insert(uid.clone()) {
                calls.push(exchange::call_while_standing(server, resource.id()));
            }
            let since = *first_seen.entry(uid.clone()).or_insert_with(Instant::now);
            let silence = server.peers.streams.lock().get(uid).map_or(since, |(_, at)| began.max(*at)).elapsed();
            if silence > PATIENCE && peering.state() != PeeringState::Failing {
                tracing::warn!(peer = resource.name, "a peer is silent: what it exported is served as it was");
                let _ = amend(server, &resource.id(), |peering| {
                    peering.set_state(PeeringState::Failing);
                    peering.heard_unix_millis = unix_millis().saturating_sub(silence.as_millis() as u64);
                    Ok(())
                })
                .await;
            }
        }
        tokio::select! {
            Some(uid) = calls.next() => drop(called.remove(&uid)),
            () = changes.arrived() => {}
            () = sleep(REVIEW_INTERVAL), if !standing.is_empty() => {}
        }
    }
}

fn all(store: &Store) -> impl Iterator<Item = (&Resource, Peering)> {
    let resources = store.partitions().flat_map(|partition| store.resources_under(Peering::TYPE_NAME, &partition, ""));
    resources.filter_map(|resource| Some((resource, resource.data_as()?)))
}

/// The peering with this id, and no later one of the same name.
fn find<'a>(store: &'a Store, id: &ResourceId) -> Option<(&'a Resource, Peering)> {
    let resource = store.find(Peering::TYPE_NAME, &id.tenancy, &id.name).filter(|resource| resource.uid == id.uid)?;
    Some((resource, resource.data_as()?))
}

async fn amend(
    server: &Server,
    id: &ResourceId,
    edit: impl Fn(&mut Peering) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    for _ in 0..ATTEMPTS {
        let store = server.current_store().await?;
        let (resource, old) = find(&store, id).ok_or_else(deleted)?;
        let mut new = old.clone();
        edit(&mut new)?;
        if new == old {
            return Ok(());
        }
        let resource = Resource { data: Resource::new("", &new).data, ..resource.clone() };
        let outcome =
            server.commit(command(Kind::Change(Change::new([Op::resource(Verb::Cas, resource.clone())])))).await?;
        let was_overtaken = find(&server.store(), id).is_some_and(|(now, _)| now.modify_index != resource.modify_index);
        if outcome.refusals.is_empty() || !was_overtaken {
            return outcome.accepted().map(drop);
        }
    }
    Err(Refusal::new(RefusalCode::Busy, "other changes to the peering keep coming in between"))
}

fn deleted() -> Refusal {
    Refusal::new(RefusalCode::NotFound, "the peering has been deleted")
}

/// This end of a peering.
fn identity(store: &Store, peering: &ResourceId) -> PeerIdentity {
    let (trust_domain, datacenter) =
        store.ca().map(|(it, _)| (it.trust_domain.clone(), it.datacenter.clone())).unwrap_or_default();
    let partition = peering.tenancy.clone().unwrap_or_default().partition;
    PeerIdentity { id: peering.uid.clone(), trust_domain, datacenter, partition }
}

/// How the peer should reach these servers.
fn route_here(server: &Server, store: &Store, tenancy: &Option<Tenancy>, external_addresses: &[String]) -> PeerRoute {
    let through_gateways = stored::<Mesh>(store, tenancy, Mesh::NAME).is_some_and(|mesh| mesh.peers_through_gateways());
    let addresses = match external_addresses {
        [] if through_gateways => {
            exporter::gateways(store, tenancy).iter().map(|it| it.wan_address().to_string()).collect()
        }
        [] => server.consensus.status().borrow().servers.iter().map(|it| it.address.to_string()).collect(),
        given => given.to_vec(),
    };
    let key = server.trust.keyring.key();
    let mut ca_pins = vec![key.pin().to_string(), key.newest_pin().to_string()];
    ca_pins.dedup();
    PeerRoute { addresses, through_gateways, ca_pins }
}

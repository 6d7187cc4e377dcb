//! Several datacenters under one primary. Their servers share a cluster key, and call each other on their one port.
//!
//! The primary keeps ACLs, config entries and the CA's root. A secondary copies the first two, signs with an
//! intermediate, and so needs the primary only to change any of them.

mod forwarding;
mod lines;
mod mirroring;
mod pool;
mod replication;
mod service;
mod state;

use std::{collections::BTreeMap, time::Duration};

use legation_consensus::{Status, Swim, next_generation};
use legation_link::{Dialer, ServerName};
use legation_proto::{AclMode, Delegation, DelegationRequest, Refusal, ReplicationStatus, WanMember};
use legation_store::Store;
use parking_lot::Mutex;
use tokio::sync::watch;

pub(crate) use self::{
    forwarding::{destination, forward},
    pool::members,
    replication::replication,
    service::service,
    state::publish_forever,
};
use self::{lines::Lines, mirroring::Reflection, pool::Member};
use crate::server::Server;

/// A silent server is declared down after five of these. Half of one must be enough for a round trip.
const PROBE_PERIOD: Duration = Duration::from_secs(2);

/// How a server takes part in a federation.
#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub(crate) primary: String,
    /// Servers of other datacenters.
    pub(crate) join: Vec<ServerName>,
    /// The primary's mesh gateways, until its state says where they are.
    pub(crate) primary_gateways: Vec<ServerName>,
}

pub(crate) struct Federation {
    config: Config,
    own: WanMember,
    pool: Swim<Member>,
    lines: Lines,
    /// The other datacenters, nearest first.
    pub(crate) datacenters: watch::Sender<Vec<String>>,
    /// By datacenter.
    reflections: Mutex<BTreeMap<String, Reflection>>,
    /// Tells of each change to what is mirrored.
    mirrored: watch::Sender<()>,
    /// As this server last saw it while it led.
    replication: Mutex<ReplicationStatus>,
}

impl Federation {
    pub(crate) fn new(
        config: Config,
        own: &legation_consensus::Config,
        status: &Status,
        acl: AclMode,
        dialer: Dialer,
    ) -> Self {
        let own = WanMember {
            id: status.id.to_string(),
            name: own.name.clone(),
            datacenter: own.datacenter.clone(),
            address: own.address.to_string(),
            build: env!("CARGO_PKG_VERSION").into(),
            primary_datacenter: config.primary.clone(),
            acl_mode: acl.into(),
            generation: next_generation(0),
        };
        let (pool, lines) = (Swim::new(Member(own.clone()), PROBE_PERIOD), Lines::new(dialer));
        let (datacenters, reflections, mirrored, replication) = Default::default();
        Self { config, own, pool, lines, datacenters, reflections, mirrored, replication }
    }

    pub(crate) fn primary(&self) -> &str {
        &self.config.primary
    }

    /// Has the primary sign a request, or with none just say what its roots are.
    pub(crate) async fn delegate(&self, server: &Server, csr: Vec<u8>) -> Result<Delegation, Refusal> {
        let request = DelegationRequest { datacenter: self.own.datacenter.clone(), csr: csr.into() };
        self.call(&server.store(), self.primary(), |mut client| async move { client.delegate(request).await }).await
    }
}

impl Server {
    /// Its federation, if its datacenter is a secondary one.
    pub(crate) fn secondary(&self) -> Option<&Federation> {
        self.federation.as_ref().filter(|federation| federation.own.datacenter != federation.config.primary)
    }

    /// Refuses what only a primary datacenter can do.
    pub(crate) fn require_primary(&self, what: &str) -> Result<(), Refusal> {
        let Some(federation) = self.secondary() else { return Ok(()) };
        Err(Refusal::invalid(format!("{what} can be done only in the primary datacenter, {:?}", federation.primary())))
    }
}

/// Whether a store has what it must have from the primary before it is served: without the tokens, all would be denied.
pub(crate) fn has_first_copies(server: &Server) -> bool {
    server.secondary().is_none_or(|federation| state::of(&server.store(), federation.primary()).is_some())
}

/// Refuses a store that was founded in the other role, which has the wrong CA for this one.
pub(crate) fn require_role(server: &Server, store: &Store) -> Result<(), &'static str> {
    match (store.authority().is_some_and(|authority| !authority.delegation_pem.is_empty()), server.secondary()) {
        (true, None) => Err("this datacenter was founded as a secondary: give --primary-datacenter as it was then"),
        (false, Some(_)) => Err(
            "this datacenter was founded with a CA of its own, so it cannot become a secondary: peer with the other \
             cluster, or found this one again with --primary-datacenter",
        ),
        _ => Ok(()),
    }
}

/// Keeps in touch with the other datacenters.
pub(crate) async fn run_forever(server: &Server) {
    let Some(federation) = &server.federation else { return };
    tokio::join!(
        pool::run_forever(server, federation),
        mirroring::run_forever(server, federation),
        replication::run_forever(server),
    );
}

/// Tells the pool that this server is stopping.
pub(crate) async fn leave(server: &Server) {
    if let Some(federation) = &server.federation {
        pool::leave(server, federation).await;
    }
}

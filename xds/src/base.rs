//! The parts that the configurations of several kinds of proxy share.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use legation_proto::{CaRoots, Protocol};
use legation_resources::mesh::{defaults::Defaults, intentions::Intentions};

use crate::{Peers, Settings, Sidecar, Upstream};

/// What a proxy of every kind has.
#[derive(Clone, Debug, PartialEq)]
pub struct Base {
    /// The store's index, as of which the snapshot was joined.
    pub index: u64,
    /// The services that it calls.
    pub upstreams: Vec<Upstream>,
    /// The peers that it calls, or that may call it.
    pub peers: Peers,
    /// What its entries ask for and do not get.
    pub warnings: Vec<String>,
    /// Who it is, and whom it trusts.
    pub identity: Identity,
    pub(crate) sidecar: Arc<Sidecar>,
    pub(crate) defaults: Defaults,
    pub(crate) settings: Settings,
}

impl Base {
    /// A proxy that calls nothing.
    pub fn new(sidecar: Arc<Sidecar>, identity: Identity, defaults: Defaults) -> Self {
        let (settings, (index, upstreams, peers, warnings)) = (Settings::new(&sidecar, &defaults), Default::default());
        Self { index, upstreams, peers, warnings, sidecar, identity, defaults, settings }
    }

    /// Its registration's own settings, over its service's defaults, over those of every proxy.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Leaves out the exposed paths that lead to these ports, which trust whoever can reach them.
    pub fn never_expose(&mut self, ports: &[u16]) {
        self.settings.never_expose(ports);
    }

    /// What its application speaks.
    pub(crate) fn protocol(&self) -> Protocol {
        self.settings.protocol
    }
}

/// Who may call a service.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Admission {
    /// Those that bear on it.
    pub intentions: Intentions,
    /// The peers that it is exported to. No other's certificates count, whatever the intentions say.
    pub peers: BTreeSet<String>,
}

/// A certificate with its issuers, and its private key, in PEM.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct KeyPair {
    /// The certificate comes first.
    pub chain_pem: String,
    /// It is never printed.
    pub private_key_pem: String,
}

legation_proto::opaque!(KeyPair);

/// Who a proxy is, and whom it trusts.
#[derive(Clone, PartialEq)]
pub struct Identity {
    pub(crate) roots: CaRoots,
    pub(crate) leaf: KeyPair,
}

impl Identity {
    /// Gives `None` while there is no root, as Envoy rejects an empty trust bundle.
    pub fn new(roots: CaRoots, chain_pem: String, private_key_pem: String) -> Option<Self> {
        (!roots.roots.is_empty()).then_some(Self { roots, leaf: KeyPair { chain_pem, private_key_pem } })
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity").field("trust_domain", &self.roots.trust_domain).finish_non_exhaustive()
    }
}

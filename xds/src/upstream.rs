//! A destination, with all that is known of where its calls go.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::sync::Arc;

use legation_proto::{Instance, ServiceAddress};
use legation_resources::mesh::chain::{Chain, TargetId};

use crate::Destination;
use crate::values::{ip_address, port};

/// A destination, its chain, and the instances at the chain's ends.
#[derive(Clone, Debug, PartialEq)]
pub struct Upstream {
    /// What is called.
    pub destination: Destination,
    /// How its calls are steered.
    pub chain: Arc<Chain>,
    /// Those of each of the chain's targets. A change to these alone makes only endpoint resources again, so no
    /// other resource may depend on them.
    pub endpoints: BTreeMap<TargetId, Arc<Vec<Endpoint>>>,
    /// Why it, or a part of it, leads nowhere.
    pub warnings: Vec<String>,
}

/// A place that takes a service's mesh traffic.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Endpoint {
    /// Its address as registered, which need not be one that Envoy can use.
    pub address: String,
    /// Its port.
    pub port: u32,
    /// Its share of traffic in its present health. At 0 it gets none.
    pub weight: u32,
    /// Where it is, as seen from the caller.
    pub nearness: Nearness,
}

/// From nearest to farthest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Nearness {
    /// In the caller's zone.
    Zone,
    /// In another zone of the caller's region.
    Region,
    /// Anywhere else, or nowhere that is known.
    #[default]
    Elsewhere,
}

impl Endpoint {
    /// Whether Envoy can use it, which takes an IP address and a port.
    pub fn is_dialable(&self) -> bool {
        self.socket().is_some()
    }

    pub(crate) fn socket(&self) -> Option<(IpAddr, NonZeroU16)> {
        ip_address(&self.address).zip(port(self.port))
    }
}

impl From<&Instance> for Endpoint {
    fn from(instance: &Instance) -> Self {
        Self { weight: instance.weight(), ..instance.lan_address().into() }
    }
}

/// One that is taken to be healthy.
impl From<ServiceAddress> for Endpoint {
    fn from(ServiceAddress { address, port }: ServiceAddress) -> Self {
        Self { address, port, weight: 1, ..Self::default() }
    }
}

//! What can be measured.

mod controllers;
mod dns;
mod envoy;
mod fanout;
mod kubernetes;
mod memory;
mod peering;
mod reads;
mod soak;
mod swarm;
mod templates;
mod writes;

use std::fmt;

use clap::ValueEnum;

use crate::options::Options;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Scenario {
    /// Durable KV writes to three servers, beside Consul and etcd
    Writes,
    /// Linearizable reads of a service with 100 instances
    Reads,
    /// A and SRV lookups, beside Consul with its cache on
    Dns,
    /// One change among 1,000 instances, until 20 watchers on 10 dataplanes know
    Fanout,
    /// Resident memory of a dataplane, and of a server with 20,000 instances
    Memory,
    /// 10,000 dataplanes on one server
    Swarm,
    /// A health change, until the caller's Envoy acts on it
    Envoy,
    /// A health change of an exported service, until a peer's Envoy acts on it
    Peering,
    /// One change among 10,000 workloads, until controllers have put it in the catalog
    Controllers,
    /// A pod's admission, and its sidecar's start
    Kubernetes,
    /// One template over 2,000 services and 20,000 instances
    Templates,
    /// Memory and write latency under long churn
    Soak,
}

impl Scenario {
    pub(crate) const USUAL: &[Self] = &[
        Self::Writes,
        Self::Reads,
        Self::Dns,
        Self::Fanout,
        Self::Memory,
        Self::Swarm,
        Self::Envoy,
        Self::Peering,
        Self::Controllers,
        Self::Kubernetes,
        Self::Templates,
    ];

    pub(crate) fn run(self, options: &Options) {
        println!("\n## {self}\n");
        match self {
            Self::Writes => writes::run(options),
            Self::Reads => reads::run(options),
            Self::Dns => dns::run(options),
            Self::Fanout => fanout::run(options),
            Self::Memory => memory::run(options),
            Self::Swarm => swarm::run(options),
            Self::Envoy => envoy::run(options),
            Self::Peering => peering::run(options),
            Self::Controllers => controllers::run(options),
            Self::Kubernetes => kubernetes::run(options),
            Self::Templates => templates::run(options),
            Self::Soak => soak::run(options),
        }
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no scenario is hidden").get_name())
    }
}

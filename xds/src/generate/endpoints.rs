//! The members of a cluster.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::config::core::v3::{Address, HealthStatus};
use envoy_types::pb::envoy::config::endpoint::v3::{
    self as envoy, ClusterLoadAssignment, LbEndpoint, LocalityLbEndpoints, lb_endpoint::HostIdentifier,
};
use envoy_types::pb::google::protobuf::UInt32Value;

use super::parts;
use crate::Endpoint;
use crate::sidecar::{ip_address, port};

/// Assigns the endpoints to a cluster. Also gives those left out, any of which would have Envoy reject them all.
///
/// Envoy knows a host by its address, so of several registered at one address, the healthiest stands for all.
pub(super) fn assign<'a>(cluster: &str, endpoints: &'a [Endpoint]) -> (ClusterLoadAssignment, Vec<&'a Endpoint>) {
    let (mut weights, mut unusable) = (BTreeMap::new(), Vec::new());
    for endpoint in endpoints {
        match ip_address(&endpoint.address).zip(port(endpoint.port)) {
            Some(address) => {
                let weight = weights.entry(address).or_default();
                *weight = endpoint.weight.max(*weight);
            }
            None => unusable.push(endpoint),
        }
    }
    let members = weights.into_iter().map(|((ip, port), weight)| member(parts::address(ip, port.get()), weight));
    (assignment(cluster, members.collect()), unusable)
}

/// At most one member, which is taken to be healthy.
pub(super) fn fixed(cluster: &str, address: Option<Address>) -> ClusterLoadAssignment {
    assignment(cluster, Vec::from_iter(address.map(|address| member(address, 1))))
}

fn assignment(cluster: &str, lb_endpoints: Vec<LbEndpoint>) -> ClusterLoadAssignment {
    let endpoints = vec![LocalityLbEndpoints { lb_endpoints, ..Default::default() }];
    ClusterLoadAssignment { cluster_name: cluster.into(), endpoints, ..Default::default() }
}

/// Envoy has no weight of 0, so a member that should get nothing is marked unhealthy.
fn member(address: Address, weight: u32) -> LbEndpoint {
    let endpoint = envoy::Endpoint { address: Some(address), ..Default::default() };
    LbEndpoint {
        host_identifier: Some(HostIdentifier::Endpoint(endpoint)),
        health_status: if weight == 0 { HealthStatus::Unhealthy } else { HealthStatus::Healthy }.into(),
        load_balancing_weight: Some(UInt32Value { value: weight.max(1) }),
        ..Default::default()
    }
}

//! The endpoints of an upstream's cluster, ranked for failover and by nearness.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use envoy_types::pb::envoy::config::core::v3::Metadata;
use envoy_types::pb::envoy::config::endpoint::v3::{
    ClusterLoadAssignment, LbEndpoint, LocalityLbEndpoints, cluster_load_assignment::Policy,
};
use envoy_types::pb::google::protobuf::{Struct, UInt32Value, Value, value};

use crate::generate::pool::{Pool, Tier, label};
use crate::generate::{endpoints::member, parts};
use crate::{Endpoint, Nearness, Upstream};

/// Envoy rejects a priority beyond this.
const LAST_PRIORITY: u32 = 128;
/// In percent. By default, Envoy starts to spill over to the next priority when under 72% of a priority is healthy.
/// With this, one healthy endpoint in ten thousand keeps all the traffic.
const OVERPROVISIONING: u32 = 1_000_000;

/// Envoy knows a host by its address, so of several at one address, one stands for all: the first to get traffic.
pub(super) fn of(pool: &Pool) -> ClusterLoadAssignment {
    let (mut best, mut first_priority) = (BTreeMap::new(), 0);
    for (rank, tier) in pool.tiers.iter().enumerate() {
        let priority = |nearness: Nearness| first_priority + u32::from(tier.target.prefers_local) * nearness as u32;
        for endpoint in pool.upstream.endpoints.get(tier.id).into_iter().flat_map(|endpoints| endpoints.iter()) {
            let Some(address) = endpoint.socket() else { continue };
            let standing = (endpoint.weight == 0, priority(endpoint.nearness), Reverse(endpoint.weight), rank);
            best.entry(address).and_modify(|best| *best = standing.min(*best)).or_insert(standing);
        }
        first_priority = priority(Nearness::Elsewhere) + 1;
    }

    let mut by_priority = BTreeMap::<_, Vec<_>>::new();
    for ((ip, port), (_, priority, Reverse(weight), rank)) in best {
        let metadata = (rank > 0).then(|| Metadata {
            filter_metadata: [("envoy.transport_socket_match".into(), mark(&pool.tiers[rank]))].into(),
            ..Default::default()
        });
        let member = LbEndpoint { metadata, ..member(parts::address(ip, port.get()), weight) };
        by_priority.entry(priority.min(LAST_PRIORITY)).or_default().push(member);
    }
    let group = |(priority, lb_endpoints)| LocalityLbEndpoints { priority, lb_endpoints, ..Default::default() };
    let overprovisioning_factor = Some(UInt32Value { value: OVERPROVISIONING });
    ClusterLoadAssignment {
        cluster_name: pool.endpoints_name.clone(),
        endpoints: by_priority.into_iter().map(group).collect(),
        policy: (first_priority > 1).then(|| Policy { overprovisioning_factor, ..Default::default() }),
        ..Default::default()
    }
}

/// What the endpoints of a failover target carry, by which the cluster picks the identity to expect of them.
pub(super) fn mark(tier: &Tier) -> Struct {
    let name = Value { kind: Some(value::Kind::StringValue(tier.server_name.clone())) };
    Struct { fields: [("target".into(), name)].into() }
}

/// A warning for each endpoint that is left out, any of which would have Envoy reject them all.
pub(super) fn unusable(upstream: &Upstream) -> impl Iterator<Item = String> {
    let endpoints = upstream.endpoints.values().flat_map(|endpoints| endpoints.iter());
    endpoints.filter(|endpoint| !endpoint.is_dialable()).map(|Endpoint { address, port, .. }| {
        let name = label(&upstream.destination);
        format!("leaving out the instance of {name:?} at {address}:{port}: the mesh needs an IP address and a port")
    })
}

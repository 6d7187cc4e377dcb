//! How an upstream's endpoints are reached, picked among, limited and given up on.

use envoy_types::pb::envoy::config::cluster::v3::cluster::{
    LbConfig, LbPolicy, LeastRequestLbConfig, RingHashLbConfig, TransportSocketMatch,
};
use envoy_types::pb::envoy::config::cluster::v3::{
    CircuitBreakers, Cluster, OutlierDetection, circuit_breakers::Thresholds,
};
use envoy_types::pb::envoy::config::core::v3::TransportSocket;
use envoy_types::pb::google::protobuf::{BoolValue, UInt32Value, UInt64Value};
use legation_proto::Tenancy;
use legation_resources::mesh::{LoadBalancer, LoadBalancerPolicy, PassiveHealthCheck, UpstreamLimits};

use super::{members, positive};
use crate::Base;
use crate::generate::pool::{Pool, Tier, spiffe_id};
use crate::generate::{clusters, parts, tls};

pub(super) fn of(pool: &Pool, proxy: &Base) -> Cluster {
    let settings = pool.upstream.destination.settings(&proxy.sidecar.tenancy, &proxy.defaults);
    let (lb_policy, lb_config) = pool.resolution.load_balancer.as_ref().map(balancing).unwrap_or_default();
    let failover = pool.tiers.iter().skip(1).map(|tier| TransportSocketMatch {
        name: tier.server_name.clone(),
        r#match: Some(members::mark(tier)),
        transport_socket: Some(socket(tier, proxy)),
    });
    let cluster = Cluster {
        transport_socket: pool.tiers.first().map(|tier| socket(tier, proxy)),
        transport_socket_matches: failover.collect(),
        connect_timeout: pool.tiers.first().map(|tier| parts::duration(tier.target.connect_timeout)),
        lb_policy: lb_policy.into(),
        lb_config,
        circuit_breakers: settings.limits.map(circuit_breakers),
        outlier_detection: Some(settings.passive_health_check.map(outlier_detection).unwrap_or_default()),
        ..clusters::discovered(pool.name.clone(), pool.endpoints_name.clone())
    };
    clusters::speaking(pool.upstream.chain.protocol, cluster)
}

fn socket(tier: &Tier, proxy: &Base) -> TransportSocket {
    let roots = &proxy.identity.roots;
    match &tier.target.provenance {
        Some(imported) => {
            tls::outbound(proxy, &imported.server_name, &imported.spiffe_id, Tenancy::peer_in(&tier.id.tenancy))
        }
        None if tier.target.external_sni.is_empty() => {
            tls::outbound(proxy, &tier.server_name, &spiffe_id(tier.id, roots), None)
        }
        None => tls::outbound(proxy, &tier.target.external_sni, &spiffe_id(tier.id, roots), None),
    }
}

pub(in crate::generate) fn balancing(balancer: &LoadBalancer) -> (LbPolicy, Option<LbConfig>) {
    match balancer.policy() {
        LoadBalancerPolicy::Unspecified | LoadBalancerPolicy::RoundRobin => (LbPolicy::RoundRobin, None),
        LoadBalancerPolicy::Random => (LbPolicy::Random, None),
        LoadBalancerPolicy::Maglev => (LbPolicy::Maglev, None),
        LoadBalancerPolicy::LeastRequest => {
            let choice_count = unless_zero(balancer.least_request_config.unwrap_or_default().choice_count);
            let config = LeastRequestLbConfig { choice_count, ..Default::default() };
            (LbPolicy::LeastRequest, Some(LbConfig::LeastRequestLbConfig(config)))
        }
        LoadBalancerPolicy::RingHash => {
            let ring = balancer.ring_hash_config.unwrap_or_default();
            let size = |value| (value != 0).then_some(UInt64Value { value });
            let [minimum_ring_size, maximum_ring_size] = [ring.minimum_ring_size, ring.maximum_ring_size].map(size);
            let config = RingHashLbConfig { minimum_ring_size, maximum_ring_size, ..Default::default() };
            (LbPolicy::RingHash, Some(LbConfig::RingHashLbConfig(config)))
        }
    }
}

fn circuit_breakers(limits: UpstreamLimits) -> CircuitBreakers {
    let thresholds = Thresholds {
        max_connections: unless_zero(limits.max_connections()),
        max_pending_requests: unless_zero(limits.max_pending_requests()),
        max_requests: unless_zero(limits.max_concurrent_requests()),
        ..Default::default()
    };
    CircuitBreakers { thresholds: vec![thresholds], ..Default::default() }
}

fn outlier_detection(check: PassiveHealthCheck) -> OutlierDetection {
    OutlierDetection {
        interval: positive(check.interval).map(parts::duration),
        base_ejection_time: positive(check.base_ejection_time).map(parts::duration),
        consecutive_5xx: unless_zero(check.max_failures),
        enforcing_consecutive_5xx: check.enforcing_consecutive5xx.map(|value| UInt32Value { value }),
        max_ejection_percent: check.max_ejection_percent.map(|value| UInt32Value { value }),
        // Envoy's own 10% would leave the check without effect on fewer than ten instances.
        always_eject_one_host: check.max_ejection_percent.is_none().then_some(BoolValue { value: true }),
        ..Default::default()
    }
}

/// Zero stands for Envoy's default.
fn unless_zero(value: u32) -> Option<UInt32Value> {
    (value != 0).then_some(UInt32Value { value })
}

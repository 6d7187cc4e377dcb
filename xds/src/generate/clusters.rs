//! Where connections go.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::time::Duration;

use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::config::cluster::v3::cluster::{
    ClusterDiscoveryType, CommonLbConfig, DiscoveryType, DnsLookupFamily, EdsClusterConfig,
};
use envoy_types::pb::envoy::config::core::v3::Http2ProtocolOptions;
use envoy_types::pb::envoy::config::endpoint::v3::{ClusterLoadAssignment, LocalityLbEndpoints};
use envoy_types::pb::envoy::extensions::upstreams::http::v3::HttpProtocolOptions;
use envoy_types::pb::envoy::extensions::upstreams::http::v3::http_protocol_options::{
    ExplicitHttpConfig, UpstreamProtocolOptions, explicit_http_config::ProtocolConfig,
};
use envoy_types::pb::envoy::r#type::v3::Percent;
use envoy_types::util::pack_any;
use legation_proto::Protocol;
use prost::Name;

use super::{endpoints, parts};
use crate::Endpoint;
use crate::resources::Resources;
use crate::values::{ip_address, port};

/// A cluster whose endpoints are sent by themselves, under `service_name`.
pub(super) fn discovered(name: String, service_name: String) -> Cluster {
    Cluster {
        name,
        cluster_discovery_type: Some(ClusterDiscoveryType::Type(DiscoveryType::Eds.into())),
        eds_cluster_config: Some(EdsClusterConfig { eds_config: Some(parts::ads()), service_name }),
        common_lb_config: Some(CommonLbConfig {
            // By default, Envoy sends to failed instances too once they are the majority.
            healthy_panic_threshold: Some(Percent { value: 0.0 }),
            // By default, it sits on a change of health or weight for up to a second.
            update_merge_window: Some(parts::duration(Duration::ZERO)),
            ..Default::default()
        }),
        ..Default::default()
    }
}

/// Adds a [`discovered`] cluster with the healthy ones among these endpoints. If any has a hostname, they are written
/// into the cluster, since only there does Envoy look names up.
pub(super) fn add_with(mut cluster: Cluster, members: &[Endpoint], resources: &mut Resources) {
    let healthy = members.iter().filter(|member| member.weight > 0 && !member.address.is_empty());
    let by_address = BTreeMap::from_iter(healthy.filter_map(|member| {
        let host = ip_address(&member.address).map_or_else(|| member.address.clone(), |ip| ip.to_string());
        Some(((host, port(member.port)?), member.weight))
    }));
    let member =
        |((host, port), weight): ((String, NonZeroU16), _)| endpoints::member(parts::address(host, port.get()), weight);
    let endpoints =
        vec![LocalityLbEndpoints { lb_endpoints: by_address.into_iter().map(member).collect(), ..Default::default() }];
    let assignment = ClusterLoadAssignment { cluster_name: cluster.name.clone(), endpoints, ..Default::default() };
    if members.iter().all(|member| ip_address(&member.address).is_some()) {
        return resources.add_cluster_with_endpoints(cluster, assignment);
    }
    cluster.cluster_discovery_type = Some(ClusterDiscoveryType::Type(DiscoveryType::StrictDns.into()));
    cluster.set_dns_lookup_family(DnsLookupFamily::V4Preferred);
    resources.add_cluster(Cluster { eds_cluster_config: None, load_assignment: Some(assignment), ..cluster });
}

/// Has a cluster speak HTTP/2 if the protocol needs it.
pub(super) fn speaking(protocol: Protocol, mut cluster: Cluster) -> Cluster {
    if protocol.is_http2() {
        let protocol_config = Some(ProtocolConfig::Http2ProtocolOptions(Http2ProtocolOptions::default()));
        let explicit = UpstreamProtocolOptions::ExplicitHttpConfig(ExplicitHttpConfig { protocol_config });
        let options = HttpProtocolOptions { upstream_protocol_options: Some(explicit), ..Default::default() };
        cluster.typed_extension_protocol_options.insert(HttpProtocolOptions::full_name(), pack_any(options));
    }
    cluster
}

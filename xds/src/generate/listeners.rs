//! Where connections come in.

use std::net::SocketAddr;
use std::time::Duration;

use envoy_types::pb::envoy::config::core::v3::{TrafficDirection, TransportSocket};
use envoy_types::pb::envoy::config::listener::v3::{Filter, FilterChain, Listener, filter::ConfigType};
use envoy_types::pb::envoy::extensions::filters::network::tcp_proxy::v3::{TcpProxy, tcp_proxy::ClusterSpecifier};
use envoy_types::pb::google::protobuf::BoolValue;
use envoy_types::util::pack_any;

use super::{parts, rbac};

/// Inbound listeners count their connections under `listener.PREFIX` in Envoy's statistics.
pub const INBOUND_STAT_PREFIX: &str = "public_listener";
/// So do outbound listeners, which count their bytes under `tcp.PREFIX.SERVICE`.
pub const OUTBOUND_STAT_PREFIX: &str = "upstream";
/// Without a limit, a caller could hold a connection to the application and never say who it is.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(15);

/// Takes mutual TLS from the mesh, applies the intentions, and passes the rest to `cluster`.
pub(super) fn inbound(address: SocketAddr, tls: TransportSocket, cluster: &str) -> Listener {
    let chain = FilterChain {
        transport_socket: Some(tls),
        transport_socket_connect_timeout: Some(parts::duration(HANDSHAKE_TIMEOUT)),
        filters: vec![rbac::network_filter_reference(), tcp_proxy(INBOUND_STAT_PREFIX.into(), cluster)],
        ..Default::default()
    };
    listener(INBOUND_STAT_PREFIX, address, TrafficDirection::Inbound, chain)
}

/// Takes plain connections from the application, and passes them to `cluster`.
pub(super) fn outbound(address: SocketAddr, service: &str, cluster: &str) -> Listener {
    let filters = vec![tcp_proxy(format!("{OUTBOUND_STAT_PREFIX}.{service}"), cluster)];
    listener(OUTBOUND_STAT_PREFIX, address, TrafficDirection::Outbound, FilterChain { filters, ..Default::default() })
}

/// Named for its address and not for where it leads, so that a port that is given a new use keeps its socket.
fn listener(role: &str, address: SocketAddr, direction: TrafficDirection, chain: FilterChain) -> Listener {
    Listener {
        name: format!("{role}:{address}"),
        stat_prefix: role.into(),
        address: Some(parts::address(address.ip(), address.port())),
        traffic_direction: direction.into(),
        // With reuse, a second Envoy on the port would get no error, and half of the traffic.
        enable_reuse_port: Some(BoolValue { value: false }),
        filter_chains: vec![chain],
        ..Default::default()
    }
}

fn tcp_proxy(stat_prefix: String, cluster: &str) -> Filter {
    let cluster_specifier = Some(ClusterSpecifier::Cluster(cluster.into()));
    let config = pack_any(TcpProxy { stat_prefix, cluster_specifier, ..Default::default() });
    Filter { name: "envoy.filters.network.tcp_proxy".into(), config_type: Some(ConfigType::TypedConfig(config)) }
}

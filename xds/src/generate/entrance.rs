//! What ingress and API gateways share: listeners for callers outside the mesh.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use envoy_types::pb::envoy::config::core::v3::{TrafficDirection, TransportSocket};
use envoy_types::pb::envoy::config::listener::v3::{Filter, FilterChain};
use envoy_types::pb::envoy::config::route::v3::VirtualHost;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use envoy_types::pb::google::protobuf::BoolValue;
use legation_resources::mesh::chain::ServiceId;

use super::{INBOUND_STAT_PREFIX, door, filters, listeners, outbound};
use crate::resources::Resources;
use crate::{Base, Upstream};

/// A gateway, with its upstreams at hand.
pub(super) struct Entrance<'a> {
    proxy: &'a Base,
    upstreams: BTreeMap<ServiceId, &'a Upstream>,
}

impl<'a> Entrance<'a> {
    /// Adds the clusters of all its upstreams.
    pub(super) fn open(proxy: &'a Base, resources: &mut Resources) -> Self {
        proxy.upstreams.iter().for_each(|upstream| outbound::add_clusters(proxy, upstream, resources));
        let keyed =
            proxy.upstreams.iter().map(|it| (ServiceId::new(&it.destination.tenancy, &it.destination.name), it));
        Self { proxy, upstreams: keyed.collect() }
    }

    /// The upstream of a service, unless a change of its protocol has yet to reach the gateway's entries.
    pub(super) fn upstream(&self, service: &ServiceId, is_http: bool) -> Option<&'a Upstream> {
        self.upstreams.get(service).copied().filter(|upstream| upstream.chain.protocol.is_http() == is_http)
    }

    /// With no service, it closes every connection.
    pub(super) fn tcp(&self, port: u32, service: Option<&ServiceId>) -> Filter {
        match service.and_then(|service| self.upstream(service, false)) {
            Some(upstream) => filters::tcp_proxy(self.proxy, label(port), &outbound::tcp_cluster(self.proxy, upstream)),
            None => filters::closing(),
        }
    }

    pub(super) fn http(
        &self,
        port: u32,
        hosts: Vec<VirtualHost>,
        checks: Vec<HttpFilter>,
        resources: &mut Resources,
    ) -> Filter {
        resources.add_routes(outbound::routes::table(label(port), hosts, self.proxy));
        let routes = filters::discovered_routes(label(port));
        let mut manager = filters::http_manager(self.proxy, TrafficDirection::Inbound, label(port), routes, checks);
        // The caller's own address goes into `x-forwarded-for`, and its `x-envoy-*` headers are not obeyed.
        manager.use_remote_address = Some(BoolValue { value: true });
        door::normalize(self.proxy, &mut manager);
        filters::carrying(manager)
    }

    pub(super) fn listen(&self, port: u32, filter: Filter, tls: Option<TransportSocket>, resources: &mut Resources) {
        let Ok(port) = port.try_into() else { return };
        let chain = FilterChain { filters: vec![filter], transport_socket: tls, ..Default::default() };
        let address = SocketAddr::new(self.proxy.settings().public.ip(), port);
        let listener = listeners::listener(INBOUND_STAT_PREFIX, address, TrafficDirection::Inbound, chain);
        listeners::add(self.proxy, listener, resources);
    }
}

fn label(port: u32) -> String {
    format!("ingress_{port}")
}

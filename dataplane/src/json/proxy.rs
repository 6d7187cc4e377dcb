//! A service's proxy settings.

use legation_proto::{self as proto, UpstreamKind};
use serde::Serialize;

use super::{Place, free::FreeMap, is_zero, proxy_settings::Settings, unless_empty};

/// The default is what the catalog shows for a service that is no proxy.
#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Proxy<'a> {
    #[serde(skip_serializing_if = "is_zero")]
    destination_service_name: &'a str,
    #[serde(rename = "DestinationServiceID", skip_serializing_if = "is_zero")]
    destination_service_id: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    local_service_address: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    local_service_port: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    config: Option<FreeMap<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    upstreams: Vec<Upstream<'a>>,
    mesh_gateway: MeshGateway,
    #[serde(flatten)]
    settings: Settings<'a>,
}

impl<'a> Proxy<'a> {
    pub(super) fn new(proxy: &'a proto::Proxy) -> Self {
        Self {
            destination_service_name: &proxy.destination_service_name,
            destination_service_id: &proxy.destination_service_id,
            local_service_address: &proxy.local_service_address,
            local_service_port: proxy.local_service_port,
            config: unless_empty(&proxy.config).map(FreeMap),
            upstreams: proxy.upstreams.iter().map(Upstream::new).collect(),
            mesh_gateway: MeshGateway::new(proxy.mesh_gateway),
            settings: Settings::new(proxy),
        }
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Upstream<'a> {
    destination_type: &'static str,
    #[serde(skip_serializing_if = "is_zero")]
    destination_namespace: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    destination_partition: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    destination_peer: &'a str,
    destination_name: &'a str,
    datacenter: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    local_bind_address: &'a str,
    local_bind_port: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    config: Option<FreeMap<'a>>,
    mesh_gateway: MeshGateway,
}

impl<'a> Upstream<'a> {
    fn new(upstream: &'a proto::Upstream) -> Self {
        let Place { namespace, partition, peer_name } = Place::of(&upstream.destination_tenancy);
        Self {
            destination_namespace: namespace,
            destination_partition: partition,
            destination_peer: peer_name,
            datacenter: &upstream.datacenter,
            destination_type: match upstream.destination_kind() {
                UpstreamKind::Service => "service",
                UpstreamKind::PreparedQuery => "prepared_query",
            },
            destination_name: &upstream.destination_name,
            local_bind_address: &upstream.local_bind_address,
            local_bind_port: upstream.local_bind_port,
            config: unless_empty(&upstream.config).map(FreeMap),
            mesh_gateway: MeshGateway::new(upstream.mesh_gateway),
        }
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct MeshGateway {
    #[serde(skip_serializing_if = "is_zero")]
    mode: &'static str,
}

impl MeshGateway {
    fn new(given: Option<proto::MeshGateway>) -> Self {
        Self { mode: given.unwrap_or_default().mode().as_str() }
    }
}

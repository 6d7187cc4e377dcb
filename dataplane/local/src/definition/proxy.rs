//! The `proxy` block of a service.

use std::collections::BTreeMap;

use legation_hcl::{Fields, Input};
use legation_proto::{FreeValue, MeshGateway, MeshGatewayMode, Proxy, Tenancy, Upstream, UpstreamKind};

use super::fields::{NO_SOCKETS, free_map, port};
use super::tenancy::under_keys;

pub(super) fn proxy(input: &Input) -> Option<Proxy> {
    input.fields(|fields| {
        fields.refuse("local_service_socket_path", NO_SOCKETS);
        Proxy {
            destination_service_name: fields.or_default("destination_service_name"),
            destination_service_id: fields.or_default("destination_service_id"),
            local_service_address: fields.or_default("local_service_address"),
            local_service_port: port(fields, "local_service_port"),
            config: config(fields),
            upstreams: fields.list_with("upstreams", upstream),
            mesh_gateway: mesh_gateway(fields),
            ..super::proxy_settings::read(fields)
        }
    })
}

fn upstream(input: &Input) -> Option<Upstream> {
    input.fields(|fields| {
        fields.refuse(["local_bind_socket_path", "local_bind_socket_mode"], NO_SOCKETS);
        fields.ignore("centrally_configured");
        let tenancy = under_keys(fields, "destination_partition", "destination_namespace");
        Upstream {
            destination_tenancy: Tenancy::of_peer(&tenancy, &fields.or_default::<String>("destination_peer")),
            destination_kind: fields.nonzero("destination_type").and_then(upstream_kind).unwrap_or_default().into(),
            destination_name: fields.or_default("destination_name"),
            datacenter: fields.or_default("datacenter"),
            local_bind_address: fields.or_default("local_bind_address"),
            local_bind_port: port(fields, "local_bind_port"),
            config: config(fields),
            mesh_gateway: mesh_gateway(fields),
        }
    })
}

fn upstream_kind(input: Input) -> Option<UpstreamKind> {
    input.word(&[("service", UpstreamKind::Service), ("prepared_query", UpstreamKind::PreparedQuery)])
}

fn mesh_gateway(fields: &mut Fields) -> Option<MeshGateway> {
    let modes = MeshGatewayMode::ALL.map(|mode| (mode.as_str(), mode));
    let mode = fields.with("mesh_gateway", |input| input.fields(|fields| fields.nonzero("mode")?.word(&modes))?)?;
    Some(MeshGateway { mode: mode.into() })
}

fn config(fields: &mut Fields) -> BTreeMap<String, FreeValue> {
    fields.with("config", free_map).unwrap_or_default()
}

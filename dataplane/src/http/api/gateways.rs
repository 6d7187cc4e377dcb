//! What gateways stand in front of, and where each datacenter's mesh gateways are.

use std::collections::BTreeMap;

use legation_proto::{GatewayService, Protocol, Query, Resource, query::Kind};
use legation_resources::federation::FederationState;
use legation_uplink::Answer;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    http::{error::Result, reply::Reply, request::Request, selection::typed},
    json::{HealthInstance, Indexes, Place, UnixTime, is_zero},
};

pub(in crate::http) async fn services(request: Request) -> Result<Reply> {
    let query = Query::new(Kind::GatewayServices(request.name.clone()));
    request.read(query, |links| Reply::list(typed(links), Link::new)).await
}

pub(in crate::http) async fn federation_states(request: Request) -> Result<Reply> {
    let render = |states: &Answer| Reply::json(&Vec::from_iter(states.rows().map(state)));
    request.read(Query::resources::<FederationState>(), render).await
}

pub(in crate::http) async fn federation_state(request: Request) -> Result<Reply> {
    let render = |found: &Answer| Reply::json(&json!({"State": found.first().map(state)}));
    request.read(Query::resource::<FederationState>(&request.name), render).await
}

pub(in crate::http) async fn by_datacenter(request: Request) -> Result<Reply> {
    let render = |states: &Answer| {
        let each = states.rows().map(|it: &Resource| (&it.name, state(it)["MeshGateways"].take()));
        Reply::json(&BTreeMap::from_iter(each))
    };
    request.read(Query::resources::<FederationState>(), render).await
}

fn state(resource: &Resource) -> Value {
    let state: FederationState = resource.data_as().unwrap_or_default();
    json!({
        "Datacenter": resource.name,
        "MeshGateways": Vec::from_iter(state.mesh_gateways.iter().map(|it| HealthInstance::new(it, &resource.name))),
        "UpdatedAt": UnixTime((state.updated_unix_millis / 1000).cast_signed()),
        "PrimaryModifyIndex": if resource.origin_index == 0 { resource.modify_index } else { resource.origin_index },
        "CreateIndex": resource.create_index,
        "ModifyIndex": resource.modify_index,
    })
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Link<'a> {
    gateway: Named<'a>,
    service: Named<'a>,
    gateway_kind: &'static str,
    #[serde(skip_serializing_if = "is_zero")]
    port: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    protocol: Option<&'static str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    hosts: &'a [String],
    #[serde(rename = "CAFile", skip_serializing_if = "is_zero")]
    ca_file: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    cert_file: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    key_file: &'a str,
    #[serde(rename = "SNI", skip_serializing_if = "is_zero")]
    sni: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    from_wildcard: bool,
    #[serde(flatten)]
    indexes: Indexes,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Named<'a> {
    name: &'a str,
    #[serde(flatten)]
    place: Place<'a>,
}

impl<'a> Link<'a> {
    fn new(link: &'a GatewayService) -> Self {
        Self {
            gateway: Named { name: &link.gateway, place: Place::of(&link.gateway_tenancy) },
            service: Named { name: &link.service, place: Place::of(&link.tenancy) },
            gateway_kind: link.gateway_kind().as_str(),
            port: link.port,
            protocol: (link.protocol() != Protocol::Unspecified).then(|| link.protocol().as_str()),
            hosts: &link.hosts,
            ca_file: &link.ca_file,
            cert_file: &link.cert_file,
            key_file: &link.key_file,
            sni: &link.sni,
            from_wildcard: link.from_wildcard,
            indexes: Indexes { create_index: link.create_index, modify_index: link.modify_index },
        }
    }
}

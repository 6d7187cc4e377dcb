//! `/v1/peering`, and `/v1/exported-services`.

mod exports;

use std::collections::BTreeMap;

use http::{HeaderValue, StatusCode, header::CACHE_CONTROL};
use legation_hcl::Fields;
use legation_local::decode::written_tenancy;
use legation_proto::{
    Change, Op, PeeringReply, PeeringRequest, Query, Resource, Tenancy, TokenOrder, Verb, names, peering_request::Kind,
};
use legation_resources::peering::{Peering, PeeringState};
use legation_uplink::Answer;
use serde::Serialize;
use serde_json::json;

use self::exports::Traded;
pub(in crate::http) use self::exports::exported_services;
use crate::{
    http::{
        error::{Error, Result},
        reply::Reply,
        request::Request,
    },
    json::{Empty, Indexes, Place, UnixTime, is_zero, unless_empty},
};

pub(in crate::http) async fn generate_token(mut request: Request) -> Result<Reply> {
    let kind = |fields: &mut Fields| {
        Kind::GenerateToken(TokenOrder { addresses: fields.or_default("server_external_addresses") })
    };
    let PeeringReply { token } = order(&mut request, kind).await?;
    let reply =
        Reply::json(&json!({"PeeringToken": token})).header(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(reply.warnings(request.body.warnings))
}

pub(in crate::http) async fn establish(mut request: Request) -> Result<Reply> {
    order(&mut request, |fields| Kind::Establish(fields.required("peering_token"))).await?;
    Ok(Reply::json(&Empty {}).warnings(request.body.warnings))
}

async fn order(request: &mut Request, kind: impl FnOnce(&mut Fields) -> Kind) -> Result<PeeringReply> {
    let read = |fields: &mut Fields| PeeringRequest {
        tenancy: written_tenancy(fields),
        name: fields.required("peer_name"),
        meta: fields.or_default("meta"),
        attempt: rand::random::<[u8; 32]>().to_vec().into(),
        kind: Some(kind(fields)),
    };
    let order = request.body.decode_with(|input| input.fields(read)).await?;
    let order = PeeringRequest { tenancy: Tenancy::partition_in(&request.tenancy_for(&order.tenancy)), ..order };
    request.uplink().await?.peer(order).await.map_err(Error::of_change)
}

pub(in crate::http) async fn get(request: Request) -> Result<Reply> {
    let query = Query::resource::<Peering>(&request.name);
    let missing = || Reply::text(format!("Peering not found for {:?}", request.name)).status(StatusCode::NOT_FOUND);
    read(&request, query, |shown| shown.first().map_or_else(missing, Reply::json)).await
}

pub(in crate::http) async fn list(request: Request) -> Result<Reply> {
    read(&request, Query::resources::<Peering>(), |shown| Reply::json(&shown)).await
}

/// What is imported goes in the same change, so there is nothing to wait for.
pub(in crate::http) async fn delete(request: Request) -> Result<Reply> {
    let deletion = Op::resource(Verb::Delete, Resource::new(&request.name, &Peering::default()));
    Ok(Reply::empty().warnings(request.commit(Change::new([deletion])).await?.warnings))
}

/// A blocking query waits for a peering to change, and has its services as they were when it began.
async fn read(request: &Request, query: Query, render: impl Fn(&[Shown]) -> Reply) -> Result<Reply> {
    let mut traded = BTreeMap::new();
    for Resource { name, .. } in request.consult(query.clone()).await?.rows() {
        traded.insert(name.clone(), Traded::with(&names::fold(name), request).await?);
    }
    let render = |answer: &Answer| {
        render(&Vec::from_iter(answer.rows().map(|it: &Resource| Shown::new(it, traded.get(&it.name)))))
    };
    request.read(query, render).await
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Shown<'a> {
    #[serde(rename = "ID")]
    id: &'a str,
    name: &'a str,
    #[serde(flatten)]
    place: Place<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    meta: Option<&'a BTreeMap<String, String>>,
    state: &'static str,
    #[serde(rename = "PeerID", skip_serializing_if = "is_zero")]
    peer_id: String,
    #[serde(skip_serializing_if = "is_zero")]
    peer_server_name: String,
    #[serde(skip_serializing_if = "is_zero")]
    peer_server_addresses: Vec<String>,
    stream_status: StreamStatus<'a>,
    remote: Remote,
    #[serde(flatten)]
    indexes: Indexes,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct StreamStatus<'a> {
    #[serde(flatten)]
    traded: Option<&'a Traded>,
    /// Kept only while the peering is failing, so that a heartbeat is no write.
    last_heartbeat: Option<UnixTime>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Remote {
    partition: String,
    datacenter: String,
}

impl<'a> Shown<'a> {
    fn new(resource: &'a Resource, traded: Option<&'a Traded>) -> Self {
        let peering: Peering = resource.data_as().unwrap_or_default();
        let (state, heard) = (peering.state(), UnixTime((peering.heard_unix_millis / 1000).cast_signed()));
        let (remote, route) = (peering.remote.unwrap_or_default(), peering.route);
        let server_name = route.as_ref().map(|_| names::peering_server_name(&remote.datacenter, &remote.trust_domain));
        Self {
            id: &resource.uid,
            name: &resource.name,
            place: Place::partition_of(&resource.tenancy),
            meta: unless_empty(&resource.metadata),
            state: state.as_str_name().trim_start_matches("PEERING_STATE_"),
            peer_id: remote.id,
            peer_server_name: server_name.unwrap_or_default(),
            peer_server_addresses: route.unwrap_or_default().addresses,
            stream_status: StreamStatus { traded, last_heartbeat: (state == PeeringState::Failing).then_some(heard) },
            remote: Remote { partition: remote.partition, datacenter: remote.datacenter },
            indexes: Indexes { create_index: resource.create_index, modify_index: resource.modify_index },
        }
    }
}

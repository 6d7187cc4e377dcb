//! `/v1/discovery-chain`: where the calls to a service end up.

mod graph;

use legation_hcl::Input;
use legation_proto::{
    All, CaRoots, MeshGateway, MeshGatewayMode, Query, Resource, ResourceType, Scope, Tenancy, names, query::Kind,
};
use legation_resource_api::entry::read_block;
use legation_resources::mesh::{
    ServiceDefaults,
    chain::{self, Chain, ChainError, Entries, ServiceId, TargetId},
};
use legation_uplink::Answer;

use self::graph::Graph;
use crate::http::{
    error::{Error, Result},
    reply::Reply,
    request::Request,
};

pub(in crate::http) async fn get(request: Request) -> Result<Reply> {
    read(&request, chain::Request::default()).await
}

/// The chain as a caller with some settings of its own would have it.
pub(in crate::http) async fn post(mut request: Request) -> Result<Reply> {
    let overrides = request.body.decode_with(overrides).await?;
    read(&request, overrides).await
}

async fn read(request: &Request, overrides: chain::Request) -> Result<Reply> {
    let elsewhere = request.params.text("compile-dc").map(names::parse_datacenter).transpose()?;
    let roots = request.consult(Query::new(Kind::CaRoots(All {}))).await?;
    let roots: &CaRoots = roots.first().ok_or_else(|| Error::Unavailable("the mesh has no CA yet".into()))?;
    let datacenter = elsewhere.unwrap_or_else(|| roots.datacenter.clone());
    let wanted = chain::Request { tenancy: request.tenancy(), service: request.name.clone(), datacenter, ..overrides };
    let render = |answer: &Answer| {
        shown(answer, &wanted, roots).unwrap_or_else(|error| {
            Error::Internal(format!("the discovery chain of {:?} is broken: {error}", wanted.service)).into()
        })
    };
    request.read(Query { tenancy: request.tenancy(), ..Query::chain_entries(&request.name) }, render).await
}

fn overrides(input: &Input) -> Option<chain::Request> {
    input.fields(|fields| {
        let gateway = fields.with("override_mesh_gateway", |input| read_block::<MeshGateway>("v1.MeshGateway", input));
        chain::Request {
            protocol: fields.nonzero("override_protocol").and_then(|input| input.parse()),
            connect_timeout: fields.nonzero("override_connect_timeout").and_then(|input| input.decode()),
            mesh_gateway: gateway.unwrap_or_default().mode(),
            ..chain::Request::default()
        }
    })
}

fn shown(answer: &Answer, wanted: &chain::Request, roots: &CaRoots) -> std::result::Result<Reply, ChainError> {
    let entries: Entries = answer.rows::<Resource>().collect();
    let compile =
        |wanted: &chain::Request| chain::compile(&entries, wanted).map(|chain| as_seen_from(&roots.datacenter, chain));
    let chain = compile(wanted)?;
    let mut customized = String::new();
    for (setting, without) in [
        (format!("{:?}", wanted.protocol), chain::Request { protocol: None, ..wanted.clone() }),
        (format!("{:?}", wanted.connect_timeout), chain::Request { connect_timeout: None, ..wanted.clone() }),
        (format!("{:?}", wanted.mesh_gateway), chain::Request { mesh_gateway: Default::default(), ..wanted.clone() }),
    ] {
        if without != *wanted && compile(&without)? != chain {
            customized += &setting;
        }
    }
    let is_own = |entry: &&Resource| {
        entry.type_name == ServiceDefaults::TYPE_NAME && ServiceId::of(entry) == chain.service.service_id()
    };
    let meta = answer.rows::<Resource>().find(is_own).map(|defaults| &defaults.metadata);
    let hash = (!customized.is_empty()).then(|| format!("{:08x}", crc32fast::hash(customized.as_bytes())));
    Ok(Reply::json(&Graph { chain: &chain, roots }.to_json(&wanted.service, hash, meta)))
}

/// No gateway stands before a target in the caller's own datacenter and partition.
fn as_seen_from(datacenter: &str, mut chain: Chain) -> Chain {
    let home = Tenancy::partition_in(&chain.service.tenancy);
    let is_at_home = |id: &TargetId| id.datacenter == datacenter && Scope::Partition.clip(id.tenancy.as_ref()) == home;
    for (_, target) in chain.targets.iter_mut().filter(|(id, _)| is_at_home(id)) {
        target.mesh_gateway = MeshGatewayMode::Unspecified;
    }
    chain
}

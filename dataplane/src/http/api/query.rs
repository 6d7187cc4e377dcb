//! `/v1/query`: prepared queries, which are resources to the servers, and which each dataplane runs by itself.

pub(super) mod definition;

use http::StatusCode;
use legation_proto::{Access, Change, Credential, Op, Query, Resource, ResourceOp, ResourceType, Verb, names, op};
use legation_resources::discovery::{PreparedQuery, Resolved, Stop, Unresolved, resolve};
use legation_uplink::{Answer, Asker, Consistency};
use serde::Serialize;
use uuid::Uuid;

use self::definition::{Dns, Shown};
use crate::{
    http::{
        error::{Error, Result},
        read::{Mode, consult},
        reply::Reply,
        request::Request,
    },
    json, prepared,
};

pub(in crate::http) async fn create(mut request: Request) -> Result<Reply> {
    #[derive(Serialize)]
    struct Created {
        #[serde(rename = "ID")]
        id: String,
    }

    let resource = request.body.decode_with(definition::decode).await?;
    if !resource.name.is_empty() {
        return Err(Error::invalid("a new query is given its ID: leave that out, or PUT to the query to change it"));
    }
    let id = Uuid::new_v4().to_string();
    let creation = Op::resource(Verb::Cas, Resource { name: id.clone(), ..resource });
    Ok(Reply::json(&Created { id }).warnings(request.commit(Change::new([creation])).await?.warnings))
}

pub(in crate::http) async fn update(mut request: Request) -> Result<Reply> {
    let resource = request.body.decode_with(definition::decode).await?;
    change_existing(&request, Verb::Set, resource).await
}

pub(in crate::http) async fn delete(request: Request) -> Result<Reply> {
    change_existing(&request, Verb::Delete, Resource::new("", &PreparedQuery::default())).await
}

async fn change_existing(request: &Request, verb: Verb, resource: Resource) -> Result<Reply> {
    let stored = holding(request, &request.name, Consistency::Linearizable).await?;
    let Resource { name, uid, .. } = with_id(&stored, &request.name).ok_or(Unresolved::NotFound)?.clone();
    let resource = Some(Resource { name, ..resource });
    let op = ResourceOp { verb: verb.into(), resource, expected_uid: uid, ..ResourceOp::default() };
    Ok(Reply::empty().warnings(request.commit(Change::new([op::Kind::Resource(op.into()).into()])).await?.warnings))
}

/// Some stored queries, among which is the one that a name or an id means, if there is one.
async fn holding(request: &Request, name: &str, consistency: Consistency) -> Result<Answer> {
    let (uplink, stored) = (request.uplink().await?, request.placed(prepared::stored())?);
    let listed = uplink.read(stored.clone(), consistency).await?.answer;
    if !listed.is_filtered() || !uplink.credential().datacenter.is_empty() {
        return Ok(listed);
    }
    Ok(uplink
        .acting_as(Credential::prepared_query(name).within(&stored.tenancy))
        .read(stored, consistency)
        .await?
        .answer)
}

fn with_id<'a>(stored: &'a Answer, id: &str) -> Option<&'a Resource> {
    stored.rows().find(|resource: &&Resource| names::same(&resource.name, id))
}

/// A query's definition takes a rule for its name. One with no name takes only its id.
async fn require_read(request: &Request, resource: &Resource) -> Result<()> {
    request.authorize(|caller| PreparedQuery::authorize(resource, None, Access::Read, caller)).await
}

pub(in crate::http) async fn list(request: Request) -> Result<Reply> {
    request.read(prepared::stored(), |stored| listed(stored.rows())).await
}

/// A query by its id or, if the path goes on to say so, what comes of a name.
pub(in crate::http) async fn get(request: Request) -> Result<Reply> {
    match request.name.rsplit_once('/') {
        Some((name, "execute")) => execute(&request, name).await,
        Some((name, "explain")) => explain(&request, name).await,
        _ => by_id(&request).await,
    }
}

async fn by_id(request: &Request) -> Result<Reply> {
    let (id, missing) = (&request.name, || Reply::text(Unresolved::NotFound.to_string()).status(StatusCode::NOT_FOUND));
    let stored = holding(request, id, Mode::of(request)?.consistency()).await?;
    let held = with_id(&stored, id);
    if let Some(resource) = held {
        require_read(request, resource).await?;
    }
    let render = |own: &Answer| {
        let found = with_id(own, id).or(held.filter(|_| own.is_filtered()));
        found.map_or_else(missing, |resource| listed([resource].into_iter()))
    };
    request.read(Query::resource::<PreparedQuery>(id), render).await
}

fn listed<'a>(stored: impl Iterator<Item = &'a Resource>) -> Reply {
    let decoded = stored.filter_map(|resource| Some(Resolved { resource, query: resource.data_as()? }));
    Reply::json(&Vec::from_iter(Vec::from_iter(decoded).iter().map(Shown::new)))
}

async fn explain(request: &Request, name: &str) -> Result<Reply> {
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct Explained<'a> {
        query: Shown<'a>,
    }

    let stored = holding(request, name, Mode::of(request)?.consistency()).await?;
    let resolved = resolve(stored.rows(), name)?;
    require_read(request, resolved.resource).await?;
    request.read_at_once(prepared::stored(), |_| Reply::json(&Explained { query: Shown::new(&resolved) })).await
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Executed<'a> {
    service: &'a str,
    #[serde(flatten)]
    place: json::Place<'a>,
    nodes: Vec<json::HealthInstance<'a>>,
    #[serde(rename = "DNS")]
    dns: Dns<'a>,
    datacenter: &'a str,
    /// How many other places were tried.
    failovers: u32,
}

async fn execute(request: &Request, name: &str) -> Result<Reply> {
    let limit = request.params.text("limit").map_or(Ok(None), |_| request.params.number("limit"))?;
    let limit = limit.and_then(|limit| usize::try_from(limit).ok()).filter(|&limit| limit > 0).unwrap_or(usize::MAX);
    let (mesh, datacenter) = (request.params.boolean("connect")?, request.datacenter().await?);
    let mut query = resolve(holding(request, name, Mode::of(request)?.consistency()).await?.rows(), name)?.query;
    query.mesh |= mesh.unwrap_or_default();
    let near = match request.params.text("near").unwrap_or(&query.near) {
        "" => None,
        node => Some(request.near(node).await),
    };

    // A query's token is lent only where the query is kept.
    let (mode, here) = (Mode::of(request)?, request.own_datacenter().await?);
    let lent = prepared::lent_by(&query, &request.tenancy(), name).filter(|_| datacenter == here);
    let mut stops = query.stops(&prepared::others(&datacenter, &here, request.uplink.status().servers.datacenters));
    stops.iter_mut().filter(|stop| stop.datacenter.is_empty()).for_each(|stop| stop.datacenter.clone_from(&datacenter));
    let way_to = async |stop: &Stop| {
        let aimed = request.uplink_to(&stop.datacenter).await?.credential().datacenter.clone();
        Ok::<_, Error>(request.uplink.through(&Asker { lent: lent.clone(), datacenter: aimed }).into_owned())
    };
    let (mut chosen, mut failovers) = (&stops[0], 0);
    for (tried, stop) in (0..).zip(&stops).filter(|_| stops.len() > 1) {
        failovers = tried;
        // A place that is out of reach is passed over.
        let found = consult(&way_to(stop).await?, mode, stop.candidates.clone()).await;
        if found.is_ok_and(|found| found.rows().any(|instance| prepared::admits(&query, instance))) {
            chosen = stop;
            break;
        }
    }

    let render = |answer: &Answer| {
        let found = prepared::pick(&query, answer.rows(), near.as_ref(), &mut rand::rng());
        let nodes =
            found.into_iter().take(limit).map(|instance| json::HealthInstance::new(instance, &chosen.datacenter));
        Reply::json(&Executed {
            service: &query.service,
            place: json::Place::of(&chosen.candidates.tenancy),
            nodes: nodes.collect(),
            dns: Dns::new(&query),
            datacenter: &chosen.datacenter,
            failovers,
        })
    };
    request.read_at_once_through(&way_to(chosen).await?, chosen.candidates.clone(), render).await
}

impl From<Unresolved> for Error {
    fn from(unresolved: Unresolved) -> Self {
        let variant = match unresolved {
            Unresolved::NotFound => Self::NotFound,
            Unresolved::TemplateById | Unresolved::Broken(_) => Self::Invalid,
        };
        variant(unresolved.to_string())
    }
}

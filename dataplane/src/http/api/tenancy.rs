//! `/v1/namespace` and `/v1/partition`, which are resources to the servers.

use std::collections::BTreeMap;

use http::StatusCode;
use legation_hcl::Fields;
use legation_local::decode::written_tenancy;
use legation_proto::{Change, Op, Outcome, Query, Resource, ResourceType, RowType, Tenancy, Verb, names};
use legation_resources::tenancy::{Namespace, Partition, no_namespace};
use legation_uplink::{Answer, Consistency};
use serde::Serialize;

use crate::{
    http::{
        error::{Error, Result},
        reply::Reply,
        request::Request,
    },
    json::{Indexes, Place, is_zero, unless_empty},
};

/// A namespace or a partition.
pub(in crate::http) trait Tenant: ResourceType {
    /// What messages call it.
    const NOUN: &'static str;

    /// Reads the keys of a body, but for the name and those that every reply has.
    fn from_body(fields: &mut Fields) -> Resource;

    fn description(self) -> String;
}

impl Tenant for Namespace {
    const NOUN: &'static str = "namespace";

    fn from_body(fields: &mut Fields) -> Resource {
        fields.refuse("acls", "a namespace has no default policies or roles: link them to its tokens or roles");
        let data = Self { description: fields.or_default("description") };
        Resource { tenancy: written_tenancy(fields), metadata: fields.or_default("meta"), ..Resource::new("", &data) }
    }

    fn description(self) -> String {
        self.description
    }
}

impl Tenant for Partition {
    const NOUN: &'static str = "partition";

    fn from_body(fields: &mut Fields) -> Resource {
        fields.warn("disable_gossip", "has no effect: dataplanes never gossip");
        Resource::new("", &Self { description: fields.or_default("description") })
    }

    fn description(self) -> String {
        self.description
    }
}

pub(in crate::http) async fn create<T: Tenant>(mut request: Request) -> Result<Reply> {
    let resource = body::<T>(&mut request).await?;
    let taken = format!("the {} {:?} already exists", T::NOUN, resource.name);
    match request.commit(Change::with_results([Op::resource(Verb::Cas, resource)])).await {
        Err(Error::Conflict(_)) => Err(Error::Conflict(taken)),
        outcome => written::<T>(outcome?),
    }
}

pub(in crate::http) async fn update<T: Tenant>(mut request: Request) -> Result<Reply> {
    let resource = body::<T>(&mut request).await?;
    if !resource.name.is_empty() && !names::same(&resource.name, &request.name) {
        return Err(Error::invalid(format!(
            "the body's Name is not the one in the path: a {} keeps its name",
            T::NOUN
        )));
    }
    let resource = Resource { name: request.name.clone(), ..resource };
    let change = Change::with_results([Op::resource(Verb::Get, resource.clone()), Op::resource(Verb::Set, resource)]);
    match request.submit(change).await?.accepted().map_err(Error::from) {
        Err(Error::NotFound(_)) => Err(Error::NotFound(missing::<T>(&request.name))),
        outcome => written::<T>(outcome?),
    }
}

pub(in crate::http) async fn delete<T: Tenant>(request: Request) -> Result<Reply> {
    request.confirm([Op::resource(Verb::Delete, Resource::new(&request.name, &T::default()))]).await
}

pub(in crate::http) async fn get<T: Tenant>(request: Request) -> Result<Reply> {
    let render = |answer: &Answer| match answer.first() {
        Some(resource) => Reply::json(&Shown::new::<T>(resource)),
        None => Reply::text(missing::<T>(&request.name)).status(StatusCode::NOT_FOUND),
    };
    request.read(Query::resource::<T>(&request.name), render).await
}

pub(in crate::http) async fn list<T: Tenant>(request: Request) -> Result<Reply> {
    let render = |answer: &Answer| Reply::json(&Vec::from_iter(answer.rows().map(Shown::new::<T>)));
    request.read(Query::resources::<T>(), render).await
}

/// Refuses a registration on this node in a namespace that does not exist.
///
/// A node takes registrations with the servers down. Then, as for a token that may not know, anti-entropy reports it.
pub(super) async fn require_namespace(request: &Request, written: &Option<Tenancy>) -> Result<()> {
    let Some(tenancy) = request.one_tenancy(written)?.filter(|tenancy| !tenancy.namespace.is_empty()) else {
        return Ok(());
    };
    if !request.uplink.status().known_leader() {
        return Ok(());
    }
    match request.uplink.read(Namespace::query(&tenancy), Consistency::Linearizable).await {
        Ok(reading) if reading.answer.is_empty() => Err(no_namespace(&tenancy).into()),
        _ => Ok(()),
    }
}

async fn body<T: Tenant>(request: &mut Request) -> Result<Resource> {
    let read = |fields: &mut Fields| {
        fields.ignore(["create_index", "modify_index", "deleted_at"]);
        Resource { name: fields.or_default("name"), ..T::from_body(fields) }
    };
    request.body.decode_with(|input| input.fields(read)).await
}

fn written<T: Tenant>(outcome: Outcome) -> Result<Reply> {
    let stored = outcome.results.last().and_then(Resource::in_row);
    let lost = || Error::Internal(format!("the {} was written, but the server did not return it", T::NOUN));
    Ok(Reply::json(&Shown::new::<T>(stored.ok_or_else(lost)?)).warnings(outcome.warnings))
}

fn missing<T: Tenant>(name: &str) -> String {
    format!("the {} {name:?} does not exist", T::NOUN)
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Shown<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    meta: Option<&'a BTreeMap<String, String>>,
    #[serde(flatten)]
    place: Place<'a>,
    #[serde(flatten)]
    indexes: Indexes,
}

impl<'a> Shown<'a> {
    fn new<T: Tenant>(resource: &'a Resource) -> Self {
        Self {
            name: &resource.name,
            description: resource.data_as().map(T::description).unwrap_or_default(),
            meta: unless_empty(&resource.metadata),
            place: Place::partition_of(&resource.tenancy),
            indexes: Indexes { create_index: resource.create_index, modify_index: resource.modify_index },
        }
    }
}

//! `/v1/acl`. Each thing that it keeps is a resource, so one set of handlers serves every [`Managed`] type.

mod auth_method;
mod binding_rule;
pub(in crate::http) mod caller;
mod entitlements;
pub(in crate::http) mod login;
mod policy;
mod role;
pub(in crate::http) mod templates;
pub(in crate::http) mod token;

use base64::prelude::{BASE64_STANDARD, Engine};
use legation_hcl::Fields;
use legation_local::decode::written_tenancy;
use legation_proto::{Change, Op, Outcome, Query, Resource, ResourceType, RowType, Tenancy, Verb, names};
use legation_uplink::Answer;
use serde::Serialize;
use uuid::Uuid;

use crate::{
    http::{
        error::{Error, Result},
        reply::Reply,
        request::Request,
    },
    json::Indexes,
};

/// A type of resource that has Consul's routes to create, read, list, update and delete it.
pub(in crate::http) trait Managed: ResourceType {
    /// What messages call it.
    const NOUN: &'static str;
    /// The key that holds its resource's name.
    const ID: &'static str = "ID";

    /// Reads the keys of a body, but for the id and those that every reply has.
    fn from_body(fields: &mut Fields) -> Self;

    /// Where it has its home, if it can have one.
    fn home(&mut self) -> Option<&mut Option<Tenancy>>;

    /// Completes a new one, and gives its id. `given` is the body's, which may be empty.
    fn begin(&mut self, given: String) -> Result<String> {
        if !given.is_empty() {
            let (noun, id) = (Self::NOUN, Self::ID);
            return Err(Error::invalid(format!(
                "a new {noun} is given its {id}: leave that out, or PUT to the {noun}"
            )));
        }
        Ok(Uuid::new_v4().to_string())
    }

    /// Its JSON.
    fn show<'a>(&'a self, resource: &'a Resource) -> impl Serialize;

    /// Its JSON in a list.
    fn summarize<'a>(&'a self, resource: &'a Resource) -> impl Serialize {
        self.show(resource)
    }

    /// Which of them a request for the list asks for.
    fn selection(_: &Request) -> Result<impl Fn(&Resource, &Self) -> bool + Send + Sync> {
        Ok(|_: &Resource, _: &Self| true)
    }
}

pub(in crate::http) async fn create<T: Managed>(mut request: Request) -> Result<Reply> {
    let (id, data) = settled::<T>(&mut request).await?;
    add(&request, id, data).await
}

/// The body's id, and the rest of it, in the home that a new one gets.
pub(super) async fn settled<T: Managed>(request: &mut Request) -> Result<(String, T)> {
    let (id, mut data) = body::<T>(request).await?;
    if let Some(home) = data.home() {
        *home = request.one_tenancy(home)?;
    }
    Ok((id, data))
}

async fn add<T: Managed>(request: &Request, id: String, mut data: T) -> Result<Reply> {
    let creation = Op::resource(Verb::Cas, Resource::new(&data.begin(id)?, &data));
    written::<T>(request.commit(Change::with_results([creation])).await?)
}

pub(in crate::http) async fn update<T: Managed>(mut request: Request) -> Result<Reply> {
    let (id, data) = body::<T>(&mut request).await?;
    if !id.is_empty() && !names::same(&id, &request.name) {
        return Err(Error::invalid(format!("the body's {} is not the one in the path", T::ID)));
    }
    written::<T>(change_existing(&request, Verb::Set, &data).await?)
}

pub(in crate::http) async fn delete<T: Managed>(request: Request) -> Result<Reply> {
    Ok(Reply::json(&true).warnings(change_existing(&request, Verb::Delete, &T::default()).await?.warnings))
}

pub(in crate::http) async fn get<T: Managed>(request: Request) -> Result<Reply> {
    read_one::<T>(&request, by_id).await
}

pub(in crate::http) async fn get_named<T: Managed>(request: Request) -> Result<Reply> {
    read_one::<T>(&request, |resource| resource.alias.as_deref()).await
}

pub(in crate::http) async fn list<T: Managed>(request: Request) -> Result<Reply> {
    let is_selected = T::selection(&request)?;
    let render = |answer: &Answer| {
        let data = |resource: &Resource| {
            let mut data = resource.data_as::<T>()?;
            data.home().is_none_or(|home| is_named(home, &request.named_tenancy)).then_some(data)
        };
        let all = answer.rows().filter_map(|resource: &Resource| Some((resource, data(resource)?)));
        let selected = Vec::from_iter(all.filter(|(resource, data)| is_selected(resource, data)));
        Reply::json(&Vec::from_iter(selected.iter().map(|(resource, data)| data.summarize(resource))))
    };
    request.read(Query::resources::<T>(), render).await
}

/// Whether a home is in the partition and the namespace that a request names, as far as it does.
fn is_named(home: &Option<Tenancy>, named: &Option<Tenancy>) -> bool {
    let (home, named) = (home.clone().unwrap_or_default(), named.clone().unwrap_or_default());
    let fits = |named: &str, own| named.is_empty() || named == names::WILDCARD || names::same(named, own);
    fits(&named.partition, home.partition_name()) && fits(&named.namespace, home.namespace_name())
}

/// The body's id, and the rest of it, with as much of a home as the request names.
async fn body<T: Managed>(request: &mut Request) -> Result<(String, T)> {
    let read = |fields: &mut Fields| {
        fields.ignore(["hash", "create_index", "modify_index"]);
        (fields.or_default(T::ID), T::from_body(fields), written_tenancy(fields))
    };
    let (id, mut data, written) = request.body.decode_with(|input| input.fields(read)).await?;
    let named = Tenancy::inheriting(written, request.named_tenancy.as_ref());
    match data.home() {
        Some(home) => *home = named,
        None if Tenancy::canonical(named.as_ref()).is_none() => {}
        None => {
            return Err(Error::invalid(format!(
                "a {} is in no Namespace or Partition: put its rules in `namespace` and `partition` blocks",
                T::NOUN
            )));
        }
    }
    Ok((id, data))
}

async fn change_existing<T: Managed>(request: &Request, verb: Verb, data: &T) -> Result<Outcome> {
    let resource = Resource::new(&request.name, data);
    let change = Change::with_results([Op::resource(Verb::Get, resource.clone()), Op::resource(verb, resource)]);
    request.submit(change).await?.accepted().map_err(|refusal| match refusal.into() {
        Error::NotFound(_) => missing::<T>(),
        error => error,
    })
}

fn written<T: Managed>(outcome: Outcome) -> Result<Reply> {
    let stored = outcome.results.last().and_then(Resource::in_row);
    let (resource, data) = stored
        .and_then(|resource| Some((resource, resource.data_as::<T>()?)))
        .ok_or_else(|| Error::Internal(format!("the {} was written, but the server did not return it", T::NOUN)))?;
    Ok(Reply::json(&data.show(resource)).warnings(outcome.warnings))
}

/// A query finds a resource by either of its names, and a route by just one.
type Naming = fn(&Resource) -> Option<&str>;

fn by_id(resource: &Resource) -> Option<&str> {
    Some(&resource.name)
}

async fn read_one<T: Managed>(request: &Request, naming: Naming) -> Result<Reply> {
    let render = |answer: &Answer| match find::<T>(answer, naming, &request.name) {
        Ok((resource, data)) => Reply::json(&data.show(resource)),
        Err(missing) => missing.into(),
    };
    request.read(Query::resource::<T>(&request.name), render).await
}

fn find<'a, T: Managed>(answer: &'a Answer, naming: Naming, name: &str) -> Result<(&'a Resource, T)> {
    let found = answer.rows().find(|resource| naming(resource).is_some_and(|own| names::same(own, name)));
    found.and_then(|resource| Some((resource, resource.data_as()?))).ok_or_else(missing::<T>)
}

/// Clients match the end of this. It leaves out what was asked for, which may be a secret given by mistake.
fn missing<T: Managed>() -> Error {
    Error::NotFound(format!("the {} does not exist: ACL not found", T::NOUN))
}

/// The keys that end a policy, a role or a token.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Version {
    hash: String,
    #[serde(flatten)]
    indexes: Indexes,
}

impl Version {
    /// `content` must hold no secret.
    fn new(resource: &Resource, content: &[u8]) -> Self {
        let hash = BASE64_STANDARD.encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, content));
        // As in Consul, a link that follows its target does not modify what holds it.
        Self { hash, indexes: Indexes { create_index: resource.create_index, modify_index: resource.generation } }
    }
}

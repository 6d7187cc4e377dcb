//! `/api`: resources of every type, in protobuf's JSON form.

use bytes::Bytes;
use http::StatusCode;
use legation_proto::{Change, Refusal};
use legation_resource_api::{Decoder, DeleteRequest, Id, Listing, Lookup, Resource, Schema, Tenancy};
use legation_uplink::Answer;

use crate::{
    http::{
        error::{Error, Result},
        reply::Reply,
        request::Request,
    },
    json,
};

/// The key under which an answer keeps its list for a prefix. Other routes use its rows' own JSON for other shapes.
#[derive(PartialEq)]
struct Listed(String);

/// One resource, or all of a kind.
pub(in crate::http) async fn get(request: Request) -> Result<Reply> {
    let id = named(&request)?.1;
    if id.name.is_empty() {
        return list(&request, &id).await;
    }
    let lookup = Lookup::new(Some(&id))?;
    let render = |answer: &Answer| reply(lookup.find(answer.rows()).and_then(|found| shown(&found)));
    request.read(lookup.query(), render).await
}

async fn list(request: &Request, Id { r#type, tenancy, .. }: &Id) -> Result<Reply> {
    let prefix = request.params.get("name_prefix").unwrap_or_default();
    let listing = Listing::new(r#type.as_ref(), tenancy.as_ref(), prefix)?;
    let render_all = |answer: &Answer| {
        let resources: Vec<_> = listing.pick(answer.rows()).map(|found| shown(&found)).collect::<Shown<_>>()?;
        Ok(Bytes::from([&br#"{"resources":"#[..], &json::joined(&resources), b"}"].concat()))
    };
    let render = |answer: &Answer| match answer.memo(Listed(prefix.into()), || render_all(answer).ok()) {
        Some(kept) => Reply::rendered(Bytes::clone(&kept)),
        None => reply(render_all(answer)),
    };
    request.read(listing.query.clone(), render).await
}

pub(in crate::http) async fn put(mut request: Request) -> Result<Reply> {
    let ((schema, id), version) = (named(&request)?, version(&request)?);
    let mut resource = request.body.decode_with(|input| Decoder::Typed.body(input, schema)).await?;
    resource.id = Some(agreed(id, resource.id)?);
    resource.version = version.unwrap_or(resource.version);
    let outcome = request.submit(Change::with_results([resource.into_write()?])).await?.accepted()?;
    let written = Resource::written(&outcome).map(|written| shown(&written)).transpose()?;
    Ok(written.map_or_else(|| Reply::json(&json::Empty {}), Reply::rendered).warnings(outcome.warnings))
}

pub(in crate::http) async fn delete(request: Request) -> Result<Reply> {
    let delete = DeleteRequest { id: Some(named(&request)?.1), version: version(&request)?.unwrap_or_default() };
    let outcome = request.submit(Change::new([delete.into_op()?])).await?.accepted()?;
    Ok(Reply::empty().status(StatusCode::NO_CONTENT).warnings(outcome.warnings))
}

/// What the path and the parameters name. The name is empty if the path ends with the kind.
fn named(request: &Request) -> Result<(Schema, Id)> {
    let mut segments = request.name.splitn(4, '/');
    let schema: Schema = segments.by_ref().take(3).collect::<Vec<_>>().join(".").parse()?;
    let (name, param) = (segments.next().unwrap_or_default(), |name| request.params.text(name).map(str::to_owned));
    let asked = request.tenancy().unwrap_or_default();
    // Consul's clients have a longer word for the peer here than on other routes.
    let peer_name = param("peer_name").unwrap_or(asked.peer);
    let tenancy = Some(Tenancy { partition: asked.partition, namespace: asked.namespace, peer_name });
    Ok((schema, Id { r#type: Some(schema.into()), name: name.into(), uid: param("uid").unwrap_or_default(), tenancy }))
}

fn version(request: &Request) -> Result<Option<String>> {
    Ok(request.params.number("version")?.map(|version| version.to_string()))
}

/// The URL's id, with the body's uid. A body has an id when it is an answer that is sent back.
fn agreed(in_url: Id, in_body: Option<Id>) -> Result<Id> {
    let Some(mut in_body) = in_body else { return Ok(in_url) };
    in_body.tenancy = Tenancy::filled(in_body.tenancy.as_ref(), in_url.tenancy.as_ref());
    if !Lookup::new(Some(&in_url))?.has_the_name_of(&Lookup::new(Some(&in_body))?) {
        return Err(Error::invalid("id: the body names another resource than the URL does"));
    }
    Ok(if in_url.uid.is_empty() { Id { uid: in_body.uid, ..in_url } } else { in_url })
}

type Shown<T = Bytes> = std::result::Result<T, Refusal>;

fn shown(resource: &Resource) -> Shown {
    Ok(json::render(&resource.to_json()?))
}

fn reply(shown: Shown) -> Reply {
    shown.map_or_else(|refusal| Error::from(refusal).into(), Reply::rendered)
}

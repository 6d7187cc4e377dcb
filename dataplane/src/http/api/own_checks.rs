//! `/v1/agent`: this node's checks.

use legation_hcl::Input;
use legation_local::{CheckDefinition, key};
use legation_proto::Health;

use super::agent::removal;
use crate::{
    http::{error::Result, reply::Reply, request::Request},
    json::{self, specimen},
};

pub(in crate::http) async fn list(request: Request) -> Result<Reply> {
    let (filter, caller) = (request.filter(specimen::check)?, request.authorizer().await?);
    let (state, namespaces) = (request.context.local.state(), request.own_namespaces()?);
    let (shown, hidden): (Vec<_>, Vec<_>) = state
        .checks()
        .filter(|check| namespaces.include(&check.tenancy))
        .partition(|check| state.require_readable(&caller, &key(&check.tenancy, &check.service_id)).is_ok());
    let shown = shown.into_iter().map(|check| (namespaces.map_key(&check.tenancy, &check.id), json::Check::new(check)));
    let checks = filter.keep_values(shown);
    Ok(request.noting_filtered(Reply::json(&checks), !hidden.is_empty()))
}

pub(in crate::http) async fn register(mut request: Request) -> Result<Reply> {
    request.own_tenancy()?;
    let check = &request.body.decode::<CheckDefinition>().await?.within(&request.named_tenancy);
    request.change_local(|local| async move { local.register_check(check.clone()).await }).await?;
    Ok(request.published().await.warnings(request.body.warnings))
}

pub(in crate::http) async fn deregister(request: Request) -> Result<Reply> {
    let id = &named_check(&request)?;
    removal(&request, request.change_local(|local| async move { local.deregister_check(id).await }).await).await
}

pub(in crate::http) async fn pass(request: Request) -> Result<Reply> {
    report_with_note(&request, Health::Passing).await
}

pub(in crate::http) async fn warn(request: Request) -> Result<Reply> {
    report_with_note(&request, Health::Warning).await
}

pub(in crate::http) async fn fail(request: Request) -> Result<Reply> {
    report_with_note(&request, Health::Critical).await
}

pub(in crate::http) async fn update(mut request: Request) -> Result<Reply> {
    let result = |input: &Input| {
        input.fields(|fields| {
            (fields.required_with("status", Input::parse).unwrap_or_default(), fields.or_default("output"))
        })
    };
    let (status, output) = request.body.decode_with(result).await?;
    report(&request, status, output).await
}

async fn report_with_note(request: &Request, status: Health) -> Result<Reply> {
    report(request, status, request.params.get("note").unwrap_or_default().to_owned()).await
}

async fn report(request: &Request, status: Health, output: String) -> Result<Reply> {
    let (id, output) = (&named_check(request)?, &output);
    let is_heartbeat = request.context.local.state().check(id).is_some_and(|check| check.status() == status);
    request.change_local(|local| async move { local.update_ttl_check(id, status, output.clone()).await }).await?;
    Ok(if is_heartbeat { Reply::empty() } else { request.published().await })
}

/// The key of the check that the path names. A client in any namespace finds the node's own checks too.
fn named_check(request: &Request) -> Result<String> {
    let (state, in_namespace) = (request.context.local.state(), key(&request.own_tenancy()?, &request.name));
    let is_the_nodes = state.check(&request.name).is_some_and(|check| check.service_id.is_empty());
    Ok(if is_the_nodes && state.check(&in_namespace).is_none() { request.name.clone() } else { in_namespace.into() })
}

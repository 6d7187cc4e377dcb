//! `/v1/agent`: this node's checks.

use legation_hcl::Input;
use legation_proto::Health;

use super::agent::removal;
use crate::http::{
    error::Result,
    json::{self, specimen},
    reply::Reply,
    request::Request,
};

pub(in crate::http) async fn list(request: Request) -> Result<Reply> {
    let (filter, state) = (request.filter(specimen::check)?, request.context.local.state());
    Ok(Reply::json(&filter.keep_values(state.checks().map(|check| (&check.id, json::Check::new(check))))))
}

pub(in crate::http) async fn register(mut request: Request) -> Result<Reply> {
    request.context.local.register_check(request.body.decode().await?).await?;
    Ok(request.published().await.warnings(request.body.warnings))
}

pub(in crate::http) async fn deregister(request: Request) -> Result<Reply> {
    removal(&request, request.context.local.deregister_check(&request.name).await).await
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
    let local = &request.context.local;
    let is_heartbeat = local.state().check(&request.name).is_some_and(|check| check.status() == status);
    local.update_ttl_check(&request.name, status, output).await?;
    Ok(if is_heartbeat { Reply::empty() } else { request.published().await })
}

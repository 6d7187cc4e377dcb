//! `/v1/health`.

use legation_proto::{All, Check, Health, Instance, Query, query::Kind};
use legation_uplink::Answer;

use crate::http::{error::Result, json, reply::Reply, request::Request, selection::Selection};

pub(in crate::http) async fn node(request: Request) -> Result<Reply> {
    let selection = Selection::default();
    request
        .read(Query::new(Kind::NodeChecks(request.name.clone())), |answer| checks_in(answer, &selection, |_| true))
        .await
}

/// The checks of a service's instances, without those of their nodes.
pub(in crate::http) async fn checks(request: Request) -> Result<Reply> {
    let selection = Selection::by_node(&request);
    let query = match &request.name {
        service if selection.needs_nodes() => Query::health(service),
        service => Query::new(Kind::ServiceChecks(service.clone())),
    };
    request.read(query, |answer| checks_in(answer, &selection, |check| !check.service_id.is_empty())).await
}

/// The checks with a status, or with `any`. As in Consul, none has any other word for its status.
pub(in crate::http) async fn state(request: Request) -> Result<Reply> {
    let (selection, status) = (Selection::by_node(&request), request.name.parse::<Health>());
    let kind = match status {
        _ if selection.needs_nodes() => Kind::ChecksWithNodes(All {}),
        Ok(status) => Kind::ChecksWithStatus(status.into()),
        Err(_) => Kind::AllChecks(All {}),
    };
    let any = request.name.eq_ignore_ascii_case("any");
    let admits = |check: &Check| any || status == Ok(check.status());
    let reply = request.read(Query::new(kind), |answer| checks_in(answer, &selection, admits)).await?;
    Ok(reply.warnings(status.err().filter(|_| !any)))
}

pub(in crate::http) async fn service(request: Request) -> Result<Reply> {
    instances(&request, Query::health(&request.name)).await
}

pub(in crate::http) async fn connect(request: Request) -> Result<Reply> {
    instances(&request, Query::mesh_health(&request.name)).await
}

async fn instances(request: &Request, query: Query) -> Result<Reply> {
    let only_passing = request.params.boolean("passing")?.unwrap_or_default();
    let (datacenter, selection) = (request.datacenter().await?, Selection::of(request));
    let admits = |instance: &Instance| {
        selection.admits_instance(instance) && (!only_passing || instance.health() == Health::Passing)
    };
    let render = |answer: &Answer| {
        json::list(selection.pick(answer, admits), |instance| json::HealthInstance::new(instance, &datacenter))
    };
    request.read(query, render).await
}

/// Lists the checks of an answer whose rows are checks or, if the selection needs their nodes, instances.
fn checks_in(answer: &Answer, selection: &Selection, admits: impl Fn(&Check) -> bool) -> Reply {
    if !selection.needs_nodes() {
        return json::list(selection.pick(answer, admits), json::Check::new);
    }
    let instances = selection.pick(answer, |instance| selection.admits_instance(instance));
    let checks = instances.into_iter().flat_map(|(_, instance)| &instance.checks).filter(|check| admits(check));
    Reply::json(&checks.map(json::Check::new).collect::<Vec<_>>())
}

//! `/v1/health`.

use legation_proto::{All, Check, Health, Instance, Query, Resource, query::Kind};
use legation_resources::mesh::SamenessGroup;
use legation_uplink::Answer;

use crate::{
    http::{
        error::{Error, Result},
        filter::Filter,
        reply::Reply,
        request::Request,
        selection::Selection,
    },
    json::{self, specimen},
};

pub(in crate::http) async fn node(request: Request) -> Result<Reply> {
    let namespaces = request.namespaces();
    // The node's own checks bear on its services in every namespace.
    let belongs = |check: &Check| check.service_id.is_empty() || namespaces.include(&check.tenancy);
    read_checks(&request, Query::new(Kind::NodeChecks(request.name.clone())), &Selection::default(), belongs).await
}

/// The checks of a service's instances, without those of their nodes.
pub(in crate::http) async fn checks(request: Request) -> Result<Reply> {
    let selection = Selection::by_node(&request.params).ordered(&request).await;
    let query = match &request.name {
        service if selection.needs_nodes() => Query::health(service),
        service => Query::new(Kind::ServiceChecks(service.clone())),
    };
    read_checks(&request, query, &selection, |check| !check.service_id.is_empty()).await
}

/// The checks with a status, or with `any`. As in Consul, none has any other word for its status.
pub(in crate::http) async fn state(request: Request) -> Result<Reply> {
    let (selection, status) =
        (Selection::by_node(&request.params).ordered(&request).await, request.name.parse::<Health>());
    let kind = match status {
        _ if selection.needs_nodes() => Kind::ChecksWithNodes(All {}),
        Ok(status) => Kind::ChecksWithStatus(status.into()),
        Err(_) => Kind::AllChecks(All {}),
    };
    let (any, namespaces) = (request.name.eq_ignore_ascii_case("any"), request.namespaces());
    let belongs = |check: &Check| (any || status == Ok(check.status())) && namespaces.include(&check.tenancy);
    let reply = read_checks(&request, Query::new(kind), &selection, belongs).await?;
    Ok(reply.warnings(status.err().filter(|_| !any)))
}

pub(in crate::http) async fn service(request: Request) -> Result<Reply> {
    // Older Go clients ask for the gateways in this way.
    if request.params.boolean("ingress")? == Some(true) {
        return ingress(request).await;
    }
    read_instances(&request, Query::health(&request.name)).await
}

/// The ingress gateways that lead to a service.
pub(in crate::http) async fn ingress(request: Request) -> Result<Reply> {
    read_instances(&request, Query::new(Kind::IngressOf(request.name.clone()))).await
}

pub(in crate::http) async fn connect(request: Request) -> Result<Reply> {
    // Go's resolver for the mesh sends this here as it does to a prepared query.
    request.params.overlook("connect");
    read_instances(&request, Query::mesh_health(&request.name)).await
}

/// The instances that a request wants, and how they are shown.
pub(super) struct Instances {
    selection: Selection,
    only_passing: bool,
    filter: Filter,
    datacenter: String,
}

impl Instances {
    pub(super) async fn of(request: &Request) -> Result<Self> {
        Ok(Self {
            selection: Selection::of(&request.params),
            only_passing: request.params.boolean("passing")?.unwrap_or_default(),
            filter: request.filter(specimen::health_instance)?,
            datacenter: request.datacenter().await?,
        })
    }

    pub(super) fn admits(&self, instance: &Instance) -> bool {
        self.selection.admits_instance(instance)
            && (!self.only_passing || instance.health() == Health::Passing)
            && self.filter.admits(|| self.show(instance))
    }

    pub(super) fn show<'a>(&'a self, instance: &'a Instance) -> json::HealthInstance<'a> {
        json::HealthInstance::new(instance, &self.datacenter)
    }
}

async fn read_instances(request: &Request, query: Query) -> Result<Reply> {
    let mut wanted = Instances::of(request).await?;
    wanted.selection = wanted.selection.ordered(request).await;
    let render = |answer: &Answer| {
        Reply::list(wanted.selection.pick(answer, |instance| wanted.admits(instance)), |instance| wanted.show(instance))
    };
    let Some(name) = request.params.text("sameness-group") else { return request.read(query, render).await };
    if request.params.text("peer").is_some() {
        return Err(Error::invalid("?peer and ?sameness-group cannot be used together"));
    }
    let query = request.placed(query)?;
    let in_each_member = |found: &Answer| {
        let group = found.first().and_then(Resource::data_as::<SamenessGroup>);
        let group = group.ok_or_else(|| Error::NotFound(format!("there is no sameness-group {name:?}")))?;
        Ok(group.places(&query.tenancy).into_iter().map(|tenancy| Query { tenancy, ..query.clone() }).collect())
    };
    let serves =
        |answer: &Answer| answer.rows().any(|it: &Instance| it.health() != Health::Critical && wanted.admits(it));
    Box::pin(request.read_first(
        request.placed(Query::resource::<SamenessGroup>(name))?,
        in_each_member,
        serves,
        render,
    ))
    .await
}

/// The query's rows are checks or, if the selection needs their nodes, instances.
async fn read_checks(
    request: &Request,
    query: Query,
    selection: &Selection,
    belongs: impl Fn(&Check) -> bool,
) -> Result<Reply> {
    let filter = request.filter(specimen::check)?;
    let admits = |check: &Check| belongs(check) && filter.admits(|| json::Check::new(check));
    let render = |answer: &Answer| {
        if !selection.needs_nodes() {
            return Reply::list(selection.pick(answer, admits), json::Check::new);
        }
        let instances = selection.pick(answer, |instance| selection.admits_instance(instance));
        let checks = instances.into_iter().flat_map(|(_, instance)| &instance.checks).filter(|check| admits(check));
        Reply::json(&checks.map(json::Check::new).collect::<Vec<_>>())
    };
    request.read(query, render).await
}

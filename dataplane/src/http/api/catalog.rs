//! `/v1/catalog`.

pub(super) mod decode;

use std::collections::{BTreeMap, BTreeSet};

use legation_proto::{All, Instance, InstancesQuery, Node, Query, Service, ServiceSummary, names, query::Kind};
use legation_uplink::Answer;
use serde::Serialize;

use self::decode::{Deregistration, Registration};
use crate::{
    http::{error::Result, read::Mode, reply::Reply, request::Request, selection::Selection, tenancy::Namespaces},
    json::{self, specimen},
};

pub(in crate::http) async fn register(mut request: Request) -> Result<Reply> {
    let registration: Registration = request.body.decode().await?;
    request.aim_at(&registration.datacenter)?;
    request.confirm(registration.into_ops()).await
}

pub(in crate::http) async fn deregister(mut request: Request) -> Result<Reply> {
    let Deregistration { datacenter, op } = request.body.decode().await?;
    request.aim_at(&datacenter)?;
    request.confirm([op]).await
}

pub(in crate::http) async fn datacenters(request: Request) -> Result<Reply> {
    Ok(Reply::json(&request.datacenters().await?))
}

pub(in crate::http) async fn nodes(request: Request) -> Result<Reply> {
    let filter = request.filter(specimen::node)?;
    let (datacenter, selection) =
        (request.datacenter().await?, Selection::by_node(&request.params).ordered(&request).await);
    let render = |answer: &Answer| {
        let admits = |node: &Node| selection.admits_node(node) && filter.admits(|| json::Node::new(node, &datacenter));
        Reply::list(selection.pick(answer, admits), |node| json::Node::new(node, &datacenter))
    };
    request.read(Query::new(Kind::Nodes(All {})), render).await
}

/// A node with its services by id, or null.
pub(in crate::http) async fn node(request: Request) -> Result<Reply> {
    let filter = request.filter(specimen::stored_service)?;
    let (datacenter, query) = (request.datacenter().await?, services_on_node(&request).await?);
    let namespaces = request.namespaces();
    let render = |answer: &Answer| {
        let services = services_in(answer, &namespaces)
            .map(|service| (namespaces.map_key(&service.tenancy, &service.id), json::Service::stored(service)));
        Reply::json(&NodeWith::new(answer, &datacenter, filter.keep_values(services)))
    };
    request.read(query, render).await
}

/// A node with a list of its services. Go's callers count on an object even for a node that is unknown.
pub(in crate::http) async fn node_services(request: Request) -> Result<Reply> {
    let filter = request.filter(specimen::stored_service)?;
    let (datacenter, query) = (request.datacenter().await?, services_on_node(&request).await?);
    let namespaces = request.namespaces();
    let render = |answer: &Answer| {
        let services: Vec<_> = filter.keep(services_in(answer, &namespaces).map(json::Service::stored)).collect();
        Reply::json(&NodeWith::new(answer, &datacenter, services).unwrap_or_default())
    };
    request.read(query, render).await
}

/// Each service's name, with all the tags of its instances.
pub(in crate::http) async fn services(request: Request) -> Result<Reply> {
    // consul-templaterb sends this, and then picks by tag itself.
    request.params.overlook("tag");
    let (selection, filter) = (Selection::by_node(&request.params), request.filter(specimen::catalog_instance)?);
    let namespaces = request.namespaces();
    if selection.needs_nodes() || filter.is_given() || namespaces.are_all() {
        let datacenter = request.datacenter().await?;
        let admits = |instance: &&Instance| {
            instance.service.as_ref().is_some_and(|service| namespaces.include(&service.tenancy))
                && selection.admits_instance(instance)
                && filter.admits(|| json::CatalogInstance::new(instance, &datacenter))
        };
        let render = |answer: &Answer| Reply::json(&summarise(answer.rows().filter(admits)));
        return request.read(Query::new(Kind::AllInstances(All {})), render).await;
    }
    let render = |answer: &Answer| {
        let summaries = answer.rows().map(|ServiceSummary { name, tags, .. }| (name, tags));
        Reply::json(&summaries.collect::<BTreeMap<_, _>>())
    };
    request.read(Query::new(Kind::ServiceNames(All {})), render).await
}

pub(in crate::http) async fn service(request: Request) -> Result<Reply> {
    instances(&request, false).await
}

pub(in crate::http) async fn connect(request: Request) -> Result<Reply> {
    instances(&request, true).await
}

async fn instances(request: &Request, mesh: bool) -> Result<Reply> {
    let filter = request.filter(specimen::catalog_instance)?;
    let (datacenter, selection) = (request.datacenter().await?, Selection::of(&request.params).ordered(request).await);
    let admits = |instance: &Instance| {
        selection.admits_instance(instance) && filter.admits(|| json::CatalogInstance::new(instance, &datacenter))
    };
    let render = |answer: &Answer| {
        Reply::list(selection.pick(answer, admits), |instance| json::CatalogInstance::new(instance, &datacenter))
    };
    let query = InstancesQuery { service: request.name.clone(), mesh, with_checks: false };
    request.read(Query::new(Kind::Instances(query)), render).await
}

/// The query for the node that the path names, by its name or its id.
async fn services_on_node(request: &Request) -> Result<Query> {
    let mut name = request.name.clone();
    if name.parse::<uuid::fmt::Hyphenated>().is_ok() {
        let with_id = request.placed(Query::new(Kind::NodeWithId(name.clone())))?;
        let reading = request.uplink().await?.read(with_id, Mode::of(request)?.consistency()).await?;
        name = reading.answer.first::<Node>().map_or(name, |node| node.name.clone());
    }
    Ok(Query::new(Kind::NodeServices(name)))
}

fn services_in<'a>(answer: &'a Answer, namespaces: &Namespaces) -> impl Iterator<Item = &'a Service> {
    answer.rows().filter(|service: &&Service| namespaces.include(&service.tenancy))
}

fn summarise<'a>(instances: impl Iterator<Item = &'a Instance>) -> BTreeMap<&'a str, BTreeSet<&'a String>> {
    let mut by_name = BTreeMap::<String, (&str, BTreeSet<&String>)>::new();
    for service in instances.filter_map(|instance| instance.service.as_ref()) {
        by_name.entry(names::fold(&service.name)).or_insert((&service.name, BTreeSet::new())).1.extend(&service.tags);
    }
    by_name.into_values().collect()
}

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct NodeWith<'a, S> {
    node: Option<json::Node<'a>>,
    services: Option<S>,
}

impl<'a, S> NodeWith<'a, S> {
    fn new(answer: &'a Answer, datacenter: &'a str, services: S) -> Option<Self> {
        Some(Self { node: Some(json::Node::new(answer.first()?, datacenter)), services: Some(services) })
    }
}

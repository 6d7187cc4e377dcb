//! `/v1/operator/usage`: how much the catalog holds.

use std::collections::{BTreeMap, BTreeSet};

use legation_proto::{All, Instance, Query, ServiceKind, Subject, names, query::Kind};
use legation_uplink::Answer;
use serde::Serialize;

use crate::http::{
    error::Result,
    read::{Mode, consult},
    reply::Reply,
    request::Request,
};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Report {
    usage: BTreeMap<String, Usage>,
    known_leader: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Usage {
    nodes: usize,
    services: usize,
    service_instances: usize,
    connect_service_instances: BTreeMap<&'static str, usize>,
    /// Those that are not proxies.
    billable_service_instances: usize,
}

/// With `?global`, every datacenter is counted.
pub(in crate::http) async fn usage(request: Request) -> Result<Reply> {
    request.require(Subject::Operator.read()).await?;
    let (datacenter, mode) = (request.datacenter().await?, Mode::of(&request)?);
    let [nodes, instances] = [Kind::Nodes(All {}), Kind::AllInstances(All {})].map(|it| request.placed(Query::new(it)));
    let (nodes, instances, mut usage) = (nodes?, instances?, BTreeMap::new());
    let all = if request.params.boolean("global")? == Some(true) { request.datacenters().await? } else { Vec::new() };
    for other in all.into_iter().filter(|other| *other != datacenter) {
        let there = request.uplink_to(&other).await?;
        usage.insert(
            other,
            Usage::new(&consult(&there, mode, nodes.clone()).await?, &consult(&there, mode, instances.clone()).await?),
        );
    }
    let nodes = request.consult_in(mode, nodes).await?;
    let render = |instances: &Answer| {
        usage.insert(datacenter, Usage::new(&nodes, instances));
        Reply::json(&Report { usage, known_leader: request.context.uplink.status().known_leader() })
    };
    request.read_at_once(instances, render).await
}

impl Usage {
    fn new(nodes: &Answer, instances: &Answer) -> Self {
        let services = Vec::from_iter(instances.rows::<Instance>().filter_map(|instance| instance.service.as_ref()));
        let of_kind = |kind| services.iter().filter(|service| service.kind() == kind).count();
        let native = services.iter().filter(|service| service.connect_native).count();
        let proxies = ServiceKind::ALL.into_iter().skip(1).map(|kind| (kind.as_str(), of_kind(kind)));
        Self {
            nodes: nodes.entries().count(),
            services: BTreeSet::from_iter(services.iter().map(|it| (&it.tenancy, names::fold(&it.name)))).len(),
            service_instances: services.len(),
            connect_service_instances: proxies.chain([("connect-native", native)]).collect(),
            billable_service_instances: of_kind(ServiceKind::Typical),
        }
    }
}

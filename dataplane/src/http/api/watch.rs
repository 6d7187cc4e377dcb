//! `/v1/watch`: streams of deltas, which Consul lacks.

use legation_proto::{All, Check, Health, Instance, InstancesQuery, KvEntry, Node, Query, Tenancy, query::Kind};
use serde::Serialize;
use serde_json::{Value, json};

use super::{health::Instances, kv::Pair};
use crate::http::{
    error::{Error, Result},
    filter::Filter,
    read::Streamed,
    reply::Reply,
    request::Request,
    tenancy::Namespaces,
};
use crate::json::{self as shapes, specimen};
use crate::near::OnNode;

pub(in crate::http) async fn kv(request: Request) -> Result<Reply> {
    let pairs = Pairs(request.filter(|| Pair::new(&specimen::KV_ENTRY))?);
    request.stream(Query::new(Kind::KvTree(request.name.clone())), pairs).await
}

pub(in crate::http) async fn health(request: Request) -> Result<Reply> {
    request.stream(Query::health(&request.name), Instances::of(&request).await?).await
}

pub(in crate::http) async fn checks(request: Request) -> Result<Reply> {
    let kind = match request.name.as_str() {
        any if any.eq_ignore_ascii_case("any") => Kind::AllChecks(All {}),
        status => Kind::ChecksWithStatus(status.parse::<Health>().map_err(Error::invalid)?.into()),
    };
    let checks = Checks { filter: request.filter(specimen::check)?, namespaces: request.namespaces() };
    request.stream(Query::new(kind), checks).await
}

pub(in crate::http) async fn nodes(request: Request) -> Result<Reply> {
    let nodes = Nodes { filter: request.filter(specimen::node)?, datacenter: request.datacenter().await? };
    request.stream(Query::new(Kind::Nodes(All {})), nodes).await
}

/// One service's instances, or with no name every service's.
pub(in crate::http) async fn instances(request: Request) -> Result<Reply> {
    let kind = match request.name.as_str() {
        "" => Kind::AllInstances(All {}),
        name => Kind::Instances(InstancesQuery { service: name.into(), mesh: false, with_checks: false }),
    };
    let (filter, datacenter) = (request.filter(specimen::catalog_instance)?, request.datacenter().await?);
    request.stream(Query::new(kind), Registrations { filter, datacenter, namespaces: request.namespaces() }).await
}

struct Pairs(Filter);

impl Streamed for Pairs {
    type Row = KvEntry;

    fn admits(&self, entry: &KvEntry) -> bool {
        self.0.admits(|| Pair::new(entry))
    }

    fn show<'a>(&'a self, entry: &'a KvEntry) -> impl Serialize {
        Pair::new(entry)
    }

    fn identify(entry: &KvEntry) -> impl Serialize {
        json!({"Key": entry.key})
    }
}

impl Streamed for Instances {
    type Row = Instance;

    fn admits(&self, instance: &Instance) -> bool {
        self.admits(instance)
    }

    fn show<'a>(&'a self, instance: &'a Instance) -> impl Serialize {
        self.show(instance)
    }

    fn identify(instance: &Instance) -> impl Serialize {
        json!({"Node": instance.node_name(), "ServiceID": instance.service.as_ref().map(|service| &service.id)})
    }
}

struct Checks {
    filter: Filter,
    namespaces: Namespaces,
}

impl Streamed for Checks {
    type Row = Check;

    /// A node's own checks bear on its services in every namespace.
    fn admits(&self, check: &Check) -> bool {
        (check.service_id.is_empty() || self.namespaces.include(&check.tenancy))
            && self.filter.admits(|| self.show(check))
    }

    fn show<'a>(&'a self, check: &'a Check) -> impl Serialize {
        shapes::Check::new(check)
    }

    fn identify(check: &Check) -> impl Serialize {
        placed(json!({"Node": check.node, "CheckID": check.id}), &check.tenancy)
    }
}

struct Nodes {
    filter: Filter,
    datacenter: String,
}

impl Streamed for Nodes {
    type Row = Node;

    fn admits(&self, node: &Node) -> bool {
        self.filter.admits(|| self.show(node))
    }

    fn show<'a>(&'a self, node: &'a Node) -> impl Serialize {
        shapes::Node::new(node, &self.datacenter)
    }

    fn identify(node: &Node) -> impl Serialize {
        json!({"Node": node.name})
    }
}

/// Instances without their checks.
struct Registrations {
    filter: Filter,
    datacenter: String,
    namespaces: Namespaces,
}

impl Streamed for Registrations {
    type Row = Instance;

    fn admits(&self, instance: &Instance) -> bool {
        instance.service.as_ref().is_some_and(|service| self.namespaces.include(&service.tenancy))
            && self.filter.admits(|| self.show(instance))
    }

    fn show<'a>(&'a self, instance: &'a Instance) -> impl Serialize {
        shapes::CatalogInstance::new(instance, &self.datacenter)
    }

    fn identify(instance: &Instance) -> impl Serialize {
        let service = instance.service.as_ref();
        service.map(|service| placed(json!({"Node": instance.node_name(), "ServiceID": service.id}), &service.tenancy))
    }
}

/// An id with its namespace, since `?ns=*` can select the same id from several.
fn placed(id: Value, tenancy: &Option<Tenancy>) -> impl Serialize {
    #[derive(Serialize)]
    struct Placed<'a> {
        #[serde(flatten)]
        id: Value,
        #[serde(flatten)]
        place: shapes::Place<'a>,
    }
    Placed { id, place: shapes::Place::of(tenancy) }
}

//! `/v1/watch`: streams of deltas, which Consul lacks.

use legation_proto::{Instance, KvEntry, Query, query::Kind};
use serde::Serialize;
use serde_json::json;

use super::{health::Instances, kv::Pair};
use crate::http::{error::Result, filter::Filter, json::specimen, read::Streamed, reply::Reply, request::Request};
use crate::near::OnNode;

pub(in crate::http) async fn kv(request: Request) -> Result<Reply> {
    let pairs = Pairs(request.filter(|| Pair::new(&specimen::KV_ENTRY))?);
    request.stream(Query::new(Kind::KvTree(request.name.clone())), pairs).await
}

pub(in crate::http) async fn health(request: Request) -> Result<Reply> {
    request.stream(Query::health(&request.name), Instances::of(&request).await?).await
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

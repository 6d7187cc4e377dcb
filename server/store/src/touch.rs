//! What commands changed, for those who keep answers up to date.

use std::collections::BTreeMap;

use bytes::Bytes;
use legation_proto::{Query, query::Kind};

use crate::{
    key::shared_len,
    tables::{chains, grants::Regrant, upstreams},
};

/// The rows that changed, over any number of commands.
#[derive(Clone, Debug, Default)]
pub struct Touched {
    /// In the order of their indexes.
    pub rows: Vec<Touch>,
    /// Any answer or index may have changed, whatever `rows` says.
    pub everything: bool,
    /// Whose grants may have changed. With `everything`, anyone's may have.
    pub regrants: Vec<Regrant>,
}

/// A row that was added, changed or removed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Touch {
    /// The query whose answer it is in. That of a KV key stands for every tree above the key too. The chain of the
    /// service with no name, and the upstreams of `*`, stand for those of every service in the partition.
    pub query: Query,
    /// The row's key, which is the same in every answer that the touch reaches.
    pub key: Bytes,
    /// The store's index at the change.
    pub index: u64,
}

impl Touch {
    /// The queries among `live` whose row changed.
    pub fn reaches<'a, T>(&self, live: &'a BTreeMap<Query, T>) -> Vec<&'a Query> {
        let mut reached = Vec::from_iter(live.get_key_value(&self.query).map(|(query, _)| query));
        if let Some(Kind::KvKey(key)) = &self.query.kind {
            for kind in [Kind::KvTree, Kind::KvKeys] {
                self.find_trees(key, kind, live, &mut reached);
            }
        }
        if matches!(&self.query.kind, Some(Kind::ChainEntries(service)) if service.is_empty()) {
            reached.extend(live.keys().filter(|query| chains::is_shared_by(&self.query, query)));
        }
        if upstreams::is_of_anyone(&self.query) {
            return upstreams::in_partition(&self.query.tenancy, live);
        }
        reached
    }

    /// Walks back from the key. Each step finds a prefix of it, or else skips all that lies between two prefixes.
    fn find_trees<'a, T>(
        &self,
        key: &str,
        kind: fn(String) -> Kind,
        live: &'a BTreeMap<Query, T>,
        reached: &mut Vec<&'a Query>,
    ) {
        let tree = |prefix: &str| Query { tenancy: self.query.tenancy.clone(), kind: Some(kind(prefix.into())) };
        let mut rest = Some(key.len());
        while let Some(end) = rest
            && let Some((query, _)) = live.range(tree("")..=tree(&key[..key.floor_char_boundary(end)])).next_back()
            && let Some(Kind::KvTree(prefix) | Kind::KvKeys(prefix)) = &query.kind
        {
            let shared = shared_len(key.as_bytes(), prefix.as_bytes());
            rest = if shared == prefix.len() {
                reached.push(query);
                shared.checked_sub(1)
            } else {
                Some(shared)
            };
        }
    }
}

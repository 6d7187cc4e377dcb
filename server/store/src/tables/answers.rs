//! The rows of an answer. A row's key is the key of the record that it shows.

use std::{
    collections::BTreeSet,
    ops::Bound::{Excluded, Included, Unbounded},
};

use bytes::Bytes;
use legation_proto::{Check, Instance, KvEntry, Membership, Node, Query, Row, Service, Tenancy, query::Kind};

use super::{Tables, lists};
use crate::{
    Member,
    key::{Key, Space},
};

impl Tables {
    pub(crate) fn rows<'a>(&'a self, query: &Query) -> impl Iterator<Item = (Bytes, Row)> + Send + use<'a> {
        self.rows_after(query, Key::default())
    }

    pub(crate) fn rows_after<'a>(
        &'a self,
        query: &Query,
        after: Key,
    ) -> impl Iterator<Item = (Bytes, Row)> + Send + use<'a> {
        let only = |key: Option<&'a Key>| Box::new(key.filter(|&key| *key > after).into_iter());
        let keys: Box<dyn Iterator<Item = &Key> + Send> = match &query.kind {
            Some(Kind::KvKey(key)) => {
                only(self.records.get_key_value(&Key::kv(&query.tenancy, key)).map(|(key, _)| key))
            }
            Some(Kind::KvTree(prefix) | Kind::KvKeys(prefix)) => {
                let prefix = Key::kv(&query.tenancy, prefix);
                let start = if after < prefix { Included(prefix.clone()) } else { Excluded(after) };
                let keys = self.records.range((start, Unbounded)).map(|(key, _)| key);
                Box::new(keys.take_while(move |key| key.starts_with(&prefix)))
            }
            Some(Kind::NodeSuffix(_)) => only(self.key_if_inhabited(Key::query(query))),
            Some(Kind::ChainEntries(_)) => Box::new(self.keys_after(self.list_of_chain(query), after)),
            Some(Kind::UpstreamsOf(caller)) => Box::new(self.upstreams_after(&query.tenancy, caller, after)),
            _ if self.gateways_in(query).next().is_some() => {
                let gateways = self.gateways_in(query).filter(|&key| *key > after);
                Box::new(
                    BTreeSet::from_iter(gateways.chain(self.keys_after(Key::query(query), after.clone()))).into_iter(),
                )
            }
            _ => Box::new(self.keys_after(Key::query(query), after)),
        };
        let query = query.clone();
        keys.filter_map(move |key| Some((key.to_bytes(), self.render(&query, key)?)))
    }

    pub(crate) fn row(&self, query: &Query, key: Key) -> Option<Row> {
        let belongs = match &query.kind {
            Some(Kind::KvKey(only)) => key == Key::kv(&query.tenancy, only),
            Some(Kind::KvTree(prefix) | Kind::KvKeys(prefix)) => key.starts_with(&Key::kv(&query.tenancy, prefix)),
            Some(Kind::NodeSuffix(_)) => self.key_if_inhabited(Key::query(query)) == Some(&key),
            Some(Kind::ChainEntries(_)) => self.lists.contains(&(self.list_of_chain(query), key.clone())),
            Some(Kind::UpstreamsOf(caller)) => self.is_upstream(&query.tenancy, caller, &key),
            _ => self.lists.contains(&(Key::query(query), key.clone())) || self.gateways_in(query).any(|it| *it == key),
        };
        belongs.then(|| self.render(query, &key)).flatten()
    }

    fn render(&self, query: &Query, key: &Key) -> Option<Row> {
        match query.kind.as_ref()? {
            Kind::ServiceNames(_) => self.summaries.get(key)?.summary(query.tenancy.clone()).map(Row::from),
            Kind::Instances(instances) => Some(self.instance(self.get::<Service>(key)?, instances.with_checks).into()),
            Kind::IngressOf(_) | Kind::MeshGateways(_) => Some(self.instance(self.get::<Service>(key)?, true).into()),
            Kind::AllInstances(_) => Some(self.instance(self.get::<Service>(key)?, false).into()),
            Kind::ChecksWithNodes(_) => {
                let check = self.get::<Check>(key)?;
                let node = self.node_named(&check.tenancy, &check.node);
                Some(Instance { node, service: None, checks: vec![Check::clone(check)] }.into())
            }
            Kind::NodeSuffix(suffix) => {
                Some(Node { tenancy: query.tenancy.clone(), name: suffix.clone(), ..Node::default() }.into())
            }
            Kind::Members(_) => {
                let Member { tenancy, node, alive, .. } = &**self.get::<Member>(key)?;
                Some(Membership { node: self.node_named(tenancy, node), alive: *alive }.into())
            }
            Kind::KvKeys(_) => {
                Some(KvEntry { value: Bytes::new(), ..KvEntry::clone(self.get::<KvEntry>(key)?) }.into())
            }
            Kind::NodeServices(_) if key.is_in(Space::Service) => {
                Some(self.with_virtual_ip(self.get::<Service>(key)?).into())
            }
            _ => self.records.get(key)?.to_row(),
        }
    }

    fn node_named(&self, tenancy: &Option<Tenancy>, name: &str) -> Option<Node> {
        self.get::<Node>(&Key::of_node(Space::Node, tenancy, name)).map(|node| Node::clone(node))
    }

    fn instance(&self, service: &Service, with_checks: bool) -> Instance {
        let Service { tenancy, node, id, .. } = service;
        let checks_of = |id| self.listed::<Check>(lists::checks_of(tenancy, node, id)).map(|check| Check::clone(check));
        Instance {
            node: self.node_named(tenancy, node),
            service: Some(self.with_virtual_ip(service)),
            checks: if with_checks { checks_of("").chain(checks_of(id)).collect() } else { Vec::new() },
        }
    }
}

//! The parameters that pick and order the rows of a list: `?tag`, `?node-meta` and `?near`.

use legation_proto::{Instance, Node, RowType, names};
use legation_uplink::{Answer, Entry};

use super::{params::Params, request::Request};
use crate::near::{Near, OnNode};

/// Which nodes and instances a client wants, and in what order.
#[derive(Default)]
pub(super) struct Selection {
    tags: Vec<String>,
    node_meta: Vec<(String, String)>,
    near: Option<Near>,
}

impl Selection {
    /// By `?tag` and `?node-meta`.
    pub(super) fn of(params: &Params) -> Self {
        let tags = params.all("tag").filter(|tag| !tag.is_empty()).map(str::to_owned).collect();
        Self { tags, ..Self::by_node(params) }
    }

    /// For the routes that take no `?tag`.
    pub(super) fn by_node(params: &Params) -> Self {
        let pairs = params.all("node-meta").filter(|pair| !pair.is_empty());
        let pairs = pairs.map(|pair| pair.split_once(':').unwrap_or((pair, "")));
        Self { node_meta: pairs.map(|(key, value)| (key.into(), value.into())).collect(), ..Self::default() }
    }

    /// Adds the order that `?near` asks for.
    pub(super) async fn ordered(mut self, request: &Request) -> Self {
        if let Some(node) = request.params.text("near") {
            self.near = Some(request.near(node).await);
        }
        self
    }

    /// Whether rows must be told apart by more than their node's name.
    pub(super) fn needs_nodes(&self) -> bool {
        !self.node_meta.is_empty() || self.near.as_ref().is_some_and(Near::has_locality)
    }

    pub(super) fn admits_node(&self, node: &Node) -> bool {
        self.node_meta.iter().all(|(key, value)| node.meta.get(key).is_some_and(|found| found == value))
    }

    pub(super) fn admits_instance(&self, instance: &Instance) -> bool {
        let has_tag = |wanted: &String| {
            instance.service.iter().flat_map(|service| &service.tags).any(|tag| names::same(tag, wanted))
        };
        instance.node.as_ref().is_some_and(|node| self.admits_node(node)) && self.tags.iter().all(has_tag)
    }

    /// The rows that `admits` lets through, nearest first.
    pub(super) fn pick<'r, T: OnNode + 'r>(
        &self,
        answer: &'r Answer,
        admits: impl Fn(&T) -> bool,
    ) -> Vec<(&'r Entry, &'r T)> {
        let mut rows: Vec<_> = typed(answer).filter(|(_, row)| admits(row)).collect();
        if let Some(near) = &self.near {
            rows.sort_by_cached_key(|(_, row)| near.distance_to(*row));
        }
        rows
    }
}

/// The rows of one type, each with the entry that keeps its JSON.
pub(super) fn typed<'r, T: RowType + 'r>(answer: &'r Answer) -> impl Iterator<Item = (&'r Entry, &'r T)> {
    answer.entries().filter_map(|entry| Some((entry.as_ref(), entry.get()?)))
}

#[cfg(test)]
mod tests {
    use legation_proto::Service;

    use super::*;

    fn admits(query: &str) -> bool {
        let meta = [("rack", "a:1"), ("spare", "")].map(|(key, value)| (key.into(), value.into())).into();
        let instance = Instance {
            node: Some(Node { meta, ..Node::default() }),
            service: Some(Service { tags: vec!["Primary".into(), "v1".into()], ..Service::default() }),
            checks: Vec::new(),
        };
        Selection::of(&Params::parse(query)).admits_instance(&instance)
    }

    #[test]
    fn an_instance_needs_every_tag_in_any_case() {
        assert_eq!(["", "tag=", "tag=primary&tag=V1", "tag=v1&tag=v2"].map(admits), [true, true, true, false]);
    }

    #[test]
    fn a_node_needs_every_pair_exactly() {
        let queries = ["node-meta=rack:a:1&node-meta=spare", "node-meta=rack:A:1", "node-meta=rack", "node-meta=other"];
        assert_eq!(queries.map(admits), [true, false, false, false]);
    }
}

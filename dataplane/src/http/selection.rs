//! The parameters that pick and order the rows of a list: `?tag`, `?node-meta` and `?near`.

use legation_proto::{Check, Instance, Node, RowType, names};
use legation_uplink::{Answer, Entry};

use super::{params::Params, request::Request};

/// Stands for this dataplane's node in `?near`.
const NEAR_AGENT: &str = "_agent";

/// Which nodes and instances a client wants.
#[derive(Default)]
pub(super) struct Selection<'a> {
    tags: Vec<&'a str>,
    node_meta: Vec<(&'a str, &'a str)>,
    near: Option<&'a str>,
}

impl<'a> Selection<'a> {
    pub(super) fn of(request: &'a Request) -> Self {
        Self::new(&request.params, &request.context.local.node().name)
    }

    /// For the routes that take no `?tag`.
    pub(super) fn by_node(request: &'a Request) -> Self {
        Self { tags: Vec::new(), ..Self::of(request) }
    }

    fn new(params: &'a Params, own_node: &'a str) -> Self {
        let given = |name| params.all(name).filter(|value| !value.is_empty());
        Self {
            tags: given("tag").collect(),
            node_meta: given("node-meta").map(|pair| pair.split_once(':').unwrap_or((pair, ""))).collect(),
            near: params.text("near").map(|node| if node == NEAR_AGENT { own_node } else { node }),
        }
    }

    /// Whether rows must be told apart by more than their node's name.
    pub(super) fn needs_nodes(&self) -> bool {
        !self.node_meta.is_empty()
    }

    pub(super) fn admits_node(&self, node: &Node) -> bool {
        self.node_meta.iter().all(|&(key, value)| node.meta.get(key).is_some_and(|found| found == value))
    }

    pub(super) fn admits_instance(&self, instance: &Instance) -> bool {
        let has_tag =
            |wanted| instance.service.iter().flat_map(|service| &service.tags).any(|tag| names::same(tag, wanted));
        instance.node.as_ref().is_some_and(|node| self.admits_node(node)) && self.tags.iter().copied().all(has_tag)
    }

    /// The rows that `admits` lets through, with those on the node of `?near` first.
    pub(super) fn pick<'r, T: OnNode + 'r>(
        &self,
        answer: &'r Answer,
        admits: impl Fn(&T) -> bool,
    ) -> Vec<(&'r Entry, &'r T)> {
        let mut rows: Vec<_> = typed(answer).filter(|(_, row)| admits(row)).collect();
        if let Some(near) = self.near {
            rows.sort_by_key(|(_, row)| !names::same(row.node_name(), near));
        }
        rows
    }
}

/// The rows of one type, each with the entry that keeps its JSON.
pub(super) fn typed<'r, T: RowType + 'r>(answer: &'r Answer) -> impl Iterator<Item = (&'r Entry, &'r T)> {
    answer.entries().filter_map(|entry| Some((entry.as_ref(), entry.get()?)))
}

/// A row that belongs to one node.
pub(super) trait OnNode: RowType {
    fn node_name(&self) -> &str;
}

impl OnNode for Node {
    fn node_name(&self) -> &str {
        &self.name
    }
}

impl OnNode for Instance {
    fn node_name(&self) -> &str {
        self.node.as_ref().map_or("", |node| &node.name)
    }
}

impl OnNode for Check {
    fn node_name(&self) -> &str {
        &self.node
    }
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
        Selection::new(&Params::parse(query).unwrap(), "own").admits_instance(&instance)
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

    #[test]
    fn near_the_agent_is_near_its_node() {
        assert_eq!(Selection::new(&Params::parse("near=_agent").unwrap(), "own").near, Some("own"));
    }
}

//! `?near`. There are no network coordinates, so distance is by node, then zone, then region.

use std::time::Duration;

use legation_proto::{Check, Instance, Locality, Node, Query, RowType, names, query::Kind};
use tokio::time::timeout;

use super::request::Request;

/// Stands for this dataplane's node.
const AGENT: &str = "_agent";
/// The order is only a preference, so it does not hold up an answer for long.
const LOOKUP_TIME: Duration = Duration::from_secs(1);

/// The node that a client wants to be near.
pub(super) struct Near {
    node: String,
    locality: Option<Locality>,
}

/// From nearest to farthest.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Distance {
    SameNode,
    SameZone,
    SameRegion,
    Unknown,
}

impl Near {
    /// Looks up where a node is.
    pub(super) async fn node(name: &str, request: &Request) -> Self {
        let (own, uplink) = (request.context.local.node(), &request.context.uplink);
        if name == AGENT || names::same(name, &own.name) {
            return Self { node: own.name.clone(), locality: own.locality.clone() };
        }
        let view = uplink.tentative_view(Query::new(Kind::NodeServices(name.into())));
        let answer = timeout(LOOKUP_TIME, view.loaded()).await.ok().and_then(Result::ok);
        Self { node: name.into(), locality: answer.and_then(|answer| answer.first::<Node>()?.locality.clone()) }
    }

    pub(super) fn has_locality(&self) -> bool {
        self.locality.is_some()
    }

    pub(super) fn distance_to(&self, row: &impl OnNode) -> Distance {
        let same = |here: &str, there: &str| !here.is_empty() && names::same(here, there);
        match (&self.locality, row.locality()) {
            _ if same(&self.node, row.node_name()) => Distance::SameNode,
            (Some(here), Some(there)) if names::same(&here.region, &there.region) && same(&here.zone, &there.zone) => {
                Distance::SameZone
            }
            (Some(here), Some(there)) if same(&here.region, &there.region) => Distance::SameRegion,
            _ => Distance::Unknown,
        }
    }
}

/// A row that belongs to one node.
pub(super) trait OnNode: RowType {
    fn node_name(&self) -> &str;

    fn locality(&self) -> Option<&Locality>;
}

impl OnNode for Node {
    fn node_name(&self) -> &str {
        &self.name
    }

    fn locality(&self) -> Option<&Locality> {
        self.locality.as_ref()
    }
}

impl OnNode for Instance {
    fn node_name(&self) -> &str {
        self.node.as_ref().map_or("", |node| &node.name)
    }

    fn locality(&self) -> Option<&Locality> {
        let own = self.service.as_ref().and_then(|service| service.locality.as_ref());
        own.or_else(|| self.node.as_ref()?.locality.as_ref())
    }
}

impl OnNode for Check {
    fn node_name(&self) -> &str {
        &self.node
    }

    fn locality(&self) -> Option<&Locality> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::{Distance::*, *};

    #[test]
    fn a_zone_is_near_only_within_its_region() {
        let place = |region: &str, zone: &str| Some(Locality { region: region.into(), zone: zone.into() });
        let near = Near { node: "here".into(), locality: place("west", "a") };
        let distance =
            |(name, locality): (&str, _)| near.distance_to(&Node { name: name.into(), locality, ..Node::default() });
        assert_eq!(
            [
                ("HERE", None),
                ("x", place("West", "A")),
                ("x", place("west", "")),
                ("x", place("east", "a")),
                ("x", None)
            ]
            .map(distance),
            [SameNode, SameZone, SameRegion, Unknown, Unknown]
        );
    }
}

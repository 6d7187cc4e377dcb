//! Which of a service's instances a resolver's subset has.

use std::sync::Arc;

use legation_proto::{Health, Instance, Locality, ServiceKind};
use legation_resources::mesh::{self, ServiceResolver};
use legation_uplink::Answer;
use legation_xds::Endpoint;

use super::way::Side;
use super::{Endpoints, nearness};
use crate::json::InstanceFilter;
use crate::near::Near;

/// A subset's members among some instances of a datacenter, as a caller in `locality` sees them.
pub(super) fn of(
    instances: &Answer,
    subset: &mesh::Subset,
    datacenter: &str,
    side: Side,
    locality: Option<Locality>,
) -> Endpoints {
    let select = || Some(select(instances.rows(), subset, datacenter, side, &Near::to_locality(locality.clone())));
    instances.memo((subset.clone(), side, locality.clone()), select).as_deref().cloned().unwrap_or(Ok(Arc::default()))
}

/// The instances that count, under the empty name and then under that of each subset whose filter can be read.
pub(in crate::mesh::proxycfg) fn by_subset(
    instances: &Answer,
    resolver: &ServiceResolver,
    datacenter: &str,
    counts: fn(&Instance) -> bool,
) -> impl Iterator<Item = (String, Arc<Vec<Endpoint>>)> + use<> {
    let select = || {
        let (whole, anywhere) = ((String::new(), mesh::Subset::default()), Near::to_locality(None));
        let found = [(&whole.0, &whole.1)].into_iter().chain(&resolver.subsets).filter_map(|(name, subset)| {
            let counted = instances.rows().filter(|instance| counts(instance));
            Some((name.clone(), select(counted, subset, datacenter, Side::Lan, &anywhere).ok()?))
        });
        Some(Vec::from_iter(found))
    };
    instances.memo(resolver.subsets.clone(), select).as_deref().cloned().into_iter().flatten()
}

fn select<'a>(
    instances: impl Iterator<Item = &'a Instance>,
    subset: &mesh::Subset,
    datacenter: &str,
    side: Side,
    near: &Near,
) -> Endpoints {
    let subset = Subset::new(subset, datacenter)?;
    let endpoint = |instance: &Instance| Endpoint {
        weight: subset.weight_of(instance),
        nearness: nearness(near.distance_to(instance)),
        ..side.address_of(instance).into()
    };
    Ok(Arc::new(instances.filter(|instance| subset.has(instance)).map(endpoint).collect()))
}

/// A subset, with its filter read.
pub(crate) struct Subset<'a> {
    filter: Option<InstanceFilter<'a>>,
    only_passing: bool,
}

impl<'a> Subset<'a> {
    /// Fails for a filter that selects what no instance has.
    pub(crate) fn new(subset: &mesh::Subset, datacenter: &'a str) -> Result<Self, String> {
        let filter = (!subset.filter.trim().is_empty()).then(|| InstanceFilter::parse(&subset.filter, datacenter));
        let filter = filter.transpose().map_err(|error| format!("its filter is not valid {error}"))?;
        Ok(Self { filter, only_passing: subset.only_passing })
    }

    /// A terminating gateway is in every subset, since it applies the filter to the instances behind it.
    pub(crate) fn has(&self, instance: &Instance) -> bool {
        instance.service.as_ref().is_some_and(|service| service.kind() == ServiceKind::TerminatingGateway)
            || self.filter.as_ref().is_none_or(|filter| filter.admits(instance))
    }

    /// A member's share of the traffic, which is 0 if it is not healthy enough.
    pub(crate) fn weight_of(&self, instance: &Instance) -> u32 {
        if self.only_passing && instance.health() != Health::Passing { 0 } else { instance.weight() }
    }
}

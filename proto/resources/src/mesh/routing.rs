//! Routers, splitters and resolvers: what each must meet by itself. How they fit together is the chain's concern.

mod fields;
mod pattern;
mod resolver;
mod router;
mod splitter;

use std::collections::BTreeSet;

use legation_proto::{Access, Refusal, Resource, ResourceType, Subject, acl::Authorizer};

pub use self::pattern::check_pattern;
pub(super) use self::{
    fields::{at_most, duration, header_changes, is_hostname, label, port, service_name},
    router::{validate_destination, validate_match},
    splitter::{WHOLE, hundredths},
};
use super::service_id::ServiceId;

/// An entry that sends calls on to services.
pub(super) trait Steering: ResourceType {
    fn links(&self) -> Vec<Link<'_>>;
}

/// A service as an entry names it.
pub(super) struct Link<'a> {
    pub(super) service: &'a str,
    pub(super) namespace: &'a str,
    pub(super) partition: &'a str,
    pub(super) stage: Stage,
}

/// The first of a service's entries that a call meets.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Router,
    Splitter,
    Resolver,
    /// The resolver, by way of another's failover.
    Fallback,
}

impl Stage {
    fn of_call_to(subset: &str) -> Self {
        if subset.is_empty() { Self::Splitter } else { Self::Resolver }
    }
}

/// A chain shows its reader the services that it leads to, so whoever steers it there must be able to read them.
fn authorize<T: Steering>(
    resource: &Resource,
    data: Option<&T>,
    access: Access,
    caller: &Authorizer,
) -> Result<(), Refusal> {
    caller.require(Subject::Service.at(access).within(&resource.tenancy).of(&resource.name))?;
    let (Some(data), Access::Write) = (data, access) else { return Ok(()) };
    let own = ServiceId::of(resource);
    let links = data.links().into_iter().filter(|link| own.is_in_partition(link.partition));
    let named = BTreeSet::from_iter(links.map(|link| own.naming(link.service, link.namespace)));
    named.iter().try_for_each(|other| caller.require(Subject::Service.read().within(&other.tenancy).of(&other.name)))
}

fn prepare(data: &impl Steering, resource: &mut Resource) -> Result<(), Refusal> {
    let home = ServiceId::of(resource);
    match data.links().into_iter().find(|link| !home.is_in_partition(link.partition)) {
        Some(Link { partition, .. }) => Err(Refusal::invalid(format!(
            "Partition {partition:?}: only a service-resolver can send calls to another partition"
        ))),
        None => stand_alone(resource),
    }
}

/// An entry that went with a session or an owner could break a chain with no one there to refuse it.
pub(crate) fn stand_alone(resource: &mut Resource) -> Result<(), Refusal> {
    resource.alias.take_if(|alias| alias.is_empty());
    if resource.alias.is_some() || resource.owner.is_some() || !resource.session.is_empty() {
        return Err(Refusal::invalid(format!("a {} can have no alias, owner or session", resource.type_name)));
    }
    Ok(())
}

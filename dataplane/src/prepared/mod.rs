//! Prepared queries, as HTTP, DNS and the mesh all run them: whose permissions one runs with, and which instances it picks.
//!
//! Anyone may run a query, even if they may not list it. They then ask as the query itself, which shows them that one.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use legation_proto::{Credential, Health, Instance, Query, Resource, Service, Tenancy, names};
use legation_resources::discovery::PreparedQuery;
use rand::{Rng, seq::SliceRandom};

use crate::near::Near;

/// The read that gives every stored query that its caller may see.
pub(crate) fn stored() -> Query {
    Query::resources::<PreparedQuery>()
}

/// The credential that a query's candidates are read with, unless that is the caller's own.
pub(crate) fn lent_by(query: &PreparedQuery, tenancy: &Option<Tenancy>, name: &str) -> Option<Credential> {
    (!query.token.is_empty()).then(|| Credential::prepared_query(name).within(tenancy))
}

/// The datacenters that a query which is kept in `home` can fail over to, given the `others` that are known `here`.
pub(crate) fn others(home: &str, here: &str, others: Vec<String>) -> Vec<String> {
    [here.to_owned()].into_iter().chain(others).filter(|datacenter| datacenter != home).collect()
}

/// Whether a query may answer some `LABEL.name`, where `name` is folded.
///
/// What a template answers cannot be listed. It is taken to answer dotted names if its name or its regexp has a dot.
pub(crate) fn has_names_under<'a>(mut stored: impl Iterator<Item = &'a Resource>, name: &str) -> bool {
    stored.any(|resource| {
        let alias = resource.alias.as_deref().unwrap_or_default();
        let template = || resource.data_as::<PreparedQuery>()?.template;
        is_under(alias, name) || template().is_some_and(|it| alias.contains('.') || it.regexp.contains(r"\."))
    })
}

/// Whether a dotted name lies under a folded one, as `a.b` does under `b`.
pub(crate) fn is_under(name: &str, parent: &str) -> bool {
    name.contains('.') && names::fold(name).strip_suffix(parent).is_some_and(|start| start.ends_with('.'))
}

/// The candidates that a query picks: nearest first, and otherwise in random order.
pub(crate) fn pick<'a>(
    query: &PreparedQuery,
    candidates: impl Iterator<Item = &'a Instance>,
    near: Option<&Near>,
    random: &mut impl Rng,
) -> Vec<&'a Instance> {
    let mut picked: Vec<_> = candidates.filter(|instance| admits(query, instance)).collect();
    picked.shuffle(random);
    picked.sort_by_cached_key(|instance| near.map(|near| near.distance_to(*instance)));
    picked
}

/// An instance's share of the calls to a query, which is 0 if the query does not pick it.
pub(crate) fn weight(query: &PreparedQuery, instance: &Instance) -> u32 {
    let picked = instance.service.as_ref().filter(|_| admits(query, instance));
    let weights = picked.map(Service::effective_weights).unwrap_or_default();
    if health(query, instance) == Health::Passing { weights.passing } else { weights.warning }
}

fn health(query: &PreparedQuery, instance: &Instance) -> Health {
    Health::of(instance.checks.iter().filter(|check| !query.ignored_checks.contains(&check.id)))
}

pub(crate) fn admits(query: &PreparedQuery, instance: &Instance) -> bool {
    let (Some(node), Some(service)) = (&instance.node, &instance.service) else { return false };
    let has_tag = |wanted: &str| service.tags.iter().any(|tag| names::same(tag, wanted));
    health(query, instance) >= if query.only_passing { Health::Passing } else { Health::Warning }
        && query.tags.iter().all(|tag| tag.strip_prefix('!').map_or_else(|| has_tag(tag), |barred| !has_tag(barred)))
        && holds(&node.meta, &query.node_meta)
        && holds(&service.meta, &query.service_meta)
}

fn holds(meta: &BTreeMap<String, String>, wanted: &BTreeMap<String, String>) -> bool {
    wanted.iter().all(|(key, value)| meta.get(key) == Some(value))
}

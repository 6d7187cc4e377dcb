//! The filters that extensions add to a proxy's chains.

mod authz;
mod wasm;

use std::collections::BTreeSet;

use envoy_types::pb::envoy::config::core::v3::TrafficDirection;
use envoy_types::pb::envoy::config::listener::v3::Filter;
use envoy_types::pb::envoy::extensions::filters::http::lua::v3::Lua;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use envoy_types::pb::envoy::extensions::filters::network::rbac::v3::Rbac;
use envoy_types::pb::google::protobuf::Any;
use envoy_types::util::pack_any;
use legation_proto::{Protocol, Tenancy};
use legation_resources::mesh::extensions::{AuthzApi, Extension, ExtensionFilter, Place, UpstreamName};

use super::pool::cluster_of;
use super::{filter_parts, parts};
use crate::Base;
use crate::resources::Resources;

/// How the names of the filters that enforce intentions begin. Users know them as Envoy's `rbac`.
const INTENTIONS: &str = "intentions";

/// Adds the clusters of the servers that extensions call outside the mesh.
pub(super) fn add_clusters(proxy: &Base, resources: &mut Resources) {
    for extension in &proxy.settings().extensions {
        if let ExtensionFilter::Authz(authz) = &extension.filter {
            authz::add_cluster(authz, resources);
        }
    }
}

pub(super) fn insert_http(proxy: &Base, direction: TrafficDirection, filters: &mut Vec<HttpFilter>) {
    for extension in facing(proxy, direction) {
        if let Ok(Some((name, config))) = filter(proxy, extension, true) {
            let names = Vec::from_iter(filters.iter().map(|filter| filter.name.as_str()));
            filters.insert(position(extension.place, &names, "http"), filter_parts::http(name, config));
        }
    }
}

/// Every chain passes through here, so this also deals with the extensions that [`insert_http`] could not apply.
pub(super) fn insert_network(
    proxy: &Base,
    direction: TrafficDirection,
    filters: &mut Vec<Filter>,
    warnings: &mut BTreeSet<String>,
) {
    let (is_http, mut is_closed) = (filter_parts::carry_http(filters), proxy.settings().lacks_an_extension);
    for extension in facing(proxy, direction) {
        let name = extension.name();
        match filter(proxy, extension, is_http) {
            Ok(Some((name, config))) if !is_http => {
                let names = Vec::from_iter(filters.iter().map(|filter| filter.name.as_str()));
                filters.insert(position(extension.place, &names, "network"), filter_parts::network(name, config));
            }
            Ok(None) if extension.inbound && is_http == proxy.protocol().is_http() => {
                warnings.insert(format!("{name} has no effect, since the service's protocol is {}", proxy.protocol()));
            }
            Ok(_) => {}
            Err(reason) if extension.required => {
                is_closed = true;
                warnings.insert(format!("refusing connections, since {name} is required and {reason}"));
            }
            Err(reason) => drop(warnings.insert(format!("leaving out {name}, since {reason}"))),
        }
    }
    if is_closed {
        let nobody = Rbac { rules: Some(Default::default()), stat_prefix: "extension".into(), ..Default::default() };
        filters.insert(0, filter_parts::network("rbac", pack_any(nobody)));
    }
}

fn facing(proxy: &Base, direction: TrafficDirection) -> impl Iterator<Item = &Extension> {
    let inbound = direction == TrafficDirection::Inbound;
    proxy.settings().extensions.iter().filter(move |extension| extension.inbound == inbound)
}

/// An extension's filter for a chain that does or does not see requests, if it is meant for such a chain, or why it
/// cannot work.
fn filter(proxy: &Base, extension: &Extension, is_http: bool) -> Result<Option<(&'static str, Any)>, String> {
    Ok(match &extension.filter {
        ExtensionFilter::Lua(script) if is_http => {
            let lua = Lua { default_source_code: Some(parts::inline(script.clone())), ..Default::default() };
            Some(("lua", pack_any(lua)))
        }
        ExtensionFilter::Wasm(plugin) if plugin.is_http == is_http => {
            Some(("wasm", wasm::filter(proxy, plugin, extension.required)?))
        }
        // Of the upstreams, only those that speak HTTP are meant. A way in has no such excuse.
        ExtensionFilter::Authz(authz) if is_http || extension.inbound || !matches!(authz.api, AuthzApi::Http(_)) => {
            Some(("ext_authz", authz::filter(proxy, authz, is_http)?))
        }
        _ => None,
    })
}

/// Where a filter goes among those of these `names`, of which the last stays last.
fn position(place: Place, names: &[&str], layer: &str) -> usize {
    let last = names.len().saturating_sub(1);
    let Place::Beside { filter, after, last_match } = place else {
        return if place == Place::First { 0 } else { last };
    };
    let means_intentions = filter == format!("envoy.filters.{layer}.rbac");
    let is_meant = |name: &&str| *name == filter || means_intentions && name.starts_with(INTENTIONS);
    let found = if last_match { names.iter().rposition(is_meant) } else { names.iter().position(is_meant) };
    found.map_or(last, |found| last.min(found + usize::from(after)))
}

/// The cluster of an upstream, and what it speaks.
fn upstream(proxy: &Base, upstream: &UpstreamName) -> Result<(String, Protocol), String> {
    let UpstreamName { tenancy: named, name } = upstream;
    let own = proxy.sidecar.tenancy.clone().unwrap_or_default();
    let or_own = |named: &String, own| if named.is_empty() { own } else { named.clone() };
    let (partition, namespace) = (or_own(&named.partition, own.partition), or_own(&named.namespace, own.namespace));
    let tenancy = Tenancy::canonical(Some(&Tenancy { partition, namespace, ..Tenancy::default() }));
    cluster_of(proxy, &tenancy, name).ok_or_else(|| format!("{name:?} is not an upstream of this proxy"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_goes_where_it_is_asked_to_and_never_after_the_last() {
        const LUA: &str = "envoy.filters.http.lua";
        let names = [LUA, "intentions.http", LUA, "envoy.filters.http.router"];
        let beside = |filter, after, last_match| Place::Beside { filter, after, last_match };
        let places = [
            Place::First,
            Place::Last,
            beside(LUA, true, false),
            beside(LUA, false, true),
            beside("envoy.filters.http.rbac", false, false),
            beside("envoy.filters.network.rbac", false, false),
            beside("envoy.filters.http.router", true, false),
        ];
        assert_eq!(places.map(|place| position(place, &names, "http")), [0, 3, 1, 2, 1, 3, 3]);
    }
}

//! Intentions, as RBAC filters. Listeners only name them, so no change of intentions drains one.

pub(super) mod connections;
mod logic;
pub(super) mod requests;
#[cfg(test)]
mod tests;

use envoy_types::pb::envoy::config::core::v3::ExtensionConfigSource;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{HttpFilter, http_filter};
use prost::Name;

use super::parts;

/// The place in a listener of an HTTP filter that is sent by itself.
pub(super) fn http_filter_reference<T: Name>(name: String) -> HttpFilter {
    let config_type = Some(http_filter::ConfigType::ConfigDiscovery(discovered::<T>()));
    HttpFilter { name, config_type, ..Default::default() }
}

/// Until the filter arrives, Envoy lets nothing through.
fn discovered<T: Name>() -> ExtensionConfigSource {
    let config_source = Some(parts::ads_without_timeout());
    ExtensionConfigSource { config_source, type_urls: vec![T::type_url()], ..Default::default() }
}

//! Filters as a chain lists them: with their configuration, or by a name that Envoy asks for.

use envoy_types::pb::{
    envoy::{
        config::{
            core::v3::ExtensionConfigSource,
            listener::v3::{Filter, filter::ConfigType},
        },
        extensions::filters::network::http_connection_manager::v3::{HttpFilter, http_filter},
    },
    google::protobuf::Any,
};
use prost::Name;

use super::parts;

pub(super) const HTTP_MANAGER: &str = "http_connection_manager";

pub(super) fn http(name: &str, config: Any) -> HttpFilter {
    let config_type = Some(http_filter::ConfigType::TypedConfig(config));
    HttpFilter { name: format!("envoy.filters.http.{name}"), config_type, ..Default::default() }
}

pub(super) fn network(name: &str, config: Any) -> Filter {
    Filter { name: format!("envoy.filters.network.{name}"), config_type: Some(ConfigType::TypedConfig(config)) }
}

/// Whether a chain of these filters sees requests, and not only bytes.
pub(super) fn carry_http(filters: &[Filter]) -> bool {
    filters.last().is_some_and(|last| last.name.ends_with(HTTP_MANAGER))
}

/// The place in a listener of an HTTP filter that is sent by itself.
pub(super) fn http_filter_reference<T: Name>(name: String) -> HttpFilter {
    let config_type = Some(http_filter::ConfigType::ConfigDiscovery(discovered::<T>()));
    HttpFilter { name, config_type, ..Default::default() }
}

/// Until the filter arrives, Envoy lets nothing through.
pub(super) fn discovered<T: Name>() -> ExtensionConfigSource {
    let config_source = Some(parts::ads_without_timeout());
    ExtensionConfigSource { config_source, type_urls: vec![T::type_url()], ..Default::default() }
}

//! A proxy's own settings, which its registration, its service's defaults and the proxy defaults can each give.

mod access_logs;
mod rate_limits;
#[cfg(test)]
mod tests;
mod tls;

use std::collections::BTreeSet;

use legation_proto::{
    AccessLogSink, Expose, ExposePath, FreeValue, Problems, Protocol, Proxy, TransparentProxy, Validate,
    free_value::Kind,
};

pub use self::tls::{TlsPolicy, TlsVersion};
use super::extensions::{self, Extension};
use super::{ConnectionBalance, ProxyDefaults, ServiceDefaults};

const MAX_PORT: u32 = u16::MAX as u32;
const MAX_EXPOSED_PATHS: usize = 64;

impl ProxyDefaults {
    /// What it says of each proxy, as a registration would say it.
    pub fn as_proxy(&self) -> Proxy {
        Proxy {
            config: self.config.clone(),
            mode: self.mode,
            mesh_gateway: self.mesh_gateway,
            transparent_proxy: self.transparent_proxy,
            mutual_tls_mode: self.mutual_tls_mode,
            expose: self.expose.clone(),
            access_logs: self.access_logs.clone(),
            envoy_extensions: self.envoy_extensions.clone(),
            ..Proxy::default()
        }
    }
}

impl ServiceDefaults {
    /// Lists what is wrong with its settings for the service's own proxies.
    pub(super) fn find_proxy_problems(&self, problems: &mut Problems) {
        find_problems(&self.as_proxy(), problems);
        if let Some(limits) = self.rate_limits.as_ref().and_then(|limits| limits.instance_level.as_ref()) {
            limits.find_problems(problems);
        }
    }

    /// What it says of the service's proxies, as a registration would say it.
    pub fn as_proxy(&self) -> Proxy {
        let number = |number: u32| (number != 0).then_some(Kind::Integer(number.into()));
        let text = |text: &str| (!text.is_empty()).then(|| Kind::Text(text.into()));
        let balance = match self.balance_inbound_connections() {
            ConnectionBalance::Unspecified => "",
            ConnectionBalance::ExactBalance => "exact_balance",
        };
        let config = [
            ("protocol", text(self.protocol().as_str())),
            ("max_inbound_connections", number(self.max_inbound_connections)),
            ("local_connect_timeout_ms", number(self.local_connect_timeout_ms)),
            ("local_request_timeout_ms", number(self.local_request_timeout_ms)),
            ("balance_inbound_connections", text(balance)),
        ];
        let given = config.into_iter().filter(|(_, kind)| kind.is_some());
        Proxy {
            config: given.map(|(key, kind)| (key.to_owned(), FreeValue { kind })).collect(),
            mode: self.mode,
            mesh_gateway: self.mesh_gateway,
            transparent_proxy: self.transparent_proxy,
            mutual_tls_mode: self.mutual_tls_mode,
            expose: self.expose.clone(),
            envoy_extensions: self.envoy_extensions.clone(),
            ..Proxy::default()
        }
    }
}

/// Takes each setting from `over` if it is given there. Extensions add up.
pub(super) fn overlay(under: Proxy, over: Proxy) -> Proxy {
    let [tunnel, base_tunnel] = [over.transparent_proxy, under.transparent_proxy].map(Option::unwrap_or_default);
    let [expose, base_expose] = [over.expose, under.expose].map(Option::unwrap_or_default);
    let config = under.config.into_iter().chain(over.config);
    Proxy {
        config: config.map(|(key, value)| (key.to_ascii_lowercase(), value)).collect(),
        mode: given_or(over.mode, under.mode),
        transparent_proxy: Some(TransparentProxy {
            outbound_listener_port: given_or(tunnel.outbound_listener_port, base_tunnel.outbound_listener_port),
            dialed_directly: tunnel.dialed_directly || base_tunnel.dialed_directly,
        }),
        mutual_tls_mode: given_or(over.mutual_tls_mode, under.mutual_tls_mode),
        expose: Some(Expose {
            checks: expose.checks || base_expose.checks,
            paths: given_or(expose.paths, base_expose.paths),
        }),
        access_logs: over.access_logs.or(under.access_logs),
        mesh_gateway: over.mesh_gateway.filter(|gateway| gateway.mode != 0).or(under.mesh_gateway),
        envoy_extensions: [under.envoy_extensions, over.envoy_extensions].concat(),
        ..over
    }
}

fn given_or<T: Default + PartialEq>(given: T, fallback: T) -> T {
    if given == T::default() { fallback } else { given }
}

/// Lists what is wrong with the settings that a registration shares with the defaults.
pub fn find_problems(proxy: &Proxy, problems: &mut Problems) {
    let port = proxy.transparent_proxy.unwrap_or_default().outbound_listener_port;
    problems.require(port <= MAX_PORT, || format!("the outbound listener's port is over {MAX_PORT}"));
    exposed_paths(proxy.expose.as_ref().map_or(&[], |expose| &expose.paths), problems);
    if let Some(logs) = &proxy.access_logs {
        access_logs::find_problems(logs, problems);
    }
    problems.require(proxy.envoy_extensions.len() <= extensions::MAX_EXTENSIONS, || {
        format!("there are more than {} Envoy extensions", extensions::MAX_EXTENSIONS)
    });
    for fault in proxy.envoy_extensions.iter().filter_map(|extension| Extension::read(extension).err()) {
        problems.require(false, || fault);
    }
}

/// Whether it has Envoy run code or write a file, which reaches beyond one service's traffic to its machine.
pub fn reaches_the_host(proxy: &Proxy) -> bool {
    let is_code = |name: &str| [extensions::LUA, extensions::WASM].contains(&name);
    proxy.envoy_extensions.iter().any(|extension| is_code(&extension.name))
        || proxy.access_logs.as_ref().is_some_and(|logs| logs.r#type() == AccessLogSink::File)
}

fn exposed_paths(paths: &[ExposePath], problems: &mut Problems) {
    problems.require(paths.len() <= MAX_EXPOSED_PATHS, || format!("more than {MAX_EXPOSED_PATHS} paths are exposed"));
    let mut taken = BTreeSet::new();
    for exposed @ ExposePath { path, listener_port, local_path_port, .. } in paths.iter().take(MAX_EXPOSED_PATHS) {
        problems.require(is_path(path), || format!("the exposed path {path:?} {PATH_RULE}"));
        for (what, port) in [("listener port", listener_port), ("local path port", local_path_port)] {
            problems.require((1..=MAX_PORT).contains(port), || {
                format!("the exposed path {path:?} needs a {what} from 1 to {MAX_PORT}")
            });
        }
        problems.require(*listener_port == 0 || taken.insert(listener_port), || {
            format!("two exposed paths have the listener port {listener_port}")
        });
        problems
            .require(matches!(exposed.protocol(), Protocol::Unspecified | Protocol::Http | Protocol::Http2), || {
                format!("the protocol of the exposed path {path:?} must be http or http2")
            });
    }
}

const PATH_RULE: &str = "must start with /, and have no space, ? or #";

/// Whether a request could have it as its path.
fn is_path(path: &str) -> bool {
    path.starts_with('/') && !path.contains(|c: char| c.is_control() || " ?#".contains(c))
}

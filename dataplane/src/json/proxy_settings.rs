//! The keys of a service's proxy that the mesh's defaults have too.

use legation_proto::{self as proto, AccessLogSink, MutualTlsMode, ProxyMode};
use serde::Serialize;

use super::{free::FreeMap, is_zero, unless_empty};

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Settings<'a> {
    #[serde(skip_serializing_if = "is_zero")]
    mode: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    transparent_proxy: Option<TransparentProxy>,
    #[serde(rename = "MutualTLSMode", skip_serializing_if = "is_zero")]
    mutual_tls_mode: &'static str,
    expose: Expose<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    access_logs: Option<AccessLogs<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    envoy_extensions: Vec<Extension<'a>>,
}

impl<'a> Settings<'a> {
    pub(super) fn new(proxy: &'a proto::Proxy) -> Self {
        Self {
            mode: match proxy.mode() {
                ProxyMode::Unspecified => "",
                ProxyMode::Direct => "direct",
                ProxyMode::Transparent => "transparent",
            },
            transparent_proxy: proxy.transparent_proxy.map(|given| TransparentProxy {
                outbound_listener_port: given.outbound_listener_port,
                dialed_directly: given.dialed_directly,
            }),
            mutual_tls_mode: match proxy.mutual_tls_mode() {
                MutualTlsMode::Unspecified => "",
                MutualTlsMode::Strict => "strict",
                MutualTlsMode::Permissive => "permissive",
            },
            expose: proxy.expose.as_ref().map(Expose::new).unwrap_or_default(),
            access_logs: proxy.access_logs.as_ref().map(AccessLogs::new),
            envoy_extensions: proxy.envoy_extensions.iter().map(Extension::new).collect(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct TransparentProxy {
    #[serde(skip_serializing_if = "is_zero")]
    outbound_listener_port: u32,
    #[serde(skip_serializing_if = "is_zero")]
    dialed_directly: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Expose<'a> {
    #[serde(skip_serializing_if = "is_zero")]
    checks: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    paths: Vec<ExposePath<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct ExposePath<'a> {
    listener_port: u32,
    path: &'a str,
    local_path_port: u32,
    protocol: &'static str,
}

impl<'a> Expose<'a> {
    fn new(expose: &'a proto::Expose) -> Self {
        let paths = expose.paths.iter().map(|exposed| ExposePath {
            listener_port: exposed.listener_port,
            path: &exposed.path,
            local_path_port: exposed.local_path_port,
            protocol: exposed.protocol().as_str(),
        });
        Self { checks: expose.checks, paths: paths.collect() }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct AccessLogs<'a> {
    #[serde(skip_serializing_if = "is_zero")]
    enabled: bool,
    #[serde(skip_serializing_if = "is_zero")]
    disable_listener_logs: bool,
    #[serde(skip_serializing_if = "is_zero")]
    r#type: &'static str,
    #[serde(skip_serializing_if = "is_zero")]
    path: &'a str,
    #[serde(rename = "JSONFormat", skip_serializing_if = "is_zero")]
    json_format: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    text_format: &'a str,
}

impl<'a> AccessLogs<'a> {
    fn new(logs: &'a proto::AccessLogs) -> Self {
        Self {
            enabled: logs.enabled,
            disable_listener_logs: logs.disable_listener_logs,
            r#type: match logs.r#type() {
                AccessLogSink::Unspecified => "",
                AccessLogSink::Stdout => "stdout",
                AccessLogSink::Stderr => "stderr",
                AccessLogSink::File => "file",
            },
            path: &logs.path,
            json_format: &logs.json_format,
            text_format: &logs.text_format,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Extension<'a> {
    name: &'a str,
    required: bool,
    arguments: Option<FreeMap<'a>>,
}

impl<'a> Extension<'a> {
    fn new(extension: &'a proto::EnvoyExtension) -> Self {
        let arguments = unless_empty(&extension.arguments).map(FreeMap);
        Self { name: &extension.name, required: extension.required, arguments }
    }
}

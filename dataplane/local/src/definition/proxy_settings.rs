//! The keys of a `proxy` block that the mesh's defaults have too.

use legation_hcl::{Fields, Input};
use legation_proto::{
    AccessLogSink, AccessLogs, EnvoyExtension, Expose, ExposePath, MutualTlsMode, Problems, Protocol, Proxy, ProxyMode,
    TransparentProxy,
};

use super::fields::{free_map, port};

/// A proxy with those keys alone.
pub(super) fn read(fields: &mut Fields) -> Proxy {
    let modes = [("", ProxyMode::Unspecified), ("direct", ProxyMode::Direct), ("transparent", ProxyMode::Transparent)];
    let tls_modes = [
        ("", MutualTlsMode::Unspecified),
        ("strict", MutualTlsMode::Strict),
        ("permissive", MutualTlsMode::Permissive),
    ];
    let proxy = Proxy {
        mode: fields.with("mode", |input| input.word(&modes)).unwrap_or_default().into(),
        transparent_proxy: fields.nonzero("transparent_proxy").and_then(|input| transparent_proxy(&input)),
        mutual_tls_mode: fields.with("mutual_tls_mode", |input| input.word(&tls_modes)).unwrap_or_default().into(),
        expose: fields.nonzero("expose").and_then(|input| expose(&input)),
        access_logs: fields.nonzero("access_logs").and_then(|input| access_logs(&input)),
        envoy_extensions: fields.list_with("envoy_extensions", extension),
        ..Proxy::default()
    };
    let mut problems = Problems::default();
    legation_resources::mesh::proxy::find_problems(&proxy, &mut problems);
    problems.into_messages().iter().for_each(|problem| fields.object().fault(problem));
    proxy
}

fn transparent_proxy(input: &Input) -> Option<TransparentProxy> {
    input.fields(|fields| TransparentProxy {
        outbound_listener_port: port(fields, "outbound_listener_port"),
        dialed_directly: fields.or_default("dialed_directly"),
    })
}

fn expose(input: &Input) -> Option<Expose> {
    input.fields(|fields| Expose { checks: fields.or_default("checks"), paths: fields.list_with("paths", path) })
}

fn path(input: &Input) -> Option<ExposePath> {
    let protocols = [("", Protocol::Http), ("http", Protocol::Http), ("http2", Protocol::Http2)];
    input.fields(|fields| {
        fields.ignore("parsed_from_check");
        ExposePath {
            path: fields.or_default("path"),
            local_path_port: port(fields, "local_path_port"),
            listener_port: port(fields, "listener_port"),
            protocol: fields.with("protocol", |input| input.word(&protocols)).unwrap_or(Protocol::Http).into(),
        }
    })
}

fn access_logs(input: &Input) -> Option<AccessLogs> {
    use AccessLogSink::{File, Stderr, Stdout, Unspecified};
    let sinks = [("", Unspecified), ("stdout", Stdout), ("stderr", Stderr), ("file", File)];
    input.fields(|fields| AccessLogs {
        enabled: fields.or_default("enabled"),
        disable_listener_logs: fields.or_default("disable_listener_logs"),
        r#type: fields.with("type", |input| input.word(&sinks)).unwrap_or_default().into(),
        path: fields.or_default("path"),
        json_format: fields.or_default("json_format"),
        text_format: fields.or_default("text_format"),
    })
}

fn extension(input: &Input) -> Option<EnvoyExtension> {
    input.fields(|fields| {
        fields.refuse(["consul_version", "envoy_version"], "an extension cannot be limited to some versions");
        EnvoyExtension {
            name: fields.required("name"),
            required: fields.or_default("required"),
            arguments: fields.with("arguments", free_map).unwrap_or_default(),
        }
    })
}

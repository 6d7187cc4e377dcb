//! Values of which the API leaves nothing out. Shown as JSON, they tell `?filter` what can be selected.
//!
//! A field that is always shown needs no mention here. One that is left out when it is zero needs a value.

use std::{collections::BTreeMap, sync::LazyLock};

use legation_filter::ANY_KEY;
use legation_proto::{
    AccessLogSink, AccessLogs, Check, EnvoyExtension, Expose, ExposePath, ExternalProbe, FreeValue, HeaderValues,
    Instance, KvEntry, Locality, MeshGateway, MutualTlsMode, Node, Proxy, ProxyMode, Service, ServiceAddress,
    ServiceKind, Tenancy, TransparentProxy, Upstream,
};
use serde_json::{Value, json};

static NODE: LazyLock<Node> = LazyLock::new(|| Node {
    tenancy: imported(),
    tagged_addresses: map(text()),
    meta: map(text()),
    locality: Some(Locality::default()),
    ..Node::default()
});

static SERVICE: LazyLock<Service> = LazyLock::new(|| Service {
    tenancy: imported(),
    kind: ServiceKind::ConnectProxy.into(),
    tags: vec![text()],
    tagged_addresses: map(ServiceAddress::default()),
    meta: map(text()),
    proxy: Some(Box::new(Proxy {
        destination_service_name: text(),
        destination_service_id: text(),
        local_service_address: text(),
        local_service_port: 1,
        config: map(FreeValue::default()),
        upstreams: vec![Upstream {
            local_bind_address: text(),
            config: map(FreeValue::default()),
            destination_tenancy: imported(),
            mesh_gateway: Some(MeshGateway { mode: 1 }),
            ..Upstream::default()
        }],
        mesh_gateway: Some(MeshGateway { mode: 1 }),
        ..proxy_settings()
    })),
    connect_native: true,
    locality: Some(Locality::default()),
    ..Service::default()
});

static CHECK: LazyLock<Check> = LazyLock::new(|| Check {
    tenancy: imported(),
    service_tags: vec![text()],
    interval_nanos: 1,
    timeout_nanos: 1,
    definition: Some(Box::new(ExternalProbe {
        http: text(),
        method: text(),
        header: map(HeaderValues { values: vec![text()] }),
        body: text(),
        tls_server_name: text(),
        tls_skip_verify: true,
        disable_redirects: true,
        tcp: text(),
        tcp_use_tls: true,
        udp: text(),
        grpc: text(),
        grpc_use_tls: true,
        h2ping: text(),
        h2ping_use_tls: true,
        os_service: text(),
        interval_nanos: 1,
        timeout_nanos: 1,
        deregister_critical_service_after_nanos: 1,
    })),
    ..Check::default()
});

pub(crate) static KV_ENTRY: LazyLock<KvEntry> =
    LazyLock::new(|| KvEntry { tenancy: tenancy(), value: text().into(), session: text(), ..KvEntry::default() });

pub(crate) fn node() -> Value {
    json!(super::Node::new(&NODE, ""))
}

pub(crate) fn stored_service() -> Value {
    json!(super::Service::stored(&SERVICE))
}

pub(crate) fn local_service() -> Value {
    json!(super::Service::local(&SERVICE, Some("")))
}

pub(crate) fn check() -> Value {
    json!(super::Check::new(&CHECK))
}

pub(crate) fn catalog_instance() -> Value {
    let instance = Instance { node: Some(NODE.clone()), service: Some(SERVICE.clone()), checks: Vec::new() };
    json!(super::CatalogInstance::new(&instance, ""))
}

pub(crate) fn health_instance() -> Value {
    Value::from_iter([("Node", node()), ("Service", stored_service()), ("Checks", vec![check()].into())])
}

fn imported() -> Option<Tenancy> {
    Tenancy::of_peer(&tenancy(), &text())
}

pub(crate) fn tenancy() -> Option<Tenancy> {
    Tenancy::written(&text(), &text())
}

pub(crate) fn text() -> String {
    "text".into()
}

pub(crate) fn map<T>(value: T) -> BTreeMap<String, T> {
    [(ANY_KEY.into(), value)].into()
}

/// A proxy of which none of these keys is left out.
fn proxy_settings() -> Proxy {
    Proxy {
        mode: ProxyMode::Direct.into(),
        transparent_proxy: Some(TransparentProxy { outbound_listener_port: 1, dialed_directly: true }),
        mutual_tls_mode: MutualTlsMode::Strict.into(),
        expose: Some(Expose { checks: true, paths: vec![ExposePath::default()] }),
        access_logs: Some(AccessLogs {
            enabled: true,
            disable_listener_logs: true,
            r#type: AccessLogSink::File.into(),
            path: text(),
            json_format: text(),
            text_format: text(),
        }),
        envoy_extensions: vec![EnvoyExtension { arguments: map(FreeValue::default()), ..Default::default() }],
        ..Default::default()
    }
}

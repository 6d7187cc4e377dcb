//! Values of which the API leaves nothing out. Shown as JSON, they tell `?filter` what can be selected.
//!
//! A field that is always shown needs no mention here. One that is left out when it is zero needs a value.

use std::{collections::BTreeMap, sync::LazyLock};

use legation_filter::ANY_KEY;
use legation_proto::{
    Check, ExternalProbe, FreeValue, HeaderValues, Instance, KvEntry, Locality, Node, Proxy, Service, ServiceAddress,
    ServiceKind, Upstream,
};

pub(in crate::http) static NODE: LazyLock<Node> = LazyLock::new(|| Node {
    tagged_addresses: map(text()),
    meta: map(text()),
    locality: Some(Locality::default()),
    ..Node::default()
});

pub(in crate::http) static SERVICE: LazyLock<Service> = LazyLock::new(|| Service {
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
            ..Upstream::default()
        }],
    })),
    connect_native: true,
    locality: Some(Locality::default()),
    ..Service::default()
});

pub(in crate::http) static CHECK: LazyLock<Check> = LazyLock::new(|| Check {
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
        tcp: text(),
        interval_nanos: 1,
        timeout_nanos: 1,
        deregister_critical_service_after_nanos: 1,
    })),
    ..Check::default()
});

pub(in crate::http) static INSTANCE: LazyLock<Instance> = LazyLock::new(|| Instance {
    node: Some(NODE.clone()),
    service: Some(SERVICE.clone()),
    checks: vec![CHECK.clone()],
});

pub(in crate::http) static KV_ENTRY: LazyLock<KvEntry> =
    LazyLock::new(|| KvEntry { value: text().into(), session: text(), ..KvEntry::default() });

pub(in crate::http) fn text() -> String {
    "text".into()
}

pub(in crate::http) fn map<T>(value: T) -> BTreeMap<String, T> {
    [(ANY_KEY.into(), value)].into()
}

//! Checks.

use std::collections::BTreeMap;

use legation_proto as proto;
use serde::Serialize;

use super::{Indexes, Nanos, is_zero};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(in crate::http) struct Check<'a> {
    node: &'a str,
    #[serde(rename = "CheckID")]
    check_id: &'a str,
    name: &'a str,
    status: &'static str,
    notes: &'a str,
    output: &'a str,
    #[serde(rename = "ServiceID")]
    service_id: &'a str,
    service_name: &'a str,
    service_tags: &'a [String],
    r#type: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    interval: Nanos,
    #[serde(skip_serializing_if = "is_zero")]
    timeout: Nanos,
    definition: Definition<'a>,
    #[serde(flatten)]
    indexes: Indexes,
}

impl<'a> Check<'a> {
    pub(in crate::http) fn new(check: &'a proto::Check) -> Self {
        let definition = check.definition.as_deref().map(Definition::new).unwrap_or_default();
        Self {
            node: &check.node,
            check_id: &check.id,
            name: &check.name,
            status: check.status().as_str(),
            notes: &check.notes,
            output: &check.output,
            service_id: &check.service_id,
            service_name: &check.service_name,
            service_tags: &check.service_tags,
            r#type: match check.kind.as_str() {
                "" if !definition.http.is_empty() => "http",
                "" if !definition.tcp.is_empty() => "tcp",
                kind => kind,
            },
            interval: Nanos(check.interval_nanos),
            timeout: Nanos(check.timeout_nanos),
            definition,
            indexes: Indexes { create_index: check.create_index, modify_index: check.modify_index },
        }
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Definition<'a> {
    #[serde(skip_serializing_if = "is_zero")]
    interval: Nanos,
    #[serde(skip_serializing_if = "is_zero")]
    timeout: Nanos,
    #[serde(skip_serializing_if = "is_zero")]
    deregister_critical_service_after: Nanos,
    #[serde(rename = "HTTP", skip_serializing_if = "is_zero")]
    http: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    method: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    header: BTreeMap<&'a str, &'a [String]>,
    #[serde(skip_serializing_if = "is_zero")]
    body: &'a str,
    #[serde(rename = "TLSServerName", skip_serializing_if = "is_zero")]
    tls_server_name: &'a str,
    #[serde(rename = "TLSSkipVerify", skip_serializing_if = "is_zero")]
    tls_skip_verify: bool,
    #[serde(rename = "TCP", skip_serializing_if = "is_zero")]
    tcp: &'a str,
}

impl<'a> Definition<'a> {
    fn new(probe: &'a proto::ExternalProbe) -> Self {
        Self {
            interval: Nanos(probe.interval_nanos),
            timeout: Nanos(probe.timeout_nanos),
            deregister_critical_service_after: Nanos(probe.deregister_critical_service_after_nanos),
            http: &probe.http,
            method: &probe.method,
            header: probe.header.iter().map(|(name, header)| (name.as_str(), header.values.as_slice())).collect(),
            body: &probe.body,
            tls_server_name: &probe.tls_server_name,
            tls_skip_verify: probe.tls_skip_verify,
            tcp: &probe.tcp,
        }
    }
}

//! Checks.

use std::collections::BTreeMap;

use legation_proto as proto;
use serde::{Serialize, Serializer};

use super::{Indexes, Nanos, Place, is_zero};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Check<'a> {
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
    #[serde(serialize_with = "blank_if_zero")]
    interval: Nanos,
    #[serde(serialize_with = "blank_if_zero")]
    timeout: Nanos,
    exposed_port: u32,
    definition: Definition<'a>,
    #[serde(flatten)]
    place: Place<'a>,
    #[serde(flatten)]
    indexes: Indexes,
}

impl<'a> Check<'a> {
    pub(crate) fn new(check: &'a proto::Check) -> Self {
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
            r#type: if check.kind.is_empty() { definition.kind() } else { check.kind.as_str() },
            interval: Nanos(check.interval_nanos),
            timeout: Nanos(check.timeout_nanos),
            exposed_port: check.exposed_port,
            definition,
            place: Place::of(&check.tenancy),
            indexes: Indexes { create_index: check.create_index, modify_index: check.modify_index },
        }
    }
}

fn blank_if_zero<S: Serializer>(span: &Nanos, serializer: S) -> Result<S::Ok, S::Error> {
    if is_zero(span) { serializer.serialize_str("") } else { span.serialize(serializer) }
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
    #[serde(skip_serializing_if = "is_zero")]
    disable_redirects: bool,
    #[serde(rename = "TCP", skip_serializing_if = "is_zero")]
    tcp: &'a str,
    #[serde(rename = "TCPUseTLS", skip_serializing_if = "is_zero")]
    tcp_use_tls: bool,
    #[serde(rename = "UDP", skip_serializing_if = "is_zero")]
    udp: &'a str,
    #[serde(rename = "GRPC", skip_serializing_if = "is_zero")]
    grpc: &'a str,
    #[serde(rename = "GRPCUseTLS", skip_serializing_if = "is_zero")]
    grpc_use_tls: bool,
    #[serde(rename = "H2PING", skip_serializing_if = "is_zero")]
    h2ping: &'a str,
    #[serde(rename = "H2PingUseTLS", skip_serializing_if = "is_zero")]
    h2ping_use_tls: bool,
    #[serde(rename = "OSService", skip_serializing_if = "is_zero")]
    os_service: &'a str,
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
            disable_redirects: probe.disable_redirects,
            tcp: &probe.tcp,
            tcp_use_tls: probe.tcp_use_tls,
            udp: &probe.udp,
            grpc: &probe.grpc,
            grpc_use_tls: probe.grpc_use_tls,
            h2ping: &probe.h2ping,
            h2ping_use_tls: probe.h2ping_use_tls,
            os_service: &probe.os_service,
        }
    }

    /// The type of a check that was registered without one.
    fn kind(&self) -> &'static str {
        let targets = [
            ("grpc", self.grpc),
            ("http", self.http),
            ("tcp", self.tcp),
            ("udp", self.udp),
            ("h2ping", self.h2ping),
            ("os_service", self.os_service),
        ];
        targets.into_iter().find(|(_, target)| !target.is_empty()).map_or("", |(kind, _)| kind)
    }
}

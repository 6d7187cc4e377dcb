//! The bodies that write to the catalog. Transactions share their nodes and checks.

use std::{collections::BTreeMap, time::Duration};

use legation_hcl::{Decode, Fields, Input, Key};
use legation_local::{
    CatalogService,
    decode::{locality, status, written_tenancy},
};
use legation_proto::{Check, ExternalProbe, HeaderValues, Node, Op, Service, Tenancy, Verb, names};

/// A node, with at most one service and any number of checks.
#[derive(Debug)]
pub(in crate::http::api) struct Registration {
    pub(super) datacenter: String,
    node: Node,
    skip_node_update: bool,
    service: Option<CatalogService>,
    checks: Vec<Check>,
}

impl Decode for Registration {
    fn decode(input: &Input) -> Option<Self> {
        input.fields(|fields| {
            fields.ignore("write_request");
            let node = node_keys(fields, "node_meta");
            let mut checks = fields.list_with("checks", |input| check_on(&node.name, input));
            checks.extend(fields.nonzero("check").and_then(|input| check_on(&node.name, &input)));
            Self {
                datacenter: fields.or_default("datacenter"),
                skip_node_update: fields.or_default("skip_node_update"),
                service: fields.nonzero("service").and_then(|input| input.decode()),
                node,
                checks,
            }
        })
    }
}

impl Registration {
    pub(in crate::http::api) fn into_ops(self) -> Vec<Op> {
        let service = self.service.map(|CatalogService(service)| {
            let tenancy = Tenancy::inheriting(service.tenancy, self.node.tenancy.as_ref());
            Service { tenancy, node: self.node.name.clone(), ..service }
        });
        let check = |check: Check| {
            let own = service.as_ref().filter(|service| service.id == check.service_id);
            let outer = own.map_or(&self.node.tenancy, |service| &service.tenancy);
            Op::check(Verb::Set, Check { tenancy: Tenancy::inheriting(check.tenancy, outer.as_ref()), ..check })
        };
        let checks = Vec::from_iter(self.checks.into_iter().map(check));
        let node = Op::node(if self.skip_node_update { Verb::Ensure } else { Verb::Set }, self.node);
        [node].into_iter().chain(service.map(|service| Op::service(Verb::Set, service))).chain(checks).collect()
    }
}

/// The removal of a service, or else a check, or else a whole node.
#[derive(Debug)]
pub(super) struct Deregistration {
    pub(super) datacenter: String,
    pub(super) op: Op,
}

impl Decode for Deregistration {
    fn decode(input: &Input) -> Option<Self> {
        input.fields(|fields| {
            let tenancy = local_tenancy(fields);
            fields.ignore(["address", "write_request"]);
            let node = fields.or_default("node");
            let op = match ["service_id", "check_id"].map(|key| fields.nonzero(key).and_then(|id| id.decode())) {
                [Some(id), _] => Op::service(Verb::Delete, Service { tenancy, node, id, ..Service::default() }),
                [None, Some(id)] => Op::check(Verb::Delete, Check { tenancy, node, id, ..Check::default() }),
                [None, None] => Op::node(Verb::Delete, Node { tenancy, name: node, ..Node::default() }),
            };
            Self { datacenter: fields.or_default("datacenter"), op }
        })
    }
}

/// A node in the shape that the catalog shows, and the datacenter that it names.
pub(in crate::http::api) fn node(input: &Input) -> Option<(Node, String)> {
    input.fields(|fields| {
        fields.ignore("create_index");
        (
            Node { modify_index: fields.or_default("modify_index"), ..node_keys(fields, "meta") },
            fields.or_default("datacenter"),
        )
    })
}

fn node_keys(fields: &mut Fields, meta_key: &'static str) -> Node {
    let meta = fields.optional(meta_key);
    Node {
        tenancy: local_tenancy(fields),
        name: fields.or_default("node"),
        id: fields.or_default("id"),
        address: fields.or_default("address"),
        tagged_addresses: fields.or_default("tagged_addresses"),
        empty_meta: meta.as_ref().is_some_and(BTreeMap::is_empty),
        meta: meta.unwrap_or_default(),
        locality: fields.nonzero("locality").and_then(|input| locality(&input)),
        ..Node::default()
    }
}

fn check_on(node: &str, input: &Input) -> Option<Check> {
    let check = check(input)?;
    if !check.node.is_empty() && !names::same(&check.node, node) {
        return input.at("node").fail(format!("the check is for another node than {node:?}"));
    }
    Some(Check { node: node.to_owned(), ..check })
}

/// A check in the shape that the catalog shows.
pub(in crate::http::api) fn check(input: &Input) -> Option<Check> {
    input.fields(|fields| {
        fields.ignore(["service_name", "service_tags", "create_index"]);
        Check {
            tenancy: local_tenancy(fields),
            node: fields.or_default("node"),
            id: fields.or_default("check_id"),
            name: fields.or_default("name"),
            status: fields.with("status", status).unwrap_or_default().into(),
            notes: fields.or_default("notes"),
            output: fields.or_default("output"),
            service_id: fields.or_default("service_id"),
            kind: fields.or_default("type"),
            interval_nanos: nanos(fields, "interval"),
            timeout_nanos: nanos(fields, "timeout"),
            exposed_port: fields.or_default::<u16>("exposed_port").into(),
            definition: fields.nonzero("definition").and_then(|input| probe(&input)).map(Box::new),
            modify_index: fields.or_default("modify_index"),
            ..Check::default()
        }
    })
}

fn probe(input: &Input) -> Option<ExternalProbe> {
    input.fields(|fields| {
        fields.refuse(
            ["args", "script_args", "docker_container_id", "shell", "ttl"],
            "the catalog keeps no script, Docker or TTL definition: register the check with a dataplane",
        );
        fields.refuse("session_name", "checks that follow a session are not supported");
        let values = |input: &Input| Some(HeaderValues { values: input.decode()? });
        ExternalProbe {
            http: fields.or_default("http"),
            method: fields.or_default("method"),
            header: fields.with("header", |input| input.map(values)).unwrap_or_default(),
            body: fields.or_default("body"),
            tls_server_name: fields.or_default("tls_server_name"),
            tls_skip_verify: fields.or_default("tls_skip_verify"),
            disable_redirects: fields.or_default("disable_redirects"),
            tcp: fields.or_default("tcp"),
            tcp_use_tls: fields.or_default("tcp_use_tls"),
            udp: fields.or_default("udp"),
            grpc: fields.or_default("grpc"),
            grpc_use_tls: fields.or_default("grpc_use_tls"),
            h2ping: fields.or_default("h2ping"),
            h2ping_use_tls: fields.or_default("h2ping_use_tls"),
            os_service: fields.or_default("os_service"),
            interval_nanos: go_nanos(fields, "interval", "interval_duration"),
            timeout_nanos: go_nanos(fields, "timeout", "timeout_duration"),
            deregister_critical_service_after_nanos: go_nanos(
                fields,
                "deregister_critical_service_after",
                "deregister_critical_service_after_duration",
            ),
        }
    })
}

/// Go's client may send a duration twice: as text, and as a number under another name.
fn go_nanos(fields: &mut Fields, key: &'static str, numeric_key: &'static str) -> u64 {
    nanos(fields, key).max(nanos(fields, numeric_key))
}

fn nanos(fields: &mut Fields, key: impl Key) -> u64 {
    saturating_nanos(fields.nonzero(key).and_then(|input| input.decode()).unwrap_or_default())
}

pub(in crate::http::api) fn saturating_nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

fn local_tenancy(fields: &mut Fields) -> Option<Tenancy> {
    fields.refuse("peer_name", "only a peer registers what it exports");
    written_tenancy(fields)
}

#[cfg(test)]
mod tests {
    use legation_proto::Health;

    use super::*;
    use crate::http::api::decoded;

    fn ops(body: &str) -> Result<Vec<Op>, String> {
        Ok(decoded(body, Registration::decode)?.into_ops())
    }

    #[test]
    fn a_registration_from_gos_client_reads_like_a_bare_one() {
        let from_go = r#"{"ID": "", "Node": "n", "Address": "127.0.0.1", "TaggedAddresses": null, "NodeMeta": null,
            "Datacenter": "", "Service": null, "Checks": null, "SkipNodeUpdate": false, "Partition": "",
            "Check": {"Node": "N", "CheckID": "c", "Name": "", "Status": "passing", "Notes": "", "Output": "",
                "ServiceID": "", "ServiceName": "", "Type": "", "ExposedPort": 0,
                "Definition": {"Interval": "0s", "Timeout": "0s", "HTTP": "", "Header": null, "TLSSkipVerify": false}}}"#;
        let node = Node { name: "n".into(), address: "127.0.0.1".into(), ..Node::default() };
        let check = Check { node: "n".into(), id: "c".into(), status: Health::Passing.into(), ..Check::default() };
        assert_eq!(ops(from_go).unwrap(), [Op::node(Verb::Set, node), Op::check(Verb::Set, check)]);
    }

    #[test]
    fn skipping_the_nodes_update_only_ensures_it() {
        let node = Node { name: "n".into(), ..Node::default() };
        let service = Service { node: "n".into(), id: "s".into(), name: "s".into(), ..Service::default() };
        assert_eq!(
            ops(r#"{"node": "n", "skip_node_update": true, "service": {"service": "s"}}"#).unwrap(),
            [Op::node(Verb::Ensure, node), Op::service(Verb::Set, service)]
        );
    }

    #[test]
    fn a_check_cannot_be_for_another_node() {
        assert_eq!(
            ops(r#"{"Node": "n", "Checks": [{"Name": "c", "Node": "m"}]}"#).unwrap_err(),
            r#"body:1: Checks[0].Node: the check is for another node than "n""#
        );
    }

    #[test]
    fn a_check_that_follows_a_session_is_refused_by_name() {
        assert_eq!(
            ops(r#"{"Node": "n", "Check": {"Name": "c", "Definition": {"SessionName": "s"}}}"#).unwrap_err(),
            "body:1: Check.Definition.SessionName: checks that follow a session are not supported"
        );
    }

    #[test]
    fn a_mistyped_deregistration_does_not_take_the_whole_node() {
        let op = |body| decoded(body, Deregistration::decode).map(|deregistration| deregistration.op);
        let check = Check { node: "n".into(), id: "c".into(), ..Check::default() };
        assert_eq!(op(r#"{"Node": "n", "ServiceID": "", "CheckID": "c"}"#), Ok(Op::check(Verb::Delete, check)));
        assert!(op(r#"{"Node": "n", "Service": "s"}"#).unwrap_err().contains("did you mean `service_id`?"));
    }
}

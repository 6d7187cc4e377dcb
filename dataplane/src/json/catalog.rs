//! Nodes and services.

use std::collections::BTreeMap;

use legation_proto as proto;
use serde::Serialize;

use super::{Check, Indexes, Place, is_zero, proxy::Proxy, unless_empty};

type Texts = BTreeMap<String, String>;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Node<'a> {
    #[serde(flatten)]
    identity: NodeIdentity<'a>,
    meta: Option<&'a Texts>,
    #[serde(flatten)]
    place: Place<'a>,
    #[serde(flatten)]
    indexes: Indexes,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct NodeIdentity<'a> {
    #[serde(rename = "ID")]
    id: &'a str,
    node: &'a str,
    address: &'a str,
    datacenter: &'a str,
    tagged_addresses: Option<&'a Texts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    locality: Option<Locality<'a>>,
}

impl<'a> Node<'a> {
    pub(crate) fn new(node: &'a proto::Node, datacenter: &'a str) -> Self {
        let identity = NodeIdentity {
            id: &node.id,
            node: &node.name,
            address: &node.address,
            datacenter,
            tagged_addresses: unless_empty(&node.tagged_addresses),
            locality: node.locality.as_ref().map(Locality::new),
        };
        let indexes = Indexes { create_index: node.create_index, modify_index: node.modify_index };
        Self { identity, meta: meta(&node.meta, node.empty_meta), place: Place::partition_of(&node.tenancy), indexes }
    }
}

/// Meta that was never given is null.
fn meta(meta: &Texts, given_empty: bool) -> Option<&Texts> {
    (given_empty || !meta.is_empty()).then_some(meta)
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Locality<'a> {
    region: &'a str,
    zone: &'a str,
}

impl<'a> Locality<'a> {
    fn new(locality: &'a proto::Locality) -> Self {
        Self { region: &locality.region, zone: &locality.zone }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Service<'a> {
    #[serde(skip_serializing_if = "is_zero")]
    kind: &'static str,
    #[serde(rename = "ID")]
    id: &'a str,
    service: &'a str,
    tags: &'a [String],
    address: &'a str,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    tagged_addresses: BTreeMap<&'a str, Address<'a>>,
    meta: Option<&'a Texts>,
    port: u32,
    weights: Weights,
    enable_tag_override: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    proxy: Option<Proxy<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    connect: Option<Connect>,
    #[serde(skip_serializing_if = "Option::is_none")]
    locality: Option<Locality<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    datacenter: Option<&'a str>,
    #[serde(flatten)]
    place: Place<'a>,
    #[serde(flatten)]
    indexes: Option<Indexes>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Address<'a> {
    address: &'a str,
    port: u32,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Weights {
    passing: u32,
    warning: u32,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Connect {
    #[serde(skip_serializing_if = "is_zero")]
    native: bool,
}

impl<'a> Service<'a> {
    /// As the agent routes show it.
    pub(crate) fn local(service: &'a proto::Service, datacenter: Option<&'a str>) -> Self {
        let proto::Weights { passing, warning } = service.effective_weights();
        let addresses = service.tagged_addresses.iter();
        Self {
            kind: service.kind().as_str(),
            id: &service.id,
            service: &service.name,
            tags: &service.tags,
            address: &service.address,
            tagged_addresses: addresses
                .map(|(tag, at)| (tag.as_str(), Address { address: &at.address, port: at.port }))
                .collect(),
            meta: Some(&service.meta),
            port: service.port,
            weights: Weights { passing, warning },
            enable_tag_override: service.enable_tag_override,
            proxy: service.proxy.as_deref().map(Proxy::new),
            connect: service.connect_native.then_some(Connect { native: true }),
            locality: service.locality.as_ref().map(Locality::new),
            datacenter,
            place: Place::of(&service.tenancy),
            indexes: None,
        }
    }

    /// As the catalog shows it.
    pub(crate) fn stored(service: &'a proto::Service) -> Self {
        let local = Self::local(service, None);
        Self {
            meta: meta(&service.meta, service.empty_meta),
            proxy: Some(local.proxy.unwrap_or_default()),
            connect: Some(Connect { native: service.connect_native }),
            indexes: Some(Indexes { create_index: service.create_index, modify_index: service.modify_index }),
            ..local
        }
    }
}

/// An instance as `/v1/catalog/service` shows it: the node and the service in one flat object.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct CatalogInstance<'a> {
    #[serde(flatten)]
    node: NodeIdentity<'a>,
    node_meta: Option<&'a Texts>,
    service_kind: &'static str,
    #[serde(rename = "ServiceID")]
    service_id: &'a str,
    service_name: &'a str,
    service_tags: &'a [String],
    service_address: &'a str,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    service_tagged_addresses: BTreeMap<&'a str, Address<'a>>,
    service_weights: Weights,
    service_meta: &'a Texts,
    service_port: u32,
    service_enable_tag_override: bool,
    service_proxy: Option<Proxy<'a>>,
    service_connect: Option<Connect>,
    service_locality: Option<Locality<'a>>,
    #[serde(flatten)]
    place: Place<'a>,
    #[serde(flatten)]
    indexes: Option<Indexes>,
}

impl<'a> CatalogInstance<'a> {
    pub(crate) fn new(instance: &'a proto::Instance, datacenter: &'a str) -> Option<Self> {
        let (node, stored) = (Node::new(instance.node.as_ref()?, datacenter), instance.service.as_ref()?);
        let service = Service::stored(stored);
        Some(Self {
            node: node.identity,
            node_meta: node.meta,
            service_kind: service.kind,
            service_id: service.id,
            service_name: service.service,
            service_tags: service.tags,
            service_address: service.address,
            service_tagged_addresses: service.tagged_addresses,
            service_weights: service.weights,
            service_meta: &stored.meta,
            service_port: service.port,
            service_enable_tag_override: service.enable_tag_override,
            service_proxy: service.proxy,
            service_connect: service.connect,
            service_locality: service.locality,
            place: service.place,
            indexes: service.indexes,
        })
    }
}

/// An instance as `/v1/health/service` shows it.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct HealthInstance<'a> {
    node: Option<Node<'a>>,
    service: Option<Service<'a>>,
    checks: Vec<Check<'a>>,
}

impl<'a> HealthInstance<'a> {
    pub(crate) fn new(instance: &'a proto::Instance, datacenter: &'a str) -> Self {
        Self {
            node: instance.node.as_ref().map(|node| Node::new(node, datacenter)),
            service: instance.service.as_ref().map(Service::stored),
            checks: instance.checks.iter().map(Check::new).collect(),
        }
    }
}

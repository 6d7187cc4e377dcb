//! The services that gateways stand in front of, and the answers in which a gateway's instances stand for them.
//!
//! No list holds those instances, which would take one entry for each service and instance. They are added as an answer
//! is read.

use std::sync::Arc;

use legation_proto::{
    GatewayService, InstancesQuery, Query, Resource, ResourceType, Service, ServiceKind, Tenancy,
    names::{WILDCARD, fold},
    query::Kind,
};
use legation_resources::mesh::{IngressGateway, TerminatingGateway, chain::ServiceId};

use super::{Tables, list};
use crate::key::{Key, Space};

/// The list of a service's [`GatewayService`]s or, for `*`, of the entries that have a wildcard for its namespace.
pub(crate) fn fronting(tenancy: &Option<Tenancy>, service: &str) -> Key {
    Key::new(Space::Fronting, tenancy, &[&fold(service)])
}

/// The list of a partition's ingress and terminating gateways.
pub(crate) fn entries_in(tenancy: &Option<Tenancy>) -> Key {
    Key::new(Space::Fronting, &Tenancy::partition_in(tenancy), &[])
}

/// The kind of gateway that an entry is for, if it lists services.
pub(crate) fn kind_of(entry: &Resource) -> Option<ServiceKind> {
    match entry.type_name.as_str() {
        IngressGateway::TYPE_NAME => Some(ServiceKind::IngressGateway),
        TerminatingGateway::TYPE_NAME => Some(ServiceKind::TerminatingGateway),
        _ => None,
    }
}

/// An entry's items as they are written, so that some may be for the service `*`.
pub(crate) fn listed_by(entry: &Resource) -> Vec<GatewayService> {
    let Some(kind) = kind_of(entry) else { return Vec::new() };
    let gateway = ServiceId::of(entry);
    let link = |name: &str, namespace: &str| {
        let (ServiceId { tenancy, name: service }, gateway) = (gateway.naming(name, namespace), gateway.clone());
        let (gateway_tenancy, gateway, gateway_kind) = (gateway.tenancy, gateway.name, kind.into());
        GatewayService { gateway_tenancy, gateway, gateway_kind, tenancy, service, ..GatewayService::default() }
    };
    let mut links = Vec::new();
    for listener in entry.data_as::<IngressGateway>().unwrap_or_default().listeners {
        links.extend(listener.services.into_iter().map(|service| GatewayService {
            port: listener.port,
            protocol: listener.protocol,
            hosts: service.hosts,
            ..link(&service.name, &service.namespace)
        }));
    }
    let linked = entry.data_as::<TerminatingGateway>().unwrap_or_default().services;
    links.extend(linked.into_iter().map(|service| GatewayService {
        ca_file: service.ca_file,
        cert_file: service.cert_file,
        key_file: service.key_file,
        sni: service.sni,
        disable_auto_host_rewrite: service.disable_auto_host_rewrite,
        ..link(&service.name, &service.namespace)
    }));
    links
}

pub(super) fn lists_of(entry: &Resource) -> Vec<Key> {
    let wildcards = listed_by(entry).into_iter().filter(|link| link.service == WILDCARD);
    let all = kind_of(entry).map(|_| entries_in(&entry.tenancy));
    wildcards.map(|link| fronting(&link.tenancy, WILDCARD)).chain(all).collect()
}

/// The queries whose answers have a link's gateway, as it is shown with its checks or without.
pub(crate) fn showing(link: &GatewayService, with_checks: bool) -> Option<Query> {
    let service = link.service.clone();
    let kind = match link.gateway_kind() {
        ServiceKind::TerminatingGateway => Kind::Instances(InstancesQuery { service, mesh: true, with_checks }),
        _ => with_checks.then_some(Kind::IngressOf(service))?,
    };
    Some(list::query(&link.tenancy, kind))
}

impl Tables {
    /// The links of one kind that lead to a service.
    pub(crate) fn links_to(
        &self,
        tenancy: &Option<Tenancy>,
        service: &str,
        kind: ServiceKind,
    ) -> impl Iterator<Item = &Arc<GatewayService>> + use<'_> {
        self.listed::<GatewayService>(fronting(tenancy, service)).filter(move |link| link.gateway_kind() == kind)
    }

    /// The keys of the instances of a link's gateway.
    pub(crate) fn gateways_of<'a>(&'a self, link: &GatewayService) -> impl Iterator<Item = &'a Key> + use<'a> {
        let (all, kind) = (Query::health(&link.gateway).within(&link.gateway_tenancy), link.gateway_kind);
        self.keys_in(Key::query(&all)).filter(move |key| self.get::<Service>(key).is_some_and(|it| it.kind == kind))
    }

    /// The queries that have a gateway's instance in their answers.
    pub(super) fn answered_by_gateways(&self) -> impl Iterator<Item = Query> {
        let links = self.under::<GatewayService>(Key::space(Space::GatewayService));
        let served = links.filter(|link| self.gateways_of(link).next().is_some());
        served.flat_map(|link| [false, true].into_iter().filter_map(|with_checks| showing(link, with_checks)))
    }

    /// The keys of the gateways' instances in a query's answer, in no order.
    pub(super) fn gateways_in<'a>(&'a self, query: &Query) -> impl Iterator<Item = &'a Key> + use<'a> {
        let links = match &query.kind {
            Some(Kind::Instances(InstancesQuery { service, mesh: true, .. })) => {
                Some(self.links_to(&query.tenancy, service, ServiceKind::TerminatingGateway))
            }
            Some(Kind::IngressOf(service)) => Some(self.links_to(&query.tenancy, service, ServiceKind::IngressGateway)),
            _ => None,
        };
        links.into_iter().flatten().flat_map(|link| self.gateways_of(link))
    }
}

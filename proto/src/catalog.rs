//! What follows from the fields of nodes, services and checks.

use std::{fmt, str::FromStr};

use crate::{Check, Health, Instance, MeshGatewayMode, Service, ServiceAddress, ServiceKind, Tenancy, Weights};

/// The id of the check that says whether a node's dataplane is alive. Clients know it by Consul's name.
pub const LIVENESS_CHECK: &str = "serfHealth";
/// The id of the one check that stands for all those of an instance and its node, whose output no other cluster sees.
pub const OVERALL_CHECK: &str = "overall-check";

impl Health {
    /// The word for it in the API.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Critical => "critical",
            Self::Warning => "warning",
            Self::Passing => "passing",
        }
    }

    /// The worst status among the checks. With no checks, that is passing.
    pub fn of<'a>(checks: impl IntoIterator<Item = &'a Check>) -> Self {
        checks.into_iter().map(Check::status).min().unwrap_or(Self::Passing)
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Health {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        [Self::Passing, Self::Warning, Self::Critical]
            .into_iter()
            .find(|health| health.as_str().eq_ignore_ascii_case(word))
            .ok_or_else(|| format!("{word:?} is not a status: use passing, warning or critical"))
    }
}

/// `HOST:PORT`.
impl fmt::Display for ServiceAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (host, port) = (self.address.trim_matches(['[', ']']), self.port);
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl ServiceKind {
    /// Every kind.
    pub const ALL: [Self; 6] = [
        Self::Typical,
        Self::ConnectProxy,
        Self::MeshGateway,
        Self::TerminatingGateway,
        Self::IngressGateway,
        Self::ApiGateway,
    ];

    /// The word for it in the API, which is empty for a typical service.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Typical => "",
            Self::ConnectProxy => "connect-proxy",
            Self::MeshGateway => "mesh-gateway",
            Self::TerminatingGateway => "terminating-gateway",
            Self::IngressGateway => "ingress-gateway",
            Self::ApiGateway => "api-gateway",
        }
    }

    /// Whether it is an Envoy with no application of its own.
    pub fn is_gateway(self) -> bool {
        !matches!(self, Self::Typical | Self::ConnectProxy)
    }
}

impl MeshGatewayMode {
    /// Every mode that can be asked for.
    pub const ALL: [Self; 3] = [Self::None, Self::Local, Self::Remote];

    /// The word for it in the API.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unspecified => "",
            Self::None => "none",
            Self::Local => "local",
            Self::Remote => "remote",
        }
    }
}

impl Service {
    /// The meta key by which a mesh gateway, with the value `1`, offers to carry the servers' own traffic.
    pub const CARRIES_SERVERS: &str = "consul-wan-federation";

    /// Whether it is an Envoy: a sidecar or a gateway.
    pub fn is_proxy(&self) -> bool {
        self.kind() != ServiceKind::Typical
    }

    /// Whether it is a mesh gateway through which servers may call those of other datacenters.
    pub fn carries_servers(&self) -> bool {
        self.kind() == ServiceKind::MeshGateway
            && self.meta.get(Self::CARRIES_SERVERS).is_some_and(|value| value == "1")
    }

    /// The name in its certificate, if it is a proxy.
    pub fn identity(&self) -> &str {
        self.mesh_destination().unwrap_or(&self.name)
    }

    /// Its weights, which are 1 and 1 unless it has others.
    pub fn effective_weights(&self) -> Weights {
        self.weights.unwrap_or(Weights { passing: 1, warning: 1 })
    }

    /// Puts it in a tenancy, and with it each upstream that names no other.
    pub fn settle_in(&mut self, tenancy: Option<Tenancy>) {
        self.tenancy = Tenancy::canonical(tenancy.as_ref());
        for upstream in self.proxy.iter_mut().flat_map(|proxy| &mut proxy.upstreams) {
            upstream.destination_tenancy = Tenancy::filled(upstream.destination_tenancy.as_ref(), tenancy.as_ref());
        }
    }

    /// The service whose mesh traffic this instance takes: a proxy's destination, or a native instance's own.
    pub fn mesh_destination(&self) -> Option<&str> {
        match self.kind() {
            ServiceKind::ConnectProxy => self.proxy.as_ref().map(|proxy| proxy.destination_service_name.as_str()),
            ServiceKind::Typical => self.connect_native.then_some(&self.name),
            _ => None,
        }
    }
}

impl Instance {
    /// The worst status among its own checks and its node's.
    pub fn health(&self) -> Health {
        Health::of(&self.checks)
    }

    /// Where to reach it: at the service's own address, or else the node's.
    pub fn address(&self) -> &str {
        let own = self.service.as_ref().map(|service| service.address.as_str()).filter(|address| !address.is_empty());
        own.or(self.node.as_ref().map(|node| node.address.as_str())).unwrap_or_default()
    }

    /// Its address and port, for callers in its own network.
    pub fn lan_address(&self) -> ServiceAddress {
        ServiceAddress { address: self.address().into(), port: self.service.as_ref().map_or(0, |service| service.port) }
    }

    /// The same for other datacenters and peers: what the service or else its node has tagged `wan`, if anything.
    pub fn wan_address(&self) -> ServiceAddress {
        let lan = self.lan_address();
        let own = self.service.as_ref().and_then(|service| service.tagged_addresses.get("wan"));
        let is_at_node = self.service.as_ref().is_none_or(|service| service.address.is_empty());
        let of_node = self.node.as_ref().and_then(|node| node.tagged_addresses.get("wan")).filter(|_| is_at_node);
        let address = own.map(|own| &own.address).or(of_node).filter(|address| !address.is_empty());
        let port = own.map(|own| own.port).filter(|port| *port != 0);
        ServiceAddress { address: address.cloned().unwrap_or(lan.address), port: port.unwrap_or(lan.port) }
    }

    /// Its share of traffic in its present health, which is 0 when critical.
    pub fn weight(&self) -> u32 {
        let weights = self.service.as_ref().map(Service::effective_weights).unwrap_or_default();
        match self.health() {
            Health::Passing => weights.passing,
            Health::Warning => weights.warning,
            Health::Critical => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Node;

    fn instance(statuses: &[Health]) -> Instance {
        Instance {
            node: Some(Node { address: "127.0.0.1".into(), ..Node::default() }),
            service: Some(Service { weights: Some(Weights { passing: 9, warning: 2 }), ..Service::default() }),
            checks: statuses.iter().map(|&status| Check { status: status.into(), ..Check::default() }).collect(),
        }
    }

    #[test]
    fn the_worst_check_sets_the_weight() {
        assert_eq!(instance(&[]).weight(), 9);
        assert_eq!(instance(&[Health::Passing, Health::Warning]).weight(), 2);
        assert_eq!(instance(&[Health::Critical, Health::Warning]).weight(), 0);
    }

    #[test]
    fn an_instance_without_an_address_has_its_nodes() {
        assert_eq!(instance(&[]).address(), "127.0.0.1");
    }
}

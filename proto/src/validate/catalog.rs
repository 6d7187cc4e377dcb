//! The rules for nodes, services and checks.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use super::{Problems, Validate};
use crate::{Check, FreeValue, Health, Node, Proxy, Service, ServiceKind, Upstream, free_value, limits};

const MAX_PORT: u32 = u16::MAX as u32;
/// An SRV record's weight has 16 bits.
const MAX_WEIGHT: u32 = u16::MAX as u32;
const RESERVED_META_PREFIX: &str = "consul-";

impl Validate for Node {
    fn find_problems(&self, problems: &mut Problems) {
        problems.tenancy(self.tenancy.as_ref());
        problems.name("the node's name", &self.name);
        problems.name("the node's address", &self.address);
        let is_uuid = self.id.parse::<uuid::fmt::Hyphenated>().is_ok();
        problems.require(self.id.is_empty() || is_uuid, || format!("the node's id {:?} is not a UUID", self.id));
        problems.meta(&self.meta);
    }
}

impl Validate for Service {
    fn find_problems(&self, problems: &mut Problems) {
        problems.tenancy(self.tenancy.as_ref());
        problems.name("the service's name", &self.name);
        if self.id != self.name {
            problems.name("the service's id", &self.id);
        }
        let unspecified = self.address.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_unspecified());
        problems.require(!unspecified, || format!("no one can reach a service at the address {}", self.address));
        port("the service's port", self.port, problems);
        for (tag, address) in &self.tagged_addresses {
            port(&format!("the port of the tagged address {tag:?}"), address.port, problems);
        }
        problems.meta(&self.meta);
        for key in self.meta.keys() {
            problems.require(!key.starts_with(RESERVED_META_PREFIX) || key == Self::CARRIES_SERVERS, || {
                format!("the meta key {key:?} has the reserved prefix {RESERVED_META_PREFIX}")
            });
        }
        let weights = self.effective_weights();
        problems.require((1..=MAX_WEIGHT).contains(&weights.passing), || {
            format!("the passing weight must be 1 to {MAX_WEIGHT}")
        });
        problems.require(weights.warning <= MAX_WEIGHT, || format!("the warning weight must be 0 to {MAX_WEIGHT}"));
        problems.require(self.provenance.is_none(), || "only an imported service has a provenance".into());
        mesh_role(self, problems);
    }
}

fn mesh_role(service: &Service, problems: &mut Problems) {
    match ServiceKind::try_from(service.kind) {
        Ok(ServiceKind::Typical) => {
            problems.require(service.proxy.is_none(), || "only a connect-proxy or a gateway has a proxy".into());
        }
        Ok(ServiceKind::ConnectProxy) => {
            problems.require(service.port != 0, || "a connect-proxy needs a port".into());
            problems.require(!service.connect_native, || "a connect-proxy cannot also be native".into());
            service.proxy.as_deref().unwrap_or(&Proxy::default()).find_problems(problems);
        }
        Ok(gateway) => gateway_role(service, gateway, problems),
        Err(_) => problems.require(false, || format!("the service kind {} is unknown", service.kind)),
    }
}

fn gateway_role(service: &Service, kind: ServiceKind, problems: &mut Problems) {
    let (word, listens_by_entry) =
        (kind.as_str(), matches!(kind, ServiceKind::IngressGateway | ServiceKind::ApiGateway));
    problems.require(service.port != 0 || listens_by_entry, || format!("the kind {word} needs a port"));
    problems.require(!service.connect_native, || format!("the kind {word} cannot be native"));
    let Some(proxy) = service.proxy.as_deref() else { return };
    let of_sidecars = [
        ("destination_service_name", !proxy.destination_service_name.is_empty()),
        ("destination_service_id", !proxy.destination_service_id.is_empty()),
        ("local_service_address", !proxy.local_service_address.is_empty()),
        ("local_service_port", proxy.local_service_port != 0),
        ("upstreams", !proxy.upstreams.is_empty()),
        ("mode", proxy.mode() == crate::ProxyMode::Transparent),
        ("expose", proxy.expose.as_ref().is_some_and(|expose| *expose != Default::default())),
    ];
    for (key, is_given) in of_sidecars {
        problems.require(!is_given, || format!("the kind {word} has no application, so its proxy takes no {key}"));
    }
    config(&proxy.config, problems);
    proxy.envoy_extensions.iter().for_each(|extension| config(&extension.arguments, problems));
}

impl Validate for Proxy {
    fn find_problems(&self, problems: &mut Problems) {
        problems.name("the proxy's destination_service_name", &self.destination_service_name);
        problems.require(self.destination_service_name != crate::names::WILDCARD, || {
            "the proxy's destination_service_name cannot be *".into()
        });
        port("the proxy's local_service_port", self.local_service_port, problems);
        config(&self.config, problems);
        self.envoy_extensions.iter().for_each(|extension| config(&extension.arguments, problems));
        let mut bound = BTreeSet::new();
        for upstream in &self.upstreams {
            upstream.find_problems(problems);
            let (address, port) = (upstream.bind_address(), upstream.local_bind_port);
            problems.require(port == 0 || bound.insert((address, port)), || {
                format!("two upstreams listen on {address}:{port}")
            });
        }
    }
}

impl Upstream {
    /// The address that it listens on.
    pub fn bind_address(&self) -> &str {
        if self.local_bind_address.is_empty() { "127.0.0.1" } else { &self.local_bind_address }
    }
}

impl Validate for Upstream {
    fn find_problems(&self, problems: &mut Problems) {
        let name = &self.destination_name;
        problems.tenancy_or_peer(self.destination_tenancy.as_ref());
        if let (false, Err(refusal)) = (self.datacenter.is_empty(), crate::names::parse_datacenter(&self.datacenter)) {
            problems.require(false, || format!("the upstream {name:?}: {refusal}"));
        }
        let is_of_peer = crate::Tenancy::peer_in(&self.destination_tenancy).is_some();
        let is_service = self.destination_kind() == crate::UpstreamKind::Service;
        problems.require(!is_of_peer || is_service && self.datacenter.is_empty(), || {
            format!("the upstream {name:?} has a destination_peer, so it must be a service, with no datacenter")
        });
        problems.name("an upstream's destination_name", name);
        problems.require((1..=MAX_PORT).contains(&self.local_bind_port), || {
            format!("the upstream {name:?} needs a local_bind_port from 1 to {MAX_PORT}")
        });
        problems.require(self.bind_address().parse::<IpAddr>().is_ok(), || {
            format!("the local_bind_address of the upstream {name:?} is not an IP address")
        });
        config(&self.config, problems);
    }
}

impl Validate for Check {
    fn find_problems(&self, problems: &mut Problems) {
        problems.tenancy(self.tenancy.as_ref());
        problems.name("the check's id", &self.id);
        problems.require(Health::try_from(self.status).is_ok(), || format!("the status {} is unknown", self.status));
    }
}

fn port(what: &str, port: u32, problems: &mut Problems) {
    problems.require(port <= MAX_PORT, || format!("{what} is over {MAX_PORT}"));
}

fn config(config: &BTreeMap<String, FreeValue>, problems: &mut Problems) {
    for (key, value) in config {
        problems.require(depth(value) <= limits::CONFIG_DEPTH, || {
            format!("the config key {key:?} is nested more than {} deep", limits::CONFIG_DEPTH)
        });
    }
}

impl Problems {
    /// Requires free-form settings that are not nested too deep.
    pub fn free_map(&mut self, settings: &BTreeMap<String, FreeValue>) {
        config(settings, self);
    }
}

fn depth(value: &FreeValue) -> usize {
    let deepest = match &value.kind {
        Some(free_value::Kind::List(list)) => list.items.iter().map(depth).max(),
        Some(free_value::Kind::Map(map)) => map.entries.values().map(depth).max(),
        _ => None,
    };
    deepest.map_or(0, |depth| depth + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn service() -> Service {
        Service { id: "web-1".into(), name: "web".into(), port: 80, ..Service::default() }
    }

    #[test]
    fn every_fault_of_a_service_is_listed() {
        assert_eq!(service().validate(), Ok(()));
        let meta = [("consul-x".into(), String::new())].into();
        assert_eq!(
            Service { address: "0.0.0.0".into(), port: 70000, meta, ..service() }.problems(),
            [
                "no one can reach a service at the address 0.0.0.0",
                "the service's port is over 65535",
                r#"the meta key "consul-x" has the reserved prefix consul-"#,
            ]
        );
    }

    #[test]
    fn a_proxy_needs_a_destination_and_a_port_for_each_upstream() {
        let upstream =
            |name: &str| Upstream { destination_name: name.into(), local_bind_port: 9, ..Upstream::default() };
        let proxy = Some(Box::new(Proxy { upstreams: vec![upstream("a"), upstream("b")], ..Proxy::default() }));
        assert_eq!(
            Service { kind: ServiceKind::ConnectProxy.into(), proxy, ..service() }.problems(),
            ["the proxy's destination_service_name is missing", "two upstreams listen on 127.0.0.1:9"]
        );
    }

    #[test]
    fn a_nodes_id_is_a_uuid_or_empty() {
        let node = |id: &str| Node { name: "n".into(), address: "127.0.0.1".into(), id: id.into(), ..Node::default() };
        assert_eq!(node("").validate(), Ok(()));
        assert_eq!(node("00000000-0000-4000-8000-0000000000a1").validate(), Ok(()));
        assert_eq!(node("a1").problems(), [r#"the node's id "a1" is not a UUID"#]);
    }
}

//! A proxy's registration, read into the terms that the generators need.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroU16;

use legation_proto::{Instance, Locality, Proxy, Service, ServiceKind, Tenancy};

use crate::values::{ip_address, port};
use crate::{Destination, Settings};

/// What a proxy's registration asks for. A gateway is a sidecar with no application, which stands for itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Sidecar {
    /// Never typical.
    pub kind: ServiceKind,
    /// Whether it is a mesh gateway that other datacenters' servers may call through.
    pub carries_servers: bool,
    /// The tenancy of the service that it stands for.
    pub tenancy: Option<Tenancy>,
    /// The name of the service that it stands for.
    pub service: String,
    /// Where it runs.
    pub locality: Option<Locality>,
    /// Its own address and port, which its settings may bind apart from.
    pub(crate) registered_address: SocketAddr,
    /// What it says of its own settings, with no upstreams. They count only once [`Settings`] has merged them.
    pub(crate) registered: Proxy,
    /// An IP address or a hostname.
    pub(crate) application_host: String,
    /// `None` for an application that only makes calls.
    pub(crate) application_port: Option<NonZeroU16>,
    destinations: Vec<Destination>,
    /// What the registration asks for and does not get.
    pub(crate) warnings: Vec<String>,
}

impl Sidecar {
    /// Reads a valid registration, or gives `None` if it is not a proxy's.
    /// The public listener binds to `default_bind` unless the registration names an IP address.
    pub fn read(service: &Service, default_bind: IpAddr) -> Option<Self> {
        let bare = Proxy::default();
        let proxy = service.is_proxy().then(|| service.proxy.as_deref().unwrap_or(&bare))?;
        let address = ip_address(&service.address).unwrap_or(default_bind);
        let mut sidecar = Self {
            kind: service.kind(),
            carries_servers: service.carries_servers(),
            tenancy: Tenancy::canonical(service.tenancy.as_ref()),
            service: service.identity().into(),
            locality: service.locality.clone(),
            registered_address: SocketAddr::new(address, service.port.try_into().ok()?),
            registered: Proxy { upstreams: Vec::new(), ..proxy.clone() },
            application_host: match proxy.local_service_address.as_str() {
                "" => "127.0.0.1".into(),
                host => host.into(),
            },
            application_port: port(proxy.local_service_port),
            destinations: Vec::new(),
            warnings: Vec::new(),
        };
        for upstream in &proxy.upstreams {
            let listener = SocketAddr::new(ip_address(upstream.bind_address())?, port(upstream.local_bind_port)?.get());
            Destination::add_to(&mut sidecar.destinations, upstream, listener, &mut sidecar.warnings);
        }
        Some(sidecar)
    }

    /// Reads a proxy in the catalog. Only its own dataplane knows where one with no IP address binds.
    pub fn of_instance(instance: &Instance) -> Option<Self> {
        let sidecar = Self::read(instance.service.as_ref()?, Ipv4Addr::UNSPECIFIED.into())?;
        Some(Self { locality: sidecar.locality.or_else(|| instance.node.as_ref()?.locality.clone()), ..sidecar })
    }

    /// What it says of its own settings.
    pub fn registered(&self) -> &Proxy {
        &self.registered
    }

    /// The services that it can call, each once.
    pub fn destinations(&self) -> &[Destination] {
        &self.destinations
    }

    /// Every address on which its Envoy listens, unless the defaults say otherwise.
    pub fn listen_addresses(&self) -> impl Iterator<Item = SocketAddr> {
        let upstreams = self.destinations.iter().flat_map(|destination| &destination.listeners);
        // These gateways listen where their entries say.
        let skipped = usize::from(matches!(self.kind, ServiceKind::IngressGateway | ServiceKind::ApiGateway));
        Settings::new(self, &Default::default()).listen_addresses().into_iter().skip(skipped).chain(upstreams.copied())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use free_value::Kind::{Flag, Integer};
    use legation_proto::{FreeValue, Upstream, free_value};

    use super::*;

    fn config<const N: usize>(entries: [(&str, free_value::Kind); N]) -> BTreeMap<String, FreeValue> {
        entries.map(|(key, kind)| (key.to_owned(), FreeValue { kind: Some(kind) })).into()
    }

    fn upstream(name: &str, local_bind_port: u32, config: BTreeMap<String, FreeValue>) -> Upstream {
        Upstream { destination_name: name.into(), local_bind_port, config, ..Upstream::default() }
    }

    fn read(address: &str, proxy: Proxy) -> Sidecar {
        let (kind, proxy) = (ServiceKind::ConnectProxy.into(), Some(Box::new(proxy)));
        let service = Service { kind, proxy, address: address.into(), port: 21000, ..Service::default() };
        Sidecar::read(&service, [127, 0, 0, 9].into()).unwrap()
    }

    #[test]
    fn the_public_listener_binds_to_the_registered_address_if_it_is_an_ip() {
        let public = |address| read(address, Proxy::default()).registered_address.to_string();
        assert_eq!(
            ["127.0.0.2", "[::1]", "", "web.example"].map(public),
            ["127.0.0.2:21000", "[::1]:21000", "127.0.0.9:21000", "127.0.0.9:21000"]
        );
    }

    #[test]
    fn every_key_without_effect_is_warned_of_by_name() {
        let upstreams = vec![
            upstream("API", 1, config([("connect_timeout_ms", Integer(70)), ("limits", Flag(true))])),
            upstream("api", 2, config([])),
        ];
        let sidecar = read("", Proxy { upstreams, ..Proxy::default() });
        assert_eq!(
            sidecar.warnings,
            [
                r#"ignoring the config key "limits" of the upstream "API": it must be a block"#,
                r#"the upstreams to "api" differ in their config; the first one's is used"#,
            ]
        );
        assert_eq!(Vec::from_iter(sidecar.listen_addresses().map(|address| address.port())), [21000, 1, 2]);
        let timeout = |to: &Destination| to.settings(&None, &Default::default()).connect_timeout_ms;
        assert_eq!(Vec::from_iter(sidecar.destinations.iter().map(timeout)), [70]);
    }
}

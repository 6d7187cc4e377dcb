//! Checks that are run through their service's proxy, for an application that only its proxy can reach.

use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;

use legation_proto::{ExposePath, Protocol, Service, names};

use super::{Monitor, News};
use crate::definition::{CheckKind, Endpoint, HttpTarget, Probe, Target};
use crate::keys;
use crate::state::Exposure;
use crate::{Local, LocalState};

const PORTS: RangeInclusive<u16> = 21500..=21755;
const GRPC_HEALTH: &str = "/grpc.health.v1.Health/Check";

impl Local {
    /// Runs the plain HTTP and gRPC checks of a proxy's service through ports at the proxy's address, and gives the
    /// paths that it must serve for them. With no address, they are run directly again.
    pub fn expose_checks(&self, proxy_id: &str, address: Option<IpAddr>) -> Vec<ExposePath> {
        self.with_monitor(|monitor, _| monitor.handle_exposure(proxy_id, address))
    }
}

impl Monitor {
    /// A check keeps its port for as long as it is exposed. One for which no port is left is run directly.
    pub(crate) fn handle_exposure(&mut self, proxy_id: &str, address: Option<IpAddr>) -> Vec<ExposePath> {
        let Some(proxy) = self.state.proxy(proxy_id).cloned() else { return Vec::new() };
        let proxy_id = &*keys::of_service(&proxy);
        let wanted = address.map(|_| exposable(&self.state, &proxy)).unwrap_or_default();
        self.retain_exposures(|id, held| held.proxy_id != proxy_id || wanted.iter().any(|(wanted, _)| wanted == id));
        let expose = |(id, path): (String, ExposePath)| {
            let port = match self.state.exposed.get(&id) {
                Some(held) => (held.proxy_id == proxy_id).then_some(held.listener.port()),
                None => {
                    PORTS.into_iter().find(|port| self.state.exposed.values().all(|it| it.listener.port() != *port))
                }
            }?;
            let exposure = Exposure { proxy_id: proxy_id.into(), listener: SocketAddr::new(address?, port) };
            if self.state.exposed.get(&id) != Some(&exposure) {
                self.state.exposed.insert(id.clone(), exposure);
                self.unpublished = Some(News::Due);
                self.publish(&id);
            }
            Some(ExposePath { listener_port: port.into(), ..path })
        };
        wanted.into_iter().filter_map(expose).collect()
    }

    /// Frees the ports of the checks that are gone, or whose proxy is.
    pub(super) fn forget_lost_exposures(&mut self) {
        let registry = self.state.registry.clone();
        self.retain_exposures(|id, it| {
            registry.checks.contains_key(id) && registry.services.contains_key(&it.proxy_id)
        });
    }

    fn retain_exposures(&mut self, keep: impl Fn(&str, &Exposure) -> bool) {
        for (id, _) in self.state.exposed.clone().iter().filter(|(id, exposure)| !keep(id, exposure)) {
            self.state.exposed.remove(id);
            if self.trackers.contains_key(id) {
                self.publish(id);
            }
        }
    }
}

/// The checks that a proxy can carry, by id. It may speak for a service's name, so no other service's id counts.
fn exposable(state: &LocalState, sidecar: &Service) -> Vec<(String, ExposePath)> {
    let Some(proxy) = &sidecar.proxy else { return Vec::new() };
    let service_id = &*keys::key(&sidecar.tenancy, &proxy.destination_service_id);
    if !state.service(service_id).is_some_and(|service| names::same(&service.name, &proxy.destination_service_name)) {
        return Vec::new();
    }
    let path = |id: &str| match &state.registry.checks.get(id)?.definition.kind {
        CheckKind::Probe(probe) => Some((id.to_owned(), probe.exposed_path()?)),
        _ => None,
    };
    state.registry.checks_of(service_id).filter_map(path).collect()
}

impl Probe {
    fn exposed_path(&self) -> Option<ExposePath> {
        let (path, port, protocol) = match &self.target {
            Target::Http(http) if http.url.scheme_str() == Some("http") => {
                (http.url.path(), http.url.port_u16().unwrap_or(80), Protocol::Http)
            }
            Target::Grpc { endpoint: Endpoint { address, tls: None }, .. } => {
                (GRPC_HEALTH, address.rsplit_once(':')?.1.parse().ok()?, Protocol::Http2)
            }
            _ => return None,
        };
        Some(ExposePath {
            path: path.into(),
            local_path_port: port.into(),
            listener_port: 0,
            protocol: protocol.into(),
        })
    }

    /// The same probe sent to a proxy's listener, if a proxy can carry it.
    pub(crate) fn through(&self, listener: SocketAddr) -> Option<Self> {
        self.exposed_path()?;
        let target = match &self.target {
            Target::Http(http) => {
                let url = format!("http://{listener}{}", http.url.path_and_query()?).parse().ok()?;
                Target::Http(Box::new(HttpTarget { url, ..HttpTarget::clone(http) }))
            }
            Target::Grpc { service, .. } => Target::Grpc {
                endpoint: Endpoint { address: listener.to_string(), tls: None },
                service: service.clone(),
            },
            _ => return None,
        };
        Some(Self { target, ..*self })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::time::Instant;

    use super::*;
    use crate::registry::Edit;
    use crate::testing::configured;

    const PROXY: &str = "web-sidecar-proxy";
    const NODE: &str = r#"
        service { name = "web" connect { sidecar_service {} } checks = [
            { id = "a" http = "http://web:8080/health?deep" interval = "1s" },
            { id = "b" grpc = "web:9090/orders" interval = "1s" },
            { id = "c" http = "https://web/" interval = "1s" },
            { id = "d" tcp = "web:8080" interval = "1s" },
        ] }
        service { name = "other" kind = "connect-proxy" port = 1
            proxy { destination_service_name = "db" destination_service_id = "web" } }"#;

    fn ports(monitor: &Monitor) -> Vec<u32> {
        monitor.state().checks_of("web").map(|check| check.exposed_port).collect()
    }

    #[test]
    fn plain_http_and_grpc_checks_keep_a_port_of_their_own_proxy_until_it_goes() {
        let (mut monitor, ip) =
            (Monitor::new(configured(NODE), BTreeMap::new(), Instant::now()), [127, 0, 0, 2].into());
        assert_eq!(monitor.handle_exposure("other", Some(ip)), []);
        let paths = monitor.handle_exposure(PROXY, Some(ip));
        assert_eq!(
            Vec::from_iter(paths.iter().map(|it| (it.listener_port, &*it.path, it.local_path_port, it.protocol()))),
            [(21500, "/health", 8080, Protocol::Http), (21501, GRPC_HEALTH, 9090, Protocol::Http2)]
        );
        monitor.poll_state();
        assert_eq!((monitor.handle_exposure("other", None), monitor.handle_exposure(PROXY, Some(ip))), (vec![], paths));
        assert!(monitor.poll_state().is_none(), "nothing changed, so no one is woken");
        assert_eq!(ports(&monitor), [21500, 21501, 0, 0]);

        let mut edit = Edit::new(monitor.state().registry.clone());
        edit.deregister_service(PROXY).unwrap();
        monitor.handle_edit(edit, Instant::now());
        assert_eq!(ports(&monitor), [0; 4]);
    }
}

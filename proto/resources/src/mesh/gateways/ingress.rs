//! `ingress-gateway`.

use std::collections::{BTreeMap, BTreeSet};

use legation_proto::{
    Access, Problems, Protocol, Refusal, Resource, ResourceType, Resources, Scope,
    acl::Authorizer,
    names::{WILDCARD, fold},
};

use super::{MAX_HOSTS, MAX_LISTENERS, MAX_SERVICES};
use crate::mesh::{
    IngressGateway, IngressListener, IngressService, IngressTls, TlsSettings, UpstreamLimits, UpstreamSettings,
    defaults::{drop_if_empty, protocol_of},
    routing::{at_most, header_changes, port, service_name},
    service_id::ServiceId,
};

impl ResourceType for IngressGateway {
    const TYPE_NAME: &'static str = "mesh.v1.IngressGateway";
    const SCOPE: Scope = Scope::Namespace;
    const REPLICATED: bool = true;

    fn mutate(&mut self) {
        drop_if_empty(&mut self.tls);
        for listener in &mut self.listeners {
            if listener.protocol() == Protocol::Unspecified {
                listener.set_protocol(Protocol::Tcp);
            }
            listener
                .services
                .iter_mut()
                .flat_map(|service| &mut service.hosts)
                .for_each(|it| it.make_ascii_lowercase());
        }
    }

    fn validate(&self, name: &str, problems: &mut Problems) {
        service_name("Name", name, problems);
        self.defaults
            .iter()
            .flat_map(|it| &it.passive_health_check)
            .for_each(|it| it.find_problems("Defaults", problems));
        if !at_most("Listeners", self.listeners.len(), MAX_LISTENERS, problems) {
            return;
        }
        let mut ports = BTreeSet::new();
        for (number, listener) in self.listeners.iter().enumerate() {
            let at = format!("Listeners[{number}]");
            problems.require(ports.insert(listener.port), || format!("two listeners have the port {}", listener.port));
            if let Some(Err(fault)) = self.tls_of(listener).map(|tls| tls.policy()) {
                problems.require(false, || format!("the TLS of {at}: {fault}"));
            }
            let is_set = |tls: &IngressTls| *tls != IngressTls::default();
            problems.require(self.tls_of(listener).is_some() || !listener.tls.as_ref().is_some_and(is_set), || {
                format!("{at}.TLS has no effect without Enabled")
            });
            listener.find_problems(&at, problems);
        }
    }

    fn authorize(resource: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        super::authorize(resource, access, caller)
    }

    fn prepare(&mut self, resource: &mut Resource, _: Option<&Self>, _: &dyn Resources) -> Result<(), Refusal> {
        let home = ServiceId::of(resource);
        for IngressListener { port, services, .. } in &self.listeners {
            let mut seen = BTreeSet::new();
            if let Some(twice) = services.iter().find(|it| !seen.insert(home.naming(&it.name, &it.namespace))) {
                return Err(Refusal::invalid(format!("the listener on {port} has the service {:?} twice", twice.name)));
            }
        }
        super::stay_within(resource, self.services().map(|service| &service.partition))
    }
}

impl IngressGateway {
    /// The TLS that a listener serves, if any: its own settings, over the gateway's.
    pub fn tls_of(&self, listener: &IngressListener) -> Option<TlsSettings> {
        let [own, shared] = [&listener.tls, &self.tls].map(|tls| tls.clone().unwrap_or_default());
        let either = |own: String, shared| if own.is_empty() { shared } else { own };
        (own.enabled || shared.enabled).then(|| TlsSettings {
            tls_min_version: either(own.tls_min_version, shared.tls_min_version),
            tls_max_version: either(own.tls_max_version, shared.tls_max_version),
            cipher_suites: if own.cipher_suites.is_empty() { shared.cipher_suites } else { own.cipher_suites },
        })
    }

    /// The names that its leaf certificate has in a datacenter. There are none unless it serves TLS.
    pub fn dns_names(&self, home: &ServiceId, datacenter: &str) -> Vec<String> {
        let with_tls = self.listeners.iter().filter(|listener| self.tls_of(listener).is_some());
        let names = with_tls.flat_map(|listener| &listener.services).flat_map(|service| {
            let namespace = home.naming(&service.name, &service.namespace).tenancy.unwrap_or_default().namespace;
            let place = if namespace.is_empty() { namespace } else { format!("{namespace}.ns.") };
            let mark = if place.is_empty() { "" } else { ".dc" };
            let usual = [format!("*.ingress.{place}consul"), format!("*.ingress.{place}{datacenter}{mark}.consul")];
            let hosts = service.hosts.iter().map(|host| host_without_port(host)).filter(|host| *host != WILDCARD);
            hosts.map(str::to_owned).chain(usual)
        });
        BTreeSet::from_iter(names).into_iter().collect()
    }

    /// How it calls a service that a listener lists in this way.
    pub fn settings_for(&self, service: &IngressService) -> UpstreamSettings {
        let shared = self.defaults.unwrap_or_default();
        let either = |own: u32, shared: u32| [own, shared].into_iter().find(|limit| *limit != 0);
        let limits = UpstreamLimits {
            max_connections: either(service.max_connections, shared.max_connections),
            max_pending_requests: either(service.max_pending_requests, shared.max_pending_requests),
            max_concurrent_requests: either(service.max_concurrent_requests, shared.max_concurrent_requests),
        };
        UpstreamSettings {
            limits: Some(limits).filter(|limits| *limits != UpstreamLimits::default()),
            passive_health_check: service.passive_health_check.or(shared.passive_health_check),
            ..UpstreamSettings::default()
        }
    }

    /// Refuses defaults under which a service would not speak its listener's protocol. `entry` holds this one.
    pub fn require_support(&self, entry: &Resource, all: &dyn Resources) -> Result<(), Refusal> {
        let (home, mut problems) = (ServiceId::of(entry), Problems::default());
        for listener in &self.listeners {
            for service in listener.services.iter().filter(|service| service.name != WILDCARD) {
                let service = home.naming(&service.name, &service.namespace);
                let (spoken, wanted, port) = (protocol_of(&service, all), listener.protocol(), listener.port);
                problems.require(spoken == wanted, || {
                    format!(
                        "the service {service} would speak {spoken}, and the ingress-gateway {home} has it on the \
                         {wanted} listener on {port}: set Protocol in its service-defaults"
                    )
                });
            }
        }
        problems.into_result()
    }

    fn services(&self) -> impl Iterator<Item = &IngressService> {
        self.listeners.iter().flat_map(|listener| &listener.services)
    }
}

impl IngressListener {
    /// What lists a service: an item that names it, or else `*`. `home` is the gateway.
    pub fn listing_of(&self, home: &ServiceId, service: &ServiceId) -> Option<&IngressService> {
        let find = |name: &str| {
            let wanted = ServiceId { tenancy: service.tenancy.clone(), name: fold(name) };
            self.services.iter().find(|listed| home.naming(&listed.name, &listed.namespace) == wanted)
        };
        find(&service.name).or_else(|| find(WILDCARD))
    }

    fn find_problems(&self, at: &str, problems: &mut Problems) {
        port(&format!("{at}.Port"), self.port, problems);
        let is_http = self.protocol().is_http();
        problems.require((1..=if is_http { MAX_SERVICES } else { 1 }).contains(&self.services.len()), || {
            format!("{at} needs Services: one for tcp, and otherwise up to {MAX_SERVICES}")
        });
        let mut hosts = BTreeMap::new();
        for (number, service) in self.services.iter().take(MAX_SERVICES).enumerate() {
            let at = format!("{at}.Services[{number}]");
            super::reference(&at, &service.name, &service.namespace, problems);
            let is_of_requests = service.name == WILDCARD
                || !service.hosts.is_empty()
                || service.request_headers.is_some()
                || service.response_headers.is_some();
            problems.require(is_http || !is_of_requests, || {
                format!("{at}: *, Hosts and headers need a listener whose Protocol is http, http2 or grpc")
            });
            problems.require(service.name != WILDCARD || service.hosts.is_empty(), || {
                format!("{at} is for every service, so it takes no Hosts")
            });
            at_most(&format!("{at}.Hosts"), service.hosts.len(), MAX_HOSTS, problems);
            for host in service.hosts.iter().take(MAX_HOSTS).map(|host| host_without_port(host)) {
                if host != WILDCARD {
                    super::host_pattern(&format!("{at}.Hosts"), host, problems);
                }
                // One service may list a host with and without a port.
                let is_taken = *hosts.entry(host).or_insert(number) != number;
                problems.require(!is_taken, || format!("{at}: another service of its listener has the host {host:?}"));
            }
            header_changes(&at, [&service.request_headers, &service.response_headers], problems);
            service.passive_health_check.iter().for_each(|passive| passive.find_problems(&at, problems));
        }
    }
}

/// A listener has one port, so that of a host makes no difference.
pub fn host_without_port(host: &str) -> &str {
    host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name)
}

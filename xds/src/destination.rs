//! What a proxy may call, and how it is told to call it.

mod config;

use std::net::SocketAddr;
use std::time::Duration;

use legation_proto::{Protocol, Tenancy, UpstreamKind, names};
use legation_resources::mesh::{UpstreamSettings, chain, defaults::Defaults};

/// A service or a prepared query that one or more upstreams lead to.
#[derive(Clone, Debug, PartialEq)]
pub struct Destination {
    /// Which of the two it is.
    pub kind: UpstreamKind,
    /// Its tenancy, in canonical form.
    pub tenancy: Option<Tenancy>,
    /// Its name, folded.
    pub name: String,
    /// The datacenter that it is called in, folded. Empty for the caller's own.
    pub datacenter: String,
    /// The one place outside the mesh that is called, if the service stands for several.
    pub outside: Option<Box<Outside>>,
    /// The local addresses that lead to it, of which there may be none.
    pub(crate) listeners: Vec<SocketAddr>,
    /// What the registration says of it.
    config: UpstreamSettings,
}

/// One address of a service's `Destination`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outside {
    /// The subset by which its terminating gateway knows it.
    pub subset: String,
    /// An IP address or a hostname.
    pub address: String,
    /// The port that the application dials.
    pub port: u32,
}

impl Destination {
    /// A service that the registration does not mention.
    pub fn service(tenancy: Option<&Tenancy>, name: &str) -> Self {
        Self {
            kind: UpstreamKind::Service,
            tenancy: Tenancy::canonical(tenancy),
            name: names::fold(name),
            datacenter: String::new(),
            outside: None,
            listeners: Vec::new(),
            config: UpstreamSettings::default(),
        }
    }

    /// The same, called with these settings.
    #[must_use]
    pub fn with_settings(self, config: UpstreamSettings) -> Self {
        Self { config, ..self }
    }

    /// Just one of its addresses, to which no local port leads.
    #[must_use]
    pub fn narrowed_to(&self, outside: Outside) -> Self {
        Self { outside: Some(outside.into()), listeners: Vec::new(), ..self.clone() }
    }

    /// Adds an upstream of a registration to those before it. What has no effect is added to `warnings`.
    pub(crate) fn add_to(
        known: &mut Vec<Self>,
        upstream: &legation_proto::Upstream,
        listener: SocketAddr,
        warnings: &mut Vec<String>,
    ) {
        let new = Self {
            kind: upstream.destination_kind(),
            listeners: vec![listener],
            datacenter: names::fold(&upstream.datacenter),
            config: UpstreamSettings { mesh_gateway: upstream.mesh_gateway, ..config::read(upstream, warnings) },
            ..Self::service(upstream.destination_tenancy.as_ref(), &upstream.destination_name)
        };
        let Some(first) = known.iter_mut().find(|known| known.is(&new)) else { return known.push(new) };
        first.listeners.push(listener);
        if first.config != new.config {
            warnings.push(format!("the upstreams to {:?} differ in their config; the first one's is used", new.name));
        }
    }

    /// Whether both name the same thing.
    pub fn is(&self, other: &Self) -> bool {
        (&self.name, self.kind, &self.tenancy) == (&other.name, other.kind, &other.tenancy)
            && (&self.datacenter, &self.outside) == (&other.datacenter, &other.outside)
    }

    /// What its chain is compiled with, for a caller of this tenancy and these defaults.
    pub fn chain_request(&self, caller: &Option<Tenancy>, defaults: &Defaults, datacenter: &str) -> chain::Request {
        let settings = self.settings(caller, defaults);
        let millis = Some(settings.connect_timeout_ms).filter(|millis| *millis != 0);
        chain::Request {
            tenancy: self.tenancy.clone(),
            service: self.name.clone(),
            datacenter: if self.datacenter.is_empty() { datacenter } else { &self.datacenter }.into(),
            protocol: Some(settings.protocol()).filter(|protocol| *protocol != Protocol::Unspecified),
            connect_timeout: millis.map(|millis| Duration::from_millis(millis.into())),
            mesh_gateway: settings.mesh_gateway.unwrap_or_default().mode(),
        }
    }

    /// Each setting is the registration's, or else that of the caller's override for it, or else the caller's default.
    pub(crate) fn settings(&self, caller: &Option<Tenancy>, defaults: &Defaults) -> UpstreamSettings {
        let central = defaults.service.upstream_config.iter().flat_map(|config| {
            config.overrides.iter().filter(|layer| self.is_named_by(layer, caller)).chain(&config.defaults)
        });
        let either = |own: i32, next| if own == 0 { next } else { own };
        central.fold(self.config.clone(), |own, next| UpstreamSettings {
            protocol: either(own.protocol, next.protocol),
            connect_timeout_ms: if own.connect_timeout_ms == 0 { next } else { &own }.connect_timeout_ms,
            limits: own.limits.or(next.limits),
            passive_health_check: own.passive_health_check.or(next.passive_health_check),
            mesh_gateway: own.mesh_gateway.filter(|gateway| gateway.mode != 0).or(next.mesh_gateway),
            balance_outbound_connections: either(own.balance_outbound_connections, next.balance_outbound_connections),
            ..own
        })
    }

    fn is_named_by(&self, layer: &UpstreamSettings, caller: &Option<Tenancy>) -> bool {
        if self.kind != UpstreamKind::Service || !names::same(&layer.name, &self.name) {
            return false;
        }
        let mut tenancy = Tenancy { peer: layer.peer.clone(), ..caller.clone().unwrap_or_default() };
        for (part, given) in [(&mut tenancy.partition, &layer.partition), (&mut tenancy.namespace, &layer.namespace)] {
            if !given.is_empty() {
                part.clone_from(given);
            }
        }
        Tenancy::canonical(Some(&tenancy)) == self.tenancy
    }
}

#[cfg(test)]
mod tests {
    use legation_resources::mesh::{UpstreamConfig, UpstreamLimits};

    use super::*;

    #[test]
    fn the_registration_comes_before_an_override_and_that_before_the_defaults() {
        let limits = |most| Some(UpstreamLimits { max_connections: Some(most), ..Default::default() });
        let layer = |name: &str, namespace: &str, connect_timeout_ms, most| UpstreamSettings {
            name: name.into(),
            namespace: namespace.into(),
            connect_timeout_ms,
            limits: limits(most),
            ..Default::default()
        };
        let mut defaults = Defaults::default();
        defaults.service.upstream_config = Some(UpstreamConfig {
            overrides: vec![layer("api", "other", 9, 9), layer("API", "", 2, 2)],
            defaults: Some(UpstreamSettings { protocol: Protocol::Grpc.into(), ..layer("", "", 3, 3) }),
        });
        let merged = |destination: Destination| {
            let settings = destination.settings(&None, &defaults);
            (settings.connect_timeout_ms, settings.limits, settings.protocol())
        };
        let api = || Destination::service(None, "api");
        let config = UpstreamSettings { connect_timeout_ms: 1, ..Default::default() };
        assert_eq!(merged(Destination { config, ..api() }), (1, limits(2), Protocol::Grpc));
        assert_eq!(merged(Destination::service(None, "db")), (3, limits(3), Protocol::Grpc));
        assert_eq!(merged(Destination { kind: UpstreamKind::PreparedQuery, ..api() }).0, 3);
    }
}

//! A proxy's own settings, merged from its registration and the defaults.

mod collector;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::num::{NonZeroU16, NonZeroU32};
use std::str::FromStr;
use std::time::Duration;

use legation_proto::{
    AccessLogs, Expose, ExposePath, FreeValue, MeshGatewayMode, MutualTlsMode, Protocol, Proxy, ProxyMode, Service,
    ServiceKind, TransparentProxy,
};
use legation_resources::mesh::extensions::Extension;
use legation_resources::mesh::proxy::TlsPolicy;
use legation_resources::mesh::{InstanceRateLimits, TlsSettings, defaults::Defaults};

pub(crate) use self::collector::{Collector, CollectorApi};
use crate::Sidecar;
use crate::values::{Config, IGNORED_KEY, port};

const DEFAULT_OUTBOUND_LISTENER_PORT: u32 = 15001;
/// Without a limit, a caller could hold a connection to the application and never say who it is.
const DEFAULT_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(15);

/// The keys that open a port to parts of Envoy's admin interface, with each path there and the one that it stands for.
const ADMIN_PAGES: [(&str, AdminPages); 3] = [
    ("envoy_prometheus_bind_addr", &[("/metrics", "/stats/prometheus")]),
    ("envoy_stats_bind_addr", &[("/stats", "/stats"), ("/stats/prometheus", "/stats/prometheus")]),
    ("envoy_ready_bind_addr", &[("/ready", "/ready")]),
];

pub(crate) type AdminPages = &'static [(&'static str, &'static str)];

/// What holds for one proxy: its registration, over its service's defaults, over those of every proxy.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// How its application reaches upstreams. Never unspecified.
    pub mode: ProxyMode,
    /// Its port is never 0.
    pub transparent_proxy: TransparentProxy,
    /// Never unspecified.
    pub mutual_tls_mode: MutualTlsMode,
    /// What its application speaks. Never unspecified.
    pub protocol: Protocol,
    /// How it reaches other datacenters and peers, where an upstream does not say.
    pub mesh_gateway: MeshGatewayMode,
    /// Where its public listener binds. A gateway's listeners have this address too.
    pub public: SocketAddr,
    /// What callers outside the mesh may reach.
    pub expose: Expose,
    /// What it logs of its traffic.
    pub access_logs: AccessLogs,
    /// The filters that are added to its listeners, in order.
    pub extensions: Vec<Extension>,
    pub(crate) inbound: Inbound,
    pub(crate) incoming_tls: TlsPolicy,
    pub(crate) outgoing_tls: TlsPolicy,
    pub(crate) collector: Option<Collector>,
    pub(crate) admin_pages: Vec<(SocketAddr, AdminPages)>,
    /// Whether a required extension could not be read, as when it was written for a later version.
    pub(crate) lacks_an_extension: bool,
    /// What is asked for and has no effect.
    pub(crate) warnings: Vec<String>,
}

/// The limits on calls to the application. Where one is absent, Envoy's own applies.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Inbound {
    pub(crate) connect_timeout: Duration,
    /// For these three, zero is no limit.
    pub(crate) handshake_timeout: Duration,
    pub(crate) request_timeout: Option<Duration>,
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) max_connections: Option<NonZeroU32>,
    pub(crate) exact_balance: bool,
    pub(crate) rate_limits: InstanceRateLimits,
}

impl Settings {
    /// Merges them. A value that cannot be used is warned of, and counts as not given.
    pub fn new(sidecar: &Sidecar, defaults: &Defaults) -> Self {
        let (mut proxy, mut warnings) = (defaults.beneath(&sidecar.registered), Vec::new());
        if sidecar.kind.is_gateway() {
            // The defaults say these of sidecars.
            (proxy.mode, proxy.expose, proxy.mutual_tls_mode, proxy.envoy_extensions) = Default::default();
            let has_extensions = !sidecar.registered.envoy_extensions.is_empty();
            warnings.extend(has_extensions.then(|| "ignoring the extensions, which are only for sidecars".into()));
        }
        let mut config = Config::new("the proxy".into(), &proxy.config);
        let protocol = config.take("protocol", "tcp, http, http2 or grpc");
        let bind_address = config.take("bind_address", "an IP address").unwrap_or(sidecar.registered_address.ip());
        let bind_port = config.take("bind_port", "a port").map_or(sidecar.registered_address.port(), NonZeroU16::get);
        let page = |(key, pages)| Some((config.take::<BindAddress>(key, "an IP address and a port")?.0, pages));
        let admin_pages = ADMIN_PAGES.into_iter().filter_map(page).collect();
        let mut transparent_proxy = proxy.transparent_proxy.unwrap_or_default();
        if transparent_proxy.outbound_listener_port == 0 {
            transparent_proxy.outbound_listener_port = DEFAULT_OUTBOUND_LISTENER_PORT;
        }
        let tls = defaults.mesh.tls.clone().unwrap_or_default();
        let mut settings = Self {
            mode: if proxy.mode() == ProxyMode::Unspecified { ProxyMode::Direct } else { proxy.mode() },
            transparent_proxy,
            mutual_tls_mode: mutual_tls_mode(proxy.mutual_tls_mode(), defaults, &mut warnings),
            protocol: protocol.unwrap_or_else(|| defaults.service.protocol_under(&defaults.proxy)),
            mesh_gateway: proxy.mesh_gateway.unwrap_or_default().mode(),
            public: SocketAddr::new(bind_address, bind_port),
            expose: proxy.expose.clone().unwrap_or_default(),
            access_logs: proxy.access_logs.clone().unwrap_or_default(),
            extensions: Vec::new(),
            inbound: Inbound::read(&mut config, defaults),
            incoming_tls: tls_policy(tls.incoming, &mut warnings),
            outgoing_tls: tls_policy(tls.outgoing, &mut warnings),
            collector: Collector::read(&mut config, &mut warnings),
            admin_pages,
            lacks_an_extension: false,
            warnings: [config.finish(), warnings].concat(),
        };
        for extension in &proxy.envoy_extensions {
            match Extension::read(extension) {
                Ok(extension) => settings.extensions.push(extension),
                Err(fault) => {
                    settings.lacks_an_extension |= extension.required;
                    settings.warnings.push(format!("cannot read an extension: {fault}"));
                }
            }
        }
        settings.leave_out_clashing_ports();
        settings.warn_of_what_needs_http();
        settings
    }

    /// What every proxy would warn of, if it had this free-form `config`.
    pub fn warnings_about(config: &BTreeMap<String, FreeValue>) -> Vec<String> {
        let proxy = Some(Proxy { config: config.clone(), ..Proxy::default() }.into());
        let service = Service { kind: ServiceKind::ConnectProxy.into(), proxy, ..Service::default() };
        let sidecar = Sidecar::read(&service, Ipv4Addr::UNSPECIFIED.into());
        let all = sidecar.into_iter().flat_map(|sidecar| Self::new(&sidecar, &Defaults::default()).warnings);
        all.filter(|warning| warning.starts_with(IGNORED_KEY)).collect()
    }

    /// The addresses on which it takes calls from other machines.
    pub fn listen_addresses(&self) -> Vec<SocketAddr> {
        let exposed = self.expose.paths.iter().filter_map(|path| port(path.listener_port));
        let exposed = exposed.map(|port| SocketAddr::new(self.public.ip(), port.get()));
        [self.public].into_iter().chain(exposed).chain(self.admin_pages.iter().map(|(address, _)| *address)).collect()
    }

    pub(crate) fn never_expose(&mut self, ports: &[u16]) {
        let is_own = |path: &mut ExposePath| port(path.local_path_port).is_some_and(|port| ports.contains(&port.get()));
        let warning =
            |it: ExposePath| format!("not exposing {:?}: the port {} is the dataplane's", it.path, it.local_path_port);
        self.warnings.extend(self.expose.paths.extract_if(.., is_own).map(warning));
    }

    /// Defaults are written for many proxies, and a rejected listener would keep this one from being ready.
    fn leave_out_clashing_ports(&mut self) {
        let mut taken = BTreeSet::from([u32::from(self.public.port())]);
        let mut is_free = |port: u32| {
            let is_free = taken.insert(port);
            self.warnings.extend((!is_free).then(|| format!("the port {port} is given two uses; it has the first")));
            is_free
        };
        self.expose.paths.retain(|path| is_free(path.listener_port));
        self.admin_pages.retain(|(address, _)| is_free(address.port().into()));
    }

    fn warn_of_what_needs_http(&mut self) {
        let Inbound { request_timeout, idle_timeout, rate_limits, .. } = &self.inbound;
        let asked = [
            ("local_request_timeout_ms", request_timeout.is_some()),
            ("local_idle_timeout_ms", idle_timeout.is_some()),
            ("RateLimits", *rate_limits != InstanceRateLimits::default()),
        ];
        let idle = asked.into_iter().filter(|(_, is_asked)| *is_asked && !self.protocol.is_http());
        self.warnings
            .extend(idle.map(|(name, _)| format!("{name} has no effect, since the service's protocol is tcp")));
    }
}

impl Inbound {
    fn read(config: &mut Config, defaults: &Defaults) -> Self {
        let mut timeout =
            |key| config.take(key, "a whole number").map(|millis: u32| Duration::from_millis(millis.into()));
        Self {
            handshake_timeout: timeout("handshake_timeout_ms").unwrap_or(DEFAULT_HANDSHAKE_TIMEOUT),
            request_timeout: timeout("local_request_timeout_ms"),
            idle_timeout: timeout("local_idle_timeout_ms"),
            connect_timeout: config.take_timeout("local_connect_timeout_ms"),
            max_connections: config.take("max_inbound_connections", "a whole number").and_then(NonZeroU32::new),
            exact_balance: config.take("balance_inbound_connections", "exact_balance").is_some_and(|Exact(is)| is),
            rate_limits: defaults.service.rate_limits.clone().and_then(|all| all.instance_level).unwrap_or_default(),
        }
    }
}

/// The defaults had the mesh's consent when they were written. A registration needs it for as long as it lasts.
fn mutual_tls_mode(merged: MutualTlsMode, defaults: &Defaults, warnings: &mut Vec<String>) -> MutualTlsMode {
    let by_default = || defaults.beneath(&Default::default()).mutual_tls_mode() == MutualTlsMode::Permissive;
    match merged {
        MutualTlsMode::Permissive if defaults.mesh.allow_enabling_permissive_mutual_tls || by_default() => {
            return merged;
        }
        MutualTlsMode::Permissive => {
            warnings.push("staying strict, as the mesh entry lacks AllowEnablingPermissiveMutualTLS".into())
        }
        MutualTlsMode::Strict | MutualTlsMode::Unspecified => {}
    }
    MutualTlsMode::Strict
}

fn tls_policy(settings: Option<TlsSettings>, warnings: &mut Vec<String>) -> TlsPolicy {
    let policy = settings.unwrap_or_default().policy();
    policy.map_err(|fault| warnings.push(format!("ignoring the mesh's TLS settings: {fault}"))).unwrap_or_default()
}

/// Whether connections are shared evenly among Envoy's threads.
struct Exact(bool);

impl FromStr for Exact {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        ["", "exact_balance"].contains(&text).then_some(Self(!text.is_empty())).ok_or(())
    }
}

/// An address with a port that others can know.
struct BindAddress(SocketAddr);

impl FromStr for BindAddress {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        text.parse().ok().filter(|address: &SocketAddr| address.port() != 0).map(Self).ok_or(())
    }
}

//! Where the dataplane listens.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    ops::RangeInclusive,
    path::PathBuf,
};

use legation_hcl::{Fields, Input};
use legation_host::{Setting, Settings};
use legation_local::DEFAULT_SIDECAR_PORTS;

use super::{Mode, foreign, template};

const UNIX_SCHEME: &str = "unix://";
const NO_PORTS: RangeInclusive<u16> = RangeInclusive::new(1, 0);

/// One of the dataplane's own listeners.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Endpoint {
    pub(crate) protocol: &'static str,
    pub(crate) flag: &'static str,
    /// Its key under `addresses` and `ports`.
    key: &'static str,
    default_port: u16,
}

impl Endpoint {
    pub(crate) const HTTP: Self = Self { protocol: "HTTP", flag: "http", key: "http", default_port: 8500 };
    pub(crate) const HTTPS: Self = Self { protocol: "HTTPS", flag: "https", key: "https", default_port: 8501 };
    pub(crate) const DNS: Self = Self { protocol: "DNS", flag: "dns", key: "dns", default_port: 8600 };
    pub(crate) const XDS: Self = Self { protocol: "xDS", flag: "xds", key: "grpc", default_port: 8502 };
    /// It has keys of its own, and no default.
    pub(crate) const ADMIN: Self = Self { protocol: "probes", flag: "admin", key: "", default_port: 0 };
    const ALL: [Self; 4] = [Self::HTTP, Self::HTTPS, Self::DNS, Self::XDS];
}

/// A place to listen at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Address {
    Ip(SocketAddr),
    Unix(PathBuf),
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(address) => address.fmt(formatter),
            Self::Unix(path) => write!(formatter, "{UNIX_SCHEME}{}", path.display()),
        }
    }
}

/// Each is empty when it is turned off.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Addresses {
    pub(crate) http: Vec<Address>,
    pub(crate) https: Vec<Address>,
    pub(crate) dns: Vec<SocketAddr>,
    pub(crate) xds: Option<SocketAddr>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Listeners (each takes IP:PORT, IP, PORT or off)")]
pub(super) struct ListenerFlags {
    /// Consul's HTTP API, and /ready; also takes unix://PATH, and may be repeated [default: 127.0.0.1:8500]
    #[arg(long, value_name = "ADDRESS")]
    http: Vec<String>,
    /// The same over TLS; the port, if left out, is 8501 [default: off]
    #[arg(long, value_name = "ADDRESS")]
    https: Vec<String>,
    /// DNS, over UDP and TCP; may be repeated [default: 127.0.0.1:8600]
    #[arg(long, value_name = "ADDRESS")]
    dns: Vec<String>,
    /// xDS, from which Envoy takes its configuration and keys [default: 127.0.0.1:8502]
    #[arg(long, value_name = "ADDRESS")]
    xds: Option<String>,
}

impl ListenerFlags {
    pub(super) fn read(&self, settings: &Settings, files: &FileListeners, mode: Mode) -> Addresses {
        Addresses {
            http: files.addresses(settings, Endpoint::HTTP, &self.http, mode),
            https: files.addresses(settings, Endpoint::HTTPS, &self.https, mode),
            dns: files.ip_addresses(settings, Endpoint::DNS, &self.dns, mode),
            xds: files.address(settings, Endpoint::XDS, &self.xds, mode),
        }
    }
}

/// What the files say under `client_addr`, `addresses` and `ports`.
#[derive(Default)]
pub(super) struct FileListeners<'a> {
    client_addr: Option<Hosts<'a>>,
    hosts: Vec<(Endpoint, Hosts<'a>)>,
    /// No port is off.
    ports: Vec<(Endpoint, Option<u16>)>,
    sidecar_ports: Option<RangeInclusive<u16>>,
}

impl<'a> FileListeners<'a> {
    pub(super) fn read(files: &mut Fields<'a>) -> Self {
        let mut found = Self { client_addr: files.with("client_addr", hosts), ..Self::default() };
        files.with("addresses", |input| {
            input.fields(|addresses| {
                foreign::account_for(addresses, "addresses");
                found.hosts = for_each_endpoint(addresses, hosts);
            })
        });
        files.with("ports", |input| {
            input.fields(|ports| {
                foreign::account_for(ports, "ports");
                found.ports = for_each_endpoint(ports, port_or_off);
                found.sidecar_ports = read_sidecar_ports(ports);
            })
        });
        found
    }

    pub(super) fn sidecar_ports(&self) -> RangeInclusive<u16> {
        self.sidecar_ports.clone().unwrap_or(DEFAULT_SIDECAR_PORTS)
    }

    /// For a listener that has a single port. Of several in the files, the first counts.
    pub(super) fn address(
        &self,
        settings: &Settings,
        endpoint: Endpoint,
        given: &Option<String>,
        mode: Mode,
    ) -> Option<SocketAddr> {
        let found = self.resolve(&settings.flag(endpoint.flag, given), endpoint, mode);
        if let Some((_, place)) = found.get(1) {
            place.warn(format!("{} is served on the first of these addresses alone", endpoint.protocol));
        }
        only_ip(found.first()?, endpoint)
    }

    fn ip_addresses(&self, settings: &Settings, endpoint: Endpoint, given: &[String], mode: Mode) -> Vec<SocketAddr> {
        let found = self.resolve(&settings.repeated_flag(endpoint.flag, given), endpoint, mode);
        found.iter().filter_map(|found| only_ip(found, endpoint)).collect()
    }

    fn addresses(&self, settings: &Settings, endpoint: Endpoint, given: &[String], mode: Mode) -> Vec<Address> {
        let found = self.resolve(&settings.repeated_flag(endpoint.flag, given), endpoint, mode);
        found.into_iter().map(|(address, _)| address).collect()
    }

    /// Each address, and where it was written. The files fill in whichever half a flag leaves out.
    fn resolve<'p>(&self, flag: &Setting<'p>, endpoint: Endpoint, mode: Mode) -> Vec<(Address, Input<'p>)>
    where
        'a: 'p,
    {
        let default_port = (endpoint != Endpoint::HTTPS).then_some(endpoint.default_port);
        let file_port = *find(&self.ports, endpoint).unwrap_or(&default_port);
        let localhost = vec![(Host::Ip(Ipv4Addr::LOCALHOST.into()), flag.place().clone())];
        let file_hosts = find(&self.hosts, endpoint).or(self.client_addr.as_ref()).unwrap_or(&localhost);

        let mut choices = flag.parse_all_with(Choice::parse);
        if choices.is_empty() {
            choices.extend(file_port.map(|port| Choice::On(None, Some(port))));
        }
        let mut found = Vec::new();
        for choice in choices {
            let Choice::On(host, port) = choice else { return Vec::new() };
            let port = port.or(file_port).unwrap_or(endpoint.default_port);
            for (host, place) in host.map_or_else(|| file_hosts.clone(), |host| vec![(host, flag.place().clone())]) {
                let is_loopback = !matches!(host, Host::Ip(ip) if !ip.is_loopback());
                let address = host.at(port);
                mode.check_loopback(&place, &address, is_loopback);
                if found.iter().all(|(known, _)| *known != address) {
                    found.push((address, place));
                }
            }
        }
        found
    }
}

fn only_ip((address, place): &(Address, Input), endpoint: Endpoint) -> Option<SocketAddr> {
    match address {
        Address::Ip(address) => Some(*address),
        Address::Unix(_) => place.fail(format!("{} cannot be served on a Unix socket", endpoint.protocol)),
    }
}

/// An address without its port.
#[derive(Clone)]
enum Host {
    Ip(IpAddr),
    Unix(PathBuf),
}

type Hosts<'a> = Vec<(Host, Input<'a>)>;

impl Host {
    fn parse(text: &str) -> Result<Self, String> {
        match text.strip_prefix(UNIX_SCHEME) {
            Some("") => Err(format!("{UNIX_SCHEME} needs a path")),
            Some(path) => Ok(Self::Unix(path.into())),
            None => parse_ip(text).map(Self::Ip),
        }
    }

    fn at(self, port: u16) -> Address {
        match self {
            Self::Ip(ip) => Address::Ip((ip, port).into()),
            Self::Unix(path) => Address::Unix(path),
        }
    }
}

/// Consul's files put spaces between several addresses.
fn hosts<'a>(input: &Input<'a>) -> Option<Hosts<'a>> {
    let expanded = input.accept(template::expand(input.text()?))?;
    let hosts = expanded.split_whitespace().map(|text| Some((input.accept(Host::parse(text))?, input.clone())));
    hosts.collect::<Option<Vec<_>>>().filter(|hosts| !hosts.is_empty())
}

/// The value of a listener's flag.
enum Choice {
    Off,
    On(Option<Host>, Option<u16>),
}

impl Choice {
    fn parse(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("off") {
            return Ok(Self::Off);
        }
        let text = &template::expand(text)?;
        let whole = || parse_socket(text).ok().map(|at| Self::On(Some(Host::Ip(at.ip())), Some(at.port())));
        let host = || Host::parse(text).ok().map(|host| Self::On(Some(host), None));
        let port = || text.parse().ok().map(|port| Self::On(None, Some(port)));
        host()
            .or_else(whole)
            .or_else(port)
            .ok_or_else(|| format!("{text:?} is not IP:PORT, an IP address, a port or off"))
    }
}

pub(super) fn parse_ip(text: &str) -> Result<IpAddr, String> {
    if text.eq_ignore_ascii_case("localhost") {
        return Ok(Ipv4Addr::LOCALHOST.into());
    }
    text.trim_matches(['[', ']']).parse().map_err(|_| format!("{text:?} is not one IP address"))
}

pub(super) fn parse_socket(text: &str) -> Result<SocketAddr, String> {
    let halves = text.rsplit_once(':').and_then(|(ip, port)| Some((parse_ip(ip).ok()?, port.parse::<u16>().ok()?)));
    halves.map(SocketAddr::from).ok_or_else(|| format!("{text:?} is not IP:PORT"))
}

/// As in Consul's files, both -1 and 0 turn a listener off.
fn port_or_off(input: &Input) -> Option<Option<u16>> {
    let port = input.integer(-1..=i32::from(u16::MAX))?;
    Some(u16::try_from(port).ok().filter(|&port| port != 0))
}

fn read_sidecar_ports(ports: &mut Fields) -> Option<RangeInclusive<u16>> {
    let mut port = |key, default: &u16| ports.with(key, port_or_off).unwrap_or(Some(*default));
    let min = port("sidecar_min_port", DEFAULT_SIDECAR_PORTS.start());
    let max = port("sidecar_max_port", DEFAULT_SIDECAR_PORTS.end());
    let (Some(min), Some(max)) = (min, max) else { return Some(NO_PORTS) };
    if min > max {
        return ports.object().fail(format!("sidecar_min_port ({min}) is above sidecar_max_port ({max})"));
    }
    Some(min..=max)
}

fn for_each_endpoint<'a, T>(fields: &mut Fields<'a>, read: impl Fn(&Input<'a>) -> Option<T>) -> Vec<(Endpoint, T)> {
    Endpoint::ALL.into_iter().filter_map(|endpoint| Some((endpoint, fields.with(endpoint.key, &read)?))).collect()
}

fn find<T>(values: &[(Endpoint, T)], wanted: Endpoint) -> Option<&T> {
    values.iter().find(|(endpoint, _)| *endpoint == wanted).map(|(_, value)| value)
}

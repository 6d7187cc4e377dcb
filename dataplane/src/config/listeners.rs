//! Where the dataplane listens.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    ops::RangeInclusive,
};

use legation_hcl::{Fields, Input};
use legation_host::Settings;
use legation_local::DEFAULT_SIDECAR_PORTS;

use super::Mode;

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
    pub(crate) const DNS: Self = Self { protocol: "DNS", flag: "dns", key: "dns", default_port: 8600 };
    pub(crate) const XDS: Self = Self { protocol: "xDS", flag: "xds", key: "grpc", default_port: 8502 };
    const ALL: [Self; 3] = [Self::HTTP, Self::DNS, Self::XDS];
}

/// Each is absent when it is turned off.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Addresses {
    pub(crate) http: Option<SocketAddr>,
    pub(crate) dns: Option<SocketAddr>,
    pub(crate) xds: Option<SocketAddr>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Listeners (each takes IP:PORT, IP, PORT or off)")]
pub(super) struct ListenerFlags {
    /// Consul's HTTP API, and /ready [default: 127.0.0.1:8500]
    #[arg(long, value_name = "ADDRESS")]
    http: Option<String>,
    /// DNS, over UDP and TCP [default: 127.0.0.1:8600]
    #[arg(long, value_name = "ADDRESS")]
    dns: Option<String>,
    /// xDS, from which Envoy takes its configuration and keys [default: 127.0.0.1:8502]
    #[arg(long, value_name = "ADDRESS")]
    xds: Option<String>,
}

impl ListenerFlags {
    pub(super) fn read(&self, settings: &Settings, files: &FileListeners, mode: Mode) -> Addresses {
        Addresses {
            http: files.address(settings, Endpoint::HTTP, &self.http, mode),
            dns: files.address(settings, Endpoint::DNS, &self.dns, mode),
            xds: files.address(settings, Endpoint::XDS, &self.xds, mode),
        }
    }
}

/// What the files say under `client_addr`, `addresses` and `ports`.
#[derive(Default)]
pub(super) struct FileListeners<'a> {
    client_addr: Option<(IpAddr, Input<'a>)>,
    ips: Vec<(Endpoint, (IpAddr, Input<'a>))>,
    /// No port is off.
    ports: Vec<(Endpoint, Option<u16>)>,
    sidecar_ports: Option<RangeInclusive<u16>>,
}

impl<'a> FileListeners<'a> {
    pub(super) fn read(files: &mut Fields<'a>) -> Self {
        let ip = |input: &Input<'a>| Some((input.accept(parse_ip(input.text()?))?, input.clone()));
        let mut found = Self { client_addr: files.with("client_addr", ip), ..Self::default() };
        files.with("addresses", |input| input.fields(|addresses| found.ips = for_each_endpoint(addresses, ip)));
        files.with("ports", |input| {
            input.fields(|ports| {
                found.ports = for_each_endpoint(ports, port_or_off);
                found.sidecar_ports = read_sidecar_ports(ports);
            })
        });
        found
    }

    pub(super) fn sidecar_ports(&self) -> RangeInclusive<u16> {
        self.sidecar_ports.clone().unwrap_or(DEFAULT_SIDECAR_PORTS)
    }

    /// The files fill in whichever half the flag leaves out.
    pub(super) fn address(
        &self,
        settings: &Settings,
        endpoint: Endpoint,
        given: &Option<String>,
        mode: Mode,
    ) -> Option<SocketAddr> {
        let flag = settings.flag(endpoint.flag, given);
        let file_port = *find(&self.ports, endpoint).unwrap_or(&Some(endpoint.default_port));
        let (ip, port) = match flag.parse_with(Choice::parse) {
            None => (None, file_port?),
            Some(Choice::Off) => return None,
            Some(Choice::On(ip, port)) => (ip, port.or(file_port).unwrap_or(endpoint.default_port)),
        };
        let file_ip = find(&self.ips, endpoint).or(self.client_addr.as_ref()).map(|(ip, place)| (*ip, place));
        let (ip, place) =
            ip.map(|ip| (ip, flag.place())).or(file_ip).unwrap_or((Ipv4Addr::LOCALHOST.into(), flag.place()));
        let address = SocketAddr::new(ip, port);
        mode.check_loopback(place, address, ip.is_loopback());
        Some(address)
    }
}

/// The value of a listener's flag.
enum Choice {
    Off,
    On(Option<IpAddr>, Option<u16>),
}

impl Choice {
    fn parse(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("off") {
            return Ok(Self::Off);
        }
        let whole = || parse_socket(text).ok().map(|address| Self::On(Some(address.ip()), Some(address.port())));
        let ip = || parse_ip(text).ok().map(|ip| Self::On(Some(ip), None));
        let port = || text.parse().ok().map(|port| Self::On(None, Some(port)));
        ip().or_else(whole)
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
    let mut port = |key, default: &u16| ports.with(key, |input| input.integer(1..=u16::MAX)).unwrap_or(*default);
    let min = port("sidecar_min_port", DEFAULT_SIDECAR_PORTS.start());
    let max = port("sidecar_max_port", DEFAULT_SIDECAR_PORTS.end());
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

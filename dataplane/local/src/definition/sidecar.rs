//! What `connect.sidecar_service` leaves unsaid.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::num::NonZeroU16;
use std::str::FromStr;
use std::time::Duration;

use legation_hcl::Input;
use legation_proto::free_value::Kind;
use legation_proto::{Service, ServiceKind, names::SIDECAR_SUFFIX};

use super::check::DEFAULT_TIMEOUT;
use super::{CheckDefinition, CheckKind, Probe, Registration, Target, Thresholds};

const CHECK_INTERVAL: Duration = Duration::from_secs(10);

/// The id of a service's sidecar.
pub(crate) fn sidecar_id(parent_id: &str) -> String {
    format!("{parent_id}{SIDECAR_SUFFIX}")
}

/// Fills in all that does not depend on the port, which may have yet to be assigned.
pub(super) fn complete(mut sidecar: Registration, parent: &Registration, input: &Input) -> Option<Registration> {
    if !parent.has_the_tenancy(&sidecar.service.tenancy) {
        return input.fail("a sidecar cannot name another namespace or partition than its service does");
    }
    let parent = &parent.service;
    if parent.kind() != ServiceKind::Typical || parent.connect_native {
        return input.fail("a proxy or a native service cannot have a sidecar");
    }
    let id = sidecar_id(&parent.id);
    if !sidecar.service.id.is_empty() && sidecar.service.id != id {
        return input.at("id").fail(format!("a sidecar's id is always that of its service and {SIDECAR_SUFFIX:?}"));
    }
    sidecar.service.id = id;
    inherit(&mut sidecar.service, parent);
    sidecar.name_checks();

    let port = sidecar.service.port.max(1);
    sidecar.clone().with_port(port).verify(input)?;
    Some(sidecar)
}

fn inherit(sidecar: &mut Service, parent: &Service) {
    sidecar.set_kind(ServiceKind::ConnectProxy);
    sidecar.tenancy.clone_from(&parent.tenancy);
    fill(&mut sidecar.name, &format!("{}{SIDECAR_SUFFIX}", parent.name));
    fill(&mut sidecar.address, &parent.address);
    fill(&mut sidecar.tags, &parent.tags);
    fill(&mut sidecar.meta, &parent.meta);
    fill(&mut sidecar.weights, &parent.weights);
    fill(&mut sidecar.locality, &parent.locality);

    let proxy = sidecar.proxy.get_or_insert_default();
    fill(&mut proxy.destination_service_name, &parent.name);
    fill(&mut proxy.destination_service_id, &parent.id);
    fill(&mut proxy.local_service_address, &"127.0.0.1".to_owned());
    fill(&mut proxy.local_service_port, &parent.port);
}

fn fill<T: Clone + Default + PartialEq>(value: &mut T, fallback: &T) {
    if *value == T::default() {
        value.clone_from(fallback);
    }
}

impl Registration {
    /// A sidecar on its port. Unless it has checks of its own, it gets one of that port and one of its service.
    pub(crate) fn with_port(mut self, port: u32) -> Self {
        self.service.port = port;
        if self.checks.is_empty() {
            let parent_id = self.service.id.strip_suffix(SIDECAR_SUFFIX).unwrap_or_default();
            let target = listener(&self.service);
            let thresholds = Thresholds::default();
            let probe = Probe { target, interval: CHECK_INTERVAL, timeout: DEFAULT_TIMEOUT, thresholds };
            let check = |name, kind| CheckDefinition::new(String::new(), name, String::new(), kind);
            self.checks = vec![
                check("Connect Sidecar Listening".into(), CheckKind::Probe(probe)),
                check(format!("Connect Sidecar Aliasing {parent_id}"), CheckKind::LocalAlias(parent_id.into())),
            ];
            self.name_checks();
        }
        self
    }
}

/// The proxy's public listener, which its config may bind apart from the registered address and port.
fn listener(sidecar: &Service) -> Target {
    let port = setting(sidecar, "bind_port").map_or(sidecar.port, |port: NonZeroU16| port.get().into());
    match setting(sidecar, "bind_address").or_else(|| sidecar.address.trim_matches(['[', ']']).parse().ok()) {
        Some(IpAddr::V4(Ipv4Addr::UNSPECIFIED)) => Target::Tcp(format!("127.0.0.1:{port}")),
        Some(IpAddr::V6(Ipv6Addr::UNSPECIFIED)) => Target::Tcp(format!("[::1]:{port}")),
        Some(IpAddr::V4(ip)) => Target::Tcp(format!("{ip}:{port}")),
        Some(IpAddr::V6(ip)) => Target::Tcp(format!("[{ip}]:{port}")),
        None => Target::OwnPort(port),
    }
}

fn setting<T: FromStr>(sidecar: &Service, name: &str) -> Option<T> {
    let (_, value) = sidecar.proxy.as_ref()?.config.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
    match value.kind.as_ref()? {
        Kind::Text(text) => text.parse().ok(),
        Kind::Integer(number) => number.to_string().parse().ok(),
        Kind::Number(number) => number.to_string().parse().ok(),
        _ => None,
    }
}

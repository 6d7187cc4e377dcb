//! The firewall's rules for a transparent proxy.

use std::ops::RangeInclusive;

use ipnet::Ipv4Net;
use legation_host::exclusions;

use super::{annotations::Annotations, containers::UID, pod::Pod, ports};

const SWITCH: &str = "transparent-proxy";
const DNS: &str = "consul-dns";
const INBOUND: &str = "transparent-proxy-exclude-inbound-ports";
const OUTBOUND: &str = "transparent-proxy-exclude-outbound-ports";
const NETWORKS: &str = "transparent-proxy-exclude-outbound-cidrs";
const USERS: &str = "transparent-proxy-exclude-uids";
const PROBES: &str = "transparent-proxy-overwrite-probes";

pub(super) struct Redirection {
    open_inbound: Vec<RangeInclusive<u16>>,
    open_outbound: Vec<RangeInclusive<u16>>,
    open_networks: Vec<Ipv4Net>,
    free_users: Vec<u32>,
    /// Whether the pod's DNS queries go through the dataplane.
    pub(super) captures_dns: bool,
    pub(super) relays_probes: bool,
}

impl Redirection {
    /// It is on unless it is turned off, since without it a caller can go round the proxy.
    pub(super) fn read(annotations: &mut Annotations, pod: &Pod) -> Option<Self> {
        let redirection = Self {
            open_inbound: annotations
                .list(INBOUND, |text| port_range(text).or_else(|_| pod.port(text).map(|it| it..=it))),
            open_outbound: annotations.list(OUTBOUND, port_range),
            open_networks: annotations.list(NETWORKS, network),
            free_users: annotations
                .list(USERS, |text| text.parse().map_err(|_| format!("{text:?} is not a user's number"))),
            captures_dns: annotations.switch(DNS).unwrap_or(true),
            relays_probes: annotations.switch(PROBES).unwrap_or(true),
        };
        if annotations.switch(SWITCH) == Some(false) {
            let idle = [INBOUND, OUTBOUND, NETWORKS, USERS].into_iter().chain(redirection.captures_dns.then_some(DNS));
            idle.for_each(|name| annotations.ignore(name, "transparent-proxy is false"));
            return None;
        }
        if let Some(container) = pod.container_of_user(UID) {
            let fault =
                format!("the container {:?} runs as {UID}, the proxy's user, and would go round it", container.name);
            annotations.fault(SWITCH, fault);
        }
        Some(redirection)
    }

    /// Whether a caller outside the mesh reaches this port of the application.
    pub(super) fn leaves_open(&self, port: u16) -> bool {
        self.open_inbound.iter().any(|range| range.contains(&port))
    }

    /// The dataplane's arguments. They are all numbers and addresses, so the kubelet finds nothing to expand in them.
    pub(super) fn arguments(&self, admin_port: u16) -> Vec<String> {
        let mut arguments = vec![
            "redirect-traffic".into(),
            "--close-ipv6".into(),
            format!("--proxy-uid={UID}"),
            format!("--proxy-inbound-port={}", ports::PUBLIC),
            format!("--exclude-inbound-port={admin_port}"),
        ];
        for (way, ranges) in [("inbound", &self.open_inbound), ("outbound", &self.open_outbound)] {
            arguments.extend(ranges.iter().map(|range| match (range.start(), range.end()) {
                (first, last) if first == last => format!("--exclude-{way}-port={first}"),
                (first, last) => format!("--exclude-{way}-port={first}:{last}"),
            }));
        }
        arguments.extend(self.open_networks.iter().map(|network| format!("--exclude-outbound-cidr={network}")));
        arguments.extend(self.free_users.iter().map(|uid| format!("--exclude-uid={uid}")));
        if self.captures_dns {
            arguments.extend([format!("--consul-dns-port={}", ports::DNS), "--capture-dns".into()]);
        }
        arguments
    }
}

fn port_range(text: &str) -> Result<RangeInclusive<u16>, String> {
    let fault = || format!("{text:?} is not a port from 1 to 65535, or a range such as 8000:8010");
    exclusions::port_range(text).ok_or_else(fault)
}

fn network(text: &str) -> Result<Ipv4Net, String> {
    exclusions::network(text).ok_or_else(|| format!("{text:?} is not an IPv4 address or network, such as 10.0.0.0/8"))
}

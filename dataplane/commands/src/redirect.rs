//! `redirect-traffic`: the firewall's part in a transparent proxy.

mod firewall;
mod registration;
mod rules;

use std::{
    net::{Ipv4Addr, SocketAddrV4},
    num::NonZeroU16,
    path::PathBuf,
};

use ipnet::Ipv4Net;
use legation_host::exclusions;
use serde_json::json;

use self::{
    firewall::{Backend, Namespace},
    rules::{DNS_PORT, Dns, Ports, Redirection},
};
use crate::{Client, Error, Report, Result, Run};

const DEFAULT_OUTBOUND_PORT: u16 = 15001;

const EXAMPLES: &str = "\
It needs CAP_NET_ADMIN. Run the dataplane and its Envoy as the proxy's uid, and the application as another.

Examples:
  dataplane redirect-traffic --proxy-uid 5995 --proxy-id web-sidecar-proxy --exclude-inbound-port 22
  dataplane redirect-traffic --proxy-uid 5995 --proxy-inbound-port 21000 --consul-dns-port 8600
  dataplane redirect-traffic --remove";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct RedirectTraffic {
    /// The user that the dataplane and its Envoy run as, whose connections are left alone
    #[arg(long, value_name = "UID", required_unless_present = "remove")]
    proxy_uid: Option<u32>,
    /// Take the ports from this proxy's registration, and exclude those of its exposed paths and metrics
    #[arg(long, value_name = "ID", required_unless_present_any = ["proxy_inbound_port", "remove"])]
    proxy_id: Option<String>,
    /// Find that proxy in the catalog, on this node
    #[arg(long, value_name = "NODE", requires = "proxy_id")]
    node_name: Option<String>,
    /// The proxy's public port
    #[arg(long, value_name = "PORT", conflicts_with = "proxy_id")]
    proxy_inbound_port: Option<NonZeroU16>,
    /// The port of the proxy's outbound listener [default: 15001]
    #[arg(long, value_name = "PORT", conflicts_with = "proxy_id")]
    proxy_outbound_port: Option<NonZeroU16>,
    /// Leave alone the connections that arrive at this port, or at FIRST:LAST. Each exclusion may be repeated
    #[arg(long, value_name = "PORT")]
    exclude_inbound_port: Vec<Ports>,
    /// Leave alone the connections that are made to this port, or to FIRST:LAST
    #[arg(long, value_name = "PORT")]
    exclude_outbound_port: Vec<Ports>,
    /// Leave alone the connections that are made to this IPv4 address or network
    #[arg(long, value_name = "CIDR", value_parser = network)]
    exclude_outbound_cidr: Vec<Ipv4Net>,
    /// Leave alone the connections that this user makes
    #[arg(long, value_name = "UID")]
    exclude_uid: Vec<u32>,
    /// Send every DNS query to this address or, with a port, only the queries that are sent to it
    #[arg(long, value_name = "IP")]
    consul_dns_ip: Option<Ipv4Addr>,
    /// Send the queries for port 53 of that address, or of 127.0.0.1, to this port
    #[arg(long, value_name = "PORT")]
    consul_dns_port: Option<NonZeroU16>,
    /// Send every DNS query to that port. Give the dataplane recursors, or no other name is found
    #[arg(long, requires = "consul_dns_port")]
    capture_dns: bool,
    /// Drop the TCP connections that arrive by IPv6, which is not redirected, but for the excluded ports. It takes nftables
    #[arg(long, conflicts_with = "backend")]
    close_ipv6: bool,
    /// The file of the network namespace to change [default: this one]
    #[arg(long, value_name = "PATH")]
    netns: Option<PathBuf>,
    /// What installs the rules [default: nftables if it works here, or else iptables]
    #[arg(long, value_enum)]
    backend: Option<Backend>,
    /// Print the rules, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Remove the rules and the route that an earlier run made
    #[arg(long, conflicts_with = "dry_run")]
    remove: bool,
}

impl Run for RedirectTraffic {
    async fn run(self, client: &Client) -> Result<Report> {
        let namespace = Namespace::at(self.netns.as_deref())?;
        let Some(proxy_uid) = self.proxy_uid.filter(|_| !self.remove) else {
            namespace.remove()?;
            return Ok(Report::line("Traffic is not redirected", json!({"Success": true})));
        };
        let redirection = self.redirection(client, proxy_uid).await?;
        let closure = self.close_ipv6.then(|| rules::ipv6_closure(&redirection.open_inbound));
        let (rules, backend) = (redirection.rules(), self.backend.or(self.close_ipv6.then_some(Backend::Nftables)));
        if self.dry_run {
            let backend = backend.or_else(|| namespace.backend().ok()).unwrap_or(Backend::Nftables);
            let text = backend.script(&rules) + &closure.unwrap_or_default();
            return Ok(Report::new(text.clone(), json!({"Backend": backend.to_string(), "Rules": text})));
        }
        let backend = backend.map_or_else(|| namespace.backend(), Ok)?;
        namespace.install(backend, &rules)?;
        namespace.treat_ipv6(closure.as_deref())?;
        let json = json!({"Success": true, "Backend": backend.to_string()});
        Ok(Report::line(format!("Traffic is redirected by {backend}"), json))
    }
}

impl RedirectTraffic {
    async fn redirection(&self, client: &Client, proxy_uid: u32) -> Result<Redirection> {
        let proxy = match &self.proxy_id {
            Some(id) => registration::ports(client, id, self.node_name.as_deref()).await?,
            None => registration::ProxyPorts {
                inbound: self.proxy_inbound_port.map_or(0, NonZeroU16::get),
                outbound: self.proxy_outbound_port.map_or(DEFAULT_OUTBOUND_PORT, NonZeroU16::get),
                open: Vec::new(),
            },
        };
        if proxy.inbound == proxy.outbound {
            return Err(Error::Invalid(format!("the inbound and outbound ports are both {}", proxy.inbound)));
        }
        Ok(Redirection {
            inbound_port: proxy.inbound,
            outbound_port: proxy.outbound,
            open_inbound: [proxy.open, self.exclude_inbound_port.clone()].concat(),
            open_outbound: self.exclude_outbound_port.clone(),
            open_networks: self.exclude_outbound_cidr.clone(),
            free_uids: [proxy_uid].into_iter().chain(self.exclude_uid.iter().copied()).collect(),
            dns: match (self.consul_dns_ip, self.consul_dns_port) {
                (ip, Some(port)) => {
                    let server = SocketAddrV4::new(ip.unwrap_or(Ipv4Addr::LOCALHOST), port.get());
                    Some(if self.capture_dns { Dns::Server(server) } else { Dns::Port(server) })
                }
                (ip, None) => ip.map(|ip| Dns::Server(SocketAddrV4::new(ip, DNS_PORT))),
            },
        })
    }
}

fn network(text: &str) -> Result<Ipv4Net, &'static str> {
    let network = exclusions::network(text).map(|network| network.trunc());
    network.ok_or("expected an IPv4 address or network, such as 10.0.0.0/8")
}

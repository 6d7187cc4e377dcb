//! DNS's domains and recursors, and `dns_config`.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use hickory_proto::rr::Name;
use legation_hcl::{Fields, Input};
use legation_host::{Settings, read_secret};
use legation_proto::names;

use super::{
    foreign,
    listeners::{parse_ip, parse_socket},
    template,
};
use crate::dns::{DnsConfig, Soa};

const RECURSOR_PORT: u16 = 53;
/// The most that a record's TTL may be.
const MAX_SECONDS: u32 = i32::MAX as u32;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "DNS")]
pub(super) struct DnsFlags {
    /// The zone to answer for [default: consul]
    #[arg(long, value_name = "NAME")]
    domain: Option<String>,
    /// Another name for the same zone
    #[arg(long, value_name = "NAME")]
    alt_domain: Option<String>,
    /// A resolver to ask about names outside the zone; may be repeated [default: none, and such names are refused]
    #[arg(long, value_name = "IP[:PORT]")]
    recursor: Vec<String>,
    /// A file such as /etc/resolv.conf, whose name servers are recursors too
    #[arg(long, value_name = "FILE")]
    resolv_conf: Option<String>,
}

impl DnsFlags {
    pub(super) fn read(&self, settings: &mut Settings) -> DnsConfig {
        let config = settings.files().with("dns_config", |input| input.fields(dns_config)).unwrap_or_default();
        let domain = settings.one("domain", &self.domain, "domain").parse_with(parse_domain).flatten();
        let alt_domain = settings.one("alt-domain", &self.alt_domain, "alt_domain").parse_with(parse_domain).flatten();
        let recursors = settings.many("recursor", &self.recursor, "recursors").parse_all_with(parse_recursors);
        let listed = settings.one("resolv-conf", &self.resolv_conf, "resolv_conf").parse_with(name_servers_in);
        let recursors = recursors.into_iter().chain(listed).flatten().collect();
        DnsConfig { domain: domain.unwrap_or(config.domain), alt_domain, recursors, ..config }
    }
}

fn dns_config(fields: &mut Fields) -> DnsConfig {
    foreign::account_for(fields, "dns_config");
    let default = DnsConfig::default();
    let strategy = |input: &Input| input.word(&[("", false), ("sequential", false), ("random", true)]);
    let max_stale = fields.optional("max_stale").filter(|age: &Duration| !age.is_zero());
    // As in Consul, a limit of 0 is one that was not set.
    let mut limit = |key| fields.optional::<usize>(key).filter(|&limit| limit > 0);
    DnsConfig {
        a_record_limit: limit("a_record_limit").unwrap_or(default.a_record_limit),
        udp_answer_limit: limit("udp_answer_limit").unwrap_or(default.udp_answer_limit),
        recursor_timeout: fields
            .nonzero("recursor_timeout")
            .and_then(|input| input.decode())
            .unwrap_or(default.recursor_timeout),
        shuffle_recursors: fields.with("recursor_strategy", strategy).unwrap_or(default.shuffle_recursors),
        service_ttl: fields.with("service_ttl", service_ttl).unwrap_or_default(),
        node_ttl: fields.with("node_ttl", seconds).unwrap_or(default.node_ttl),
        soa: fields.with("soa", |input| input.fields(|fields| soa(fields, default.soa))).unwrap_or(default.soa),
        prefer_namespace: fields.or_default("prefer_namespace"),
        only_passing: fields.or_default("only_passing"),
        enable_truncate: fields.or_default("enable_truncate"),
        max_age: if fields.optional("allow_stale") == Some(false) { Some(Duration::ZERO) } else { max_stale },
        compression: !fields.or_default::<bool>("disable_compression"),
        additional_meta: fields.optional("enable_additional_node_meta_txt").unwrap_or(default.additional_meta),
        ..default
    }
}

fn service_ttl(input: &Input) -> Option<BTreeMap<String, u32>> {
    let ttls = input.map(seconds)?;
    for name in ttls.keys().filter(|name| name.strip_suffix('*').unwrap_or(name).contains('*')) {
        input.fault(format!("{name:?} would match nothing: a * stands only at the end"));
    }
    Some(ttls.into_iter().map(|(name, ttl)| (names::fold(&name), ttl)).collect())
}

fn soa(fields: &mut Fields, default: Soa) -> Soa {
    let mut time = |key, default| fields.with(key, |input| input.integer(0..=i32::MAX)).unwrap_or(default);
    Soa {
        refresh: time("refresh", default.refresh),
        retry: time("retry", default.retry),
        expire: time("expire", default.expire),
        min_ttl: fields.with("min_ttl", |input| input.integer(0..=MAX_SECONDS)).unwrap_or(default.min_ttl),
    }
}

fn seconds(input: &Input) -> Option<u32> {
    let ttl: Duration = input.decode()?;
    if ttl.as_secs() == 0 && !ttl.is_zero() {
        input.warn(format!("a TTL is whole seconds, so {ttl:?} is 0: write it as \"10s\""));
    }
    Some(ttl.as_secs().min(MAX_SECONDS.into()) as u32)
}

/// An empty text is no domain.
fn parse_domain(text: &str) -> Result<Option<Name>, String> {
    if text.is_empty() {
        return Ok(None);
    }
    let name = Name::from_utf8(format!("{}.", text.trim_matches('.').to_lowercase())).ok();
    name.filter(|name| !name.is_root()).map(Some).ok_or_else(|| format!("{text:?} is not a domain name"))
}

fn parse_recursors(text: &str) -> Result<Vec<SocketAddr>, String> {
    let parse = |word: &str| {
        let address = parse_ip(word).map(|ip| SocketAddr::new(ip, RECURSOR_PORT)).or_else(|_| parse_socket(word));
        address.map_err(|_| format!("{word:?} is neither an IP address nor IP:PORT"))
    };
    template::expand(text)?.split_whitespace().map(parse).collect()
}

/// As a resolver does, it passes over what it cannot read.
fn name_servers_in(path: &str) -> Result<Vec<SocketAddr>, String> {
    let text = read_secret(path).map_err(|error| format!("cannot read {path}: {error}"))?;
    let servers = text.trim_start_matches('\u{feff}').lines().filter_map(|line| {
        let mut words = line.split(['#', ';']).next()?.split_whitespace();
        let address = words.next().filter(|word| word.eq_ignore_ascii_case("nameserver")).and(words.next())?;
        Some(SocketAddr::new(address.parse().ok()?, RECURSOR_PORT))
    });
    Ok(servers.collect())
}

//! How names compare, and how the mesh spells them.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{CaRoots, Problems, Refusal, Tenancy};

/// Stands for any service in an intention.
pub const WILDCARD: &str = "*";
/// What a sidecar's id and name add to its service's.
pub const SIDECAR_SUFFIX: &str = "-sidecar-proxy";
/// The tagged address by which a proxy says that another system, such as Kubernetes, has one for its service.
pub const FOREIGN_VIRTUAL_IP: &str = "virtual";

/// The name of the partition and the namespace that an empty [`Tenancy`] means.
pub const DEFAULT: &str = "default";

const RESERVED_IN_URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The form of a node, service or resource name that keys hold, in which letter case makes no difference.
pub fn fold(name: &str) -> String {
    // Most parts of a tenancy are empty, and each lookup folds them several times.
    if name.is_empty() { String::new() } else { name.to_lowercase() }
}

/// Whether two names differ at most in letter case.
pub fn same(one: &str, other: &str) -> bool {
    one.eq_ignore_ascii_case(other) || (!one.is_ascii() || !other.is_ascii()) && fold(one) == fold(other)
}

/// Reads a node's name, as a setting gives it.
pub fn parse_node(name: &str) -> Result<String, Refusal> {
    let mut problems = Problems::default();
    problems.name("the node's name", name);
    problems.into_result().map(|()| name.into())
}

/// Reads a datacenter's name, which must fit a DNS label and a SPIFFE id as it is.
pub fn parse_datacenter(name: &str) -> Result<String, Refusal> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if plain && (1..=63).contains(&name.len()) {
        return Ok(fold(name));
    }
    Err(Refusal::invalid(format!("{name:?} is not a datacenter: use 1 to 63 letters, digits, dashes or underscores")))
}

/// The server name for which a mesh gateway finds a server of a federated datacenter: the one with this id, or any.
pub fn wan_server_name(datacenter: &str, id: Option<&str>) -> String {
    format!("{}.server.{datacenter}.legation.internal", id.unwrap_or("any"))
}

/// The server name for which a mesh gateway finds a server that a peer calls.
pub fn peering_server_name(datacenter: &str, trust_domain: &str) -> String {
    format!("server.{datacenter}.peering.{trust_domain}")
}

impl CaRoots {
    /// No roots, and only what names in this trust domain and datacenter are made from.
    pub fn naming(trust_domain: &str, datacenter: &str) -> Self {
        Self { trust_domain: trust_domain.into(), datacenter: datacenter.into(), ..Self::default() }
    }

    /// The wildcard that covers the server name of every service in a partition.
    pub fn server_names_in(&self, partition: &str) -> String {
        let name = self.server_name(Tenancy::written(partition, "").as_ref(), "");
        format!("*.{}", name.splitn(3, '.').last().unwrap_or_default())
    }

    /// The URI that a service's leaf certificate carries.
    ///
    /// Envoy can ignore ASCII case alone, so any other name is folded: no spelling then escapes an intention.
    pub fn spiffe_id(&self, tenancy: Option<&Tenancy>, service: &str) -> String {
        let service = if service.is_ascii() { service.to_owned() } else { fold(service) };
        let (tenancy, service) = (Tenancy::folded(tenancy), utf8_percent_encode(&service, RESERVED_IN_URI));
        let (Self { trust_domain, datacenter, .. }, namespace) = (self, tenancy.namespace_name());
        let partition = if tenancy.partition.is_empty() { String::new() } else { format!("/ap/{}", tenancy.partition) };
        format!("spiffe://{trust_domain}{partition}/ns/{namespace}/dc/{datacenter}/svc/{service}")
    }

    /// The server name by which proxies ask for a service, which also names its cluster in Envoy.
    pub fn server_name(&self, tenancy: Option<&Tenancy>, service: &str) -> String {
        let (tenancy, service) = (Tenancy::folded(tenancy), fold(service));
        let service = utf8_percent_encode(&service, RESERVED_IN_URI);
        let (Self { trust_domain, datacenter, .. }, namespace) = (self, tenancy.namespace_name());
        match tenancy.partition.as_str() {
            "" => format!("{service}.{namespace}.{datacenter}.internal.{trust_domain}"),
            partition => format!("{service}.{namespace}.{partition}.{datacenter}.internal-v1.{trust_domain}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn roots() -> CaRoots {
        CaRoots { trust_domain: "1234.consul".into(), datacenter: "dc1".into(), ..CaRoots::default() }
    }

    #[test]
    fn names_match_in_any_case() {
        assert!(same("Redis", "rEDIS") && same("Überweisung", "überweisung"));
        assert!(!same("redis", "redis2"));
    }

    #[test]
    fn a_partition_is_named_unless_it_is_the_default() {
        let (team, east) = (Tenancy::written("", "team"), Tenancy::written("East", ""));
        assert_eq!(roots().spiffe_id(team.as_ref(), "web"), "spiffe://1234.consul/ns/team/dc/dc1/svc/web");
        assert_eq!(roots().spiffe_id(east.as_ref(), "web"), "spiffe://1234.consul/ap/east/ns/default/dc/dc1/svc/web");
        assert_eq!(roots().server_name(team.as_ref(), "web"), "web.team.dc1.internal.1234.consul");
        assert_eq!(roots().server_name(east.as_ref(), "web"), "web.default.east.dc1.internal-v1.1234.consul");
    }

    #[test]
    fn a_service_name_cannot_add_segments_to_its_identity() {
        assert_eq!(roots().spiffe_id(None, "Web"), "spiffe://1234.consul/ns/default/dc/dc1/svc/Web");
        assert_eq!(roots().spiffe_id(None, "a/svc/b"), "spiffe://1234.consul/ns/default/dc/dc1/svc/a%2Fsvc%2Fb");
    }

    #[test]
    fn a_name_beyond_ascii_has_one_identity_in_any_case() {
        assert_eq!(roots().spiffe_id(None, "Über"), "spiffe://1234.consul/ns/default/dc/dc1/svc/%C3%BCber");
    }

    #[test]
    fn a_server_name_is_the_same_in_any_case() {
        assert_eq!(roots().server_name(None, "Web"), "web.default.dc1.internal.1234.consul");
    }
}

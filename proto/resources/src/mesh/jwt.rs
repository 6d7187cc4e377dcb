//! The providers of the JWTs that intentions ask for.
//!
//! Envoy would reject its whole filter for one bad provider, so all that it checks is checked here first.

use std::{net::IpAddr, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderName, HeaderValue, Uri};
use legation_hcl::{Input, decode_with, parse_json};
use legation_proto::{Access, Problems, Refusal, Resource, ResourceType, Scope, Subject, acl::Authorizer};

use super::{
    JwtLocation, JwtProvider, KeySetCluster, LocalKeySet, RemoteKeySet, TrustedCa,
    intentions::{Breadth, Party},
};

const CLOCK_SKEW_SECONDS: u32 = 30;
const DISCOVERY_TYPES: [&str; 4] = ["", "STRICT_DNS", "LOGICAL_DNS", "STATIC"];
/// Envoy takes no duration of a key set's that is shorter, or much longer.
const DURATIONS: std::ops::RangeInclusive<Duration> = Duration::from_millis(2)..=Duration::from_hours(24 * 365);

/// Keys or certificates, or where a proxy finds them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Material {
    /// The bytes themselves.
    Inline(Vec<u8>),
    /// A file's path.
    File(String),
    /// The name of a variable in Envoy's environment.
    Variable(String),
}

/// The server that has a key set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// Its name, or its address without brackets.
    pub host: String,
    /// Its port.
    pub port: u16,
    /// Whether it speaks HTTPS.
    pub is_tls: bool,
}

impl ResourceType for JwtProvider {
    const TYPE_NAME: &'static str = "mesh.v1.JwtProvider";
    const SCOPE: Scope = Scope::Partition;
    const REPLICATED: bool = true;

    fn mutate(&mut self) {
        if self.clock_skew_seconds == 0 {
            self.clock_skew_seconds = CLOCK_SKEW_SECONDS;
        }
    }

    fn validate(&self, name: &str, problems: &mut Problems) {
        problems.name("Name", name);
        let keys = self.json_web_key_set.clone().unwrap_or_default();
        exactly_one("JSONWebKeySet", "Local or Remote", [keys.local.is_some(), keys.remote.is_some()], problems);
        keys.local.iter().for_each(|local| local.validate(problems));
        keys.remote.iter().for_each(|remote| remote.validate(problems));
        self.locations.iter().for_each(|location| location.validate(problems));
        if let Some(forwarding) = &self.forwarding {
            header_name("Forwarding.HeaderName", &forwarding.header_name, problems);
        }
    }

    /// Every proxy needs them, and a proxy is whoever may write some service.
    fn authorize(resource: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        let anywhere = Party::new(&resource.tenancy, "").widened(Breadth::Partition).tenancy();
        if access == Access::Read && caller.allows(Subject::Service.write().of_any().within(&anywhere)) {
            return Ok(());
        }
        caller.require(Subject::Mesh.at(access).within(&resource.tenancy))
    }
}

impl LocalKeySet {
    /// The key set, if exactly what is needed has been given.
    pub fn material(&self) -> Option<Material> {
        match (self.jwks.as_str(), self.filename.as_str()) {
            ("", "") => None,
            ("", path) => Some(Material::File(path.into())),
            (encoded, _) => decoded(encoded),
        }
    }

    fn validate(&self, problems: &mut Problems) {
        let given = [&self.jwks, &self.filename].map(|text| !text.is_empty());
        exactly_one("JSONWebKeySet.Local", "JWKS or Filename", given, problems);
        let has_keys = || matches!(self.material(), Some(Material::Inline(json)) if is_key_set(&json));
        problems.require(self.jwks.is_empty() || has_keys(), || {
            r#"JSONWebKeySet.Local.JWKS must be a key set in base64: {"keys": [...]}, each key with its "kty""#.into()
        });
    }
}

impl RemoteKeySet {
    /// Where its URI leads, if that is one of HTTP or HTTPS.
    pub fn origin(&self) -> Option<Origin> {
        let uri: Uri = self.uri.parse().ok()?;
        let is_tls = [("http", false), ("https", true)].iter().find(|(it, _)| uri.scheme_str() == Some(it))?.1;
        let (authority, host) = (uri.authority()?.as_str(), uri.host()?);
        // What is not just a host or a host and a port has a user, or a port that is no number.
        let port = match authority.strip_prefix(host)? {
            "" => [80, 443][usize::from(is_tls)],
            rest => rest.strip_prefix(':')?.parse().ok().filter(|&port| port > 0)?,
        };
        let host = host.trim_matches(['[', ']']);
        (1..=253).contains(&host.len()).then(|| Origin { host: host.into(), port, is_tls })
    }

    fn validate(&self, problems: &mut Problems) {
        let (origin, cluster) = (self.origin(), self.jwks_cluster.clone().unwrap_or_default());
        problems.require(origin.is_some(), || "JSONWebKeySet.Remote.URI must be an http:// or https:// URL".into());
        let pauses = self.retry_policy.and_then(|policy| policy.retry_policy_back_off).unwrap_or_default();
        let [_, _, base, most] = [
            ("CacheDuration", self.cache_duration),
            ("JWKSCluster.ConnectTimeout", cluster.connect_timeout),
            ("RetryPolicy.RetryPolicyBackOff.BaseInterval", pauses.base_interval),
            ("RetryPolicy.RetryPolicyBackOff.MaxInterval", pauses.max_interval),
        ]
        .map(|(what, duration)| {
            let duration = Duration::try_from(duration.unwrap_or_default()).unwrap_or(Duration::MAX);
            problems.require(duration.is_zero() || DURATIONS.contains(&duration), || {
                format!("JSONWebKeySet.Remote.{what} must be from 2ms to a year")
            });
            duration
        });
        problems.require(most.is_zero() || !base.is_zero() && base <= most, || {
            "RetryPolicyBackOff.MaxInterval needs a BaseInterval that is no longer".into()
        });
        origin.iter().for_each(|origin| cluster.validate(origin, problems));
    }
}

impl KeySetCluster {
    fn validate(&self, origin: &Origin, problems: &mut Problems) {
        let discovery = self.discovery_type.as_str();
        problems.require(DISCOVERY_TYPES.contains(&discovery), || {
            format!("JWKSCluster.DiscoveryType {discovery:?} is not one of: {}", DISCOVERY_TYPES[1..].join(", "))
        });
        problems.require(discovery != "STATIC" || origin.host.parse::<IpAddr>().is_ok(), || {
            "JWKSCluster.DiscoveryType STATIC needs an IP address in the URI".into()
        });
        let Some(ca) = self.tls_certificates.as_ref().and_then(|it| it.trusted_ca.as_ref()) else { return };
        problems.require(origin.is_tls, || "TrustedCA needs an https:// URI".into());
        let given =
            [&ca.filename, &ca.environment_variable, &ca.inline_string, &ca.inline_bytes].map(|it| !it.is_empty());
        exactly_one("TrustedCA", "Filename, EnvironmentVariable, InlineString or InlineBytes", given, problems);
        let is_sound = match ca.material() {
            Some(Material::Inline(pem)) => {
                x509_parser::pem::parse_x509_pem(&pem).is_ok_and(|it| it.1.parse_x509().is_ok())
            }
            other => other.is_some() || ca.inline_bytes.is_empty(),
        };
        problems.require(is_sound, || "TrustedCA must hold a certificate in PEM".into());
    }
}

impl TrustedCa {
    /// The certificates, if any have been given.
    pub fn material(&self) -> Option<Material> {
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        given(&self.filename)
            .map(Material::File)
            .or_else(|| given(&self.environment_variable).map(Material::Variable))
            .or_else(|| given(&self.inline_string).map(|pem| Material::Inline(pem.into())))
            .or_else(|| decoded(&given(&self.inline_bytes)?))
    }
}

impl JwtLocation {
    fn validate(&self, problems: &mut Problems) {
        let given = [self.header.is_some(), self.query_param.is_some(), self.cookie.is_some()];
        exactly_one("each of Locations", "Header, QueryParam or Cookie", given, problems);
        if let Some(header) = &self.header {
            header_name("a location's Header.Name", &header.name, problems);
            let is_plain = HeaderValue::from_str(&header.value_prefix).is_ok();
            problems.require(is_plain, || "a location's Header.ValuePrefix has a control character".into());
        }
        self.query_param.iter().chain(&self.cookie).for_each(|field| problems.name("a location's Name", &field.name));
    }
}

fn decoded(base64: &str) -> Option<Material> {
    BASE64_STANDARD.decode(base64.replace(['\r', '\n'], "")).ok().map(Material::Inline)
}

fn is_key_set(json: &[u8]) -> bool {
    let key = |input: &Input| {
        input.fields(|fields| {
            fields.required::<String>("kty");
            fields.ignore_rest();
        })
    };
    let keys = |input: &Input| {
        input.fields(|fields| {
            let keys = fields.list_with("keys", key);
            fields.ignore_rest();
            keys.len()
        })
    };
    parse_json("JWKS", json).is_ok_and(|value| decode_with(&value, keys).is_ok_and(|count| count.value > 0))
}

fn exactly_one(what: &str, choices: &str, given: impl IntoIterator<Item = bool>, problems: &mut Problems) {
    let count = given.into_iter().filter(|&is_given| is_given).count();
    problems.require(count == 1, || format!("{what} needs exactly one of {choices}"));
}

fn header_name(what: &str, name: &str, problems: &mut Problems) {
    problems.require(name.parse::<HeaderName>().is_ok(), || format!("{what} {name:?} is not a header's name"));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mesh::{JsonWebKeySet, JwtForwarding};

    fn problems_of(provider: &JwtProvider) -> Vec<String> {
        let mut problems = Problems::default();
        provider.validate("okta", &mut problems);
        problems.into_messages()
    }

    #[test]
    fn a_uri_leads_to_a_host_and_a_port_or_nowhere() {
        let origin = |uri: &str| RemoteKeySet { uri: uri.into(), ..RemoteKeySet::default() }.origin();
        let at = |host: &str, port, is_tls| Some(Origin { host: host.into(), port, is_tls });
        assert_eq!(origin("https://keys.test/a?b"), at("keys.test", 443, true));
        assert_eq!(origin("http://[::1]:81"), at("::1", 81, false));
        for bad in ["", "keys.test/a", "ftp://keys.test", "http://u:p@keys.test", "http://keys.test:99999", "http://:1"]
        {
            assert_eq!(origin(bad), None, "{bad}");
        }
    }

    #[test]
    fn a_local_key_set_must_have_a_key() {
        let is_taken = |json: &str| {
            let local = Some(LocalKeySet { jwks: BASE64_STANDARD.encode(json), ..LocalKeySet::default() });
            let json_web_key_set = Some(JsonWebKeySet { local, remote: None });
            problems_of(&JwtProvider { json_web_key_set, ..JwtProvider::default() }).is_empty()
        };
        let sets = [r#"{"keys": [{"kty": "EC", "x": "1"}]}"#, r#"{"keys": []}"#, r#"{"keys": [{}]}"#, "{", "[]"];
        assert_eq!(sets.map(is_taken), [true, false, false, false, false]);
    }

    #[test]
    fn every_fault_of_a_provider_is_listed() {
        let provider = JwtProvider {
            locations: vec![JwtLocation::default()],
            forwarding: Some(JwtForwarding { header_name: "a b".into(), ..JwtForwarding::default() }),
            ..JwtProvider::default()
        };
        assert_eq!(
            problems_of(&provider),
            [
                "JSONWebKeySet needs exactly one of Local or Remote",
                "each of Locations needs exactly one of Header, QueryParam or Cookie",
                r#"Forwarding.HeaderName "a b" is not a header's name"#,
            ]
        );
    }
}

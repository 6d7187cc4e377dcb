//! What a descriptor does not say of Consul's JSON. Messages go by their short names, and keys as Consul spells them.

use prost_reflect::{EnumDescriptor, FieldDescriptor, MessageDescriptor};

/// The words that keys have in capitals.
const ACRONYMS: [&str; 12] = ["ca", "http", "id", "ip", "json", "jwks", "jwt", "sni", "tls", "ttl", "uri", "url"];

/// The keys that are shown even when they are empty.
const ALWAYS_SHOWN: [(&str, &[&str]); 12] = [
    ("ServiceDefaults", &["Protocol", "TransparentProxy", "MeshGateway", "Expose"]),
    ("ProxyDefaults", &["Config", "TransparentProxy", "MeshGateway", "Expose", "AccessLogs"]),
    ("UpstreamSettings", &["MeshGateway"]),
    ("EnvoyExtension", &["Name", "Required", "Arguments"]),
    ("Mesh", &["TransparentProxy"]),
    ("MeshTransparentProxy", &["MeshDestinationsOnly"]),
    ("MeshHttp", &["SanitizeXForwardedClientCert"]),
    ("ServiceRouter", &["Routes"]),
    ("Split", &["Weight"]),
    ("IngressGateway", &["TLS", "Listeners"]),
    ("IngressTls", &["Enabled"]),
    ("TerminatingGateway", &["Services"]),
];

/// The keys that only Consul sets. They are shown as false.
const NEVER_SET: [(&str, &[&str]); 1] = [("ExposePath", &["ParsedFromCheck"])];

/// The messages whose durations are shown as text. Go clients can read the others' only as nanoseconds.
const DURATIONS_AS_TEXT: [&str; 2] = ["ServiceResolver", "RouteDestination"];

/// The message in which a negative duration means that there is no limit.
const SIGNED_DURATIONS: &str = "RouteDestination";

const NO_SDS: &str = "certificates cannot come from another SDS server: use an api-gateway with certificate entries";
const NO_POLICY: &str = "failover policies are not supported: targets are tried in the order given";
const NO_ESCAPE_HATCH: &str = "Envoy's configuration cannot be given as JSON";
const NO_VERSIONS: &str = "an extension cannot be limited to some versions";

/// Consul's keys that have no field, and why each is refused unless it is empty.
const UNSUPPORTED: &[(&str, &str, &str)] = &[
    ("IngressTls", "SDS", NO_SDS),
    ("IngressService", "TLS", NO_SDS),
    ("UpstreamSettings", "EnvoyListenerJSON", NO_ESCAPE_HATCH),
    ("UpstreamSettings", "EnvoyClusterJSON", NO_ESCAPE_HATCH),
    ("ProxyDefaults", "FailoverPolicy", NO_POLICY),
    ("EnvoyExtension", "ConsulVersion", NO_VERSIONS),
    ("EnvoyExtension", "EnvoyVersion", NO_VERSIONS),
    ("Failover", "Policy", NO_POLICY),
    ("KeySetCertificates", "CaCertificateProviderInstance", "certificate providers are not supported: use TrustedCA"),
];

/// `external_sni` is `ExternalSNI`.
pub(super) fn key(field: &FieldDescriptor) -> String {
    let word = |word: &str| {
        let (capitals, rest) = word.split_at(if ACRONYMS.contains(&word) { word.len() } else { word.len().min(1) });
        capitals.to_ascii_uppercase() + rest
    };
    field.name().split('_').map(word).collect()
}

/// Each value's word and number. The first value is named `PREFIX_UNSPECIFIED`, and its word is empty.
pub(super) fn words(values: &EnumDescriptor) -> Vec<(String, i32)> {
    let unspecified = values.default_value();
    let prefix = unspecified.name().trim_end_matches("UNSPECIFIED");
    let word = |name: &str| name.strip_prefix(prefix).unwrap_or(name).to_ascii_lowercase();
    let words = values.values().filter(|value| value.number() != 0).map(|value| (word(value.name()), value.number()));
    words.chain([(String::new(), 0)]).collect()
}

pub(super) fn is_always_shown(message: &MessageDescriptor, key: &str) -> bool {
    keys_of(&ALWAYS_SHOWN, message).contains(&key)
}

pub(super) fn never_set(message: &MessageDescriptor) -> &'static [&'static str] {
    keys_of(&NEVER_SET, message)
}

pub(super) fn shows_durations_as_text(message: &MessageDescriptor) -> bool {
    DURATIONS_AS_TEXT.contains(&message.name())
}

pub(super) fn takes_negative_durations(message: &MessageDescriptor) -> bool {
    message.name() == SIGNED_DURATIONS
}

/// Each key that is refused, with the reason.
pub(super) fn unsupported(message: &MessageDescriptor) -> impl Iterator<Item = (&'static str, &'static str)> {
    UNSUPPORTED.iter().filter(move |(name, ..)| *name == message.name()).map(|&(_, key, reason)| (key, reason))
}

fn keys_of(table: &[(&str, &'static [&'static str])], message: &MessageDescriptor) -> &'static [&'static str] {
    table.iter().find(|(name, _)| *name == message.name()).map_or(&[], |(_, keys)| keys)
}

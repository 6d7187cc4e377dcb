//! TLS: the secrets, and the transport sockets that name them.

use std::collections::BTreeSet;

use envoy_types::pb::envoy::config::core::v3::{TransportSocket, TypedExtensionConfig, transport_socket};
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::{
    CertificateValidationContext, CommonTlsContext, DownstreamTlsContext, SdsSecretConfig, Secret,
    SpiffeCertValidatorConfig, SubjectAltNameMatcher, TlsCertificate, TlsParameters, UpstreamTlsContext,
    common_tls_context::{CombinedCertificateValidationContext, ValidationContextType},
    secret,
    spiffe_cert_validator_config::TrustDomain,
    subject_alt_name_matcher::SanType,
    tls_parameters::TlsProtocol,
};
use envoy_types::pb::envoy::r#type::matcher::v3::{StringMatcher, string_matcher::MatchPattern};
use envoy_types::pb::google::protobuf::{Any, BoolValue};
use envoy_types::util::pack_any;
use legation_proto::{CaRoots, Protocol, Tenancy};
use legation_resources::mesh::proxy::{TlsPolicy, TlsVersion};

use super::callers::Callers;
use super::parts::{self, inline};
use crate::resources::Resources;
use crate::values::ip_address;
use crate::{Base, ConfigSnapshot, KeyPair};

pub(super) const LEAF: &str = "leaf";
const TRUST_BUNDLE: &str = "roots";
const CALLERS: &str = "callers";
/// Envoy rejects a cluster with a longer server name.
const MAX_SNI_BYTES: usize = 255;

/// Adds a proxy's leaf, and the roots that its upstreams' certificates must come from.
///
/// Envoy asks for a secret only if something names it, and no snapshot is accepted until it has asked for them all.
pub(super) fn add_own_secrets(proxy: &ConfigSnapshot, resources: &mut Resources) {
    let shows_leaf = match proxy {
        ConfigSnapshot::ConnectProxy(_) => true,
        ConfigSnapshot::IngressGateway(it) => {
            it.entry.listeners.iter().any(|listener| it.entry.tls_of(listener).is_some())
        }
        _ => false,
    };
    if shows_leaf || !proxy.upstreams.is_empty() {
        resources.add_secret(key_pair(LEAF.into(), &proxy.identity.leaf));
    }
    let targets = proxy.upstreams.iter().flat_map(|upstream| &upstream.chain.targets);
    for signer in BTreeSet::from_iter(targets.map(|(id, it)| it.provenance.as_ref().and(Tenancy::peer_in(&id.tenancy))))
    {
        resources.add_secret(match signer.and_then(|name| proxy.peers.get_key_value(name)) {
            Some((name, peer)) => trusting(roots_of(name), joined(&peer.root_pems)),
            None => trusting(TRUST_BUNDLE.into(), own_roots(&proxy.identity.roots)),
        });
    }
}

pub(super) fn key_pair(name: String, pair: &KeyPair) -> Secret {
    let certificate = TlsCertificate {
        certificate_chain: Some(inline(pair.chain_pem.clone())),
        private_key: Some(inline(pair.private_key_pem.clone())),
        ..Default::default()
    };
    Secret { name, r#type: Some(secret::Type::TlsCertificate(certificate)) }
}

pub(super) fn trusting(name: String, roots_pem: String) -> Secret {
    let context = CertificateValidationContext { trusted_ca: Some(inline(roots_pem)), ..Default::default() };
    Secret { name, r#type: Some(secret::Type::ValidationContext(context)) }
}

/// Whose handshake succeeds. RBAC alone would let a denied caller that never writes read all that it is sent.
///
/// Envoy makes a new TLS context for each version, in which no earlier session can be resumed.
pub(super) fn admitted_callers(scope: &str, callers: &Callers) -> Secret {
    let (realms, mut context) = (callers.realms, any_of(callers.matchers()));
    if realms.peers.is_empty() {
        context.trusted_ca = Some(inline(own_roots(realms.own)));
    } else {
        // In one bundle, a peer's CA could sign for this cluster's names.
        let peers = realms.peers.values().map(|peer| (&peer.identity.trust_domain, joined(&peer.root_pems)));
        let domains = [(&realms.own.trust_domain, own_roots(realms.own))].into_iter().chain(peers);
        let domain = |(name, pem): (&String, _)| TrustDomain {
            name: name.clone(),
            trust_bundle: Some(inline(pem)),
            ..Default::default()
        };
        let validator = SpiffeCertValidatorConfig { trust_domains: domains.map(domain).collect(), trust_bundles: None };
        let (name, typed_config) = ("envoy.tls.cert_validator.spiffe".into(), Some(pack_any(validator)));
        context.custom_validator_config = Some(TypedExtensionConfig { name, typed_config });
    }
    Secret { name: format!("{CALLERS}{scope}"), r#type: Some(secret::Type::ValidationContext(context)) }
}

/// Every root and not only the active one, since proxies renew their leaves at their own pace.
fn own_roots(roots: &CaRoots) -> String {
    joined(roots.roots.iter().map(|root| &root.certificate_pem))
}

fn joined<'a>(pems: impl IntoIterator<Item = &'a String>) -> String {
    pems.into_iter().flat_map(|pem| [pem.trim_end(), "\n"]).collect()
}

fn roots_of(peer: &str) -> String {
    format!("{TRUST_BUNDLE}:{peer}")
}

/// Shows the leaf of a scope, and admits only its [`admitted_callers`].
pub(super) fn inbound(proxy: &Base, scope: &str) -> TransportSocket {
    let validation = ValidationContextType::ValidationContextSdsSecretConfig(by_sds(&format!("{CALLERS}{scope}")));
    let context = context(&proxy.settings().incoming_tls, [format!("{LEAF}{scope}")], Some(validation));
    socket(pack_any(DownstreamTlsContext {
        common_tls_context: Some(context),
        require_client_certificate: Some(BoolValue { value: true }),
        ..Default::default()
    }))
}

/// Shows a caller outside the mesh the one of these secrets that has the name it asks for, and asks for none in return.
pub(super) fn public(policy: &TlsPolicy, secrets: Vec<String>, protocol: Protocol) -> TransportSocket {
    let offered = protocol.is_http2().then_some("h2").into_iter().chain(protocol.is_http().then_some("http/1.1"));
    let context =
        CommonTlsContext { alpn_protocols: offered.map(Into::into).collect(), ..context(policy, secrets, None) };
    socket(pack_any(DownstreamTlsContext { common_tls_context: Some(context), ..Default::default() }))
}

/// Talks only to what proves to be `spiffe_id`, of this cluster or a peer, whatever has come to listen at its address.
pub(super) fn outbound(proxy: &Base, server_name: &str, spiffe_id: &str, peer: Option<&str>) -> TransportSocket {
    let wanted = any_of(vec![parts::in_any_case(MatchPattern::Exact(spiffe_id.to_ascii_lowercase()))]);
    let validation = signed_by(&peer.map_or(TRUST_BUNDLE.into(), roots_of), wanted);
    socket(pack_any(UpstreamTlsContext {
        common_tls_context: Some(context(&proxy.settings().outgoing_tls, [LEAF.into()], Some(validation))),
        sni: if server_name.len() <= MAX_SNI_BYTES { server_name.into() } else { String::new() },
        ..Default::default()
    }))
}

/// Calls a host outside the mesh, and shows it the secret named `client`.
pub(super) fn foreign(host: &str, validation: ValidationContextType, client: Option<String>) -> TransportSocket {
    socket(pack_any(UpstreamTlsContext {
        common_tls_context: Some(context(&TlsPolicy::default(), client, Some(validation))),
        sni: if ip_address(host).is_none() { host.into() } else { String::new() },
        ..Default::default()
    }))
}

/// Requires a certificate for this hostname or IP address. With neither, any name will do.
pub(super) fn naming(host: &str) -> CertificateValidationContext {
    let san_type = if ip_address(host).is_some() { SanType::IpAddress } else { SanType::Dns };
    alternative_names(
        san_type,
        Vec::from_iter((!host.is_empty()).then(|| parts::in_any_case(MatchPattern::Exact(host.into())))),
    )
}

/// Requires what `wanted` does, of a certificate from the roots in a secret.
pub(super) fn signed_by(secret: &str, wanted: CertificateValidationContext) -> ValidationContextType {
    ValidationContextType::CombinedValidationContext(CombinedCertificateValidationContext {
        default_validation_context: Some(wanted),
        validation_context_sds_secret_config: Some(by_sds(secret)),
        ..Default::default()
    })
}

fn any_of(ids: Vec<StringMatcher>) -> CertificateValidationContext {
    alternative_names(SanType::Uri, ids)
}

fn alternative_names(kind: SanType, names: Vec<StringMatcher>) -> CertificateValidationContext {
    let typed = |name| SubjectAltNameMatcher { san_type: kind.into(), matcher: Some(name), ..Default::default() };
    let match_typed_subject_alt_names = names.into_iter().map(typed).collect();
    CertificateValidationContext { match_typed_subject_alt_names, ..Default::default() }
}

fn context(
    policy: &TlsPolicy,
    shown: impl IntoIterator<Item = String>,
    validation_context_type: Option<ValidationContextType>,
) -> CommonTlsContext {
    CommonTlsContext {
        tls_params: Some(TlsParameters {
            tls_minimum_protocol_version: version(policy.min_version).into(),
            tls_maximum_protocol_version: version(policy.max_version).into(),
            cipher_suites: policy.cipher_suites.iter().map(|&suite| suite.into()).collect(),
            ..Default::default()
        }),
        tls_certificate_sds_secret_configs: shown.into_iter().map(|name| by_sds(&name)).collect(),
        validation_context_type,
        ..Default::default()
    }
}

fn version(version: TlsVersion) -> TlsProtocol {
    match version {
        TlsVersion::V1_0 => TlsProtocol::TlSv10,
        TlsVersion::V1_1 => TlsProtocol::TlSv11,
        TlsVersion::V1_2 => TlsProtocol::TlSv12,
        TlsVersion::V1_3 => TlsProtocol::TlSv13,
    }
}

fn by_sds(name: &str) -> SdsSecretConfig {
    SdsSecretConfig { name: name.into(), sds_config: Some(parts::ads_without_timeout()) }
}

fn socket(context: Any) -> TransportSocket {
    let config_type = Some(transport_socket::ConfigType::TypedConfig(context));
    TransportSocket { name: "envoy.transport_sockets.tls".into(), config_type }
}

//! Mutual TLS: the two secrets, and the transport sockets that name them.

use envoy_types::pb::envoy::config::core::v3::{DataSource, TransportSocket, data_source, transport_socket};
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::{
    CertificateValidationContext, CommonTlsContext, DownstreamTlsContext, SdsSecretConfig, Secret,
    SubjectAltNameMatcher, TlsCertificate, TlsParameters, UpstreamTlsContext,
    common_tls_context::{CombinedCertificateValidationContext, ValidationContextType},
    secret,
    subject_alt_name_matcher::SanType,
    tls_parameters::TlsProtocol,
};
use envoy_types::pb::envoy::r#type::matcher::v3::{StringMatcher, string_matcher::MatchPattern};
use envoy_types::pb::google::protobuf::{Any, BoolValue};
use envoy_types::util::pack_any;
use legation_proto::CaRoots;

use super::parts;
use crate::Identity;

const LEAF: &str = "leaf";
const TRUST_BUNDLE: &str = "roots";
/// Envoy rejects a cluster with a longer server name.
const MAX_SNI_BYTES: usize = 255;

pub(super) fn leaf(identity: &Identity) -> Secret {
    let certificate = TlsCertificate {
        certificate_chain: Some(inline(identity.chain_pem.clone())),
        private_key: Some(inline(identity.private_key_pem.clone())),
        ..Default::default()
    };
    Secret { name: LEAF.into(), r#type: Some(secret::Type::TlsCertificate(certificate)) }
}

/// Every root and not only the active one, since peers renew their leaves at their own pace.
pub(super) fn trust_bundle(roots: &CaRoots) -> Secret {
    let pem = roots.roots.iter().flat_map(|root| [root.certificate_pem.trim_end(), "\n"]).collect();
    let context = CertificateValidationContext { trusted_ca: Some(inline(pem)), ..Default::default() };
    Secret { name: TRUST_BUNDLE.into(), r#type: Some(secret::Type::ValidationContext(context)) }
}

/// Admits only callers with a certificate of the trust domain. Which of them may go on is for RBAC to say.
pub(super) fn inbound(roots: &CaRoots) -> TransportSocket {
    let in_domain = MatchPattern::Prefix(format!("spiffe://{}/", roots.trust_domain));
    socket(pack_any(DownstreamTlsContext {
        common_tls_context: Some(mutual(StringMatcher { ignore_case: false, match_pattern: Some(in_domain) })),
        require_client_certificate: Some(BoolValue { value: true }),
        ..Default::default()
    }))
}

/// Talks only to a peer that proves to be `spiffe_id`, whatever else has come to listen at its address.
pub(super) fn outbound(server_name: &str, spiffe_id: &str) -> TransportSocket {
    socket(pack_any(UpstreamTlsContext {
        common_tls_context: Some(mutual(parts::same_identity(spiffe_id))),
        sni: if server_name.len() <= MAX_SNI_BYTES { server_name.into() } else { String::new() },
        ..Default::default()
    }))
}

fn mutual(peer: StringMatcher) -> CommonTlsContext {
    let peer = SubjectAltNameMatcher { san_type: SanType::Uri.into(), matcher: Some(peer), ..Default::default() };
    let validation = CombinedCertificateValidationContext {
        default_validation_context: Some(CertificateValidationContext {
            match_typed_subject_alt_names: vec![peer],
            ..Default::default()
        }),
        validation_context_sds_secret_config: Some(by_sds(TRUST_BUNDLE)),
        ..Default::default()
    };
    CommonTlsContext {
        tls_params: Some(TlsParameters {
            tls_minimum_protocol_version: TlsProtocol::TlSv12.into(),
            tls_maximum_protocol_version: TlsProtocol::TlSv13.into(),
            ..Default::default()
        }),
        tls_certificate_sds_secret_configs: vec![by_sds(LEAF)],
        validation_context_type: Some(ValidationContextType::CombinedValidationContext(validation)),
        ..Default::default()
    }
}

fn by_sds(name: &str) -> SdsSecretConfig {
    SdsSecretConfig { name: name.into(), sds_config: Some(parts::ads_without_timeout()) }
}

fn socket(context: Any) -> TransportSocket {
    let config_type = Some(transport_socket::ConfigType::TypedConfig(context));
    TransportSocket { name: "envoy.transport_sockets.tls".into(), config_type }
}

fn inline(pem: String) -> DataSource {
    DataSource { specifier: Some(data_source::Specifier::InlineString(pem)), ..Default::default() }
}

//! TLS 1.3 for both transports.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::aws_lc_rs::{cipher_suite, kx_group};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::server::{NoServerSessionStorage, ParsedCertificate, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, ServerConfig, SignatureScheme,
};

use super::{ClusterKey, Pin, sha256};

/// The name in every server's certificate. Dialers want any server of the cluster, whatever its address.
pub(crate) const SERVER_NAME: &str = "server.legation.internal";

/// Both ends are ours. With the default groups a dialer also makes a P-384 key, which no server would choose.
static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    let kx_groups = vec![kx_group::X25519MLKEM768, kx_group::X25519];
    let cipher_suites = vec![cipher_suite::TLS13_AES_128_GCM_SHA256, cipher_suite::TLS13_AES_256_GCM_SHA384];
    Arc::new(CryptoProvider { kx_groups, cipher_suites, ..crypto::aws_lc_rs::default_provider() })
});

/// A certificate chain with its key.
pub(crate) struct Identity(Arc<SingleCertAndKey>);

impl Identity {
    pub(super) fn new(chain: Vec<CertificateDer<'static>>, key: &rcgen::KeyPair) -> Self {
        let key = PROVIDER.key_provider.load_private_key(PrivatePkcs8KeyDer::from(key.serialize_der()).into());
        Self(Arc::new(CertifiedKey::new(chain, key.expect("rustls supports P-256")).into()))
    }
}

/// Admits the holders of this cluster's certificates, and peers with no certificate at all.
pub(crate) fn server_config(key: &ClusterKey, identity: Identity) -> ServerConfig {
    let mut roots = RootCertStore::empty();
    roots.add(key.ca_certificate()).expect("the CA's certificate is well formed");
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), PROVIDER.clone()).allow_unauthenticated();
    let mut config = ServerConfig::builder_with_provider(PROVIDER.clone())
        .with_protocol_versions(&[&TLS13])
        .expect("the provider supports TLS 1.3")
        .with_client_cert_verifier(verifier.build().expect("there is a root"))
        .with_cert_resolver(identity.0);
    // Links are long-lived, and a resumed session would skip the check of the certificate.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    config
}

/// Trusts the servers of the CA with this pin, or with no pin those of any CA.
pub(crate) fn client_config(pin: Option<Pin>, identity: Option<Identity>) -> ClientConfig {
    let builder = ClientConfig::builder_with_provider(PROVIDER.clone())
        .with_protocol_versions(&[&TLS13])
        .expect("the provider supports TLS 1.3")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(PinnedCa(pin)));
    let mut config = match identity {
        Some(identity) => builder.with_client_cert_resolver(identity.0),
        None => builder.with_no_client_auth(),
    };
    config.resumption = Resumption::disabled();
    config
}

/// Verifies as usual, but takes the root from the server's own chain if its key has the pinned hash.
#[derive(Debug)]
pub(super) struct PinnedCa(pub(super) Option<Pin>);

impl PinnedCa {
    fn matches(&self, certificate: &CertificateDer<'_>) -> bool {
        ParsedCertificate::try_from(certificate)
            .is_ok_and(|parsed| self.0.is_none_or(|pin| pin == sha256(&parsed.subject_public_key_info())))
    }
}

impl ServerCertVerifier for PinnedCa {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let mut roots = RootCertStore::empty();
        roots.add(chain.iter().find(|ca| self.matches(ca)).ok_or(CertificateError::UnknownIssuer)?.clone())?;
        let leaf = ParsedCertificate::try_from(leaf)?;
        let algorithms = PROVIDER.signature_verification_algorithms.all;
        verify_server_cert_signed_by_trust_anchor(&leaf, &roots, &[], now, algorithms)?;
        verify_server_name(&leaf, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &PROVIDER.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &PROVIDER.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}

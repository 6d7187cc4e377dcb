//! TLS 1.3 for both transports.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{ResolvesClientCert, Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ClientHello, NoServerSessionStorage, ParsedCertificate, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, RootCertStore, ServerConfig,
    SignatureScheme,
};

use super::certificate::SERVER_NAME;
use super::provider::PROVIDER;
use super::{CaPin, Keyring};

/// Admits the holders of this cluster's certificates, and peers with no certificate at all.
pub(crate) fn server_config(keyring: &Keyring) -> ServerConfig {
    let keyring = Arc::new(keyring.clone());
    let mut config = ServerConfig::builder_with_provider(PROVIDER.clone())
        .with_protocol_versions(&[&TLS13])
        .expect("the provider supports TLS 1.3")
        .with_client_cert_verifier(keyring.clone())
        .with_cert_resolver(keyring);
    // Links are long-lived, and a resumed session would skip the check of the certificate.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    config
}

pub(crate) fn client_config(trust: Trust, identity: Option<Arc<dyn ResolvesClientCert>>) -> ClientConfig {
    let builder = ClientConfig::builder_with_provider(PROVIDER.clone())
        .with_protocol_versions(&[&TLS13])
        .expect("the provider supports TLS 1.3")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(trust));
    let mut config = match identity {
        Some(identity) => builder.with_client_cert_resolver(identity),
        None => builder.with_no_client_auth(),
    };
    config.resumption = Resumption::disabled();
    config
}

/// Whose servers a dialer accepts.
#[derive(Clone, Debug)]
pub(crate) enum Trust {
    /// Those of any CA.
    Any,
    Pinned(CaPin),
    OneOf(Arc<[CaPin]>),
    /// Those of the CA that the keyring signs with at the time.
    Own(Keyring),
}

impl Trust {
    fn matches(&self, ca: &CertificateDer<'_>) -> bool {
        let pin = || ParsedCertificate::try_from(ca).ok().map(|ca| CaPin::of(&ca.subject_public_key_info()));
        match self {
            Self::Any => true,
            Self::Pinned(pinned) => pin() == Some(*pinned),
            Self::OneOf(pins) => pin().is_some_and(|pin| pins.contains(&pin)),
            Self::Own(keyring) => pin() == Some(keyring.pin()),
        }
    }
}

/// The methods that both kinds of verifier have, and that leave the work to the provider.
macro_rules! verify_signatures {
    () => {
        verify_signatures!(verify_tls12_signature);
        verify_signatures!(verify_tls13_signature);

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            PROVIDER.signature_verification_algorithms.supported_schemes()
        }
    };
    ($method:ident) => {
        fn $method(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            crypto::$method(message, certificate, signature, &PROVIDER.signature_verification_algorithms)
        }
    };
}

impl ServerCertVerifier for Trust {
    /// A server sends each of its certificates followed by its CA's. The pair of the trusted CA is verified as usual.
    fn verify_server_cert(
        &self,
        first: &CertificateDer<'_>,
        rest: &[CertificateDer<'_>],
        _asked_for: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let mut pairs = std::iter::once(first).chain(rest).zip(rest).step_by(2);
        let (leaf, ca) = pairs.find(|(_, ca)| self.matches(ca)).ok_or(CertificateError::UnknownIssuer)?;
        let leaf = ParsedCertificate::try_from(leaf)?;
        // The handshake proves only that the server holds the first certificate's key.
        if leaf.subject_public_key_info() != ParsedCertificate::try_from(first)?.subject_public_key_info() {
            return Err(CertificateError::UnknownIssuer.into());
        }
        let mut roots = RootCertStore::empty();
        roots.add(ca.clone())?;
        let algorithms = PROVIDER.signature_verification_algorithms.all;
        verify_server_cert_signed_by_trust_anchor(&leaf, &roots, &[], now, algorithms)?;
        // The name that was asked for may be one that only a gateway routes by.
        verify_server_name(&leaf, &ServerName::try_from(SERVER_NAME).expect("the name is valid"))?;
        Ok(ServerCertVerified::assertion())
    }

    verify_signatures!();
}

impl ClientCertVerifier for Keyring {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.current().verifier.verify_client_cert(leaf, &[], now)
    }

    verify_signatures!();
}

impl ResolvesServerCert for Keyring {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current().identity.clone())
    }
}

impl ResolvesClientCert for Keyring {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(self.current().identity.clone())
    }

    fn has_certs(&self) -> bool {
        true
    }
}

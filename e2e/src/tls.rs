//! Speaks TLS to a sidecar's public listener, as another sidecar would.

use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::SystemTime;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    ClientConfig, ClientConnection, DigitallySignedStruct, Error, RootCertStore, SignatureScheme, StreamOwned,
};
use x509_parser::extensions::GeneralName;

use crate::{Connection, Http, traffic};

/// A client certificate and its key, in PEM.
pub struct Identity {
    certificate: String,
    key: String,
}

impl Identity {
    /// The mesh's leaf for `service`, from a dataplane.
    #[track_caller]
    pub fn of(service: &str, dataplane: &Http) -> Self {
        let leaf = dataplane.get(&format!("/v1/agent/connect/ca/leaf/{service}")).json();
        let field = |name| leaf[name].as_str().expect("a leaf has a certificate and a key").into();
        Self { certificate: field("CertPEM"), key: field("PrivateKeyPEM") }
    }

    /// A certificate for `spiffe_id` from a CA that the mesh does not know.
    pub fn foreign(spiffe_id: &str) -> Self {
        let issue = || {
            let (ca, key) = (rcgen::KeyPair::generate()?, rcgen::KeyPair::generate()?);
            let mut params = rcgen::CertificateParams::default();
            params.subject_alt_names = vec![rcgen::SanType::URI(spiffe_id.try_into()?)];
            let certificate = params.signed_by(&key, &rcgen::Issuer::new(Default::default(), ca))?;
            Ok::<_, rcgen::Error>(Self { certificate: certificate.pem(), key: key.serialize_pem() })
        };
        issue().expect("the parameters are valid")
    }
}

/// The certificate that a listener showed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Presented {
    /// Its URI name.
    pub spiffe_id: String,
    /// Its serial number.
    pub serial: String,
    /// The end of its life.
    pub expires_at: SystemTime,
}

/// Connects to a listener, whose certificate must be current and chain to `root`, a PEM.
pub fn connect_tls(
    address: SocketAddr,
    root: &str,
    identity: Option<&Identity>,
) -> io::Result<(Connection<impl Read + Write + use<>>, Presented)> {
    let config = client_config(root, identity).map_err(io::Error::other)?;
    let mut tls = ClientConnection::new(config.into(), address.ip().into()).map_err(io::Error::other)?;
    let mut stream = traffic::connect(address)?;
    tls.complete_io(&mut stream)?;
    let presented = tls.peer_certificates().and_then(|chain| describe(chain.first()?));
    let presented = presented.ok_or_else(|| io::Error::other("the listener has no SPIFFE certificate"))?;
    Ok((Connection::over(StreamOwned::new(tls, stream)), presented))
}

/// A client that checks names as usual, and trusts the certificates of this PEM.
pub fn trusting(pem: &[u8]) -> ClientConfig {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
    let builder = ClientConfig::builder_with_provider(crypto::aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().expect("they are supported");
    builder.with_root_certificates(roots).with_no_client_auth()
}

fn client_config(root: &str, identity: Option<&Identity>) -> Result<ClientConfig, Error> {
    let chain = |pem: &str| CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect::<Vec<_>>();
    let provider = crypto::aws_lc_rs::default_provider();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(chain(root));
    let verifier = AnyName { roots, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let Some(Identity { certificate, key }) = identity else { return Ok(builder.with_no_client_auth()) };
    builder.with_client_auth_cert(chain(certificate), PrivateKeyDer::from_pem_slice(key.as_bytes()).expect("it is PEM"))
}

fn describe(certificate: &[u8]) -> Option<Presented> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let spiffe_id =
        certificate.subject_alternative_name().ok()??.value.general_names.iter().find_map(|name| match name {
            GeneralName::URI(uri) => Some(uri.to_string()),
            _ => None,
        })?;
    let expires_at = certificate.validity().not_after.to_datetime().into();
    Some(Presented { spiffe_id, serial: certificate.raw_serial_as_string(), expires_at })
}

/// Verifies the chain but not the name, as a SPIFFE ID is no host name.
#[derive(Debug)]
struct AnyName {
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        verify_server_cert_signed_by_trust_anchor(&leaf.try_into()?, &self.roots, chain, now, self.algorithms.all)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

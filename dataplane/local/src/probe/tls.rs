//! TLS for probes.

use std::io;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, ConfigBuilder, DigitallySignedStruct, RootCertStore, SignatureScheme, WantsVerifier};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio::task;
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::definition::TlsOptions;

/// Makes TLS connections. The system's roots cost memory, so they are read only when a check first needs them.
#[derive(Default)]
pub(super) struct Tls {
    pub(super) roots: OnceCell<Arc<RootCertStore>>,
    /// What to present to a server that asks.
    pub(super) identity: Option<Arc<SingleCertAndKey>>,
}

impl Tls {
    /// Each connection has a config of its own, so that no resumed session hides a certificate that has expired.
    pub(super) async fn connect(
        &self,
        stream: TcpStream,
        host: &str,
        options: &TlsOptions,
        protocols: &[&[u8]],
    ) -> io::Result<TlsStream<TcpStream>> {
        let name = options.server_name.clone().or_else(|| ServerName::try_from(host.to_owned()).ok());
        let name = name.ok_or_else(|| io::Error::other("the host cannot be a TLS server name: set tls_server_name"))?;
        let builder = if options.skip_verify {
            builder()?.dangerous().with_custom_certificate_verifier(Arc::new(AnyCertificate::default()))
        } else {
            let roots = self.roots.get_or_try_init(|| async { task::spawn_blocking(system_roots).await? }).await?;
            builder()?.with_root_certificates(roots.clone())
        };
        let mut config = match &self.identity {
            Some(identity) => builder.with_client_cert_resolver(identity.clone()),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
        TlsConnector::from(Arc::new(config)).connect(name, stream).await
    }
}

fn builder() -> io::Result<ConfigBuilder<ClientConfig, WantsVerifier>> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().map_err(io::Error::other)
}

fn system_roots() -> io::Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        return Err(io::Error::other("this system has no root certificates: install some, or set SSL_CERT_FILE"));
    }
    Ok(Arc::new(roots))
}

/// Takes any server's certificate, for a user who has turned verification off.
///
/// The handshake's signature is not checked either. From a key that anyone may have made it proves nothing, and
/// checking it would refuse the certificates that webpki cannot parse, such as those of X.509 version 1.
#[derive(Debug)]
pub struct AnyCertificate(WebPkiSupportedAlgorithms);

impl Default for AnyCertificate {
    fn default() -> Self {
        Self(aws_lc_rs::default_provider().signature_verification_algorithms)
    }
}

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

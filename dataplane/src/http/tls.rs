//! The certificates for HTTPS.

use std::{
    fmt,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    RootCertStore, ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{
        CertificateDer, PrivateKeyDer,
        pem::{self, PemObject},
    },
    server::WebPkiClientVerifier,
    version::{TLS12, TLS13},
};
use tokio_rustls::TlsAcceptor;

/// More than a bundle of every public root, so that a path such as `/dev/zero` is a quick error.
const PEM_BYTES: u64 = 4 * 1024 * 1024;

/// Where the certificates are, and what is asked of clients.
#[derive(Debug)]
pub struct TlsFiles {
    /// The certificate, and then its chain.
    pub certificate: PathBuf,
    /// Its private key.
    pub key: PathBuf,
    /// A file or folder of CAs. With one, each client must show a certificate that one of them signed.
    pub client_authorities: Option<PathBuf>,
    /// Refuses TLS 1.2.
    pub only_tls13: bool,
}

/// Certificates that have been read and checked.
#[derive(Clone)]
pub struct Tls(Arc<ServerConfig>);

/// Why certificates cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    /// A file or folder cannot be read.
    #[error("cannot read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, io::Error),
    /// A file lacks what it should hold. The parser's own error is left out, as it may quote a key.
    #[error("{} holds no {} in PEM", .0.display(), .1)]
    NotPem(PathBuf, &'static str),
    /// A CA's certificate is malformed.
    #[error("{} holds a CA that cannot be used: {}", .0.display(), .1)]
    BadAuthority(PathBuf, String),
    /// The key is of an unknown type, or belongs to another certificate.
    #[error("the key in {} cannot be used with the certificate in {}: {}", .key.display(), .certificate.display(), .cause)]
    BadPair {
        /// The certificate's file.
        certificate: PathBuf,
        /// The key's file.
        key: PathBuf,
        /// What is wrong.
        cause: rustls::Error,
    },
}

impl TlsError {
    /// The file or folder that is at fault.
    pub(crate) fn file(&self) -> &Path {
        match self {
            Self::Unreadable(path, _) | Self::NotPem(path, _) | Self::BadAuthority(path, _) => path,
            Self::BadPair { certificate, .. } => certificate,
        }
    }
}

impl TlsFiles {
    /// Reads the files as they are at this moment.
    pub fn load(&self) -> Result<Tls, TlsError> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let versions = if self.only_tls13 { vec![&TLS13] } else { vec![&TLS13, &TLS12] };
        let builder = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&versions)
            .expect("the provider has both versions");
        let builder = match &self.client_authorities {
            Some(path) => {
                let verifier = WebPkiClientVerifier::builder_with_provider(authorities(path)?.into(), provider).build();
                let verifier = verifier.map_err(|error| TlsError::BadAuthority(path.clone(), error.to_string()))?;
                builder.with_client_cert_verifier(verifier)
            }
            None => builder.with_no_client_auth(),
        };
        let chain = certificates(&self.certificate)?;
        let key = read_pem(&self.key, "unencrypted private key", PrivateKeyDer::from_pem_slice)?;
        let mut config = builder.with_single_cert(chain, key).map_err(|cause| TlsError::BadPair {
            certificate: self.certificate.clone(),
            key: self.key.clone(),
            cause,
        })?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Tls(config.into()))
    }
}

impl Tls {
    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.0.clone().into()
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Tls").finish_non_exhaustive()
    }
}

fn authorities(path: &Path) -> Result<RootCertStore, TlsError> {
    let files = if path.is_dir() {
        let entries = fs::read_dir(path).map_err(|error| TlsError::Unreadable(path.into(), error))?;
        entries.flatten().map(|entry| entry.path()).filter(|file| file.is_file()).collect()
    } else {
        vec![path.to_owned()]
    };
    let mut roots = RootCertStore::empty();
    for file in files {
        for certificate in certificates(&file)? {
            roots.add(certificate).map_err(|error| TlsError::BadAuthority(file.clone(), error.to_string()))?;
        }
    }
    Ok(roots)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    read_pem(path, "certificate", |text| {
        let found: Vec<_> = CertificateDer::pem_slice_iter(text).collect::<Result<_, _>>()?;
        if found.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(found) }
    })
}

fn read_pem<T>(path: &Path, what: &'static str, parse: fn(&[u8]) -> Result<T, pem::Error>) -> Result<T, TlsError> {
    let mut text = Vec::new();
    let read = File::open(path).and_then(|file| file.take(PEM_BYTES).read_to_end(&mut text));
    read.map_err(|error| TlsError::Unreadable(path.into(), error))?;
    parse(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text)).map_err(|_| TlsError::NotPem(path.into(), what))
}

//! Whole answers, by the client that HTTP probes use.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use rustls::RootCertStore;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::sign::CertifiedKey;

use super::Tls;
use super::http::{Exchange, fetch};
use crate::definition::{HttpTarget, TlsOptions, parse_url};

/// A client of HTTP and HTTPS. It follows redirects, and takes no header to another host.
#[derive(Default)]
pub struct Fetcher(Tls);

/// Why there is no answer, or no client. It shows neither a URL nor a header, which may hold secrets.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FetchError(String);

impl Fetcher {
    /// Trusts the CAs in a PEM file, in place of the system's.
    pub fn trust(&mut self, file: &Path) -> Result<(), FetchError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(file)?);
        self.0.roots = Arc::new(roots).into();
        Ok(())
    }

    /// Presents a certificate to the servers that ask for one.
    pub fn present(&mut self, chain: &Path, key: &Path) -> Result<(), FetchError> {
        let private = PrivateKeyDer::from_pem_file(key).map_err(|error| unusable(key, error))?;
        let identity = CertifiedKey::from_der(certificates(chain)?, private, &aws_lc_rs::default_provider());
        self.0.identity = Some(Arc::new(identity.map_err(|error| unusable(key, error))?.into()));
        Ok(())
    }

    /// Sends a request to `url`, whatever its own URI is, and reads a body of at most `limit` bytes.
    pub async fn fetch(
        &self,
        url: &str,
        request: Request<Bytes>,
        limit: usize,
    ) -> Result<(StatusCode, Bytes), FetchError> {
        let (url, credentials) = parse_url(url).map_err(|expected| FetchError(expected.into()))?;
        let (mut head, body) = request.into_parts();
        if let Some(credentials) = credentials {
            head.headers.entry(AUTHORIZATION).or_insert(credentials);
        }
        let (method, headers, tls) = (head.method, head.headers, TlsOptions::default());
        let target = HttpTarget { url, method, headers, body, follow_redirects: true, accept_redirects: false, tls };
        let Exchange { response, connection: _open } =
            fetch(&target, &self.0).await.map_err(|failure| FetchError(failure.to_string()))?;
        let status = response.status();
        match Limited::new(response.into_body(), limit).collect().await {
            Ok(body) => Ok((status, body.to_bytes())),
            Err(error) if error.is::<LengthLimitError>() => {
                Err(FetchError(format!("the answer is over {limit} bytes")))
            }
            Err(error) => Err(FetchError(error.to_string())),
        }
    }
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, FetchError> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unusable(file, "it holds no certificate in PEM")),
        found => found.map_err(|error| unusable(file, error)),
    }
}

fn unusable(file: &Path, cause: impl std::fmt::Display) -> FetchError {
    FetchError(format!("cannot use {} for TLS: {cause}", file.display()))
}

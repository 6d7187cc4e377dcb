//! HTTPS: whom to trust, and what to present.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    sync::Arc,
};

use legation_local::AnyCertificate;
use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
};
use tokio_rustls::TlsConnector;

use super::variables::{Variables, switch};
use crate::{Error, Result};

#[derive(clap::Args, Default)]
pub(super) struct TlsFlags {
    /// The CAs to trust for HTTPS [default: $CONSUL_CACERT, or the system's]
    #[arg(long, global = true, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// A folder of CAs to trust for HTTPS [default: $CONSUL_CAPATH]
    #[arg(long, global = true, value_name = "FOLDER")]
    ca_path: Option<PathBuf>,
    /// The certificate to present [default: $CONSUL_CLIENT_CERT]
    #[arg(long, global = true, value_name = "FILE")]
    client_cert: Option<PathBuf>,
    /// That certificate's private key [default: $CONSUL_CLIENT_KEY]
    #[arg(long, global = true, value_name = "FILE")]
    client_key: Option<PathBuf>,
    /// The name that the dataplane's certificate must have [default: $CONSUL_TLS_SERVER_NAME, or the host]
    #[arg(long, global = true, value_name = "NAME")]
    tls_server_name: Option<String>,
}

pub(super) struct Tls {
    pub(super) connector: TlsConnector,
    pub(super) server_name: ServerName<'static>,
}

impl TlsFlags {
    pub(super) fn load(&self, host: &str, variable: Variables) -> Result<Tls> {
        let path = |flag: &Option<PathBuf>, name| flag.clone().or_else(|| variable(name).map(PathBuf::from));
        let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions().expect("the provider has the default versions");
        let config = if switch(variable, "CONSUL_HTTP_SSL_VERIFY")?.unwrap_or(true) {
            let (file, folder) = (path(&self.ca_file, "CONSUL_CACERT"), path(&self.ca_path, "CONSUL_CAPATH"));
            config.with_root_certificates(roots(file.as_deref(), folder.as_deref())?)
        } else {
            config.dangerous().with_custom_certificate_verifier(Arc::new(AnyCertificate::default()))
        };
        let identity = (path(&self.client_cert, "CONSUL_CLIENT_CERT"), path(&self.client_key, "CONSUL_CLIENT_KEY"));
        let config = match identity {
            (None, None) => config.with_no_client_auth(),
            (Some(chain_file), Some(key_file)) => {
                let chain = CertificateDer::pem_file_iter(&chain_file).and_then(Iterator::collect);
                let key = PrivateKeyDer::from_pem_file(&key_file).map_err(unusable(&key_file))?;
                config
                    .with_client_auth_cert(chain.map_err(unusable(&chain_file))?, key)
                    .map_err(unusable(&chain_file))?
            }
            _ => return Err(Error::Invalid("give both --client-cert and --client-key, or neither".into())),
        };

        let name = self.tls_server_name.clone().or_else(|| variable("CONSUL_TLS_SERVER_NAME")).unwrap_or(host.into());
        let server_name = ServerName::try_from(name.clone());
        let server_name =
            server_name.map_err(|_| Error::Invalid(format!("{name:?} is not a name for a TLS server")))?;
        Ok(Tls { connector: Arc::new(config).into(), server_name })
    }
}

fn roots(file: Option<&Path>, folder: Option<&Path>) -> Result<RootCertStore> {
    let found = match file.or(folder) {
        Some(_) => rustls_native_certs::load_certs_from_paths(file, folder),
        None => rustls_native_certs::load_native_certs(),
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    if !roots.is_empty() {
        return Ok(roots);
    }
    let cause = found.errors.first().map_or("it holds no certificate in PEM".into(), ToString::to_string);
    Err(match file.or(folder) {
        Some(path) => unusable(path)(cause),
        None => Error::Invalid("this system has no root certificates: give the CA with --ca-file".into()),
    })
}

fn unusable<E: Display>(path: &Path) -> impl Fn(E) -> Error {
    move |cause| Error::Invalid(format!("cannot use {} for TLS: {cause}", path.display()))
}

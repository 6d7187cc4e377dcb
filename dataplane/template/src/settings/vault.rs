//! How to reach Vault. What no setting gives is taken from Vault's own variables.

use std::path::PathBuf;

use legation_host::Settings;

#[derive(Clone, Debug, Default)]
pub(crate) struct VaultConfig {
    pub(crate) address: Option<String>,
    pub(crate) token_file: Option<PathBuf>,
    pub(crate) namespace: Option<String>,
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) cert_file: Option<PathBuf>,
    pub(crate) key_file: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Vault, for the secrets in templates")]
pub(super) struct VaultFlags {
    /// Its URL [default: $VAULT_ADDR]
    #[arg(long, value_name = "URL")]
    vault_address: Option<String>,
    /// A file that holds its token, and is read again at each use [default: the token in $VAULT_TOKEN]
    #[arg(long, value_name = "FILE")]
    vault_token_file: Option<String>,
    /// The namespace to ask in [default: $VAULT_NAMESPACE]
    #[arg(long, value_name = "NAME")]
    vault_namespace: Option<String>,
    /// The CAs to trust [default: $VAULT_CACERT, or the system's]
    #[arg(long, value_name = "FILE")]
    vault_ca_file: Option<String>,
    /// The certificate to present [default: $VAULT_CLIENT_CERT]
    #[arg(long, value_name = "FILE")]
    vault_cert_file: Option<String>,
    /// That certificate's private key [default: $VAULT_CLIENT_KEY]
    #[arg(long, value_name = "FILE")]
    vault_key_file: Option<String>,
}

impl VaultFlags {
    pub(super) fn read(&self, settings: &mut Settings) -> VaultConfig {
        let variable = |settings: &Settings, name| settings.variable(name).filter(|text| !text.is_empty());
        let [own_address, own_namespace] = ["VAULT_ADDR", "VAULT_NAMESPACE"].map(|name| variable(settings, name));
        let address = settings.one("vault-address", &self.vault_address, "vault_address").parse_with(parse_address);
        let namespace = settings.one("vault-namespace", &self.vault_namespace, "vault_namespace").parse();
        let token_file = settings.one("vault-token-file", &self.vault_token_file, "vault_token_file").path();
        let mut path = |flag, given, key: &'static str, name| {
            settings.one(flag, given, key).path().or_else(|| variable(settings, name).map(PathBuf::from))
        };
        VaultConfig {
            address: address.or(own_address),
            token_file,
            namespace: namespace.or(own_namespace),
            ca_file: path("vault-ca-file", &self.vault_ca_file, "vault_ca_file", "VAULT_CACERT"),
            cert_file: path("vault-cert-file", &self.vault_cert_file, "vault_cert_file", "VAULT_CLIENT_CERT"),
            key_file: path("vault-key-file", &self.vault_key_file, "vault_key_file", "VAULT_CLIENT_KEY"),
        }
    }
}

fn parse_address(text: &str) -> Result<String, &'static str> {
    let is_url = text.parse::<http::Uri>().is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https")));
    if is_url { Ok(text.into()) } else { Err("expected a URL such as \"https://vault.example.com:8200\"") }
}

//! The settings of `dataplane bootstrap`, which can share the files of `dataplane run`.

use std::net::SocketAddr;

use legation_host::{CommonFlags, Settings};
use legation_local::Definitions;
use legation_proto::{Credential, names::SIDECAR_SUFFIX};

use super::{
    Endpoint, Mode,
    acl::read_token_file,
    envoy::{choose_proxy, read_admin},
    listeners::FileListeners,
};

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct BootstrapConfig {
    pub(crate) proxy_id: String,
    /// Envoy only labels its statistics and traces with this.
    pub(crate) service: String,
    pub(crate) xds: SocketAddr,
    pub(crate) envoy_admin: SocketAddr,
    pub(crate) token: Option<Credential>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct BootstrapFlags {
    /// The proxy's service id, from a file or registered over HTTP [default: the one that the config files define]
    #[arg(long, value_name = "ID")]
    proxy_id: Option<String>,
    /// Where the dataplane serves xDS [default: 127.0.0.1:8502]
    #[arg(long, value_name = "ADDRESS")]
    xds: Option<String>,
    /// Envoy's admin interface [default: 127.0.0.1:19000]
    #[arg(long, value_name = "IP:PORT")]
    envoy_admin: Option<String>,
    /// A file with the ACL token for Envoy, which must be able to write its service [default: $CONSUL_HTTP_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<String>,
    #[command(flatten)]
    pub(crate) common: CommonFlags,
}

impl BootstrapFlags {
    pub(crate) fn read(&self, settings: &mut Settings) -> Option<BootstrapConfig> {
        let proxies = Definitions::read(settings.files()).proxies();
        let setting = settings.one("proxy-id", &self.proxy_id, "proxy_id");
        let proxy_id = if setting.is_given() || proxies.is_empty() {
            setting.required_because("a proxy's service id, such as web-sidecar-proxy").parse()
        } else {
            choose_proxy(&setting, &proxies).map(|proxy| proxy.id.clone())
        };
        let xds = FileListeners::read(settings.files()).address(settings, Endpoint::XDS, &self.xds, Mode::Normal);
        if xds.is_none() {
            settings.flag("xds", &self.xds).place().fault("xDS is off, so Envoy could get no configuration");
        }
        let envoy_admin = read_admin(settings, &self.envoy_admin, Mode::Normal);
        let token = read_token_file(settings, &self.token_file);
        settings.files().ignore_rest();

        let proxy_id: String = proxy_id?;
        let defined = proxies.iter().find(|proxy| proxy.id == proxy_id).map(|proxy| proxy.identity());
        let service = defined.unwrap_or_else(|| proxy_id.trim_end_matches(SIDECAR_SUFFIX)).to_owned();
        Some(BootstrapConfig { proxy_id, service, xds: xds?, envoy_admin, token })
    }
}

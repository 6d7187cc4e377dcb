//! The dataplane's part in the mesh: certificates, each local proxy's configuration, and the Envoy that it runs.

mod envoy;
mod leaves;
mod missing;
mod proxycfg;
mod rollout;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use legation_host::Readiness;
use legation_local::Local;
use legation_proto::{Credential, credential};
use legation_uplink::{Tokens, Uplink};
use legation_xds::Bootstrap;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::service::Routes;

use self::envoy::Envoy;
pub use self::envoy::{EnvoyConfig, EnvoyError, ExecEnvoy};
pub use self::leaves::{Holder, Leaf, LeafWatch, Leaves};
use self::proxycfg::{LocalProxies, Sources};
pub(crate) use self::proxycfg::{Preview, Subset, nearness, preview};
pub use self::rollout::Envoys;

/// The mesh's settings.
#[derive(Clone, Debug)]
pub struct MeshConfig {
    /// Where a proxy's public listener binds when its registration has no IP address.
    pub default_bind: IpAddr,
    /// The Envoy to run, if any. Every local proxy is served by xDS either way.
    pub envoy: Option<EnvoyConfig>,
    /// Where the HTTP API is served.
    pub api_ports: Vec<u16>,
    /// Nothing is served until this is cancelled, since Envoy would be refused for want of a token.
    pub first_login: CancellationToken,
    /// Where the progress of the Envoy shows.
    pub readiness: Readiness,
}

/// The running xDS server and Envoy. Dropping it stops both.
#[derive(Debug)]
pub struct Mesh {
    envoy: Option<Envoy>,
    envoys: Envoys,
    xds: JoinHandle<()>,
    stop_xds: DropGuard,
    xds_ended: CancellationToken,
}

impl Mesh {
    /// Serves xDS on `xds`, and starts the Envoy. It waits for no server.
    /// `others` makes the services that share the port, which are given the token that stops them.
    pub async fn start(
        config: MeshConfig,
        xds: TcpListener,
        uplink: Uplink,
        tokens: Tokens,
        local: Local,
        leaves: Leaves,
        others: impl FnOnce(CancellationToken) -> Routes + Send + 'static,
    ) -> Result<Self, EnvoyError> {
        let xds_address = xds.local_addr().map_err(EnvoyError::Start)?;
        let admin_port = config.envoy.as_ref().map(|envoy| envoy.admin.port());
        let own_ports = config.api_ports.into_iter().chain([xds_address.port()]).chain(admin_port).collect();
        let sources = Sources { uplink, tokens, local, leaves, default_bind: config.default_bind, own_ports };
        let envoy = match config.envoy {
            Some(envoy) => {
                let sidecar = sources.sidecar(&envoy.proxy_id)?;
                Some(Envoy::start(envoy, &sidecar, xds_address, &config.readiness).await?)
            }
            None => None,
        };
        let stop = CancellationToken::new();
        let stop_others = stop.clone();
        let envoys = Envoys::new(envoy.as_ref().map(Envoy::admin));
        let proxies = LocalProxies::new(sources, envoy.as_ref().map(Envoy::tracker), envoys.clone());
        let serving = legation_xds::serve(xds, proxies, || others(stop_others), stop.clone());
        let xds_ended = CancellationToken::new();
        let ending = xds_ended.clone().drop_guard();
        let first_login = stop.clone().run_until_cancelled_owned(config.first_login.cancelled_owned());
        let xds = tokio::spawn(async {
            let _ending = ending;
            first_login.await;
            serving.await.unwrap_or_else(|error| tracing::error!("{error}"));
        });
        Ok(Self { envoy, envoys, xds, stop_xds: stop.drop_guard(), xds_ended })
    }

    /// The Envoys that it serves.
    pub fn envoys(&self) -> Envoys {
        self.envoys.clone()
    }

    /// The admin interface of the Envoy that it runs.
    pub fn envoy_admin(&self) -> Option<SocketAddr> {
        self.envoy.as_ref().map(|envoy| envoy.admin().0)
    }

    /// Resolves once the xDS server has ended, which before [`Self::stop`] is a failure.
    pub fn xds_ended(&self) -> impl Future<Output = ()> + use<> {
        self.xds_ended.clone().cancelled_owned()
    }

    /// Lets connections end, and gives the application its time for new outbound ones.
    /// The node should have left discovery first. Dropping the future cuts the wait short.
    pub async fn drain(&self) {
        if let Some(envoy) = &self.envoy {
            envoy.drain().await;
        }
    }

    /// Stops Envoy, and then the xDS server.
    pub async fn stop(self) {
        if let Some(envoy) = self.envoy {
            envoy.stop().await;
        }
        drop(self.stop_xds);
        self.xds.await.ok();
    }
}

/// The bootstrap, as JSON, for an Envoy that someone else runs as the proxy `proxy_id` of `service`.
pub fn bootstrap(
    proxy_id: &str,
    service: &str,
    xds: SocketAddr,
    admin: SocketAddr,
    token: Option<Credential>,
) -> String {
    let token = match token.and_then(|token| token.kind) {
        Some(credential::Kind::Token(secret)) => Some(secret),
        _ => None,
    };
    Bootstrap { proxy_id, service, xds: dialable(xds), admin, token: token.as_deref() }.to_json()
}

/// Where a neighbour reaches a socket that is bound to `address`.
fn dialable(address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, address.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, address.port()).into(),
        _ => address,
    }
}

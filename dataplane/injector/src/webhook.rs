//! `injector serve`: the admission webhook's life.

mod bundle;
mod certificates;
mod namespaces;
mod review;
mod server;

use std::{future::ready, net::SocketAddr, sync::Arc, time::Duration};

use kube::{Api, Client};
use legation_hcl::parse_duration;
use legation_host::{
    Readiness, StopSignals,
    admin::{self, Page},
};
use tokio::{net::TcpListener, sync::watch, time::sleep};
use tracing::info;

use self::{certificates::Keeper, namespaces::Namespaces, review::Reviewer};
use crate::{
    error::{Error, Result},
    inject::InjectorFlags,
};

/// API servers go on calling a pod for a moment after it has been told to stop.
const LINGER: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Where to serve /mutate, and /mutate/all for the namespaces whose pods need no annotation
    #[arg(long, value_name = "IP:PORT", default_value = "0.0.0.0:8443")]
    listen: SocketAddr,
    /// Where to serve /health and /ready [default: nowhere]
    #[arg(long, value_name = "IP:PORT")]
    admin: Option<SocketAddr>,
    /// The MutatingWebhookConfiguration that leads here. The certificate is for its Services or URLs, and goes in its caBundle
    #[arg(long, value_name = "NAME")]
    webhook_configuration: String,
    /// How long each certificate lasts. It is replaced at half of that
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = lifetime)]
    certificate_ttl: Duration,
    #[command(flatten)]
    injector: InjectorFlags,
}

impl Flags {
    pub(crate) async fn run(self, mut signals: StopSignals) -> Result<()> {
        let (injector, client) = (self.injector.build()?, Client::try_default().await?);
        let (listener, readiness) = (bind(self.listen).await?, Readiness::default());
        let (in_use, tls) = watch::channel(None);
        let keeper = Keeper {
            configurations: Api::all(client.clone()),
            name: self.webhook_configuration,
            lifetime: self.certificate_ttl,
            in_use,
            is_trusted: readiness.condition("certificate", "publishing"),
        };
        if let Some(address) = self.admin {
            let pages = |_| ready(Page::Absent("this port has /health and /ready"));
            tokio::spawn(admin::serve_forever(bind(address).await?, readiness.clone(), pages));
        }
        tokio::spawn(keeper.run());
        let reviewer = Reviewer { injector, namespaces: Namespaces::follow(client) };
        tokio::spawn(server::serve_forever(listener, tls, Arc::new(reviewer)));
        info!(version = env!("CARGO_PKG_VERSION"), "serving on {}", self.listen);

        signals.next().await;
        readiness.condition("injector", "stopping");
        tokio::select! {
            () = sleep(LINGER) => Ok(()),
            () = signals.next() => Ok(()),
        }
    }
}

async fn bind(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(Error::io(format!("cannot listen on {address}")))
}

fn lifetime(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_secs(10)..=Duration::from_secs(365 * 24 * 3600);
    let lifetime = parse_duration(text).map_err(|error| error.to_string())?;
    allowed.contains(&lifetime).then_some(lifetime).ok_or_else(|| "it must be between 10s and 8760h".into())
}

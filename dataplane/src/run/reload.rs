//! Takes a changed configuration, on SIGHUP or when the API asks.

use std::sync::Arc;

use legation_host::{ReloadSignal, SettingsError, Written};
use legation_local::{Definitions, Local};
use tokio::sync::{mpsc, watch};
use tracing::{error, warn};

use crate::{
    config::{Config, RELOADED_KEYS, RunFlags},
    dns::DnsConfig,
    http::{LiveOptions, ReloadRequest},
    token_store::TokenStore,
};

/// Where the configuration comes from.
pub(crate) struct Source {
    pub(crate) flags: RunFlags,
    /// What the files said at the start.
    pub(crate) written: Written,
}

/// The parts of a dataplane that a reload changes.
pub(super) struct Reloader {
    pub(super) source: Source,
    pub(super) local: Local,
    pub(super) token_store: Arc<TokenStore>,
    pub(super) dns: watch::Sender<Arc<DnsConfig>>,
    pub(super) api: LiveOptions,
    /// The proxy that Envoy was started for.
    pub(super) proxy_id: Option<String>,
}

#[derive(Debug, thiserror::Error)]
enum ReloadError {
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error(transparent)]
    Definitions(#[from] legation_local::Error),
}

impl Reloader {
    /// Serves one request at a time.
    pub(super) async fn run(mut self, mut signal: ReloadSignal, mut requests: mpsc::Receiver<ReloadRequest>) {
        loop {
            let caller = tokio::select! {
                () = signal.next() => None,
                Some(caller) = requests.recv() => Some(caller),
            };
            let outcome = self.reload().await;
            let outcome = outcome.map_err(|error| format!("cannot reload, so the old configuration stays: {error}"));
            if let Err(error) = &outcome {
                error!("{error}");
            }
            // A caller that has gone away can read the log.
            let _ = caller.map(|caller| caller.send(outcome));
        }
    }

    /// Gives a warning for each change that it leaves to a restart.
    async fn reload(&mut self) -> Result<Vec<String>, ReloadError> {
        let configured = tokio::task::block_in_place(|| self.source.flags.configure())?;
        let Config { definitions, checks, acl, dns, api, envoy, .. } = &configured.value;
        // This is the one step that can fail, so it comes first.
        self.local.redefine(definitions.clone(), *checks).await?;
        tokio::task::block_in_place(|| self.token_store.reconfigure(&acl.tokens));
        self.dns.send_replace(Arc::new(dns.clone()));
        self.api.replace(api.options.clone());

        let mut warnings = Vec::new();
        if envoy.as_ref().map(|envoy| &envoy.proxy_id) != self.proxy_id.as_ref() {
            let warning = "the proxy to run Envoy for has changed, which takes a restart";
            warn!("{warning}");
            warnings.push(warning.to_owned());
        }
        warnings.extend(configured.finish_reload(&self.source.written, &[&Definitions::KEYS, RELOADED_KEYS].concat()));
        Ok(warnings)
    }
}

//! Makes the webhook's certificates, and has the API servers trust them.
//!
//! Each replica signs its own and adds it to the `caBundle`. So no key is ever stored, and no replica leads the others.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::StreamExt;
use http::Uri;
use k8s_openapi::{
    ByteString,
    api::admissionregistration::v1::{MutatingWebhook, MutatingWebhookConfiguration},
};
use kube::{
    Api,
    api::{Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use legation_host::Condition;
use pem::Pem;
use rustls::ServerConfig;
use serde_json::json;
use time::OffsetDateTime;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout_at},
};
use tracing::{info, warn};

use super::bundle;
use crate::error::{Error, Result};

/// How long every API server is given to hear of a certificate, before it is used.
const SETTLING: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const CLOCK_SKEW: Duration = Duration::from_secs(3600);

pub(super) struct Keeper {
    pub(super) configurations: Api<MutatingWebhookConfiguration>,
    pub(super) name: String,
    pub(super) lifetime: Duration,
    pub(super) in_use: watch::Sender<Option<Arc<ServerConfig>>>,
    pub(super) is_trusted: Condition,
}

struct Certificate {
    pem: Pem,
    hosts: Vec<String>,
    tls: Arc<ServerConfig>,
    renew_at: Instant,
}

impl Keeper {
    pub(super) async fn run(self) {
        // A tool that applies the configuration afresh empties the bundle.
        let only_this = watcher::Config::default().fields(&format!("metadata.name={}", self.name));
        let mut changes = pin!(watcher(self.configurations.clone(), only_this).default_backoff().applied_objects());
        let mut current = None;
        loop {
            match self.tend(&mut current).await {
                Ok(renew_at) => {
                    self.is_trusted.met();
                    if let Ok(Some(Err(error))) = timeout_at(renew_at, changes.next()).await {
                        warn!("cannot watch the webhook's configuration: {error}");
                    }
                }
                Err(error) => {
                    warn!("cannot publish the certificate: {error}");
                    if current.is_none() {
                        self.is_trusted.unmet(error.to_string());
                    }
                    sleep(RETRY_PAUSE).await;
                }
            }
        }
    }

    /// Sees that a certificate which fits the configuration is trusted and in use, and says when to replace it.
    async fn tend(&self, current: &mut Option<Certificate>) -> Result<Instant> {
        let configuration = self.configurations.get(&self.name).await?;
        let hosts = Vec::from_iter(configuration.webhooks.iter().flatten().filter_map(host));
        if let Some(fit) = current.as_ref().filter(|it| it.hosts == hosts && Instant::now() < it.renew_at) {
            return self.publish(&configuration, &[&fit.pem]).await.map(|()| fit.renew_at);
        }
        let next = Certificate::new(hosts, self.lifetime).map_err(|error| Error::Invalid(error.to_string()))?;
        self.publish(&configuration, &Vec::from_iter(current.iter().chain([&next]).map(|it| &it.pem))).await?;
        sleep(SETTLING).await;
        self.in_use.send_replace(Some(next.tls.clone()));
        info!("using a new certificate");
        Ok(current.insert(next).renew_at)
    }

    /// It is refused if another replica has written since the configuration was read.
    async fn publish(&self, configuration: &MutatingWebhookConfiguration, own: &[&Pem]) -> Result<()> {
        let now = OffsetDateTime::now_utc().unix_timestamp();
        let changed = |webhook: &MutatingWebhook| {
            let old = webhook.client_config.ca_bundle.as_ref().map_or(&[][..], |bundle| &bundle.0);
            let new = ByteString(bundle::with(old, own, now)?);
            Some(json!({"name": webhook.name, "clientConfig": {"caBundle": new}}))
        };
        let webhooks = Vec::from_iter(configuration.webhooks.iter().flatten().filter_map(changed));
        if !webhooks.is_empty() {
            let patch =
                json!({"metadata": {"resourceVersion": configuration.metadata.resource_version}, "webhooks": webhooks});
            self.configurations.patch(&self.name, &PatchParams::default(), &Patch::Strategic(patch)).await?;
        }
        Ok(())
    }
}

/// The name that an API server expects of it.
fn host(webhook: &MutatingWebhook) -> Option<String> {
    match &webhook.client_config.service {
        Some(service) => Some(format!("{}.{}.svc", service.name, service.namespace)),
        None => Some(webhook.client_config.url.as_ref()?.parse::<Uri>().ok()?.host()?.trim_matches(['[', ']']).into()),
    }
}

impl Certificate {
    fn new(hosts: Vec<String>, lifetime: Duration) -> Result<Self, Box<dyn std::error::Error>> {
        let (key, mut params) = (rcgen::KeyPair::generate()?, rcgen::CertificateParams::new(hosts.clone())?);
        let now = OffsetDateTime::now_utc();
        (params.not_before, params.not_after) = (now - CLOCK_SKEW, now + lifetime);
        params.distinguished_name.push(rcgen::DnType::CommonName, "Legation injector");
        params.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth];
        let certificate = params.self_signed(&key)?;

        let tls = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let tls = tls.with_safe_default_protocol_versions()?.with_no_client_auth();
        let tls = tls.with_single_cert(vec![certificate.der().clone()], key.into())?.into();
        Ok(Self { pem: pem::parse(certificate.pem())?, hosts, tls, renew_at: Instant::now() + lifetime / 2 })
    }
}

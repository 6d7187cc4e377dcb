//! The task that keeps one service's leaf fresh.

use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use legation_host::Backoff;
use legation_proto::{All, CaRoots, Credential, LeafRequest, Query, Refusal, RefusalCode, query};
use legation_uplink::View;
use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256};
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::{info, warn};

use super::signers::{Signer, Users};
use super::{Holder, Leaf, Outcome, Shared};

const RETRIES: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(5));
/// Timers stand still while the host is suspended and certificates do not, so the clock is read this often.
const MAX_SLEEP: Duration = Duration::from_secs(60);

pub(super) struct Keeper {
    shared: Weak<Shared>,
    signer: Signer,
    roots: View,
    holder: Holder,
    leaf: Option<Arc<Leaf>>,
    outcome: watch::Sender<Outcome>,
}

impl Keeper {
    pub(super) fn new(
        shared: &Arc<Shared>,
        holder: Holder,
        leaf: Option<Arc<Leaf>>,
        outcome: watch::Sender<Outcome>,
        users: &Users,
    ) -> Self {
        let signer = users.signer(&shared.uplink, &shared.tokens);
        let roots = shared.uplink.acting_as(Credential::node()).view(Query::new(query::Kind::CaRoots(All {})));
        Self { shared: Arc::downgrade(shared), signer, roots, holder, leaf, outcome }
    }

    /// Runs until its slot is dropped.
    pub(super) async fn run(mut self) {
        loop {
            self.wait_until_due().await;
            let leaf = self.obtain().await;
            let Some(shared) = self.shared.upgrade() else { return };
            let leaf = shared.record(leaf).await;
            info!(service = self.holder.service, serial = leaf.certificate.serial_number, "got a leaf certificate");
            self.leaf = Some(leaf.clone());
            self.outcome.send_replace(Some(Ok(leaf)));
            self.leave_if_unwanted(false);
        }
    }

    async fn wait_until_due(&mut self) {
        let Some(leaf) = &self.leaf else { return };
        let (jitter, mut root_changed) = (rand::random(), None);
        loop {
            let now = SystemTime::now();
            let is_other = |roots: &CaRoots| roots.active_root_id != leaf.certificate.root_id;
            let superseded = self.roots.current().is_some_and(|answer| answer.first().is_some_and(is_other));
            root_changed = superseded.then(|| root_changed.unwrap_or(now));
            let Ok(wait) = leaf.renewal_time(jitter, root_changed).duration_since(now) else { return };
            tokio::select! {
                () = sleep(wait.min(MAX_SLEEP)) => {}
                () = self.roots.changed() => {}
            }
        }
    }

    /// Asks until it gets one. Watchers hear of a failure only if it leaves them without a valid leaf.
    async fn obtain(&mut self) -> Leaf {
        let (mut retries, mut logged) = (RETRIES, None);
        loop {
            let refusal = match self.request().await {
                Ok(leaf) => return leaf,
                Err(refusal) if refusal.is_denial() && self.signer.has_news() => continue,
                Err(refusal) => refusal,
            };
            let is_denied = refusal.is_denial();
            // As for hosts that a gateway no longer has.
            let is_hopeless = is_denied || refusal.code() == RefusalCode::Invalid;
            let now = SystemTime::now();
            let valid = self.leaf.as_ref().filter(|leaf| !leaf.has_expired(now));
            let (stranded, urgent) = (valid.is_none(), valid.is_none_or(|leaf| leaf.is_near_end(now)));
            // To be put off is routine in a rotation.
            let is_routine = refusal.code() == RefusalCode::Busy && !urgent;
            if !is_routine && logged.replace((stranded, urgent)) != Some((stranded, urgent)) {
                let expires_in_seconds = valid.map(|leaf| leaf.time_left(now).as_secs());
                warn!(
                    service = self.holder.service,
                    has_valid_leaf = !stranded,
                    expires_in_seconds,
                    "cannot get a leaf certificate: {refusal}"
                );
            }
            if stranded {
                self.outcome.send_replace(Some(Err(refusal)));
            }
            tokio::select! {
                () = sleep(retries.next_delay()) => self.leave_if_unwanted(is_hopeless),
                () = self.signer.news(), if is_denied => {}
            }
            self.outcome.send_if_modified(|outcome| outcome.take_if(|result| result.is_err()).is_some());
        }
    }

    async fn request(&mut self) -> Result<Leaf, Refusal> {
        let failed = |error| Refusal::unavailable(format!("cannot make a key: {error}"));
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(failed)?;
        let csr = CertificateParams::default().serialize_request(&key).map_err(failed)?.der().to_vec().into();
        let Holder { tenancy, service, dns_names } = self.holder.clone();
        let request =
            LeafRequest { tenancy: tenancy.clone(), service: service.clone(), csr, dns_names: dns_names.clone() };
        let certificate = self.signer.sign(request).await?;
        let received = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Ok(Leaf {
            tenancy,
            service,
            dns_names,
            certificate,
            private_key_pem: key.serialize_pem(),
            index: 0,
            received_unix_millis: received.as_millis() as u64,
        })
    }

    fn leave_if_unwanted(&self, is_hopeless: bool) {
        if let Some(shared) = self.shared.upgrade() {
            shared.forget_if_unwanted(&self.holder, is_hopeless);
        }
    }
}

//! The addresses of another cluster's gateway that has a hostname, as load balancers do.
//!
//! Envoy looks a name up only for a whole cluster, which could then hold no other target to fail over from.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use tokio::net::lookup_host;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

const INTERVAL: Duration = Duration::from_secs(5);

/// Looks up one name again and again, until it is dropped. A failure leaves the last addresses in use.
pub(super) struct Lookups {
    pub(super) addresses: watch::Receiver<Vec<IpAddr>>,
    _task: AbortOnDropHandle<()>,
}

impl Lookups {
    pub(super) fn start(hostname: String) -> Self {
        let (sender, addresses) = watch::channel(Vec::new());
        Self { addresses, _task: AbortOnDropHandle::new(tokio::spawn(look_up_forever(hostname, sender))) }
    }
}

async fn look_up_forever(hostname: String, addresses: watch::Sender<Vec<IpAddr>>) {
    let mut is_failing = false;
    loop {
        let found = lookup_host((hostname.as_str(), 0)).await.map(|all| BTreeSet::from_iter(all.map(|at| at.ip())));
        if let (Err(error), false) = (&found, std::mem::replace(&mut is_failing, found.is_err())) {
            tracing::warn!(hostname, "cannot look up a mesh gateway: {error}");
        }
        if let Ok(found) = found {
            // A host that has both kinds may have no route for IPv6.
            let has_v4 = found.iter().any(IpAddr::is_ipv4);
            let usable = Vec::from_iter(found.into_iter().filter(|ip| ip.is_ipv4() == has_v4));
            addresses.send_if_modified(|old| std::mem::replace(old, usable) != *old);
        }
        sleep(INTERVAL).await;
    }
}

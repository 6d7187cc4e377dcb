//! Waiting for Envoy's connections to end.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::info;

use super::POLL;
use super::admin::{Admin, AdminError};

/// How long callers are given to learn that this instance has left, before it refuses them.
const DEPARTURE_NOTICE: Duration = Duration::from_millis(500);
/// After this long without a byte, the outbound connections are taken for an idle pool, which would never end. Envoy
/// cannot tell that from a call that awaits its answer, so a shorter time cuts more calls and a longer one slows stops.
const OUTBOUND_SILENCE: Duration = Duration::from_secs(5);

/// Closes the public port, and waits until no inbound connection is left and no outbound one is in use.
pub(super) async fn drain(admin: Admin) -> Result<(), AdminError> {
    sleep(DEPARTURE_NOTICE).await;
    admin.close_inbound_listeners().await?;
    let (mut traffic, mut last_byte) = (admin.traffic().await?, Instant::now());
    info!(inbound = traffic.inbound, outbound = traffic.outbound, "draining connections");
    while traffic.inbound > 0 || (traffic.outbound > 0 && last_byte.elapsed() < OUTBOUND_SILENCE) {
        sleep(POLL).await;
        let before = std::mem::replace(&mut traffic, admin.traffic().await?);
        if traffic.outbound_bytes != before.outbound_bytes {
            last_byte = Instant::now();
        }
    }
    if traffic.outbound > 0 {
        info!(outbound = traffic.outbound, "not waiting for outbound connections, silent for {OUTBOUND_SILENCE:?}");
    }
    Ok(())
}

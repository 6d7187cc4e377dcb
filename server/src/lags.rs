//! Tells the dataplanes how old this server's data is of each datacenter and peer that it is out of touch with.

use std::time::Duration;

use tokio::time::sleep;

use crate::{peering, server::Server, stamps::unix_millis};

const INTERVAL: Duration = Duration::from_millis(500);

pub(crate) async fn report_forever(server: &Server) {
    loop {
        let mut lags = peering::lags(&server.store(), unix_millis());
        lags.extend(server.federation.iter().flat_map(|federation| federation.lags()));
        server.hub.feed(|feed| feed.set_lags(lags));
        sleep(INTERVAL).await;
    }
}

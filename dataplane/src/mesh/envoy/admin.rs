//! The few calls that the supervisor makes to Envoy's admin interface.

use std::net::SocketAddr;

use bytes::Bytes;
use http::Method;
use legation_xds::{INBOUND_STAT_PREFIX, OUTBOUND_STAT_PREFIX};

use crate::plain_http::{self, CallError};

#[derive(Debug, thiserror::Error)]
#[error("Envoy's admin interface: {0}")]
pub(super) struct AdminError(#[from] CallError);

/// The connections that Envoy has open.
pub(super) struct Traffic {
    pub(super) inbound: u64,
    pub(super) outbound: u64,
    /// All that outbound connections have ever carried, either way.
    pub(super) outbound_bytes: u64,
}

#[derive(Clone, Copy, Debug)]
pub(in crate::mesh) struct Admin(pub(in crate::mesh) SocketAddr);

impl Admin {
    /// Whether Envoy's workers have started, and so its listeners accept.
    pub(super) async fn is_live(self) -> bool {
        self.call(Method::GET, "/ready").await.is_ok()
    }

    /// Whether it is live, and no listener or cluster still waits for something before it takes over.
    pub(in crate::mesh) async fn is_warm(self) -> bool {
        let warming = "_manager.(total_listeners_warming|warming_clusters)";
        self.is_live().await && self.sum(warming).await.is_ok_and(|warming| warming == 0)
    }

    /// Refuses new inbound connections, and leaves the open ones and the outbound listeners alone.
    pub(super) async fn close_inbound_listeners(self) -> Result<(), AdminError> {
        self.call(Method::POST, "/drain_listeners?inboundonly").await.map(drop)
    }

    pub(super) async fn traffic(self) -> Result<Traffic, AdminError> {
        Ok(Traffic {
            inbound: self.sum(&format!("listener.{INBOUND_STAT_PREFIX}.downstream_cx_active")).await?,
            outbound: self.sum(&format!("listener.{OUTBOUND_STAT_PREFIX}.downstream_cx_active")).await?,
            outbound_bytes: self
                .sum(&format!("(tcp|http).{OUTBOUND_STAT_PREFIX}.*downstream_cx_.x_bytes_total"))
                .await?,
        })
    }

    /// The sum of the statistics whose names match the regex.
    async fn sum(self, names: &str) -> Result<u64, AdminError> {
        let stats = self.call(Method::GET, &format!("/stats?filter={names}")).await?;
        Ok(String::from_utf8_lossy(&stats)
            .lines()
            .filter_map(|line| line.rsplit_once(": ")?.1.parse::<u64>().ok())
            .sum())
    }

    async fn call(self, method: Method, path: &str) -> Result<Bytes, AdminError> {
        Ok(plain_http::call(method, self.0, path).await?)
    }
}

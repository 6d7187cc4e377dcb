//! A watch that moves to a new default token, so that its client does not notice when the old one is deleted.

use legation_proto::{Query, Refusal};
use legation_uplink::{Consistency, Reading, Watch};

use super::{Mode, watch};
use crate::http::{error::Result, presented::Presented, request::Request};

pub(super) struct Following {
    watch: Watch,
    presented: Presented,
    query: Query,
    consistency: Consistency,
}

impl Request {
    /// Answers a query, and follows what comes after that answer.
    pub(super) async fn follow(&self, mode: &Mode, query: Query) -> Result<(Reading, Following)> {
        let (aimed, mut presented) = (self.uplink().await?, self.presented());
        if !aimed.credential().datacenter.is_empty() {
            presented.uplink = presented.uplink.in_datacenter(&aimed.credential().datacenter);
        }
        let (reading, watch) = watch(&presented.uplink, mode, query.clone()).await?;
        Ok((reading, Following { watch, presented, query, consistency: mode.consistency }))
    }
}

impl Following {
    /// Waits for the answer to change, or for another token's.
    pub(super) async fn next(&mut self) -> std::result::Result<Reading, Refusal> {
        let uplink = tokio::select! {
            biased;
            uplink = self.presented.swapped() => uplink,
            reading = self.watch.next() => return reading,
        };
        // Boxed, since it is rare, and every blocked request would have to make room for it.
        let (reading, watch) = Box::pin(uplink.watch(self.query.clone(), self.consistency)).await?;
        (self.watch, self.presented.uplink) = (watch, uplink);
        Ok(reading)
    }

    pub(super) async fn current(&self) -> std::result::Result<Reading, Refusal> {
        self.watch.current().await
    }
}

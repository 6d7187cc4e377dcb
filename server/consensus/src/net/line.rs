//! One connection to one address, from its dialling to its end.

use std::{
    net::SocketAddr,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use legation_link::{Channel, Dialer};
use tokio::{
    sync::SetOnce,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::wire::pb::{self, consensus_client::ConsensusClient};

const PING_EVERY: Duration = Duration::from_millis(500);

/// A connection whose ping takes this long is dropped. Elections do not wait for that, so it can be generous enough
/// for a busy machine that is sending a snapshot.
const PING_TIMEOUT: Duration = Duration::from_secs(2);

/// How long a failed dial is remembered, so that its callers do not each dial again.
const REST: Duration = Duration::from_millis(100);

const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Line {
    dialled: SetOnce<Result<Channel, Status>>,
    /// Abandons the calls on it.
    pub closed: CancellationToken,
    used: AtomicBool,
}

impl Line {
    pub(super) fn new(closed: CancellationToken) -> Self {
        Self { dialled: SetOnce::new(), closed, used: AtomicBool::new(true) }
    }

    /// Waits for the dial. Race it with `closed`.
    pub(super) async fn channel(&self) -> Result<Channel, Status> {
        self.used.store(true, Ordering::Relaxed);
        self.dialled.wait().await.clone()
    }

    pub(super) fn established(&self) -> Option<Channel> {
        self.dialled.get()?.as_ref().ok().cloned()
    }

    /// Dials, and returns when the connection is of no more use. It is a task of its own, because a handshake can
    /// take longer than the heartbeat that asked for it will wait.
    pub(super) async fn run(&self, dialer: &Dialer, address: SocketAddr) {
        let dialled = dialer.connect(address).await.map_err(|error| Status::unavailable(error.to_string()));
        let _ = self.dialled.set(dialled.clone());
        match dialled {
            Ok(channel) => tokio::select! {
                () = channel.closed() => {}
                () = self.watch(&channel) => {}
            },
            Err(_) => sleep(REST).await,
        }
    }

    /// Returns once the peer stops answering, which a killed or cut-off peer does without a word, or nobody calls it.
    async fn watch(&self, channel: &Channel) {
        let (mut client, mut last_used) = (ConsensusClient::new(channel.clone()), Instant::now());
        while last_used.elapsed() < IDLE_TIMEOUT {
            sleep(PING_EVERY).await;
            if !matches!(timeout(PING_TIMEOUT, client.ping(pb::Empty {})).await, Ok(Ok(_))) {
                return tracing::debug!(address = %channel.address(), "dropping a silent connection");
            }
            if self.used.swap(false, Ordering::Relaxed) {
                last_used = Instant::now();
            }
        }
    }
}

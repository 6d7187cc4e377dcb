//! The connections to the other servers: one to each address, dialled on demand.

use std::{collections::HashMap, net::SocketAddr, sync::Arc};

use legation_link::{Channel, Dialer};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tonic::{Response, Status, service::interceptor::InterceptedService};

use super::{envelope::Stamp, line::Line};
use crate::{ServerId, storage::Identity, wire::pb::consensus_client::ConsensusClient};

/// A batch of small commands can have large replies.
const MAX_REPLY_BYTES: usize = 1 << 30;

pub(crate) type Client = ConsensusClient<InterceptedService<Channel, Stamp>>;

/// Whom to call, and where.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub id: Option<ServerId>,
    pub address: SocketAddr,
}

impl Target {
    pub(crate) fn new(id: ServerId, address: SocketAddr) -> Self {
        Self { id: Some(id), address }
    }

    pub(crate) fn whoever_is_at(address: SocketAddr) -> Self {
        Self { id: None, address }
    }
}

pub(crate) struct Peers {
    dialer: Dialer,
    identity: Arc<Identity>,
    lines: Arc<Mutex<HashMap<SocketAddr, Slot>>>,
    stop: CancellationToken,
}

struct Slot {
    line: Arc<Line>,
    /// The run of the process that is known to be at the other end.
    boot: Option<u64>,
}

impl Peers {
    pub(crate) fn new(dialer: Dialer, identity: Arc<Identity>, stop: CancellationToken) -> Self {
        Self { dialer, identity, lines: Arc::default(), stop }
    }

    /// Makes a call, which fails as soon as the connection is given up.
    pub(crate) async fn call<T, F>(&self, target: Target, call: impl FnOnce(Client) -> F) -> Result<T, Status>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        Ok(self.open(target, call).await?.0)
    }

    /// The same for a streamed reply, which must be abandoned when the token is cancelled.
    pub(super) async fn open<T, F>(
        &self,
        target: Target,
        call: impl FnOnce(Client) -> F,
    ) -> Result<(T, CancellationToken), Status>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let line = self.line(target.address);
        let reply = line.closed.run_until_cancelled(async {
            let client =
                ConsensusClient::with_interceptor(line.channel().await?, Stamp::new(&self.identity, target.id));
            call(client.max_decoding_message_size(MAX_REPLY_BYTES)).await
        });
        Ok((reply.await.ok_or_else(|| lost(target.address))??.into_inner(), line.closed.clone()))
    }

    /// The connection to `address` if it is up. Otherwise it is dialled for the next time.
    pub(crate) fn channel(&self, address: SocketAddr) -> Option<Channel> {
        self.line(address).established()
    }

    /// Notes which run of a process is at `address`. A connection to an earlier one is dropped without waiting for
    /// it to time out.
    pub(crate) fn saw_boot(&self, address: SocketAddr, boot: u64) {
        if let Some(slot) = self.lines.lock().get_mut(&address)
            && slot.boot.replace(boot).is_some_and(|known| known != boot)
        {
            slot.line.closed.cancel();
        }
    }

    fn line(&self, address: SocketAddr) -> Arc<Line> {
        let mut lines = self.lines.lock();
        if let Some(slot) = lines.get(&address).filter(|slot| !slot.line.closed.is_cancelled()) {
            return slot.line.clone();
        }
        let line = Arc::new(Line::new(self.stop.child_token()));
        lines.insert(address, Slot { line: line.clone(), boot: None });
        let (lines, dialer, running) = (self.lines.clone(), self.dialer.clone(), line.clone());
        tokio::spawn(async move {
            running.closed.run_until_cancelled(running.run(&dialer, address)).await;
            running.closed.cancel();
            lines.lock().retain(|_, slot| !slot.line.closed.is_cancelled());
        });
        line
    }
}

pub(super) fn lost(address: SocketAddr) -> Status {
    Status::unavailable(format!("the connection to {address} was lost"))
}

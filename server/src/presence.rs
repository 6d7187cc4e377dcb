//! Gets each heartbeat to the leader, outside the log.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use legation_link::Peer;
use legation_proto::{
    All, HeardNodes,
    presence_client::PresenceClient,
    presence_server::{Presence, PresenceServer},
};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tonic::{Request, Response, Status};

use crate::server::Server;

const REPORT_INTERVAL: Duration = Duration::from_millis(500);
const REPORT_DEADLINE: Duration = Duration::from_secs(1);
/// Keeps a report well inside gRPC's message limit.
const IDS_PER_REPORT: usize = 32 * 1024;

/// The ids of the nodes that have been heard from since they were last taken.
#[derive(Default)]
pub(crate) struct Heard(Mutex<HashSet<Arc<str>>>);

impl Heard {
    pub(crate) fn insert(&self, ids: impl IntoIterator<Item = Arc<str>>) {
        self.0.lock().extend(ids);
    }

    pub(crate) fn take(&self) -> HashSet<Arc<str>> {
        std::mem::take(&mut self.0.lock())
    }
}

pub(crate) fn service(server: Arc<Server>) -> PresenceServer<impl Presence> {
    PresenceServer::new(Service(server))
}

struct Service(Arc<Server>);

#[tonic::async_trait]
impl Presence for Service {
    async fn report(&self, request: Request<HeardNodes>) -> Result<Response<All>, Status> {
        Peer::require_server(&request)?;
        self.0.heard.insert(request.into_inner().ids.into_iter().map(Arc::from));
        Ok(Response::new(All {}))
    }
}

/// Sends the leader what a follower has heard. A lost report is not repeated: several more fit in the grace.
pub(crate) async fn report_forever(server: &Server) {
    let status = server.consensus.status();
    loop {
        sleep(REPORT_INTERVAL).await;
        let is_leader = status.borrow().is_leader;
        let delivered = is_leader || report(server).await.is_some();
        let mut unheard_since = server.unheard_since.lock();
        *unheard_since = (!delivered).then(|| unheard_since.unwrap_or_else(Instant::now));
    }
}

/// Even an empty report is sent, since it shows whether the leader can be called.
async fn report(server: &Server) -> Option<()> {
    let mut ids: Vec<_> = server.heard.take().iter().map(|id| id.to_string()).collect();
    let mut leader = PresenceClient::new(server.consensus.leader_channel()?);
    loop {
        let report = HeardNodes { ids: ids.split_off(ids.len().saturating_sub(IDS_PER_REPORT)) };
        timeout(REPORT_DEADLINE, leader.report(report)).await.ok()?.ok()?;
        if ids.is_empty() {
            return Some(());
        }
    }
}

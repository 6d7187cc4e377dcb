//! The cluster, read through the dataplane's own routes, and so from its views.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::StatusCode;

use super::Outlet;
use crate::source::{KV_PATH, Reading};

const ROUND_TRIP_PERIOD: Duration = Duration::from_secs(60);
/// The quickest counts, since the first may have had to open the way.
const ROUND_TRIPS: usize = 3;

/// The HTTP API of this process, with no socket between.
pub trait Api: Send + Sync + 'static {
    /// Answers a `GET` of a path and its query, with the default token.
    fn get(&self, path: &str) -> BoxFuture<'static, ApiReply>;

    /// Waits until the views have all that was written before the call, unless the servers are out of reach.
    fn catch_up(&self) -> BoxFuture<'_, ()>;

    /// For a route that cannot block, what ends once its answer may differ from one that is read after this call.
    fn changed(&self, path: &str) -> Option<BoxFuture<'static, ()>>;
}

/// What a route answers.
pub struct ApiReply {
    /// Its status.
    pub status: StatusCode,
    /// Its `X-Consul-Index`, or 0.
    pub index: u64,
    /// Its body.
    pub body: Bytes,
}

impl ApiReply {
    fn reading(self, path: &str) -> Reading {
        match self.status {
            StatusCode::OK => Reading::Found(self.body),
            StatusCode::NOT_FOUND if path.starts_with(KV_PATH) => Reading::Absent,
            _ => Reading::Failed(String::from_utf8_lossy(&self.body).into()),
        }
    }
}

pub(super) async fn follow(api: Arc<dyn Api>, path: String, mut outlet: Outlet) {
    api.catch_up().await;
    let (separator, mut index) = (if path.contains('?') { '&' } else { '?' }, 0);
    loop {
        let changed = api.changed(&path);
        let reply = match changed {
            Some(_) => api.get(&path),
            None => api.get(&format!("{path}{separator}stale&wait=10m&index={index}")),
        };
        let reply = reply.await;
        index = reply.index;
        let reading = reply.reading(&path);
        let has_failed = matches!(reading, Reading::Failed(_));
        outlet.put(reading).await;
        if has_failed {
            index = 0;
        } else if let Some(changed) = changed {
            changed.await;
        }
    }
}

pub(super) async fn time_round_trips(api: Arc<dyn Api>, datacenter: String, outlet: Outlet) {
    // Any token may read the roots, and a linearizable read has to reach the leader.
    let datacenter = String::from_iter(form_urlencoded::byte_serialize(datacenter.as_bytes()));
    let (api, path) = (&api, &format!("/v1/connect/ca/roots?consistent&dc={datacenter}"));
    let measure = || async move {
        let mut shortest = Duration::MAX;
        for _ in 0..ROUND_TRIPS {
            let began = Instant::now();
            if let Reading::Failed(cause) = api.get(path).await.reading(path) {
                return Err(cause);
            }
            shortest = shortest.min(began.elapsed());
        }
        Ok((Reading::Found(format!("{:.6}", shortest.as_secs_f64()).into()), ROUND_TRIP_PERIOD))
    };
    outlet.repeat(measure).await;
}

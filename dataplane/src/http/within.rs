//! The API as templates read it: by the same routes, with no socket between.

use std::{future::pending, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use http_body_util::BodyExt;
use legation_proto::{All, Query, query::Kind};
use legation_template::{Api, ApiReply};
use legation_uplink::Slot;
use tokio_util::sync::CancellationToken;

use super::{Context, error::Error, read::INDEX, reply::Reply, request::KeptByClient, routes, upload::Upload};

const MEMBERS: &str = "/v1/agent/members";
const METRICS: &str = "/v1/agent/metrics";
/// The routes that take no `?index`.
const NEVER_BLOCKING: [&str; 4] = ["/v1/catalog/datacenters", "/v1/agent/self", MEMBERS, METRICS];
/// For what no event announces: gauges, and the servers of other datacenters.
const SAMPLING_PERIOD: Duration = Duration::from_secs(15);

/// The routes, for a caller in this process.
pub(crate) struct Within(pub(crate) Arc<Context>);

impl Api for Within {
    fn get(&self, path: &str) -> BoxFuture<'static, ApiReply> {
        let answer = match http::Request::get(path).extension(KeptByClient).body(Upload::none()) {
            Ok(request) => routes::answer(request, Ok(()), self.0.clone(), CancellationToken::new()).left_future(),
            Err(error) => std::future::ready(Reply::from(Error::invalid(error.to_string()))).right_future(),
        };
        Box::pin(answer.then(async |reply| {
            let (head, body) = reply.into_response().into_parts();
            let index = head.headers.get(INDEX).and_then(|index| index.to_str().ok()?.parse().ok());
            let (status, body) = match body.collect().await {
                Ok(body) => (head.status, body.to_bytes()),
                Err(refusal) => (http::StatusCode::INTERNAL_SERVER_ERROR, refusal.message.into()),
            };
            ApiReply { status, index: index.unwrap_or_default(), body }
        }))
    }

    fn catch_up(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if self.0.uplink.watch_status().borrow().known_leader() {
                // If it fails, what the views hold is the best that there is.
                let _ = self.0.uplink.barrier().await;
            }
        })
    }

    fn changed(&self, path: &str) -> Option<BoxFuture<'static, ()>> {
        let route = NEVER_BLOCKING.into_iter().find(|route| path.split('?').next() == Some(route))?;
        let Context { uplink, local, tokens, .. } = &*self.0;
        let (mut status, mut state, mut slots) = (uplink.watch_status(), local.watch(), tokens.watch());
        let members = Query::new(Kind::Members(All {})).within(&local.node().tenancy);
        let members = (route == MEMBERS).then(|| tokens.uplink(Slot::Default).view(members));
        let is_sampled = route == METRICS || (route == MEMBERS && path.contains('?'));
        Some(Box::pin(async move {
            let members_changed = async {
                match members {
                    Some(mut view) => view.changed().await,
                    None => pending().await,
                }
            };
            tokio::select! {
                Ok(()) = status.changed() => {}
                Ok(()) = state.changed() => {}
                Ok(()) = slots.changed() => {}
                () = members_changed => {}
                () = tokio::time::sleep(SAMPLING_PERIOD), if is_sampled => {}
            }
        }))
    }
}

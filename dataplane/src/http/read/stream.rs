//! A read that never ends: its rows once, and then their changes, as Server-Sent Events.
//!
//! Nothing is queued. Each event is the difference between the answer that the client has and the newest one, worked
//! out when the client is ready for it. So a slow reader skips the states in between, and holds only one old answer.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderValue, header::CACHE_CONTROL};
use legation_proto::{Query, Refusal, RowType};
use legation_uplink::{Answer, Consistency, Entry};
use serde::Serialize;
use tokio::time::{Instant, timeout_at};

use super::{Mode, following::Following};
use crate::{
    http::{
        error::{Error, Result},
        reply::Reply,
        request::Request,
    },
    json,
};

/// Well inside the idle timeouts of proxies.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);
const KEEP_ALIVE: Bytes = Bytes::from_static(b": keep-alive\n\n");

/// Which rows a stream has, and how it shows them.
pub(in crate::http) trait Streamed: Send + Sync + 'static {
    type Row: RowType;

    fn admits(&self, row: &Self::Row) -> bool;

    /// Must agree with every other route that reads the same query, since they share the result.
    fn show<'a>(&'a self, row: &'a Self::Row) -> impl Serialize;

    /// Just enough of a row to say which was deleted.
    fn identify(row: &Self::Row) -> impl Serialize;
}

impl Request {
    /// Answers with a stream of a query's rows.
    pub(in crate::http) async fn stream(&self, query: Query, rows: impl Streamed) -> Result<Reply> {
        let (mode, resumed_at) = (Mode::of(self)?, self.resumed_at()?);
        let (reading, watch) = self.follow(&mode, self.placed(query)?).await?;
        let first =
            if resumed_at == Some(reading.answer.index()) { KEEP_ALIVE } else { snapshot(&rows, &reading.answer) };

        let follower = Follower { rows, watch, sent: reading.answer.clone(), consistency: mode.consistency };
        let rest = stream::unfold(Some(follower), |follower| async move {
            let mut follower = follower?;
            Some(match follower.next().await {
                Ok(event) => (event, Some(follower)),
                Err(refusal) => (failure(refusal), None),
            })
        });
        let events = stream::iter([first]).chain(rest).take_until(self.stop.clone().cancelled_owned());
        let reply = Reply::streamed("text/event-stream", events.map(Ok));
        Ok(self.with_provenance(reply.header(CACHE_CONTROL, HeaderValue::from_static("no-store")), &mode, &reading))
    }

    fn resumed_at(&self) -> Result<Option<u64>> {
        let index =
            |id: &str| id.parse().map_err(|_| Error::invalid(format!("Last-Event-ID must be an index, not {id:?}")));
        Some(self.last_event_id.as_str()).filter(|id| !id.is_empty()).map(index).transpose()
    }
}

struct Follower<R> {
    rows: R,
    watch: Following,
    /// What the client has, or has been spared because it selects none of the changes.
    sent: Answer,
    consistency: Consistency,
}

impl<R: Streamed> Follower<R> {
    async fn next(&mut self) -> std::result::Result<Bytes, Refusal> {
        let quiet_until = Instant::now() + KEEP_ALIVE_INTERVAL;
        while let Ok(reading) = timeout_at(quiet_until, self.watch.next()).await {
            let earlier = std::mem::replace(&mut self.sent, reading?.answer);
            if let Some(event) = delta(&self.rows, &earlier, &self.sent) {
                return Ok(event);
            }
        }
        match (self.consistency, self.watch.current().await?.age) {
            (Consistency::NoOlderThan(limit), age) if age > limit => {
                Err(Refusal::unavailable("this dataplane's copy has grown older than the request allows"))
            }
            _ => Ok(KEEP_ALIVE),
        }
    }
}

fn snapshot(rows: &impl Streamed, answer: &Answer) -> Bytes {
    event("snapshot", answer, &[&json::joined(answer.entries().filter_map(|entry| shown(rows, entry)))])
}

/// A row that stops being selected is deleted, as far as the client can tell.
fn delta<R: Streamed>(rows: &R, earlier: &Answer, answer: &Answer) -> Option<Bytes> {
    let (mut set, mut deleted) = (Vec::new(), Vec::new());
    for (before, after) in answer.changes_since(earlier) {
        match after.and_then(|entry| shown(rows, entry)) {
            Some(json) => set.push(json),
            None => deleted.extend(before.and_then(|entry| selected(rows, entry)).map(R::identify)),
        }
    }
    if set.is_empty() && deleted.is_empty() {
        return None;
    }
    Some(event("delta", answer, &[br#"{"Set":"#, &json::joined(set), br#","Deleted":"#, &json::render(&deleted), b"}"]))
}

fn selected<'a, R: Streamed>(rows: &R, entry: &'a Entry) -> Option<&'a R::Row> {
    entry.get().filter(|row| rows.admits(row))
}

fn shown<'a>(rows: &impl Streamed, entry: &'a Entry) -> Option<&'a Bytes> {
    selected(rows, entry).map(|row| entry.json(|| json::render(&rows.show(row))))
}

/// Compact JSON has no line breaks, so it is one line of data.
fn event(name: &str, answer: &Answer, json: &[&[u8]]) -> Bytes {
    let head = format!("event: {name}\nid: {}\ndata: ", answer.index());
    [&[head.as_bytes()], json, &[b"\n\n"]].concat().concat().into()
}

/// It has no id, so that the client resumes from the last event that had rows.
fn failure(refusal: Refusal) -> Bytes {
    let data = serde_json::json!({"Error": Error::from(refusal).to_string()});
    format!("event: error\ndata: {data}\n\n").into()
}

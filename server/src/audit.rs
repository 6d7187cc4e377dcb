//! The audit log: a line of JSON for each change that is asked of this server, with who asked and what came of it.
//!
//! A line holds names and never values, so no secret is in it. No line is dropped: when the file falls behind, changes
//! wait for it.

mod actions;
mod file;

use std::{io, path::Path, time::SystemTime};

use legation_proto::{Bearer, Refusal, RefusalCode, reply};
use serde_json::{Value, json};
use time::{OffsetDateTime, format_description::well_known::Rfc3339};
use tokio::sync::mpsc;

pub(crate) use self::actions::{action, of_call};
use crate::{caller::Caller, server::Server};

/// The lines that may be unwritten, counting those of changes that are still under way.
const BACKLOG: usize = 16 * 1024;

/// Where lines go, if anywhere.
#[derive(Debug, Default)]
pub(crate) struct Audit(Option<mpsc::Sender<Value>>);

impl Audit {
    pub(crate) fn open(path: Option<&Path>) -> io::Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        let (lines, unwritten) = mpsc::channel(BACKLOG);
        file::spawn_writer(path, unwritten).map(|()| Self(Some(lines)))
    }

    /// Waits until every line so far is written.
    pub(crate) async fn flush(&self) {
        if let Some(lines) = &self.0 {
            // The writer takes this only when it is done with all before it.
            let _ = lines.send(Value::Null).await;
            let _ = lines.reserve_many(BACKLOG).await;
        }
    }
}

/// A line that is written when it is dropped. If its caller went away first, it says that the result is unknown.
pub(crate) struct Entry(Option<(mpsc::OwnedPermit<Value>, Value)>);

impl Server {
    /// Starts the line for what a node asks. With no actions there is none.
    pub(crate) async fn audit(&self, caller: &Caller, bearer: &Bearer, actions: impl FnOnce() -> Vec<Value>) -> Entry {
        let Some(lines) = &self.audit.0 else { return Entry(None) };
        let Some(actions) = Some(actions()).filter(|actions| !actions.is_empty()) else { return Entry(None) };
        let mut line = json!({ "node": caller.node, "actions": actions, "result": "unknown" });
        line["node_id"] = Some(&*caller.id).filter(|id| !id.is_empty()).into();
        if !bearer.datacenter.is_empty() {
            line["datacenter"] = bearer.datacenter.as_str().into();
        }
        let accessor_id = || self.store().grant(bearer).authorizer().map(|it| it.accessor_id().to_owned());
        line["accessor_id"] = match accessor_id() {
            // The token may be newer than this server's store.
            None if !bearer.token_digest.is_empty() && self.current_store().await.is_ok() => accessor_id(),
            found => found,
        }
        .filter(|id| !id.is_empty())
        .into();
        Entry(lines.clone().reserve_owned().await.ok().map(|permit| (permit, line)))
    }
}

impl Entry {
    /// Notes what came of a call. A login's line is that of the token that it made.
    pub(crate) fn end_call(mut self, answer: &Result<reply::Kind, Refusal>) {
        if let (Some((_, line)), Ok(reply::Kind::Login(login))) = (&mut self.0, answer) {
            line["accessor_id"] = login.token.as_ref().map(|token| token.name.as_str()).into();
        }
        self.end(match answer {
            Ok(reply::Kind::Outcome(outcome)) => outcome.refusals.first().map_or(Ok(Some(outcome.index)), Err),
            answer => answer.as_ref().map(|_| None),
        });
    }

    /// Notes the index of the change if it has one, or else why it was refused.
    pub(crate) fn end(mut self, result: Result<Option<u64>, &Refusal>) {
        let Some((_, line)) = &mut self.0 else { return };
        line["result"] = match result.map_err(Refusal::code) {
            Ok(_) => "done".into(),
            Err(RefusalCode::Unavailable) => "unknown".into(),
            // Its message may quote a value.
            Err(code) => word(code.as_str_name(), "REFUSAL_CODE_").into(),
        };
        line["index"] = result.ok().flatten().into();
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        if let Some((permit, mut line)) = self.0.take() {
            line["time"] = OffsetDateTime::from(SystemTime::now()).format(&Rfc3339).ok().into();
            permit.send(line);
        }
    }
}

/// The name of an enum's value, as a line spells it.
fn word(name: &str, prefix: &str) -> String {
    name.trim_start_matches(prefix).to_ascii_lowercase().replace('_', "-")
}

//! The outcomes of recent requests, so that one that is retried is applied once.

use std::sync::Arc;

use imbl::OrdMap;
use legation_proto::{Outcome, Refusal, RequestId, limits};
use prost::Message;

use crate::stored::{self, frame};

/// The replies kept for one run of a dataplane. Its own floor trims them, unless one call is stuck behind many.
pub(crate) const REPLIES_PER_CALLER: usize = 2 * limits::CALLS_PER_LINK;
const REPLY_BYTES_PER_CALLER: usize = 4 * limits::RESULT_BYTES;

/// How long a caller or a restore may be silent before pruning forgets it.
pub(crate) const IDLE_MILLIS: u64 = 10 * 60 * 1000;

#[derive(Clone, Default)]
pub(crate) struct Replies(OrdMap<u64, Caller>);

#[derive(Clone, Default)]
struct Caller {
    floor: u64,
    heard_unix_millis: u64,
    replies: OrdMap<u64, Arc<Outcome>>,
    bytes: usize,
}

impl Replies {
    /// The answer to a request that must not be applied, because it was before or is no longer awaited.
    pub(crate) fn recall(&mut self, request: RequestId, unix_millis: u64) -> Option<Outcome> {
        let caller = self.0.entry(request.boot).or_default();
        caller.heard_unix_millis = unix_millis;
        caller.floor = caller.floor.max(request.floor);
        caller.trim();
        if request.sequence < caller.floor {
            return Some(Refusal::unavailable("the request is too old to retry, and its outcome is forgotten").into());
        }
        caller.replies.get(&request.sequence).map(|outcome| Outcome::clone(outcome))
    }

    pub(crate) fn remember(&mut self, boot: u64, sequence: u64, outcome: Outcome) {
        let caller = self.0.entry(boot).or_default();
        caller.bytes += outcome.encoded_len();
        caller.replies.insert(sequence, Arc::new(outcome));
        caller.trim();
    }

    /// The boots that have been silent for long enough to forget.
    pub(crate) fn idle(&self, unix_millis: u64) -> impl Iterator<Item = u64> {
        let is_idle = move |caller: &Caller| unix_millis.saturating_sub(caller.heard_unix_millis) >= IDLE_MILLIS;
        self.0.iter().filter(move |(_, caller)| is_idle(caller)).map(|(&boot, _)| boot)
    }

    pub(crate) fn prune(&mut self, unix_millis: u64) {
        for boot in self.clone().idle(unix_millis) {
            self.0.remove(&boot);
        }
    }

    pub(crate) fn frames(&self) -> impl Iterator<Item = frame::Kind> {
        self.0.iter().flat_map(|(&boot, Caller { floor, heard_unix_millis, replies, .. })| {
            let caller = stored::Caller { boot, floor: *floor, heard_unix_millis: *heard_unix_millis };
            let replies = replies.iter().map(|(&sequence, outcome)| {
                frame::Kind::Reply(stored::Reply { sequence, outcome: Some(Outcome::clone(outcome)) })
            });
            [frame::Kind::Caller(caller)].into_iter().chain(replies)
        })
    }

    pub(crate) fn load(&mut self, stored::Caller { boot, floor, heard_unix_millis }: stored::Caller) {
        self.0.insert(boot, Caller { floor, heard_unix_millis, ..Caller::default() });
    }
}

impl Caller {
    /// Drops the oldest replies, and raises the floor past them so that their requests cannot be applied again.
    fn trim(&mut self) {
        while let Some((sequence, outcome)) = self.replies.get_min().cloned()
            && (sequence < self.floor || self.replies.len() > REPLIES_PER_CALLER || self.bytes > REPLY_BYTES_PER_CALLER)
        {
            self.replies.remove(&sequence);
            self.bytes -= outcome.encoded_len();
            self.floor = self.floor.max(sequence.saturating_add(1));
        }
    }
}

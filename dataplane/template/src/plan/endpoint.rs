//! What is known of one source: whether a reading changes it, whether it flaps, and its statistics.

use std::{
    hash::{BuildHasher, RandomState},
    sync::LazyLock,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::source::Reading;

/// Each change is a strike, and each of these spans without a change takes one away.
const CALM: Duration = Duration::from_secs(1);
const FREE_STRIKES: u32 = 5;
const MOST_STRIKES: u32 = 20;
/// It doubles with each further strike.
const FIRST_PENALTY: Duration = Duration::from_millis(250);

/// Random, so that no one can write a change that passes for none.
static DIGESTS: LazyLock<RandomState> = LazyLock::new(RandomState::new);

#[derive(Default)]
pub(super) struct Endpoint {
    /// Whether the worker has a reading of it.
    pub(super) is_delivered: bool,
    /// While it is set, changes cause no rendering.
    pub(super) held_until: Option<Instant>,
    pub(super) unused_since: Option<Instant>,
    /// Of what the worker was last given.
    digest: Option<u64>,
    has_value: bool,
    failure: Option<String>,
    changed_at: Option<Instant>,
    strikes: u32,
    changes: u64,
    bytes: u64,
    errors: u64,
}

/// What a reading calls for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct News {
    pub(crate) is_for_worker: bool,
    /// Whether the templates that read it should be rendered now.
    pub(super) is_change: bool,
    /// Whether it has begun to fail in this way, and its last value stands.
    pub(crate) is_outage: bool,
}

impl Endpoint {
    pub(super) fn hear(&mut self, reading: &Reading, longest_penalty: Duration, now: Instant) -> News {
        let failure = if let Reading::Failed(cause) = reading { Some(cause) } else { None };
        let is_new_failure = failure.is_some() && self.failure.as_ref() != failure;
        self.failure = failure.cloned();
        self.errors += u64::from(failure.is_some());
        self.bytes += if let Reading::Found(bytes) = reading { bytes.len() as u64 } else { 0 };
        if failure.is_some() && self.has_value && self.is_delivered {
            return News { is_outage: is_new_failure, ..News::default() };
        }

        let digest = DIGESTS.hash_one(reading);
        let differs = self.digest.replace(digest) != Some(digest);
        if differs && self.has_value && failure.is_none() {
            self.strike(longest_penalty, now);
        }
        self.has_value = failure.is_none();
        let is_for_worker = !std::mem::replace(&mut self.is_delivered, true) || differs;
        News { is_for_worker, is_change: differs && self.held_until.is_none(), is_outage: false }
    }

    fn strike(&mut self, longest_penalty: Duration, now: Instant) {
        let calm = self.changed_at.replace(now).map_or(Duration::ZERO, |then| now.saturating_duration_since(then));
        let forgiven = calm.div_duration_f32(CALM) as u32;
        self.strikes = MOST_STRIKES.min(self.strikes.saturating_sub(forgiven) + 1);
        self.changes += 1;
        if let Some(doublings) = self.strikes.checked_sub(FREE_STRIKES + 1).filter(|_| !longest_penalty.is_zero()) {
            self.held_until.get_or_insert(now + longest_penalty.min(FIRST_PENALTY * (1 << doublings)));
        }
    }

    pub(super) fn show(&self, name: String) -> serde_json::Value {
        let Self { changes, bytes, errors, failure, .. } = self;
        json!({"Name": name, "Changes": changes, "Bytes": bytes, "Errors": errors, "Error": failure})
    }
}

//! Which sessions have run out, as a leader judges it.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use legation_proto::SessionRef;

/// A session lasts this many times its TTL. Patroni, for one, asks for half of what it needs.
const TTL_FACTOR: u32 = 2;

/// One leader's record of when it first saw each session's latest renewal. A new one gives everyone their full time.
#[derive(Debug, Default)]
pub(super) struct Expiry {
    renewals: BTreeMap<String, (u64, Instant)>,
}

impl Expiry {
    /// The sessions that are due, among the store's sessions and their TTLs.
    pub(super) fn review(
        &mut self,
        sessions: impl Iterator<Item = (SessionRef, Duration)>,
        now: Instant,
    ) -> Vec<SessionRef> {
        let mut earlier = std::mem::take(&mut self.renewals);
        let is_due = |(session, ttl): &(SessionRef, Duration)| {
            let seen = earlier.remove(&session.id).filter(|(index, _)| *index == session.renewed_index);
            let (index, since) = seen.unwrap_or((session.renewed_index, now));
            self.renewals.insert(session.id.clone(), (index, since));
            now >= since + *ttl * TTL_FACTOR
        };
        sessions.filter(is_due).map(|(session, _)| session).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_is_due_at_twice_its_ttl_after_its_last_renewal() {
        let (mut expiry, start) = (Expiry::default(), Instant::now());
        let mut is_due = |second, renewed_index| {
            let session = SessionRef { tenancy: None, id: "s".into(), renewed_index };
            let sessions = [(session, Duration::from_secs(10))].into_iter();
            !expiry.review(sessions, start + Duration::from_secs(second)).is_empty()
        };
        let seen = [(0, 1), (19, 1), (20, 2), (39, 2), (40, 2)].map(|(second, renewal)| is_due(second, renewal));
        assert_eq!(seen, [false, false, false, false, true]);
    }
}

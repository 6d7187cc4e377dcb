//! How far one Envoy is, with no sockets and no clock.

use std::time::Duration;

use legation_proto::{Finding, ProxyState};
use legation_xds::Uptake;
use tokio::time::Instant;

#[derive(Debug, Default)]
pub(super) struct Progress {
    /// How many snapshots have gone to the xDS session.
    offered: u64,
    /// The latest round that a whole snapshot was joined in, and the number of the first such snapshot.
    joined: Option<(u64, u64)>,
    /// What the next snapshot lacks.
    missing: Option<String>,
    uptake: Uptake,
    /// Since when Envoy has not had all that the dataplane knows of.
    behind_since: Option<Instant>,
}

impl Progress {
    pub(super) fn joined(&mut self, round: u64, is_new: bool, now: Instant) {
        self.offered += u64::from(is_new);
        // Later snapshots must not move the goal, or a busy proxy would never reach it.
        if self.joined.is_none_or(|(earlier, _)| earlier < round) {
            self.joined = Some((round, self.offered));
        }
        self.review(now);
    }

    pub(super) fn set_missing(&mut self, missing: Option<String>, now: Instant) {
        if missing.is_some() {
            self.behind_since.get_or_insert(now);
        }
        self.missing = missing;
    }

    /// Notes what Envoy has dealt with, and gives its rejection if that is a new one.
    pub(super) fn take(&mut self, uptake: &Uptake, now: Instant) -> Option<String> {
        let earlier = std::mem::replace(&mut self.uptake, uptake.clone());
        self.review(now);
        uptake.rejected.as_ref().filter(|_| uptake.rejected != earlier.rejected).map(|(_, new)| new.to_string())
    }

    /// Where Envoy stands with what was joined in `round` or later, apart from what it lacked before `change_index`.
    pub(super) fn finding(&self, round: u64, change_index: u64, now: Instant) -> Finding {
        let goal = self.joined.filter(|(joined_in, _)| *joined_in >= round).map(|(_, snapshot)| snapshot);
        let Uptake { snapshots, lacking_since, rejected } = &self.uptake;
        let is_lacking = lacking_since.is_some_and(|since| since >= change_index);
        let (state, reason) = match (goal, rejected) {
            (None, _) => (ProxyState::Behind, self.missing.clone().unwrap_or("its dataplane is busy".into())),
            (Some(goal), _) if *snapshots < goal => (ProxyState::Behind, "waiting for Envoy to accept it".into()),
            (_, Some((since, rejection))) if *since >= change_index => (ProxyState::Rejected, rejection.to_string()),
            (_, Some((_, rejection))) if is_lacking => (ProxyState::Behind, format!("held up, as {rejection}")),
            (_, Some((_, older))) => return Finding::new(ProxyState::Current, format!("from before, {older}")),
            _ => return Finding::new(ProxyState::Current, ""),
        };
        Finding { lag_millis: self.lag(now).as_millis() as u64, ..Finding::new(state, reason) }
    }

    pub(super) fn lag(&self, now: Instant) -> Duration {
        self.behind_since.map_or(Duration::ZERO, |since| now.duration_since(since))
    }

    pub(super) fn is_rejecting(&self) -> bool {
        self.uptake.rejected.is_some()
    }

    fn review(&mut self, now: Instant) {
        let has_all = self.uptake.snapshots >= self.offered && self.uptake.lacking_since.is_none();
        self.behind_since = (self.missing.is_some() || !has_all).then(|| self.behind_since.unwrap_or(now));
    }
}

#[cfg(test)]
mod tests {
    use ProxyState::{Behind, Current, Rejected};
    use legation_xds::{Kind, Rejection};

    use super::*;

    fn whole(snapshots: u64) -> Uptake {
        Uptake { snapshots, ..Uptake::default() }
    }

    #[test]
    fn only_a_snapshot_joined_after_the_barrier_counts_and_later_ones_do_not_move_the_goal() {
        let (mut progress, now) = (Progress::default(), Instant::now());
        progress.joined(0, true, now);
        progress.take(&whole(1), now);
        assert_eq!(progress.finding(1, 0, now).state(), Behind);
        progress.joined(1, false, now);
        assert_eq!(progress.finding(1, 0, now).state(), Current);

        progress.joined(2, true, now);
        progress.joined(2, true, now + Duration::from_secs(1));
        let finding = progress.finding(2, 0, now + Duration::from_secs(3));
        assert_eq!((finding.state(), finding.lag_millis), (Behind, 3000));
        progress.take(&whole(2), now);
        assert_eq!(progress.finding(2, 0, now).state(), Current);
    }

    #[test]
    fn a_rejection_counts_against_a_change_unless_it_is_older() {
        let (mut progress, now) = (Progress::default(), Instant::now());
        let rejection = Rejection { kind: Kind::Listener, name: "l".into(), reason: "no".into() };
        let uptake = Uptake { snapshots: 1, lacking_since: Some(7), rejected: Some((5, rejection)) };
        progress.joined(1, true, now);
        assert_eq!([(); 2].map(|()| progress.take(&uptake, now).is_some()), [true, false]);
        assert_eq!(
            [0, 5, 6, 8].map(|index| progress.finding(1, index, now).state()),
            [Rejected, Rejected, Behind, Current]
        );
    }
}

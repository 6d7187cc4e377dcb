//! How far the supervised Envoy has got with its configuration.

use std::fmt;
use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use legation_xds::{Caller, Kind, Report};
use tokio::sync::watch;

use crate::mesh::missing::Missing;

/// Carries news from the xDS server to the supervisor.
#[derive(Clone)]
pub(in crate::mesh) struct Tracker {
    proxy_id: String,
    /// A secret in the supervised Envoy's bootstrap, which tells it from any other and stands in for an ACL token.
    pub(super) token: Arc<str>,
    pub(super) progress: watch::Sender<Progress>,
}

#[derive(Debug, Default)]
pub(super) struct Progress {
    missing: Option<Missing>,
    report: Report,
}

impl Tracker {
    pub(super) fn new(proxy_id: &str) -> Self {
        Self {
            proxy_id: proxy_id.into(),
            token: uuid::Uuid::new_v4().to_string().into(),
            progress: watch::Sender::default(),
        }
    }

    pub(in crate::mesh) fn tracks(&self, caller: &Caller) -> bool {
        let is_ours = |token: &String| verify_slices_are_equal(token.as_bytes(), self.token.as_bytes()).is_ok();
        caller.proxy_id == self.proxy_id && caller.token.as_ref().is_some_and(is_ours)
    }

    pub(in crate::mesh) fn set_missing(&self, missing: Option<Missing>) {
        self.progress.send_if_modified(|progress| std::mem::replace(&mut progress.missing, missing.clone()) != missing);
    }

    pub(in crate::mesh) fn set_report(&self, report: &Report) {
        self.progress.send_modify(|progress| progress.report = report.clone());
    }
}

impl fmt::Debug for Tracker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracker").field("progress", &*self.progress.borrow()).finish_non_exhaustive()
    }
}

impl Progress {
    /// Why Envoy cannot be serving as its registration asks, if there is a reason.
    ///
    /// Once it has accepted one whole configuration it can serve with that, whatever a newer one waits for, unless it
    /// has since refused a listener, or lost its leaf, its registration or its permissions.
    pub(super) fn obstacle(&self) -> Option<String> {
        let Report { accepted_index, rejections } = &self.report;
        let blocking = rejections.iter().find(|rejection| accepted_index.is_none() || rejection.kind == Kind::Listener);
        match (blocking, &self.missing, accepted_index) {
            (Some(rejection), ..) => Some(rejection.to_string()),
            (None, Some(missing @ (Missing::Leaf | Missing::Registration | Missing::Refused(_))), _)
            | (None, Some(missing), None) => Some(missing.to_string()),
            (None, None, None) => Some("waiting for Envoy to fetch and accept its configuration".into()),
            (None, _, Some(_)) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use legation_xds::Rejection;

    use super::*;

    fn obstacle(missing: Option<Missing>, accepted_index: Option<u64>, rejected: Option<Kind>) -> Option<String> {
        let rejections = Vec::from_iter(rejected.map(|kind| Rejection { kind, name: "x".into(), reason: "no".into() }));
        Progress { missing, report: Report { accepted_index, rejections } }.obstacle()
    }

    #[test]
    fn the_obstacle_is_named() {
        assert_eq!(obstacle(Some(Missing::Intentions), None, None).unwrap(), "waiting for the intentions");
        assert_eq!(obstacle(None, None, Some(Kind::Secret)).unwrap(), r#"Envoy rejected the secret "x": no"#);
        assert_eq!(obstacle(None, Some(1), None), None);
    }

    #[test]
    fn of_later_rejections_only_a_listeners_is_an_obstacle() {
        assert_eq!(obstacle(None, Some(1), Some(Kind::Endpoints)), None);
        assert_eq!(obstacle(None, Some(1), Some(Kind::Listener)).unwrap(), r#"Envoy rejected the listener "x": no"#);
    }

    #[test]
    fn of_parts_that_go_missing_later_only_the_leaf_and_the_registration_are_obstacles() {
        let parts = [Missing::Instances, Missing::Intentions, Missing::Leaf, Missing::Registration];
        assert_eq!(parts.map(|part| obstacle(Some(part), Some(1), None).is_some()), [false, false, true, true]);
    }

    #[test]
    fn another_envoy_with_the_same_id_is_not_tracked() {
        let tracker = Tracker::new("a");
        let tokens = [Some(tracker.token.to_string()), Some(Tracker::new("a").token.to_string()), None];
        assert_eq!(
            tokens.map(|token| tracker.tracks(&Caller { proxy_id: "a".into(), token, stream: 0 })),
            [true, false, false]
        );
        assert!(!tracker.tracks(&Caller { proxy_id: "b".into(), token: Some(tracker.token.to_string()), stream: 0 }));
    }
}

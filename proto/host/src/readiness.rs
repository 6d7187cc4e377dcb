//! Readiness as named conditions, so that "not ready" says what is pending.

use std::collections::BTreeMap;

use tokio::sync::watch;

/// The conditions that a process must meet before it takes traffic. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Readiness {
    pending: watch::Sender<BTreeMap<&'static str, String>>,
}

/// One condition, which its owner may meet and lose any number of times.
#[derive(Clone, Debug)]
pub struct Condition {
    name: &'static str,
    readiness: Readiness,
}

impl Readiness {
    /// Adds a condition, which is unmet for the given reason.
    pub fn condition(&self, name: &'static str, reason: impl Into<String>) -> Condition {
        let condition = Condition { name, readiness: self.clone() };
        condition.unmet(reason);
        condition
    }

    /// A line for each unmet condition: none when ready.
    pub fn pending(&self) -> Vec<String> {
        self.pending.borrow().iter().map(|(name, reason)| format!("{name}: {reason}")).collect()
    }

    /// Waits until every condition is met.
    pub async fn ready(&self) {
        // The channel cannot close while `self` holds its sender.
        let _ = self.pending.subscribe().wait_for(BTreeMap::is_empty).await;
    }

    /// Waits until none of these conditions is unmet.
    pub async fn ready_in(&self, names: &[&str]) {
        let _ = self.pending.subscribe().wait_for(|pending| !names.iter().any(|name| pending.contains_key(name))).await;
    }
}

impl Condition {
    /// The condition holds.
    pub fn met(&self) {
        self.readiness.pending.send_if_modified(|pending| pending.remove(self.name).is_some());
    }

    /// The condition does not hold, for this reason.
    pub fn unmet(&self, reason: impl Into<String>) {
        self.readiness.pending.send_modify(|pending| drop(pending.insert(self.name, reason.into())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unmet_conditions_are_pending() {
        let readiness = Readiness::default();
        let (link, envoy) = (readiness.condition("link", "connecting"), readiness.condition("envoy", "starting"));
        link.met();
        assert_eq!(readiness.pending(), ["envoy: starting"]);
        envoy.met();
        link.unmet("no server answers");
        assert_eq!(readiness.pending(), ["link: no server answers"]);
    }
}

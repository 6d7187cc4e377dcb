//! What a resource's status says of its entry.

use std::time::Duration;

use kube::api::DynamicObject;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use time::{OffsetDateTime, format_description::well_known::Rfc3339};

use super::entry::Failure;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Status {
    conditions: Vec<Condition>,
    last_synced_time: Option<String>,
    /// That of the entry, once it held the spec.
    modify_index: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    /// With it, `kubectl wait` takes no verdict on an older spec.
    observed_generation: Option<i64>,
    last_transition_time: String,
}

impl Status {
    pub(super) fn of(object: &DynamicObject) -> Self {
        Self::deserialize(&object.data["status"]).unwrap_or_default()
    }

    /// The index at which the entry held the spec that the resource has now.
    pub(super) fn index_for(&self, object: &DynamicObject) -> Option<u64> {
        self.modify_index
            .filter(|_| self.conditions.iter().any(|it| it.observed_generation == object.metadata.generation))
    }

    pub(super) fn failing_for(&self, now: OffsetDateTime) -> Duration {
        let failed = self.conditions.first().filter(|condition| condition.status == "False");
        let since = failed.and_then(|condition| OffsetDateTime::parse(&condition.last_transition_time, &Rfc3339).ok());
        since.and_then(|since| (now - since).try_into().ok()).unwrap_or_default()
    }

    /// The status after an attempt, unless it is the same.
    pub(super) fn after(
        self,
        outcome: Result<u64, &Failure>,
        generation: Option<i64>,
        now: OffsetDateTime,
    ) -> Option<Self> {
        let now = now.truncate_to_second().format(&Rfc3339).unwrap_or_default();
        // The reasons for failing are consul-k8s's, which people's alerts match.
        let (status, reason) = match outcome {
            Ok(_) => ("True", "Synced"),
            Err(Failure::OfAnother(_) | Failure::Foreign) => ("False", "ExternallyManagedConfigError"),
            Err(Failure::Raced | Failure::Call(_)) => ("False", "ConsulAgentError"),
        };
        let unchanged =
            self.conditions.first().filter(|old| old.status == status && old.observed_generation == generation);
        let condition = Condition {
            r#type: "Synced".into(),
            status: status.into(),
            reason: reason.into(),
            message: outcome.err().map(ToString::to_string).unwrap_or_default(),
            observed_generation: generation,
            last_transition_time: unchanged.map_or(&now, |old| &old.last_transition_time).clone(),
        };
        let next = Self { conditions: vec![condition], modify_index: outcome.ok(), ..self.clone() };
        (next != self).then(|| Self { last_synced_time: outcome.ok().map(|_| now).or(self.last_synced_time), ..next })
    }

    pub(super) fn schema() -> Value {
        let (text, number) = (json!({"type": "string"}), json!({"type": "integer"}));
        let time = json!({"type": "string", "format": "date-time"});
        let condition = json!({
            "type": text, "status": text, "reason": text, "message": text, "observedGeneration": number, "lastTransitionTime": time,
        });
        let conditions = json!({"type": "array", "items": {"type": "object", "properties": condition}});
        json!({"type": "object", "properties": {"conditions": conditions, "lastSyncedTime": time, "modifyIndex": number}})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> OffsetDateTime {
        OffsetDateTime::from_unix_timestamp(second).unwrap()
    }

    #[test]
    fn only_a_change_is_written_and_a_failure_keeps_its_first_time() {
        let synced = Status::default().after(Ok(7), Some(1), at(10)).unwrap();
        assert_eq!(synced.clone().after(Ok(7), Some(1), at(20)), None);
        assert_eq!(synced.failing_for(at(20)), Duration::ZERO);

        let failed = synced.after(Err(&Failure::Raced), Some(2), at(30)).unwrap();
        assert_eq!((failed.modify_index, failed.last_synced_time.as_deref()), (None, Some("1970-01-01T00:00:10Z")));
        assert_eq!(failed.clone().after(Err(&Failure::Raced), Some(2), at(40)), None);
        let otherwise = failed.after(Err(&Failure::Foreign), Some(2), at(50)).unwrap();
        assert_eq!(otherwise.failing_for(at(60)), Duration::from_secs(30));
    }
}

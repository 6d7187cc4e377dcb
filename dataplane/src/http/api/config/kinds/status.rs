//! What the controllers say of an entry.

use legation_proto::{Condition, ConditionState, Resource};
use serde::Serialize;

use super::Kind;
use crate::json::{Place, UnixTime};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Status<'a> {
    conditions: Vec<Shown<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Shown<'a> {
    r#type: &'a str,
    status: &'static str,
    reason: &'a str,
    message: &'a str,
    resource: Option<Other<'a>>,
    last_transition_time: UnixTime,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Other<'a> {
    kind: &'a str,
    name: &'a str,
    #[serde(flatten)]
    place: Place<'a>,
}

impl<'a> Status<'a> {
    /// What was said of an earlier generation is left out, so that no reader takes it for a verdict on this one.
    pub(super) fn of(entry: &'a Resource) -> Option<Self> {
        let current = entry.status.values().filter(|status| status.observed_generation == entry.generation);
        let conditions =
            current.flat_map(|status| status.conditions.iter().map(|it| Shown::new(it, status.updated_unix_millis)));
        Some(Self { conditions: conditions.collect() }).filter(|status| !status.conditions.is_empty())
    }
}

impl<'a> Shown<'a> {
    fn new(condition: &'a Condition, unix_millis: u64) -> Self {
        Self {
            r#type: &condition.r#type,
            status: match condition.state() {
                ConditionState::Unknown => "Unknown",
                ConditionState::True => "True",
                ConditionState::False => "False",
            },
            reason: &condition.reason,
            message: &condition.message,
            resource: condition.resource.as_ref().map(|other| Other {
                kind: Kind::of_type(&other.type_name).map_or(&other.type_name, |kind| kind.name),
                name: &other.name,
                place: Place::of(&other.tenancy),
            }),
            last_transition_time: UnixTime((unix_millis / 1000).cast_signed()),
        }
    }
}

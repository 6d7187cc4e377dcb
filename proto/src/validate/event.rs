//! The rules for events.

use super::{Problems, Validate};
use crate::{
    Event,
    limits::{EVENT_PAYLOAD_BYTES, NAME_BYTES},
};

impl Validate for Event {
    fn find_problems(&self, problems: &mut Problems) {
        problems.tenancy(self.tenancy.as_ref());
        problems.name("the event's name", &self.name);
        problems.require(self.payload.len() <= EVENT_PAYLOAD_BYTES, || {
            format!("the payload is over {EVENT_PAYLOAD_BYTES} bytes")
        });
        for (what, filter) in
            [("node", &self.node_filter), ("service", &self.service_filter), ("tag", &self.tag_filter)]
        {
            problems.require(filter.len() <= NAME_BYTES, || format!("the {what} filter is over {NAME_BYTES} bytes"));
        }
        problems.require(self.tag_filter.is_empty() || !self.service_filter.is_empty(), || {
            "a tag filter needs a service filter".into()
        });
    }
}

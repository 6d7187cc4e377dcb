//! Which events are meant for this node.

use std::{collections::BTreeMap, sync::Arc};

use legation_filter::pattern;
use legation_proto::{Event, Node, Service, limits::EVENTS_KEPT};
use parking_lot::Mutex;
use regex_lite::Regex;

/// Remembers whether each recent event was meant for this node.
///
/// An event is judged once. Were it to come or go with a service, watchers would take old events for new.
#[derive(Clone, Default)]
pub struct Inbox {
    /// By the events' indexes and ids.
    verdicts: Arc<Mutex<BTreeMap<(u64, String), bool>>>,
}

/// This node as the catalog has it, and its services.
pub(super) struct Recipient<'a> {
    pub(super) node: &'a Node,
    pub(super) services: Vec<&'a Service>,
}

/// An event's filters. An absent one admits everything.
pub(super) struct Audience {
    node: Option<Regex>,
    service: Option<Regex>,
    tag: Option<Regex>,
}

impl Inbox {
    /// The events that are meant for the recipient. None that was fired before it joined is.
    pub(super) fn sift<'a>(&self, events: impl Iterator<Item = &'a Event>, recipient: &Recipient) -> Vec<&'a Event> {
        let judge = |event: &Event| {
            event.create_index > recipient.node.create_index
                && Audience::of(event).is_ok_and(|audience| audience.includes(recipient))
        };
        let mut verdicts = self.verdicts.lock();
        let is_meant =
            |event: &&Event| *verdicts.entry((event.create_index, event.id.clone())).or_insert_with(|| judge(event));
        let meant = events.filter(is_meant).collect();
        while verdicts.len() > EVENTS_KEPT {
            verdicts.pop_first();
        }
        meant
    }
}

impl Audience {
    pub(super) fn of(event: &Event) -> Result<Self, String> {
        let filter = |what, text: &str| {
            let regex = (!text.is_empty()).then(|| pattern(text)).transpose();
            regex.map_err(|fault| format!("the {what} filter {fault}"))
        };
        Ok(Self {
            node: filter("node", &event.node_filter)?,
            service: filter("service", &event.service_filter)?,
            tag: filter("tag", &event.tag_filter)?,
        })
    }

    fn includes(&self, Recipient { node, services }: &Recipient) -> bool {
        let is_tagged =
            |tags: &[String]| self.tag.as_ref().is_none_or(|wanted| tags.iter().any(|tag| wanted.is_match(tag)));
        // Consul documents the name, and matches the id.
        let has = |wanted: &Regex| {
            let mut named =
                services.iter().filter(|service| wanted.is_match(&service.name) || wanted.is_match(&service.id));
            named.any(|service| is_tagged(&service.tags))
        };
        self.node.as_ref().is_none_or(|wanted| wanted.is_match(&node.name)) && self.service.as_ref().is_none_or(has)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const JOINED: u64 = 5;

    fn event(create_index: u64, filters: [&str; 3]) -> Event {
        let [node_filter, service_filter, tag_filter] = filters.map(String::from);
        Event { create_index, node_filter, service_filter, tag_filter, ..Event::default() }
    }

    fn service(id: &str, name: &str, tag: &str) -> Service {
        Service { id: id.into(), name: name.into(), tags: vec![tag.into()], ..Service::default() }
    }

    fn reaches(inbox: &Inbox, event: &Event, services: &[Service]) -> bool {
        let node = Node { name: "edge2".into(), create_index: JOINED, ..Node::default() };
        inbox.sift([event].into_iter(), &Recipient { node: &node, services: services.iter().collect() }) == [event]
    }

    #[test]
    fn filters_are_unanchored_and_a_tag_must_be_on_the_service_that_matched() {
        let services = [service("one", "web", "blue"), service("two", "db", "green")];
        for (filters, expected) in [
            (["", "", ""], true),
            (["dge", "", ""], true),
            (["^dge", "", ""], false),
            (["edge", "we", "bl"], true),
            (["", "^two$", ""], true),
            (["", "web", "green"], false),
            (["other", "web", ""], false),
            (["(", "", ""], false),
        ] {
            assert_eq!(reaches(&Inbox::default(), &event(JOINED + 1, filters), &services), expected, "{filters:?}");
        }
    }

    #[test]
    fn an_event_from_before_the_node_joined_is_not_for_it() {
        assert!(!reaches(&Inbox::default(), &event(JOINED - 1, [""; 3]), &[]));
    }

    #[test]
    fn a_verdict_outlasts_a_change_of_services_and_the_oldest_are_forgotten() {
        let (inbox, web) = (Inbox::default(), [service("web", "web", "")]);
        let [missed, received] = [6, 7].map(|index| event(index, ["", "web", ""]));
        assert!(!reaches(&inbox, &missed, &[]) && reaches(&inbox, &received, &web));
        assert!(!reaches(&inbox, &missed, &web) && reaches(&inbox, &received, &[]));
        assert!((8..1000).all(|index| reaches(&inbox, &event(index, [""; 3]), &[])));
        assert_eq!(inbox.verdicts.lock().len(), EVENTS_KEPT);
    }
}

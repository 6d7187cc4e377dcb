use legation_proto::limits::{EVENT_PAYLOAD_BYTES, EVENTS_KEPT};

use super::*;

fn kept(replica: &Replica) -> Vec<Event> {
    replica.read(Kind::Events(ALL))
}

#[test]
fn the_latest_events_are_kept_in_the_order_that_they_were_fired() {
    let mut replica = Replica::new();
    replica.write((1..=EVENTS_KEPT).map(|number| Op::fire(event(&number.to_string()))));
    let last = replica.write([Op::fire(event("last"))]);
    let sequences = kept(&replica).into_iter().map(|event| event.sequence);
    assert!(sequences.eq((2..).take(EVENTS_KEPT)));
    assert_eq!(kept(&replica)[0].name, "2");
    assert_eq!(kept(&replica).pop(), results::<Event>(&last).pop());
    assert_eq!(results::<Event>(&last)[0].create_index, last.index);
}

#[test]
fn a_bad_event_is_refused_by_its_fault() {
    let mut replica = Replica::new();
    for (event, message) in [
        (event(""), "the event's name is missing"),
        (Event { payload: vec![0; EVENT_PAYLOAD_BYTES + 1].into(), ..event("a") }, "the payload is over 9216 bytes"),
        (Event { tag_filter: "blue".into(), ..event("a") }, "a tag filter needs a service filter"),
    ] {
        assert_eq!(replica.refusal(Op::fire(event)), (RefusalCode::Invalid, message.into()));
    }
}

#[test]
fn a_restore_neither_brings_back_events_nor_takes_them_away() {
    let mut other = Replica::new();
    other.write([Op::fire(event("old")), Op::fire(event("older"))]);
    let mut replica = Replica::new();
    replica.write([Op::fire(event("live"))]);
    let before = kept(&replica);
    replica.restore(9, &other.snapshot()).accepted().unwrap();
    assert_eq!(kept(&replica), before);
}

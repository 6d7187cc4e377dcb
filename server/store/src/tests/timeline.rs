use legation_proto::{
    Standing::{self, Absent, Critical, Passing, Present, Warning},
    Tenancy, Transition, TransitionKind,
    limits::{TIMELINE_BYTES, TIMELINE_ENTRIES, TIMELINE_OUTPUT_BYTES},
};
use legation_resources::tenancy::Namespace;
use prost::Message;

use super::*;

const FIXTURE: &[u8] = include_bytes!("../../fixtures/snapshot-v1-timeline.bin");

fn kept(replica: &Replica) -> Vec<Transition> {
    replica.read(Kind::Timeline(ALL))
}

/// What one change adds, each entry by the most exact name that it has.
#[track_caller]
fn added(replica: &mut Replica, ops: impl IntoIterator<Item = Op>) -> Vec<(String, Standing, Standing)> {
    let index = replica.attempt(ops).index;
    let brief = |it: Transition| {
        let name = [&it.check_id, &it.service_name, &it.name, &it.node].into_iter().find(|name| !name.is_empty());
        (name.unwrap().clone(), it.from(), it.to())
    };
    kept(replica).into_iter().filter(|it| it.index == index).map(brief).collect()
}

fn ping(status: Health, output: &str) -> Op {
    set_check(Check { output: output.into(), ..check("edge", "ping", "web-1", status) })
}

/// The store that the fixture holds.
fn sample() -> Replica {
    let mut replica = Replica::new();
    replica.write([set_node(node("edge")), set_service(service("edge", "web-1", "web")), ping(Health::Passing, "")]);
    replica.unix_millis += 5;
    replica.write([ping(Health::Critical, "refused"), Op::resource(Verb::Set, intentions("web", &["api"]))]);
    replica
}

#[test]
fn a_stored_timeline_still_opens_and_goes_on() {
    let (sample, store) = (sample(), Store::read_snapshot(&mut { FIXTURE }).unwrap());
    let mut opened = Replica { store, ..sample.clone() };
    assert_eq!(kept(&opened), kept(&sample));
    let failure = Transition {
        sequence: 3,
        index: sample.store.position().index,
        unix_millis: 1_000_005,
        kind: TransitionKind::Health.into(),
        from: Passing.into(),
        to: Critical.into(),
        node: "edge".into(),
        service_name: "web".into(),
        service_id: "web-1".into(),
        check_id: "ping".into(),
        output: "refused".into(),
        ..Transition::default()
    };
    assert_eq!(kept(&opened)[2], failure);
    opened.write([ping(Health::Passing, "")]);
    assert!(kept(&opened).iter().map(|it| it.sequence).eq(1..=5));
}

#[test]
fn health_counts_when_it_changes() {
    let replica = &mut sample();
    assert_eq!(added(replica, [ping(Health::Critical, "other words")]), []);
    assert_eq!(added(replica, [ping(Health::Warning, ""), ping(Health::Critical, "")]), []);
    assert_eq!(added(replica, [ping(Health::Passing, ""), set_service(service("nowhere", "a", "a"))]), []);
    assert_eq!(added(replica, [ping(Health::Warning, "")]), [("ping".into(), Critical, Warning)]);

    let disk = |verb, status| [Op::check(verb, check("edge", "disk", "", status))];
    assert_eq!(added(replica, disk(Verb::Set, Health::Critical)), [("disk".into(), Absent, Critical)]);
    assert_eq!(added(replica, disk(Verb::Delete, Health::Critical)), [("disk".into(), Critical, Absent)]);
    assert_eq!(added(replica, disk(Verb::Set, Health::Passing)), []);
}

#[test]
fn registrations_and_entries_count_when_they_come_change_or_go() {
    let replica = &mut sample();
    let web = service("edge", "web-1", "web");
    let entry = |verb, source| Op::resource(verb, intentions("web", &[source]));
    assert_eq!(added(replica, [set_node(node("edge")), set_service(web.clone()), entry(Verb::Set, "api")]), []);
    assert_eq!(added(replica, [put("key", ""), Op::resource(Verb::Set, prepared("query", None, ""))]), []);
    assert_eq!(added(replica, [entry(Verb::Set, "db")]), [("web".into(), Present, Present)]);
    assert_eq!(added(replica, [entry(Verb::Delete, "db")]), [("web".into(), Present, Absent)]);
    assert_eq!(added(replica, [set_service(Service { port: 80, ..web })]), [("web".into(), Present, Present)]);
    assert_eq!(
        added(replica, [set_service(service("edge", "web-1", "www"))]),
        [("web".into(), Present, Absent), ("www".into(), Absent, Present)]
    );
    assert_eq!(
        added(replica, [Op::node(Verb::Delete, node("edge"))]),
        [("www".into(), Present, Absent), ("edge".into(), Present, Absent)]
    );
}

#[test]
fn the_oldest_entries_go_once_there_are_too_many_or_they_are_too_large() {
    let mut replica = sample();
    replica.write((0..TIMELINE_ENTRIES).map(|number| set_node(node(&format!("n{number}")))));
    assert!(kept(&replica).iter().map(|it| it.sequence).eq((5..).take(TIMELINE_ENTRIES)));

    // A server that starts from a snapshot must drop the same ones.
    let store = Store::read_snapshot(&mut replica.snapshot().as_slice()).unwrap();
    let mut reloaded = Replica { store, ..replica.clone() };
    let output = format!("x{}", "é".repeat(TIMELINE_OUTPUT_BYTES));
    for status in [Health::Warning, Health::Critical].into_iter().cycle().take(TIMELINE_BYTES / TIMELINE_OUTPUT_BYTES) {
        replica.write([ping(status, &output)]);
        reloaded.write([ping(status, &output)]);
    }
    let left = kept(&replica);
    let bytes: usize = left.iter().map(Message::encoded_len).sum();
    assert!((TIMELINE_BYTES - 2 * TIMELINE_OUTPUT_BYTES..=TIMELINE_BYTES).contains(&bytes), "{bytes}");
    assert!(left.iter().all(|it| it.output == output[..TIMELINE_OUTPUT_BYTES - 1]));
    assert_eq!(left, kept(&reloaded));
}

#[test]
fn a_namespace_takes_its_history_with_it() {
    let mut replica = sample();
    let before = kept(&replica);
    let team = Resource { uid: "team".into(), ..Resource::new("team", &Namespace::default()) };
    let inside = Service { tenancy: Tenancy::written("", "team"), ..service("edge", "db", "db") };
    let ops = [Op::resource(Verb::Set, team.clone()), set_service(inside)];
    assert_eq!(added(&mut replica, ops), [("db".into(), Absent, Present)]);
    replica.write([Op::resource(Verb::Delete, team)]);
    assert_eq!(kept(&replica), before);
}

#[test]
fn a_restore_brings_the_history_of_its_backup() {
    let (mut replica, backed_up) = (Replica::new(), sample());
    replica.write([set_node(node("later"))]);
    replica.restore(9, &backed_up.snapshot()).accepted().unwrap();
    assert_eq!(kept(&replica), kept(&backed_up));
}

use legation_proto::{KvOp, NodeOp, RequestId, Tenancy, op};

use super::*;
use crate::{
    UnknownCommand, VERSION,
    replies::{IDLE_MILLIS, REPLIES_PER_CALLER},
};

fn request(replica: &mut Replica, sequence: u64, floor: u64, ops: impl IntoIterator<Item = Op>) -> Outcome {
    let change = command_of(command::Kind::Change(Change::with_results(ops)));
    replica.apply(Command { request: Some(RequestId { boot: 1, sequence, floor }), ..change })
}

#[test]
fn a_retry_gets_the_first_reply_and_is_not_applied_again() {
    let mut replica = Replica::new();
    let first = request(&mut replica, 1, 0, [put("a", "first")]);
    let refused = request(&mut replica, 2, 0, [on_key(KvVerb::Cas, "a")]);
    replica.write([on_key(KvVerb::Delete, "a")]);
    assert_eq!(request(&mut replica, 1, 0, [put("a", "first")]), first);
    assert_eq!(request(&mut replica, 2, 0, [on_key(KvVerb::Cas, "a")]), refused);
    assert_eq!(replica.entry("a"), None);
}

#[test]
fn a_request_below_its_callers_floor_is_never_applied() {
    let mut replica = Replica::new();
    request(&mut replica, 2, 2, [put("a", "new")]);
    assert_eq!(request(&mut replica, 1, 0, [put("a", "late")]).refusals[0].code(), RefusalCode::Unavailable);
    assert_eq!(replica.entry("a").unwrap().value, "new");
}

#[test]
fn a_caller_that_never_raises_its_floor_has_it_raised() {
    let mut replica = Replica::new();
    let outcomes =
        Vec::from_iter((0..=REPLIES_PER_CALLER as u64).map(|sequence| request(&mut replica, sequence, 0, [])));
    assert_eq!(request(&mut replica, 0, 0, []).refusals[0].code(), RefusalCode::Unavailable);
    assert_eq!(request(&mut replica, 1, 0, []), outcomes[1]);
}

#[test]
fn large_replies_raise_the_floor_sooner() {
    let mut replica = Replica::new();
    replica.write([put("a", &"x".repeat(500_000))]);
    for sequence in 0..5 {
        request(&mut replica, sequence, 0, vec![on_key(KvVerb::Get, "a"); 16]).accepted().unwrap();
    }
    assert_eq!([0, 1].map(|sequence| request(&mut replica, sequence, 0, []).results.len()), [0, 16]);
}

#[test]
fn pruning_forgets_a_caller_after_ten_silent_minutes() {
    let mut replica = Replica::new();
    request(&mut replica, 1, 0, []);
    for (wait, is_idle) in [(IDLE_MILLIS - 1, false), (1, true)] {
        replica.unix_millis += wait;
        replica.write([]);
        assert_eq!(replica.store.needs_pruning(0), is_idle);
        replica.prune();
        assert!(!replica.store.needs_pruning(0) && !replica.touched.everything);
    }
}

#[test]
fn a_command_that_this_replica_cannot_apply_stops_it_unchanged() {
    let mut store = Replica::new().store;
    let before = store.position();
    let mut apply = |command| store.apply(9, command, &mut Touched::default());
    assert_eq!(apply(Command::default()), Err(UnknownCommand::Kind));
    assert_eq!(
        apply(Command { version: VERSION + 1, ..Command::default() }),
        Err(UnknownCommand::Version(VERSION + 1))
    );
    assert_eq!(apply(command_of(command::Kind::RaiseVersion(VERSION + 1))), Err(UnknownCommand::Version(VERSION + 1)));
    assert_eq!(store.position(), before);
}

#[test]
fn a_command_above_the_clusters_version_is_refused_until_that_is_raised() {
    let mut replica = Replica::new();
    replica.store.cluster_version = VERSION - 1;
    assert_eq!(replica.refusal(put("a", "1")).0, RefusalCode::Unsupported);
    replica.store.cluster_version = VERSION;
    replica.run(command::Kind::RaiseVersion(VERSION - 1));
    assert_eq!(replica.store.cluster_version(), VERSION);
}

#[test]
fn only_the_first_founding_counts_and_its_key_is_never_shown() {
    let mut replica = Replica::default();
    assert!(!replica.store.is_initialized());
    assert_eq!(replica.index(Kind::CaRoots(ALL)), 1);
    let founded = replica.run(initialize("dc1")).index;
    assert!(replica.touched.everything && founded > 1);
    replica.run(initialize("dc2"));
    let (roots, key) = replica.store.ca().unwrap();
    assert_eq!((roots.datacenter.as_str(), roots.roots[0].create_index, &key[..]), ("dc1", founded, ROOT_KEY));
    assert_eq!(format!("{:?}", replica.store), format!("Store {{ epoch: 7, index: {}, .. }}", founded + 1));
}

#[test]
fn the_index_never_falls() {
    let mut replica = Replica::new();
    let index = replica.store.position().index;
    replica.log_index += 3;
    replica.store.advance(replica.log_index);
    replica.store.advance(1);
    assert_eq!(replica.store.position().index, index + 3);
    assert_eq!(replica.write([]).index, index + 4);
}

#[test]
fn a_clone_does_not_see_later_writes() {
    let mut replica = Replica::new();
    let earlier = replica.clone();
    replica.write([put("a", "1")]);
    assert_eq!(earlier.entry("a"), None);
}

#[test]
fn malformed_operations_are_each_refused_by_cause() {
    let elsewhere = Some(Tenancy { namespace: "team".into(), ..Tenancy::default() });
    let (ops, messages): (Vec<_>, Vec<_>) = [
        (Op::default(), "the operation is of no known kind"),
        (op::Kind::Kv(KvOp { verb: 99, entry: Some(entry("a", "")) }).into(), "the verb 99 is unknown"),
        (op::Kind::Node(Box::new(NodeOp { verb: 1, node: None })).into(), "the operation has no value to work on"),
        (on_key(KvVerb::Unspecified, "a"), "the verb is missing"),
        (put("", "x"), "the key is missing"),
        (
            Op::kv(KvVerb::DeleteTree, KvEntry { tenancy: elsewhere, ..entry("", "") }),
            r#"the namespace "team" does not exist"#,
        ),
        (Op::node(Verb::Delete, node("")), "the node's name is missing"),
        (set_service(service("n", "id", "")), "the service's name is missing"),
        (set_service(Service { port: 70000, ..service("n", "", "web") }), "the service's port is over 65535"),
        (set_check(Check { status: 9, ..check("n", "c", "", Health::Passing) }), "the status 9 is unknown"),
    ]
    .into_iter()
    .unzip();
    let refusals = Replica::new().attempt(ops).refusals;
    assert!(refusals.iter().all(|refusal| refusal.code() == RefusalCode::Invalid));
    assert_eq!(Vec::from_iter(refusals.into_iter().map(|refusal| refusal.message)), messages);
}

#[test]
fn the_default_tenancy_may_be_spelt_out_and_no_other_shows_its_rows() {
    let mut replica = Replica::new();
    let tenancy = |namespace: &str| Some(Tenancy { namespace: namespace.into(), ..Tenancy::default() });
    replica.write([Op::kv(KvVerb::Set, KvEntry { tenancy: tenancy("Default"), ..entry("a", "1") })]);
    assert_eq!(replica.entry("a").unwrap().tenancy, None);
    assert_eq!(
        replica.store.rows(&Query { tenancy: tenancy("team"), kind: Some(Kind::KvTree(String::new())) }).count(),
        0
    );
}

use std::time::Duration;

use KvVerb::{CheckSession, Lock, Unlock};
use SessionVerb::{Destroy, Renew};
use legation_proto::{SessionBehavior, SessionList};

use super::*;

/// A node `n` with a passing check `c`, a session `other`, and this session, which holds the key `k`.
fn holding(holder: Session) -> Replica {
    let mut replica = Replica::new();
    replica.write([set_node(node("n")), set_service(service("n", "web", "web"))]);
    replica.write([set_check(check("n", "c", "web", Health::Passing)), create(session("other", "n"))]);
    replica.write([create(holder), with_session(Lock, "k", "holder")]);
    replica
}

fn holder() -> Session {
    session("holder", "n")
}

fn lock_on_k(replica: &Replica) -> (String, u64) {
    replica.entry("k").map(|entry| (entry.session, entry.lock_index)).unwrap()
}

#[test]
fn a_lock_has_one_holder_and_counts_its_acquisitions() {
    let mut replica = holding(holder());
    for verb in [Lock, Unlock, CheckSession] {
        assert_eq!(replica.refusal(with_session(verb, "k", "other")).0, RefusalCode::Conflict);
    }
    replica.write([with_session(Lock, "k", "HOLDER"), with_session(CheckSession, "k", "holder")]);
    assert_eq!(lock_on_k(&replica), ("holder".into(), 1));

    replica.write([Op::kv(Unlock, KvEntry { session: "holder".into(), ..entry("k", "released") })]);
    assert_eq!(replica.entry("k").unwrap().value, "released");
    assert_eq!(replica.refusal(with_session(Unlock, "k", "holder")).0, RefusalCode::Conflict);
    assert_eq!(replica.refusal(with_session(Unlock, "absent", "holder")).0, RefusalCode::Conflict);
    replica.write([with_session(Lock, "k", "other")]);
    assert_eq!(lock_on_k(&replica), ("other".into(), 2));
}

#[test]
fn a_plain_write_neither_takes_nor_disturbs_a_lock() {
    let mut replica = holding(holder());
    replica.write([Op::kv(KvVerb::Set, KvEntry { session: "other".into(), lock_index: 9, ..entry("k", "new") })]);
    assert_eq!(lock_on_k(&replica), ("holder".into(), 1));
}

#[test]
fn locking_with_an_unknown_session_is_refused_in_words_that_clients_match() {
    let refusal = Replica::new().refusal(with_session(Lock, "k", "gone"));
    assert_eq!(refusal, (RefusalCode::InvalidSession, r#"invalid session "gone""#.into()));
}

#[test]
fn a_session_ends_with_its_node_or_its_check_but_not_with_a_warning() {
    let tied = || Session { service_checks: vec!["c".into()], ..holder() };
    let endings = [
        on_session(Destroy, "holder"),
        set_check(check("n", "c", "web", Health::Critical)),
        Op::check(Verb::Delete, check("n", "c", "", Health::Passing)),
        Op::service(Verb::Delete, service("n", "web", "")),
        Op::node(Verb::Delete, node("N")),
    ];
    for ending in endings {
        let mut replica = holding(tied());
        replica.write([
            set_check(check("n", "c", "web", Health::Warning)),
            set_check(check("n", "d", "", Health::Critical)),
        ]);
        assert_eq!(lock_on_k(&replica), ("holder".into(), 1));
        let ended = replica.write([ending]).index;
        assert_eq!(replica.read::<Session>(Kind::Session("holder".into())), []);
        assert_eq!((lock_on_k(&replica), replica.index(Kind::KvKey("k".into()))), ((String::new(), 1), ended));
    }
}

#[test]
fn a_deleting_session_takes_only_the_keys_that_it_still_holds() {
    let mut replica = holding(Session { behavior: SessionBehavior::Delete.into(), ..holder() });
    replica.write([with_session(Lock, "let-go", "holder"), with_session(Unlock, "let-go", "holder")]);
    replica.write([on_session(Destroy, "holder")]);
    assert_eq!((replica.entry("k").is_some(), replica.entry("let-go").is_some()), (false, true));
}

#[test]
fn a_lock_delay_follows_a_lost_session_outlives_the_key_and_is_at_most_a_minute() {
    let mut replica = holding(Session { lock_delay_nanos: 3600 * SECOND_NANOS, ..holder() });
    replica.write([with_session(Lock, "released", "holder"), with_session(Unlock, "released", "holder")]);
    replica.write([on_session(Destroy, "holder"), with_session(Lock, "released", "other")]);
    replica.write([put("k", "not delayed"), on_key(KvVerb::Delete, "k")]);
    replica.unix_millis += 59_999;
    replica.prune();
    let delayed = r#"the key "k" is under a lock delay for 1 ms more"#;
    assert_eq!(replica.refusal(with_session(Lock, "k", "other")), (RefusalCode::Conflict, delayed.into()));

    replica.unix_millis += 1;
    replica.write([with_session(Lock, "k", "other")]);
    assert!(replica.store.needs_pruning(0));
    replica.prune();
    assert!(!replica.store.needs_pruning(0));
}

#[test]
fn a_clock_far_ahead_does_not_block_a_lock_until_the_others_catch_up() {
    const DAY_MILLIS: u64 = 24 * 3600 * 1000;
    let mut replica = holding(Session { lock_delay_nanos: 15 * SECOND_NANOS, ..holder() });
    replica.unix_millis += DAY_MILLIS;
    replica.write([on_session(Destroy, "holder")]);
    replica.unix_millis -= DAY_MILLIS;
    assert_eq!(replica.attempt([with_session(Lock, "k", "other")]).refusals, []);
}

#[test]
fn a_renewal_changes_no_answer_and_beats_an_expiry_that_was_proposed_before_it() {
    let mut replica = holding(Session { ttl_nanos: 10 * SECOND_NANOS, ..holder() });
    let expiry = |replica: &Replica| {
        let (sessions, ttls): (_, Vec<_>) = replica.store.session_timers().unzip();
        assert_eq!(ttls, [Duration::from_secs(10)]);
        command::Kind::ExpireSessions(SessionList { sessions })
    };
    let (stale, before) = (expiry(&replica), replica.read::<Session>(Kind::Session("holder".into())));
    assert_eq!(results::<Session>(&replica.write([on_session(Renew, "holder")])), before);
    assert_eq!(replica.touched.rows, []);
    replica.run(stale);
    assert_eq!(lock_on_k(&replica).0, "holder");

    replica.run(expiry(&replica));
    assert_eq!(lock_on_k(&replica).0, "");
    assert_eq!(replica.refusal(on_session(Renew, "holder")).0, RefusalCode::NotFound);
    replica.write([on_session(Destroy, "holder")]);
}

#[test]
fn a_session_needs_its_node_and_checks_that_are_not_critical() {
    let mut replica = holding(holder());
    replica.write([set_check(check("n", "down", "", Health::Critical))]);
    let on = |check: &str| create(Session { node_checks: vec![check.into()], ..session("new", "n") });
    assert_eq!(replica.refusal(create(session("new", "nowhere"))).0, RefusalCode::NotFound);
    assert_eq!(replica.refusal(on("absent")).0, RefusalCode::NotFound);
    assert_eq!(replica.refusal(on("down")).0, RefusalCode::Invalid);
    assert_eq!(replica.refusal(create(holder())).0, RefusalCode::Conflict);
    assert_eq!(replica.refusal(create(Session { behavior: 9, ..session("new", "n") })).0, RefusalCode::Invalid);
    assert!(replica.refusal(create(Session { ttl_nanos: 1, ..session("", "") })).1.starts_with("Invalid Session TTL"));

    let outcome = replica.write([create(session("new", "N"))]);
    let created = Session { create_index: outcome.index, modify_index: outcome.index, ..session("new", "n") };
    assert_eq!(results::<Session>(&outcome), [created]);
}

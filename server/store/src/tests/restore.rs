use legation_proto::{MemberList, Position, RequestId};

use super::*;
use crate::{RESTORE_BYTES, replies::IDLE_MILLIS, restore::MAX_INDEX};

fn code(outcome: Outcome) -> Option<RefusalCode> {
    outcome.refusals.first().map(|refusal| refusal.code())
}

#[test]
fn a_restore_stamps_every_answer_above_both_histories() {
    for (backup_log, live_log) in [(10, 1000), (1000, 10)] {
        let mut source = Replica { log_index: backup_log, ..Replica::new() };
        source.write([put("kept", "old")]);
        let mut replica = Replica { log_index: live_log, ..Replica::new() };
        replica.write([put("kept", "new"), put("lost", "x")]);
        let highest = source.store.position().index.max(replica.store.position().index);

        let index = replica.restore(42, &source.snapshot()).accepted().unwrap().index;
        assert!(index > highest && replica.touched.everything);
        assert_eq!(replica.store.position(), Position { epoch: 42, index });
        assert!(random::queries().iter().all(|query| replica.store.index_of(query) == index));
        assert_eq!(replica.entry("kept").map(|entry| (entry.value, entry.modify_index)), Some(("old".into(), index)));
        assert_eq!(replica.entry("lost"), None);
        assert_eq!(replica.write([put("next", "x")]).index, index + 1);
    }
}

#[test]
fn a_cluster_founded_from_a_backup_keeps_its_members_and_starts_far_above_it() {
    let mut lost = Replica::new();
    let saved = lost.write([Op::join(node_with_id("edge", 1))]).index;
    let mut founded = Replica::default();
    let index = founded.restore(42, &lost.snapshot()).accepted().unwrap().index;
    assert_eq!(index, saved + (1 << 24));
    assert!(founded.store.is_initialized() && founded.store.member("edge").unwrap().alive);
}

#[test]
fn every_step_of_a_restore_may_come_twice() {
    let mut replica = Replica::new();
    let commands = restoring(42, &Replica::new().snapshot());
    for command in &commands {
        assert_eq!([0, 1].map(|_| code(replica.run(command.clone()))), [None, None]);
    }
    replica.write([put("after", "x")]);
    assert!(commands.into_iter().all(|command| code(replica.run(command)).is_none()));
    assert!(replica.entry("after").is_some() && !replica.store.needs_pruning(0));
}

#[test]
fn a_request_from_before_a_restore_is_not_applied_again_after_it() {
    let mut replica = Replica::new();
    let request = Some(RequestId { boot: 1, sequence: 1, floor: 0 });
    let write = Command { request, ..command_of(command::Kind::Change(Change::new([put("a", "1")]))) };
    let first = replica.apply(write.clone());
    replica.restore(42, &Replica::new().snapshot());
    assert_eq!((replica.apply(write), replica.entry("a")), (first, None));
}

#[test]
fn chunks_must_be_in_order_within_the_limit_and_of_the_newest_restore() {
    let mut replica = Replica::new();
    replica.run(chunk(1, 0, b"abc"));
    assert_eq!(code(replica.run(chunk(1, 4, b"e"))), Some(RefusalCode::Invalid));
    assert_eq!(code(replica.run(chunk(1, RESTORE_BYTES, b"e"))), Some(RefusalCode::TooLarge));
    assert_eq!(code(replica.run(chunk(2, 0, b"abc"))), None);
    assert_eq!(code(replica.run(chunk(1, 3, b"d"))), Some(RefusalCode::Conflict));
    let short = replica.run(command::Kind::RestoreCommit(RestoreCommit { restore: 2, length: 4 }));
    assert_eq!(short.refusals[0].message, "3 bytes of the backup arrived, in place of 4");
}

#[test]
fn an_abandoned_restore_is_pruned() {
    let mut replica = Replica::new();
    replica.run(chunk(1, 0, b"abc"));
    replica.prune();
    assert!(replica.store.needs_pruning(0));
    replica.unix_millis += IDLE_MILLIS;
    replica.prune();
    assert_eq!(code(replica.run(chunk(1, 3, b"d"))), Some(RefusalCode::Conflict));
}

#[test]
fn a_foreign_newer_or_damaged_backup_changes_nothing() {
    let mut newer = Replica::new();
    newer.store.cluster_version += 1;
    let mut endless = Replica::new();
    endless.store.index = MAX_INDEX;
    for (backup, expected, cause) in [
        (endless.snapshot(), RefusalCode::Invalid, "impossibly high"),
        (Replica::in_datacenter("dc2").snapshot(), RefusalCode::Invalid, r#"of the datacenter "dc2""#),
        (newer.snapshot(), RefusalCode::Unsupported, "cluster version is 2"),
        (Replica::default().snapshot(), RefusalCode::Invalid, "never started"),
        (Replica::new().snapshot()[..40].to_vec(), RefusalCode::Invalid, "it ends early"),
    ] {
        let mut replica = Replica::new();
        replica.write([put("a", "1")]);
        let refusal = replica.restore(42, &backup).accepted().unwrap_err();
        assert!(refusal.code() == expected && refusal.message.contains(cause), "{refusal:?}");
        assert!(replica.entry("a").is_some() && replica.store.position().epoch == 7 && !replica.touched.everything);
    }
}

#[test]
fn a_restore_neither_revives_nor_fails_a_member() {
    let mut replica = Replica::new();
    let join = |name, id| Op::join(node_with_id(name, id));
    let fail = |replica: &mut Replica, name| {
        let members = vec![replica.store.member(name).unwrap().to_ref()];
        replica.run(command::Kind::FailMembers(MemberList { members }));
    };
    replica.write([join("died", 1), join("left", 2), join("replaced", 3), join("revived", 4), join("steady", 5)]);
    replica.write([set_service(service("steady", "web", "web"))]);
    fail(&mut replica, "revived");
    let backup = replica.snapshot();
    fail(&mut replica, "died");
    fail(&mut replica, "replaced");
    replica.write([Op::leave(node_with_id("left", 2)), join("replaced", 6), join("revived", 4), join("new", 7)]);

    replica.restore(42, &backup).accepted().unwrap();
    let alive = replica.store.members().filter(|member| member.alive).map(|member| member.id.clone());
    assert_eq!(Vec::from_iter(alive), [7, 6, 4, 5].map(uuid));
    let critical = replica.read::<Check>(Kind::ChecksWithStatus(Health::Critical.into()));
    assert_eq!(Vec::from_iter(critical.into_iter().map(|check| check.node)), ["died", "left"]);
    assert_eq!(replica.read::<Service>(Kind::NodeServices("steady".into())).len(), 1);
}

#[test]
fn a_recovery_jumps_over_the_lost_end_of_the_log_once() {
    let mut replica = Replica::new();
    let written = replica.write([put("a", "1")]).index;
    let index = replica.run(command::Kind::Recovered(42)).index;
    assert!(index > written + (1 << 24) && replica.touched.everything);
    assert_eq!(replica.entry("a").map(|entry| (entry.create_index, entry.modify_index)), Some((written, index)));
    replica.run(command::Kind::Recovered(42));
    assert_eq!(replica.store.position(), Position { epoch: 42, index: index + 1 });
}

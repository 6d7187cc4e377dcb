//! A log with every kind of command and operation, as the first release encoded them, and the snapshot that it left.

use legation_proto::{Instance, LIVENESS_CHECK, Position, RequestId, Tenancy};
use prost::Message;

use super::*;

const LOG: &[u8] = include_bytes!("../../fixtures/log-v1.commands");
const SNAPSHOT: &[u8] = include_bytes!("../../fixtures/snapshot-v1-log.bin");

fn replay(mut log: &[u8]) -> Replica {
    let mut replica = Replica::default();
    while !log.is_empty() {
        let command = Command::decode_length_delimited(&mut log).unwrap();
        replica.unix_millis = command.unix_millis;
        assert_eq!(replica.apply(command).refusals, [], "entry {}", replica.log_index);
    }
    replica
}

#[track_caller]
fn assert_has_every_effect(mut replica: Replica) {
    let store = &replica.store;
    assert_eq!((store.position(), store.cluster_version()), (Position { epoch: 43, index: 16_777_235 }, 1));
    assert_eq!(store.ca().unwrap().1, "the second key");
    let members = store.members().map(|member| (member.node.as_str(), member.alive));
    assert_eq!(Vec::from_iter(members), [("failed", false), ("live", true)]);
    let nodes = replica.read::<Node>(Kind::Nodes(ALL)).into_iter().map(|node| node.name);
    assert_eq!(Vec::from_iter(nodes), ["external", "failed", "live"]);
    let critical = replica.read::<Check>(Kind::ChecksWithStatus(Health::Critical.into()));
    assert_eq!(Vec::from_iter(critical.iter().map(|check| check.id.as_str())), ["ping", LIVENESS_CHECK]);
    assert_eq!(replica.read::<Service>(Kind::NodeServices("external".into()))[0].name, "db");

    let entries = replica.read::<KvEntry>(Kind::KvTree(String::new()));
    let entries = entries.iter().map(|entry| (entry.key.as_str(), entry.session.as_str()));
    assert_eq!(Vec::from_iter(entries), [("held", "lasting"), ("released", ""), ("restored", "")]);
    assert_eq!(Vec::from_iter(store.session_timers().map(|(session, _)| session.id)), ["lasting"]);
    assert_eq!(replica.read::<Event>(Kind::Events(ALL))[0].name, "deploy");

    let copies = store.values::<Resource>(&Query::resources::<ServiceIntentions>());
    assert_eq!(Vec::from_iter(copies.map(|copy| (copy.name, copy.origin_index))), [("copied".to_owned(), 99)]);
    let imported = |name| store.values::<Instance>(&Query::health(name).within(&Tenancy::of_peer(&None, "north")));
    assert_eq!(Vec::from_iter(imported("api").map(|instance| instance.health())), [Health::Warning]);
    assert_eq!(imported("withdrawn").count(), 0);

    // The last request is remembered, and so is not applied again.
    let retry = command_of(command::Kind::Change(Change::new([put("again", "")])));
    replica.apply(Command { request: Some(RequestId { boot: 1, sequence: 2, floor: 1 }), ..retry });
    assert_eq!(replica.entry("again"), None);
}

#[test]
fn a_log_of_version_1_still_has_the_same_effects() {
    assert_has_every_effect(replay(LOG));
}

#[test]
fn the_snapshot_of_that_log_has_them_too() {
    let store = Store::read_snapshot(&mut { SNAPSHOT }).unwrap();
    assert_has_every_effect(Replica { store, ..replay(LOG) });
}

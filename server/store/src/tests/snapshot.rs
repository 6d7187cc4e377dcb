use std::io::ErrorKind;

use legation_proto::{Authority, Instance, RequestId};

use super::*;

const FORMAT_1: &[u8] = include_bytes!("../../fixtures/snapshot-v1.bin");

fn read(mut bytes: &[u8]) -> std::io::Result<Store> {
    Store::read_snapshot(&mut bytes)
}

/// The store that the fixture holds.
fn sample() -> Replica {
    let mut replica = Replica::new();
    let lasting = Session { ttl_nanos: 10 * SECOND_NANOS, ..session("lasting", "edge") };
    let lost = Session { lock_delay_nanos: 15 * SECOND_NANOS, ..session("lost", "edge") };
    replica.write([Op::join(node_with_id("Edge", 1)), set_service(service("edge", "web-1", "web"))]);
    replica.write([Op::resource(Verb::Set, intentions("web", &["api"])), create(lasting), create(lost)]);
    replica.write([with_session(KvVerb::Lock, "a/held", "lasting"), with_session(KvVerb::Lock, "a/delayed", "lost")]);
    replica.write([put("a/pruned", "x"), on_key(KvVerb::Delete, "a/pruned")]);
    replica.prune();
    let change = Change::new([on_session(SessionVerb::Destroy, "lost"), on_key(KvVerb::Delete, "a/delayed")]);
    let request = Some(RequestId { boot: 1, sequence: 2, floor: 1 });
    replica.apply(Command { request, ..command_of(command::Kind::Change(change)) });
    replica.run(chunk(42, 0, b"staged"));
    replica
}

#[test]
fn the_first_format_still_opens() {
    let (mut sample, store) = (sample(), read(FORMAT_1).unwrap());
    let mut opened = Replica { store, ..sample.clone() };
    // It was written with no timeline.
    sample.forget_timeline();
    // A snapshot has no index for a query that its writer did not know, and the query is answered all the same.
    for query in random::queries() {
        assert!(opened.store.rows(&query).eq(sample.store.rows(&query)), "{query:?}");
    }
    // Nor need it have the CA's indexes.
    let authority = Authority { create_index: 0, modify_index: 0, ..sample.store.authority().unwrap().clone() };
    let mut draft = sample.store.draft();
    draft.insert(authority);
    sample.store.tables = draft.commit(&mut crate::Touched::default());
    let (known, marks) = (&opened.store.tables.marks.standing, &mut sample.store.tables.marks.standing);
    let of_empty_store = Store::default().tables.marks.standing;
    let was_written = |key: &crate::key::Key| known.get(key) != of_empty_store.get(key);
    *marks = marks.clone().into_iter().filter(|(key, _)| was_written(key)).collect();
    marks.extend(of_empty_store.clone().into_iter().filter(|(key, _)| !was_written(key)));
    assert_eq!(opened.snapshot(), sample.snapshot());
    let instance = opened.read::<Instance>(Query::health("web").kind.unwrap()).remove(0);
    assert_eq!((instance.health(), instance.node.unwrap().name), (Health::Passing, "Edge".into()));
    assert_eq!(opened.refusal(with_session(KvVerb::Lock, "a/delayed", "lasting")).0, RefusalCode::Conflict);
}

#[test]
fn a_snapshot_that_is_cut_short_or_runs_on_is_refused() {
    for length in 0..FORMAT_1.len() {
        assert_eq!(read(&FORMAT_1[..length]).unwrap_err().kind(), ErrorKind::InvalidData, "cut to {length}");
    }
    let error = read(&[FORMAT_1, b"\0"].concat()).unwrap_err();
    assert_eq!(error.to_string(), "the snapshot is damaged: it goes on after its end");
}

#[test]
fn a_damaged_byte_is_refused_or_gives_a_store_that_works() {
    for place in 0..FORMAT_1.len() {
        let mut bytes = FORMAT_1.to_vec();
        bytes[place] ^= 1 << (place % 8);
        match read(&bytes) {
            Err(error) => assert!(matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::Unsupported)),
            Ok(store) => {
                let mut replica = Replica { store, ..Replica::default() };
                replica.write([Op::node(Verb::Delete, node("edge")), on_key(KvVerb::DeleteTree, "")]);
                replica.prune();
                assert_eq!(replica.entry("a/held"), None);
            }
        }
    }
}

#[test]
fn a_huge_length_allocates_nothing() {
    let error = read(&[b"LEGSTORE".as_slice(), &[0xff; 8], &[0x7f], b"little"].concat()).unwrap_err();
    assert_eq!(error.to_string(), "the snapshot is damaged: it ends early");
}

#[test]
fn a_later_format_is_named() {
    let error = read(b"LEGSTORE\x02\x08\x02").unwrap_err();
    assert_eq!(error.to_string(), "the snapshot's format is 2, and this server supports up to 1");
}

use KvVerb::*;
use legation_proto::limits::{RESULT_BYTES, VALUE_BYTES};

use super::*;

fn at(verb: KvVerb, key: &str, modify_index: u64) -> Op {
    Op::kv(verb, KvEntry { modify_index, ..entry(key, "swapped") })
}

fn tree(prefix: &str) -> Kind {
    Kind::KvTree(prefix.into())
}

fn keys(entries: Vec<KvEntry>) -> Vec<String> {
    entries.into_iter().map(|entry| entry.key).collect()
}

#[test]
fn a_keys_index_is_its_modify_index_which_the_same_value_leaves_alone() {
    let mut replica = Replica::new();
    let first = replica.write([put("a", "1")]).index;
    replica.write([put("a", "1")]);
    assert_eq!(replica.touched.rows, []);
    assert_eq!(replica.index(Kind::KvKey("a".into())), first);

    let second = replica.write([Op::kv(Set, KvEntry { flags: u64::MAX, ..entry("a", "1") })]).index;
    let expected = KvEntry { flags: u64::MAX, create_index: first, modify_index: second, ..entry("a", "1") };
    assert_eq!(replica.entry("a"), Some(expected));
    assert_eq!(replica.index(Kind::KvKey("a".into())), second);
}

#[test]
fn a_prefix_is_of_bytes_and_lists_in_their_order() {
    let mut replica = Replica::new();
    replica.write(["tt", "t0", "t/a", "t/B", "t/\0", "t/a%2Fb", "t", "T"].map(|key| put(key, "x")));
    assert_eq!(keys(replica.read(tree("t"))), ["t", "t/\0", "t/B", "t/a", "t/a%2Fb", "t0", "tt"]);
    let listed = replica.read::<KvEntry>(Kind::KvKeys("t/a".into()));
    assert!(listed.iter().all(|entry| entry.value.is_empty()));
    assert_eq!(keys(listed), ["t/a", "t/a%2Fb"]);

    replica.write([on_key(DeleteTree, "t/")]);
    assert_eq!(keys(replica.read(tree(""))), ["T", "t", "t0", "tt"]);
    replica.write([on_key(DeleteTree, "")]);
    assert_eq!(keys(replica.read(tree(""))), [""; 0]);
}

#[test]
fn compare_and_set_takes_zero_for_absent() {
    let mut replica = Replica::new();
    assert_eq!(replica.refusal(at(Cas, "a", 5)).0, RefusalCode::Conflict);
    let created = replica.write([at(Cas, "a", 0)]).index;
    assert_eq!(replica.refusal(at(Cas, "a", 0)), (RefusalCode::Conflict, r#"the key "a" already exists"#.into()));
    assert_eq!(replica.refusal(at(DeleteCas, "a", 0)).0, RefusalCode::Conflict);
    assert_eq!(replica.refusal(at(DeleteCas, "a", created + 1)).0, RefusalCode::Conflict);
    replica.write([at(DeleteCas, "a", created)]);
    assert_eq!(replica.entry("a"), None);
    replica.write([at(DeleteCas, "a", created)]);
}

#[test]
fn a_delete_raises_the_prefixes_above_it_and_no_others() {
    let mut replica = Replica::new();
    let written = replica.write([put("a/1", "x"), put("b/1", "x")]).index;
    let missing = replica.index(Kind::KvKey("c".into()));
    let deleted = replica.write([on_key(Delete, "a/1")]).index;
    replica.write([on_key(Delete, "a/never"), on_key(DeleteTree, "b/never")]);
    assert_eq!(["", "a/", "b/"].map(|prefix| replica.index(tree(prefix))), [deleted, deleted, written]);
    assert_eq!(replica.index(Kind::KvKey("a/1".into())), deleted);
    assert_eq!(replica.index(Kind::KvKey("c".into())), missing);
}

#[test]
fn pruning_moves_only_empty_answers() {
    let mut replica = Replica::new();
    let written = replica.write(["a/x/1", "a/y", "b/1", "c/1"].map(|key| put(key, "x"))).index;
    let first = replica.write([on_key(Delete, "a/y")]).index;
    let second = replica.write([on_key(Delete, "c/1")]).index;
    replica.prune();
    assert!(replica.touched.everything);
    let indexes = ["", "a/", "a/x", "b/", "c/", "d/"].map(|prefix| replica.index(tree(prefix)));
    assert_eq!(indexes, [second, first, written, written, second, second]);
}

#[test]
fn churn_leaves_only_the_timeline_behind_once_pruned() {
    let mut replica = Replica::new();
    let empty = replica.snapshot().len();
    for round in 0..20 {
        let name = format!("name-{round}");
        replica.write([put(&name, "x"), set_node(node(&name)), set_service(service(&name, "", &name))]);
        replica.write([put(&format!("{name}/kept"), "x"), on_key(Delete, &name), Op::node(Verb::Delete, node(&name))]);
        replica.prune();
    }
    replica.write([on_key(DeleteTree, "")]);
    assert!(replica.store.needs_pruning(u64::MAX));
    assert!(!replica.store.needs_pruning(replica.store.position().index - 1));
    replica.prune();
    assert!(!replica.store.needs_pruning(u64::MAX));
    replica.forget_timeline();
    assert_eq!(replica.snapshot().len(), empty);
}

#[test]
fn a_failed_change_lists_every_fault_and_leaves_no_trace() {
    let mut replica = Replica::new();
    replica.write([put("a", "1")]);
    let outcome = replica.attempt([put("lost", "x"), at(Cas, "a", 1), on_key(CheckNotExists, "a"), on_key(Get, "b")]);
    let faults = Vec::from_iter(outcome.refusals.iter().map(|refusal| (refusal.op_index, refusal.code())));
    assert_eq!(faults, [(1, RefusalCode::Conflict), (2, RefusalCode::Conflict), (3, RefusalCode::NotFound)]);
    assert_eq!((replica.entry("lost"), outcome.results, replica.touched.rows), (None, vec![], vec![]));
}

#[test]
fn only_the_verbs_that_get_return_a_value() {
    let mut replica = Replica::new();
    let index = replica.write([put("a", "1")]).index;
    let outcome = replica.write([
        put("b", "2"),
        on_key(Get, "b"),
        at(CheckIndex, "a", index),
        on_key(CheckNotExists, "c"),
        on_key(GetOrEmpty, "c"),
        on_key(GetTree, ""),
        on_key(Delete, "a"),
    ]);
    let entries = results::<KvEntry>(&outcome);
    let shown = Vec::from_iter(entries.iter().map(|entry| (entry.key.as_str(), str::from_utf8(&entry.value).unwrap())));
    assert_eq!(shown, [("b", ""), ("b", "2"), ("a", ""), ("c", ""), ("a", "1"), ("b", "2")]);
    assert_eq!(replica.run(command::Kind::Change(Change::new([on_key(Get, "b")]))).results, []);
}

#[test]
fn a_rehearsal_reads_and_changes_nothing() {
    let mut replica = Replica::new();
    let index = replica.write([put("a", "1")]).index;
    let rehearse = |change| replica.store.rehearse(change, &crate::Grant::SERVERS, 0);
    assert_eq!(rehearse(Change::new([put("a", "2")])).refusals, []);
    let outcome = rehearse(Change::with_results([on_key(Get, "a")]));
    assert_eq!((outcome.index, results::<KvEntry>(&outcome).pop()), (index, replica.entry("a")));
}

#[test]
fn values_changes_and_results_have_limits() {
    let mut replica = Replica::new();
    let largest = "x".repeat(VALUE_BYTES);
    replica.write([put("a", &largest)]);
    assert_eq!(replica.refusal(put("a", &format!("{largest}x"))).0, RefusalCode::TooLarge);
    assert_eq!(replica.attempt([put("a", &largest), put("b", &largest)]).refusals[0].code(), RefusalCode::TooLarge);
    let outcome = replica.attempt(vec![on_key(Get, "a"); RESULT_BYTES / VALUE_BYTES + 5]);
    assert_eq!(Vec::from_iter(outcome.refusals.iter().map(|refusal| refusal.code())), [RefusalCode::TooLarge]);
}

#[test]
fn each_of_many_prefixes_keeps_its_own_keys_and_index_through_a_prune() {
    let mut replica = Replica::new();
    replica.write((0..5000).map(|number| put(&format!("{number:04}"), "x")));
    let mut deleted = Vec::new();
    for prefix in 0..500 {
        deleted.push(replica.write([on_key(Delete, &format!("{prefix:03}{}", prefix % 10))]).index);
    }
    replica.prune();
    for (prefix, index) in deleted.into_iter().enumerate() {
        let prefix = tree(&format!("{prefix:03}"));
        assert_eq!((replica.read::<KvEntry>(prefix.clone()).len(), replica.index(prefix)), (9, index));
    }
}

use std::collections::BTreeMap;

use legation_proto::Tenancy;

use super::*;

#[test]
fn a_key_reaches_its_own_query_and_every_tree_above_it_in_its_tenancy() {
    let prefixes = ["", "a", "a/", "a/a", "a/b", "a/b/", "a/bc", "a/è", "a/é", "a/éa", "a/éé", "a0", "b"];
    let kinds =
        prefixes.iter().flat_map(|&prefix| [Kind::KvKey, Kind::KvTree, Kind::KvKeys].map(|kind| kind(prefix.into())));
    let elsewhere = Some(Tenancy { namespace: "team".into(), ..Tenancy::default() });
    let all =
        kinds.flat_map(|kind| [None, elsewhere.clone()].map(|tenancy| Query { tenancy, kind: Some(kind.clone()) }));
    let all = Vec::from_iter(all);

    for (key, stride) in prefixes[1..].iter().flat_map(|&key| [1, 5, 7].map(|stride| (key, stride))) {
        let live = BTreeMap::from_iter(all.iter().step_by(stride).map(|query| (query.clone(), ())));
        let mut replica = Replica::new();
        replica.write([put(key, "x")]);
        let mut reached = replica.touched.rows[0].reaches(&live);
        reached.sort();
        assert_eq!(
            reached,
            Vec::from_iter(live.keys().filter(|query| replica.store.rows(query).count() == 1)),
            "{key}"
        );
    }
}

#[test]
fn a_row_is_given_only_to_a_query_that_lists_it() {
    let mut replica = Replica::new();
    replica.write([put("a", "x"), set_node(node("n"))]);
    for touch in &replica.touched.rows {
        assert!(replica.store.row(&touch.query, &touch.key).is_some());
        for other in [Kind::KvKey("b".into()), Kind::KvTree("b".into()), Kind::NodeContents("m".into())] {
            assert_eq!(replica.store.row(&Query::new(other), &touch.key), None);
        }
    }
}

use legation_proto::ResourceType;

use super::*;

fn stored(replica: &Replica) -> Vec<Resource> {
    replica.read(Kind::Resources(ServiceIntentions::TYPE_NAME.into()))
}

#[test]
fn a_resource_is_stored_in_its_mutated_form_so_an_equivalent_write_is_idle() {
    let mut replica = Replica::new();
    replica.write([Op::resource(Verb::Set, intentions("Web", &["*", "api"]))]);
    assert_eq!(stored(&replica)[0].data, intentions("Web", &["api", "*"]).data);
    replica.write([Op::resource(Verb::Set, Resource { uid: "second".into(), ..intentions("Web", &["api", "*"]) })]);
    assert_eq!(replica.touched.rows, []);
    assert_eq!(replica.store.rows(&Query::resource::<ServiceIntentions>("wEB")).count(), 1);
}

#[test]
fn a_uid_lasts_through_updates_and_not_through_a_delete() {
    let mut replica = Replica::new();
    let created = replica.write([Op::resource(Verb::Cas, intentions("web", &["api"]))]).index;
    let update = |modify_index| Resource { uid: "second".into(), modify_index, ..intentions("web", &["db"]) };
    replica.write([Op::resource(Verb::Cas, update(created))]);
    assert_eq!(replica.refusal(Op::resource(Verb::Cas, update(created))).0, RefusalCode::Conflict);
    assert_eq!(stored(&replica)[0].uid, "first");
    replica.write([Op::resource(Verb::Delete, update(0)), Op::resource(Verb::Set, update(0))]);
    assert_eq!(stored(&replica)[0].uid, "second");
}

#[test]
fn an_unknown_type_and_bad_data_are_refused_by_name() {
    let mut replica = Replica::new();
    let good = || intentions("web", &["api"]);
    for (resource, message) in [
        (Resource { type_name: "a.v1.B".into(), ..good() }, r#"the resource type "a.v1.B" is unknown"#),
        (Resource { data: vec![0xff].into(), ..good() }, "the data is not a mesh.v1.ServiceIntentions"),
        (Resource { uid: String::new(), ..good() }, "the resource's uid is missing"),
        (intentions("web", &[]), "Sources needs at least one source"),
    ] {
        assert_eq!(replica.refusal(Op::resource(Verb::Set, resource)), (RefusalCode::Invalid, message.into()));
    }
}

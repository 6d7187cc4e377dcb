use legation_proto::{LIVENESS_CHECK, MemberList, Membership};

use super::*;

/// A live member `Edge` with the id 1 and a service.
fn joined() -> Replica {
    let mut replica = Replica::new();
    replica.write([Op::join(node_with_id("Edge", 1)), set_service(service("edge", "web", "web"))]);
    replica
}

fn as_seen(replica: &Replica) -> MemberList {
    MemberList { members: replica.store.members().map(|member| member.to_ref()).collect() }
}

fn fail(replica: &mut Replica) {
    replica.run(command::Kind::FailMembers(as_seen(replica)));
}

fn liveness(replica: &Replica) -> Option<Health> {
    let checks = replica.read::<Check>(Kind::NodeChecks("edge".into()));
    checks.iter().find(|check| check.id == LIVENESS_CHECK && check.name == "Serf Health Status").map(Check::status)
}

fn service_count(replica: &Replica) -> usize {
    replica.read::<Service>(Kind::NodeServices("edge".into())).len()
}

#[test]
fn a_member_fails_with_its_sessions_and_revives_with_its_services() {
    let mut replica = joined();
    replica.write([create(Session { node_checks: vec![LIVENESS_CHECK.into()], ..session("s", "edge") })]);
    replica.unix_millis += 5;
    fail(&mut replica);
    let member = replica.store.member("EDGE").unwrap();
    assert_eq!((member.node.as_str(), member.alive, member.since_unix_millis), ("edge", false, replica.unix_millis));
    assert_eq!(liveness(&replica), Some(Health::Critical));
    assert_eq!(replica.read::<Session>(Kind::Sessions(ALL)), []);

    replica.write([Op::join(node_with_id("Edge", 1))]);
    assert_eq!((liveness(&replica), service_count(&replica)), (Some(Health::Passing), 1));
}

#[test]
fn an_idle_join_wakes_no_one_but_outdates_what_the_leader_saw() {
    let mut replica = joined();
    let (seen, since) = (as_seen(&replica), replica.unix_millis);
    replica.unix_millis += 5;
    replica.write([Op::join(node_with_id("Edge", 1))]);
    assert_eq!(replica.touched.rows, []);
    replica.run(command::Kind::FailMembers(seen.clone()));
    replica.run(command::Kind::ReapMembers(seen));
    assert_eq!(
        replica.store.member("edge").map(|member| (member.alive, member.since_unix_millis)),
        Some((true, since))
    );
}

#[test]
fn reaping_leaving_and_deregistering_each_remove_the_member_with_its_node() {
    let change = |op| command::Kind::Change(Change::new([op]));
    let reap = command::Kind::ReapMembers(as_seen(&joined()));
    for removal in [reap, change(Op::leave(node_with_id("edge", 1))), change(Op::node(Verb::Delete, node("edge")))] {
        let mut replica = joined();
        replica.run(removal);
        assert_eq!((replica.store.member("edge"), liveness(&replica), service_count(&replica)), (None, None, 0));
        assert_eq!(replica.read::<Node>(Kind::Nodes(ALL)), []);
    }
}

#[test]
fn a_live_members_name_cannot_be_taken_or_left_by_another() {
    let mut replica = joined();
    let held = format!(r#"the node "edge" belongs to a live dataplane with the id {}: use another name"#, uuid(1));
    for op in [Op::join(node_with_id("edge", 2)), set_node(node_with_id("edge", 2))] {
        assert_eq!(replica.refusal(op), (RefusalCode::Conflict, held.clone()));
    }
    assert_eq!(replica.refusal(Op::join(node("edge"))).0, RefusalCode::Invalid);
    replica.write([Op::leave(node_with_id("edge", 2))]);
    assert_eq!(service_count(&replica), 1);
}

#[test]
fn a_failed_or_external_holder_of_the_name_is_replaced_with_all_that_it_had() {
    let (mut failed, mut external) = (joined(), Replica::new());
    fail(&mut failed);
    external.write([set_node(node("edge")), set_service(service("edge", "web", "web"))]);
    for mut replica in [failed, external] {
        replica.write([Op::join(node_with_id("edge", 2))]);
        assert_eq!(replica.store.member("edge").map(|member| (member.id, member.alive)), Some((uuid(2), true)));
        assert_eq!((liveness(&replica), service_count(&replica)), (Some(Health::Passing), 0));
    }
}

#[test]
fn a_catalog_write_to_a_live_members_node_is_told_that_anti_entropy_will_undo_it() {
    let mut replica = joined();
    let warnings = |replica: &mut Replica| {
        let ops = [set_node(node("Edge")), set_service(service("edge", "db", "db"))];
        replica.write(ops).warnings
    };
    assert!(matches!(&*warnings(&mut replica), [only] if only.contains("anti-entropy will undo")));
    assert_eq!(replica.read::<Node>(Kind::NodeWithId(uuid(1))).len(), 1, "a write with no id keeps the member's");
    assert_eq!(replica.write([Op::service(Verb::Delete, service("edge", "web", ""))]).warnings.len(), 1);
    fail(&mut replica);
    assert_eq!(warnings(&mut replica), [""; 0]);
}

#[test]
fn the_catalog_cannot_overrule_a_members_liveness() {
    let mut replica = joined();
    fail(&mut replica);
    for verb in [Verb::Set, Verb::Delete] {
        let outcome = replica.write([Op::check(verb, check("edge", LIVENESS_CHECK, "", Health::Passing))]);
        assert!(outcome.warnings[0].ends_with("is kept by the servers, so it was left as it is"));
        assert_eq!(liveness(&replica), Some(Health::Critical));
    }
}

#[test]
fn the_members_are_the_nodes_with_a_dataplane_whether_alive_or_not() {
    let mut replica = Replica::new();
    replica.write([Op::join(node_with_id("Up", 1)), Op::join(node_with_id("down", 2)), set_node(node("external"))]);
    let members = Vec::from_iter(replica.store.member("down").map(|member| member.to_ref()));
    replica.run(command::Kind::FailMembers(MemberList { members }));
    let listed = replica.read::<Membership>(Kind::Members(ALL));
    let listed = Vec::from_iter(listed.into_iter().map(|member| (member.node.unwrap().name, member.alive)));
    assert_eq!(listed, [("down".into(), false), ("Up".into(), true)]);
}

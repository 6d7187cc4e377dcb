use Health::{Critical, Passing, Warning};
use legation_proto::{Instance, InstancesQuery, Proxy, ServiceKind, ServiceSummary, Weights};

use super::*;

fn instances(service: &str, mesh: bool, with_checks: bool) -> Kind {
    Kind::Instances(InstancesQuery { service: service.into(), mesh, with_checks })
}

fn ids(replica: &Replica, kind: Kind) -> Vec<String> {
    let services = replica.read::<Instance>(kind).into_iter().filter_map(|instance| instance.service);
    services.map(|service| format!("{}/{}", service.node, service.id)).collect()
}

fn check_ids(checks: &[Check]) -> Vec<&str> {
    checks.iter().map(|check| check.id.as_str()).collect()
}

fn tagged(id: &str, tags: &[&str]) -> Op {
    set_service(Service { tags: tags.iter().map(|&tag| tag.into()).collect(), ..service("n", id, "web") })
}

/// A node `n` with a check `z`, and the services `web` and `db` with a check each.
fn registered() -> Replica {
    let mut replica = Replica::new();
    replica.write([set_node(node_with_id("n", 1)), set_check(check("n", "z", "", Passing))]);
    for name in ["web", "db"] {
        replica.write([set_service(service("n", name, name)), set_check(check("n", name, name, Passing))]);
    }
    replica
}

#[test]
fn names_match_in_any_case_and_keep_their_spelling() {
    let mut replica = Replica::new();
    replica.write(["b", "C", "a"].map(|name| set_node(node(name))));
    replica
        .write([("c", "1"), ("B", "Z"), ("b", "y"), ("A", "1")].map(|(at, id)| set_service(service(at, id, "Redis"))));
    assert_eq!(ids(&replica, instances("rEDIS", false, true)), ["a/1", "b/y", "b/Z", "C/1"]);
    assert_eq!(replica.read::<ServiceSummary>(Kind::ServiceNames(ALL))[0].name, "Redis");
}

#[test]
fn ids_default_to_names_and_weights_to_one() {
    let mut replica = registered();
    let named = Check { name: "ping".into(), ..check("n", "", "", Critical) };
    let outcome = replica.write([set_service(service("n", "", "api")), set_check(named)]);
    let stored = results::<Service>(&outcome).remove(0);
    assert_eq!((stored.id.as_str(), stored.weights), ("api", Some(Weights { passing: 1, warning: 1 })));
    assert_eq!(check_ids(&results(&outcome)), ["ping"]);
}

#[test]
fn an_instance_has_its_nodes_checks_and_then_its_own() {
    let replica = registered();
    assert_eq!(check_ids(&replica.read::<Instance>(instances("web", false, true))[0].checks), ["z", "web"]);
    assert_eq!(replica.read::<Instance>(instances("web", false, false))[0].checks, []);
}

#[test]
fn a_nodes_contents_are_itself_then_its_services_then_its_checks() {
    let replica = registered();
    let contents = Vec::from_iter(replica.store.rows(&Query::new(Kind::NodeContents("N".into()))).map(|(_, row)| row));
    let node = replica.read::<Node>(Kind::NodeWithId(uuid(1))).into_iter().map(Into::into);
    let services = replica.read::<Service>(Kind::NodeServices("n".into())).into_iter().map(Into::into);
    let checks = replica.read::<Check>(Kind::NodeChecks("n".into())).into_iter().map(Into::into);
    assert_eq!(contents.len(), 6);
    assert_eq!(contents, Vec::from_iter(node.chain(services).chain(checks)));
}

#[test]
fn mesh_instances_are_proxies_and_native_ones() {
    let mut replica = registered();
    let proxy = Some(Box::new(Proxy { destination_service_name: "WEB".into(), ..Proxy::default() }));
    replica.write([
        set_service(Service {
            kind: ServiceKind::ConnectProxy.into(),
            port: 1,
            proxy,
            ..service("n", "proxy", "side")
        }),
        set_service(Service { connect_native: true, ..service("n", "native", "web") }),
    ]);
    assert_eq!(ids(&replica, instances("web", true, true)), ["n/native", "n/proxy"]);
}

#[test]
fn a_service_needs_its_node_and_a_check_its_service() {
    let mut replica = registered();
    let no_node = (RefusalCode::NotFound, r#"the node "m" does not exist"#.into());
    assert_eq!(replica.refusal(set_service(service("m", "web", "web"))), no_node);
    assert_eq!(replica.refusal(set_check(check("m", "c", "", Passing))), no_node);
    let no_service = r#"the service "api" on the node "n" does not exist"#;
    assert_eq!(replica.refusal(set_check(check("n", "c", "api", Passing))), (RefusalCode::NotFound, no_service.into()));
}

#[test]
fn deletes_cascade_and_raise_the_index_of_what_they_empty() {
    let mut replica = registered();
    replica.write([set_service(service("n", "a/b", "web")), Op::service(Verb::Delete, service("n", "a/b", ""))]);
    let deleted = replica.write([Op::service(Verb::Delete, service("n", "web", ""))]).index;
    assert_eq!(check_ids(&replica.read(Kind::AllChecks(ALL))), ["db", "z"]);
    assert_eq!(ids(&replica, Kind::AllInstances(ALL)), ["n/db"]);
    assert_eq!(replica.index(instances("web", false, true)), deleted);

    assert_eq!(replica.write([Op::node(Verb::Delete, node("n"))]).warnings, [""; 0]);
    assert_eq!(replica.store.rows(&Query::new(Kind::NodeContents("n".into()))).count(), 0);
    let again = replica.write([Op::node(Verb::Delete, node("n"))]);
    assert_eq!(again.warnings, [r#"the node "n" does not exist, so nothing was removed"#]);
}

#[test]
fn checks_follow_their_services_name_and_tags_and_their_nodes_spelling() {
    let mut replica = registered();
    replica.write([set_service(Service { tags: vec!["new".into()], ..service("n", "web", "www") })]);
    replica.write([set_node(node_with_id("N", 1))]);
    let check = replica.read::<Check>(Kind::ServiceChecks("www".into())).remove(0);
    assert_eq!((check.node, check.service_name, check.service_tags), ("N".into(), "www".into(), vec!["new".into()]));
    assert_eq!(replica.read::<Check>(Kind::ServiceChecks("web".into())), []);
    assert_eq!(ids(&replica, Kind::AllInstances(ALL)), ["N/db", "N/web"]);
}

#[test]
fn a_known_id_under_a_new_name_renames_the_node_and_drops_its_services() {
    let mut replica = registered();
    replica.write([set_node(node_with_id("n", 0xa2))]);
    assert_eq!(ids(&replica, Kind::AllInstances(ALL)), ["n/db", "n/web"]);
    replica.write([set_node(Node { id: uuid(0xa2).to_uppercase(), ..node("m") })]);
    assert_eq!(Vec::from_iter(replica.read::<Node>(Kind::Nodes(ALL)).into_iter().map(|node| node.name)), ["m"]);
    assert_eq!(ids(&replica, Kind::AllInstances(ALL)), [""; 0]);
}

#[test]
fn a_check_moves_only_the_answers_that_show_it() {
    let mut replica = registered();
    let unmoved = [
        instances("web", false, false),
        instances("db", false, true),
        instances("missing", false, true),
        Kind::ChecksWithStatus(Critical.into()),
        Kind::ServiceNames(ALL),
        Kind::NodeServices("n".into()),
    ];
    let before = unmoved.clone().map(|kind| replica.index(kind));
    let changed = replica.write([set_check(check("n", "web", "web", Warning))]).index;
    assert_eq!(unmoved.map(|kind| replica.index(kind)), before);
    assert_eq!(replica.index(instances("web", false, true)), changed);
    assert_eq!(replica.index(Kind::ChecksWithStatus(Passing.into())), changed);
}

#[test]
fn an_identical_registration_touches_nothing() {
    let mut replica = registered();
    let (node, web) = (node_with_id("n", 1), service("N", "", "web"));
    replica.write([set_node(node), set_service(web), set_check(check("n", "web", "web", Passing))]);
    assert_eq!(replica.touched.rows, []);
}

#[test]
fn service_names_move_only_with_a_name_or_the_union_of_tags() {
    let mut replica = registered();
    let widened = replica.write([tagged("web", &["b", "a", "b"])]).index;
    replica.write([tagged("web2", &["a"])]);
    replica.write([tagged("web", &["b"])]);
    assert_eq!(replica.index(Kind::ServiceNames(ALL)), widened);
    assert_eq!(replica.read::<ServiceSummary>(Kind::ServiceNames(ALL))[1].tags, ["a", "b"]);
    let narrowed = replica.write([Op::service(Verb::Delete, service("n", "web2", ""))]).index;
    assert_eq!(replica.index(Kind::ServiceNames(ALL)), narrowed);
}

#[test]
fn ensure_and_the_compare_verbs_leave_another_writers_value_alone() {
    let mut replica = Replica::new();
    let created = replica.write([Op::node(Verb::Ensure, node("n"))]).index;
    let moved = |modify_index| Node { address: "127.0.0.9".into(), modify_index, ..node("n") };
    replica.write([Op::node(Verb::Ensure, moved(0))]);
    assert_eq!(results::<Node>(&replica.write([Op::node(Verb::Get, moved(0))]))[0].address, "127.0.0.1");
    assert_eq!(replica.refusal(Op::node(Verb::Cas, moved(0))).0, RefusalCode::Conflict);
    let swapped = replica.write([Op::node(Verb::Cas, moved(created))]).index;
    assert_eq!(replica.refusal(Op::node(Verb::DeleteCas, moved(created))).0, RefusalCode::Conflict);
    assert_eq!(replica.write([Op::node(Verb::DeleteCas, moved(swapped))]).results, []);
    assert_eq!(replica.refusal(Op::node(Verb::Get, moved(0))).0, RefusalCode::NotFound);
}

#[test]
fn an_address_finds_its_nodes_and_services_in_any_spelling() {
    let mut replica = Replica::new();
    replica.write([set_node(Node { address: "0:0::1".into(), ..node("six") }), set_node(node("four"))]);
    let own = Service { address: "[::1]".into(), ..service("four", "own", "web") };
    replica.write([set_service(own), set_service(service("six", "inherited", "web"))]);
    let kind = || Kind::AtAddress("::1".into());
    assert_eq!(Vec::from_iter(replica.read::<Node>(kind()).into_iter().map(|node| node.name)), ["six"]);
    assert_eq!(Vec::from_iter(replica.read::<Service>(kind()).into_iter().map(|service| service.id)), ["own"]);
}

#[test]
fn a_suffix_has_one_row_that_only_its_first_and_last_nodes_change() {
    let mut replica = Replica::new();
    let answer = |replica: &Replica, suffix: &str| {
        let query = Query::new(Kind::NodeSuffix(suffix.into()));
        (replica.store.rows(&query).count(), replica.store.index_of(&query))
    };
    replica.write([set_node(node("one.East.example"))]);
    let first = answer(&replica, "example");
    let counts = ["example", "east.example", "ample", "one.east.example"].map(|suffix| answer(&replica, suffix).0);
    assert_eq!(counts, [1, 1, 0, 0]);

    replica.write([set_node(node("two.example"))]);
    replica.write([Op::node(Verb::Delete, node("one.east.example"))]);
    assert_eq!((answer(&replica, "example"), answer(&replica, "east.example").0), (first, 0));
}

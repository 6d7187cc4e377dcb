//! What each kind of name is answered with.

use std::collections::BTreeSet;

use RecordType::{A, AAAA, ANY, MX, NS, PTR, SOA, SRV, TXT};
use ResponseCode::{NXDomain, NoError};
use hickory_proto::rr::RData;
use legation_proto::Weights;

use super::{super::lookup::Lookup, *};

pub(super) fn web() -> World {
    let tagged = |tags: &[&str]| Service { tags: tags.iter().map(|&tag| tag.into()).collect(), ..service("Web") };
    let weighted = Service { weights: Some(Weights { passing: 9, warning: 4 }), ..service_at("web", "127.0.0.22") };
    World::of([
        with_meta(&[("rack", "r1")], instance("one", "127.0.0.1", tagged(&["Blue", "a.b"]))),
        with_health(Health::Warning, instance("two", "127.0.0.2", weighted)),
        with_health(Health::Critical, instance("three.example", "127.0.0.3", tagged(&["sick"]))),
    ])
}

#[test]
fn a_service_is_its_instances_that_are_not_critical_in_any_case_and_with_or_without_the_datacenter() {
    for name in [
        "web.service.consul",
        "web.service.dc1.consul",
        "web.service.dc1.dc.consul",
        "WeB.SERVICE.Dc1.CoNsUl",
        "_web._tcp.consul",
    ] {
        assert_eq!(web().answers(name, A), ["127.0.0.1", "127.0.0.22"], "{name}");
    }
}

#[test]
fn the_reply_spells_the_name_as_the_question_did() {
    let reply = web().ask("bLuE.WeB.service.CONSUL", A);
    assert_eq!(reply.queries[0].name.to_ascii(), "bLuE.WeB.service.CONSUL.");
    assert_eq!(lines(&reply.answers), ["bLuE.WeB.service.CONSUL. A 127.0.0.1"]);
}

#[test]
fn a_tag_narrows_a_service() {
    for name in ["blue.web.service.consul", "a.b.web.service.consul", "_web._blue.service.dc1.consul"] {
        assert_eq!(web().answers(name, A), ["127.0.0.1"], "{name}");
    }
}

#[test]
fn srv_records_carry_the_weight_of_the_present_health_and_their_targets_addresses() {
    let targets = ["1 1 80 one.node.dc1.consul.", "1 4 80 7f000016.addr.dc1.consul."];
    assert_eq!(web().answers("web.service.consul", SRV), targets);
    assert_eq!(
        sorted(lines(&web().ask("web.service.consul", SRV).additionals)),
        [
            "7f000016.addr.dc1.consul. A 127.0.0.22",
            "one.node.dc1.consul. A 127.0.0.1",
            "one.node.dc1.consul. TXT rack=r1"
        ]
    );
}

#[test]
fn instances_that_share_an_address_share_its_record() {
    let world = World::of([80, 81].map(|port| instance("one", "127.0.0.1", Service { port, ..service("web") })));
    assert_eq!(world.answers("web.service.consul", A), ["127.0.0.1"]);
    let reply = world.ask("web.service.consul", SRV);
    assert_eq!((reply.answers.len(), reply.additionals.len()), (2, 1));
}

#[test]
fn each_address_family_answers_its_own_type() {
    let world = World::of([instance("four", "127.0.0.1", service("web")), instance("six", "::1", service("web"))]);
    assert_eq!(world.answers("web.service.consul", AAAA), ["::1"]);
    assert_eq!(world.answers("web.service.consul", ANY), ["127.0.0.1", "::1"]);
    assert_eq!(world.answers("7f000009.addr.dc1.consul", A), ["127.0.0.9"]);
    assert_eq!(world.answers(&format!("{:032x}.addr.consul", 1), AAAA), ["::1"]);
}

#[test]
fn a_name_without_the_type_asked_for_is_empty_but_exists() {
    for kind in [AAAA, MX, TXT, SOA, NS] {
        web().assert_empty("web.service.consul", kind, NoError);
    }
    web().assert_empty("one.node.consul", SRV, NoError);
    web().assert_empty("7f000009.addr.consul", AAAA, NoError);
}

#[test]
fn a_name_with_names_under_it_exists() {
    let branches =
        "service node connect addr dc dc1.dc dc1 service.dc1 _tcp _tcp.service.dc1 b.web.service example.node";
    for name in branches.split(' ').map(|start| format!("{start}.consul")).chain(["consul".into()]) {
        web().assert_empty(&name, A, NoError);
    }
}

#[test]
fn a_name_with_nothing_healthy_at_or_under_it_does_not_exist() {
    let names = "none.service sick.web.service _web._udp.service web.connect none.node ample.node zz.addr 7f.addr \
                 web web.service.dc2 _._tcp.service";
    for name in names.split(' ') {
        web().assert_empty(&format!("{name}.consul"), A, NXDomain);
    }
}

#[test]
fn a_datacenter_may_be_named_like_a_kind() {
    let lookup = |name| {
        Lookup::of(&Name::from_ascii(name).unwrap(), &Zone { datacenter: "node", ..Zone::of(&DnsConfig::default()) }).0
    };
    assert_eq!(lookup("one.node.consul."), Lookup::Node("one".into()));
    assert_eq!(lookup("one.node.node.consul."), Lookup::Node("one".into()));
}

#[test]
fn rows_that_are_not_loaded_are_asked_for() {
    let packet = query("Unloaded.service.consul", A).to_vec().unwrap();
    assert_eq!(web().exchange(&packet, UDP), Err(NotLoaded(Query::health("unloaded").into(), Box::default())));
}

#[test]
fn connect_finds_the_instances_that_take_mesh_traffic() {
    let native = Service { connect_native: true, ..service("web") };
    let world = World::of([instance("one", "127.0.0.1", service("web")), instance("two", "127.0.0.2", native)]);
    assert_eq!(world.answers("web.connect.consul", A), ["127.0.0.2"]);
}

#[test]
fn a_node_is_found_whatever_its_health_with_its_meta_as_text() {
    assert_eq!(web().answers("Three.Example.node.consul", A), ["127.0.0.3"]);
    assert_eq!(lines(&web().ask("one.node.consul", A).additionals), ["one.node.consul. TXT rack=r1"]);
    assert_eq!(web().answers("one.node.consul", ANY), ["127.0.0.1", "rack=r1"]);
}

#[test]
fn meta_is_quoted_split_or_bare_as_txt_needs() {
    let long = "x".repeat(300);
    let meta = [("a", "b`c"), ("long", &long), ("rfc1035-bare", "v=1"), ("rfc1035-empty", "")];
    let reply = World::of([with_meta(&meta, instance("one", "127.0.0.1", service("web")))]).ask("one.node.consul", TXT);
    let strings = |record: &Record| match &record.data {
        RData::TXT(text) => {
            Vec::from_iter(text.txt_data.iter().map(|bytes| String::from_utf8(bytes.to_vec()).unwrap()))
        }
        other => panic!("{other} is not text"),
    };
    let first = format!("long={}", &long[..250]);
    let expected = [vec!["a=b``c"], vec![&first, &long[250..]], vec!["v=1"], vec![""]];
    assert_eq!(Vec::from_iter(reply.answers.iter().map(strings)), expected);
}

#[test]
fn a_hostname_is_a_cname_which_is_followed_within_the_zone() {
    let world = World::of([
        instance("one", "127.0.0.1", service_at("outside", "db.example.")),
        instance("one", "127.0.0.1", service_at("inside", "one.node.consul")),
    ]);
    assert_eq!(lines(&world.ask("outside.service.consul", A).answers), ["outside.service.consul. CNAME db.example."]);
    assert_eq!(world.answers("outside.service.consul", SRV), ["1 1 80 db.example."]);
    assert_eq!(
        lines(&world.ask("inside.service.consul", A).answers),
        ["inside.service.consul. CNAME one.node.consul.", "one.node.consul. A 127.0.0.1"]
    );
    assert_eq!(lines(&world.ask("inside.service.consul", SRV).additionals), ["one.node.consul. A 127.0.0.1"]);
}

#[test]
fn a_cname_never_stands_beside_an_address() {
    let world = World::of([instance("one", "db.example", service("db")), instance("two", "127.0.0.2", service("db"))]);
    assert_eq!(world.answers("db.service.consul", A), ["127.0.0.2"]);
    world.assert_empty("db.service.consul", AAAA, NoError);
}

#[test]
fn a_loop_of_cnames_ends() {
    let world = World::of([instance("one", "127.0.0.1", service_at("loop", "loop.service.consul"))]);
    assert_eq!(world.answers("loop.service.consul", A), ["loop.service.consul."; 4]);
}

#[test]
fn a_node_whose_name_dns_cannot_carry_is_targeted_by_address() {
    let world = World::of([instance(&"n".repeat(64), "127.0.0.1", service("web"))]);
    assert_eq!(world.answers("web.service.consul", SRV), ["1 1 80 7f000001.addr.dc1.consul."]);
}

#[test]
fn the_zone_has_one_soa_and_this_node_as_its_server() {
    assert_eq!(web().answers("consul", SOA), ["ns.consul. hostmaster.consul. 7 3600 600 86400 0"]);
    assert_eq!(web().answers("consul", NS), ["edge.node.dc1.consul."]);
}

#[test]
fn every_instance_gets_its_turn_to_be_first() {
    let first = |seed| World { seed, ..World::crowd(5) }.send(&query("web.service.consul", A), UDP).answers[0].clone();
    assert_eq!(BTreeSet::from_iter((0..50).map(first)).len(), 5);
}

#[test]
fn an_address_points_at_its_node_or_else_at_its_service() {
    let mut world = web();
    world.instances.push(instance("six", "::1", service_at("db", "127.0.0.1")));
    assert_eq!(world.answers("1.0.0.127.in-addr.arpa", PTR), ["one.node.dc1.consul."]);
    assert_eq!(world.answers("22.0.0.127.IN-ADDR.arpa", PTR), ["web.service.dc1.consul."]);
    assert_eq!(world.answers(&format!("1.{}ip6.arpa", "0.".repeat(31)), PTR), ["six.node.dc1.consul."]);
}

#[test]
fn only_a_whole_address_that_no_one_has_does_not_exist() {
    for (start, kind, code) in [("9.0.0.127", PTR, NXDomain), ("1.0.0.127", A, NoError), ("0.127", PTR, NoError)] {
        let reply = web().ask(&format!("{start}.in-addr.arpa"), kind);
        assert_eq!((reply.response_code, reply.answers.len()), (code, 0), "{start}");
        assert_eq!(reply.authorities[0].name.to_ascii(), "in-addr.arpa.");
    }
}

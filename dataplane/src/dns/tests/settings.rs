//! What each setting changes.

use RecordType::{A, PTR, SOA, SRV, TXT};

use super::{answers::web, *};

fn name(text: &str) -> Name {
    Name::from_ascii(text).unwrap()
}

fn ttls(reply: &Message) -> Vec<u32> {
    let mut ttls = Vec::from_iter(reply.all_sections().map(|record| record.ttl));
    ttls.dedup();
    ttls
}

#[test]
fn a_reply_uses_the_domain_of_its_question() {
    let world = web().with(|config| (config.domain, config.alt_domain) = (name("corp."), Some(name("sd.corp."))));
    for domain in ["corp", "sd.corp"] {
        assert_eq!(
            world.answers(&format!("blue.web.service.{domain}"), SRV),
            [format!("1 1 80 one.node.dc1.{domain}.")]
        );
        assert_eq!(world.answers(domain, SOA), [format!("ns.{domain}. hostmaster.{domain}. 7 3600 600 86400 0")]);
    }
    assert_eq!(world.answers("1.0.0.127.in-addr.arpa", PTR), ["one.node.dc1.corp."]);
    assert_eq!(world.ask("web.service.consul", A).response_code, ResponseCode::Refused);
}

#[test]
fn a_service_has_its_own_ttl_or_that_of_its_longest_prefix() {
    let service_ttl = [("*", 1), ("w*", 2), ("web*", 3), ("web", 4)].map(|(key, ttl)| (key.into(), ttl)).into();
    let config = DnsConfig { service_ttl, ..DnsConfig::default() };
    assert_eq!(["db", "www", "web-2", "web"].map(|name| config.ttl_of_service(name)), [1, 2, 3, 4]);
}

#[test]
fn services_nodes_and_absences_each_have_their_ttl() {
    let world = web().with(|config| {
        (config.service_ttl, config.node_ttl, config.soa.min_ttl) = ([("web".into(), 5)].into(), 6, 7);
    });
    for (start, kind, ttl) in [("WEB.service", A, 5), ("web.service", SRV, 5), ("one.node", A, 6), ("no.node", A, 7)] {
        assert_eq!(ttls(&world.ask(&format!("{start}.consul"), kind)), [ttl], "{start}");
    }
}

#[test]
fn only_passing_leaves_out_an_instance_in_warning() {
    assert_eq!(web().with(|config| config.only_passing = true).answers("web.service.consul", A), ["127.0.0.1"]);
}

#[test]
fn enable_truncate_flags_every_sample_over_udp() {
    let shape = |count, query: &Message, transport| {
        let reply = World::crowd(count).with(|config| config.enable_truncate = true).send(query, transport);
        (reply.answers.len(), reply.truncation)
    };
    for kind in [A, SRV] {
        let plain = query("web.service.consul", kind);
        let shapes = [shape(3, &plain, UDP), shape(4, &plain, UDP), shape(4, &plain, Transport::Tcp)];
        assert_eq!(shapes, [(3, false), (3, true), (4, false)]);
    }
    let edns = with_edns(1232, query("web.service.consul", SRV));
    assert_eq!(shape(10, &edns, UDP), (10, false));
    assert!(matches!(shape(50, &edns, UDP), (10..50, true)));
}

#[test]
fn one_limit_is_for_plain_udp_and_the_other_for_addresses_which_it_does_not_flag() {
    let world = World::crowd(9).with(|config| {
        (config.udp_answer_limit, config.a_record_limit, config.enable_truncate) = (5, 2, true);
    });
    let shapes = [(SRV, UDP), (SRV, Transport::Tcp), (A, UDP), (A, Transport::Tcp)].map(|(kind, transport)| {
        let reply = world.send(&query("web.service.consul", kind), transport);
        (reply.answers.len(), reply.truncation)
    });
    assert_eq!(shapes, [(5, true), (9, false), (2, false), (2, false)]);
}

#[test]
fn without_compression_each_record_spells_its_name() {
    let packet = query("web.service.consul", A).to_vec().unwrap();
    let spellings = |compression| {
        let reply = web().with(|config| config.compression = compression).exchange(&packet, UDP).unwrap().unwrap();
        reply.windows(b"service".len()).filter(|bytes| bytes == b"service").count()
    };
    assert_eq!([spellings(true), spellings(false)], [1, 3]);
}

#[test]
fn meta_can_be_kept_to_those_who_ask_for_it() {
    let world = web().with(|config| config.additional_meta = false);
    assert_eq!(world.ask("one.node.consul", A).additionals, []);
    assert_eq!(world.answers("one.node.consul", TXT), ["rack=r1"]);
}

/// Without compression no record is ready-made. The crowd is large enough to pass where pointers can reach.
#[test]
fn ready_made_records_say_the_same_as_those_made_for_one_reply() {
    let world = |compression| {
        let mut world = World::crowd(450).with(|config| config.compression = compression);
        let described = |service| with_meta(&[("rack", "a"), ("row", "1")], instance("Shared", "::1", service));
        world.instances.extend([service("web"), service("web"), service_at("web", "127.9.9.9")].map(described));
        world
    };
    for kind in [RecordType::A, RecordType::AAAA, RecordType::SRV] {
        let [ready_made, plain] = [true, false].map(|compression| {
            let reply = world(compression).ask("WEB.service.consul", kind);
            [sorted(lines(&reply.answers)), sorted(lines(&reply.additionals))]
        });
        assert_eq!(ready_made, plain, "{kind}");
    }
}

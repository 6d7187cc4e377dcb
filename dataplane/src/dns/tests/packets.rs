//! Sizes, and packets that cannot be answered.

use RecordType::{A, AXFR, SRV, TXT};
use hickory_proto::{
    op::{MessageType, OpCode},
    rr::DNSClass,
};
use proptest::{
    collection::vec,
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed},
};

use super::*;

#[test]
fn plain_udp_gets_three_answers_and_tcp_gets_all() {
    let (world, web) = (World::crowd(300), query("web.service.consul", A));
    for (query, transport, count) in
        [(&web, UDP, 3), (&with_edns(512, web.clone()), UDP, 3), (&web, Transport::Tcp, 300)]
    {
        let reply = world.send(query, transport);
        assert_eq!((reply.answers.len(), reply.truncation), (count, false));
        assert_eq!((reply.id, reply.edns.is_some()), (query.id, query.edns.is_some()));
    }
}

#[test]
fn a_reply_is_filled_with_whole_instances_up_to_its_size() {
    let packet = with_edns(4096, query("web.service.consul", SRV)).to_vec().unwrap();
    for (transport, size) in [(UDP, 4096), (Transport::Udp(1232), 1232), (Transport::Tcp, 65535)] {
        let bytes = World::crowd(1000).exchange(&packet, transport).unwrap().unwrap();
        assert!((size - 120..=size).contains(&bytes.len()), "{} bytes of {size}", bytes.len());
        let reply = Message::from_vec(&bytes).unwrap();
        assert_eq!((reply.additionals.len(), reply.truncation), (reply.answers.len(), false));
    }
}

#[test]
fn a_nodes_meta_is_not_held_to_three_answers() {
    let meta = ["a", "b", "c", "d"].map(|key| (key, "x"));
    let world = World::of([with_meta(&meta, instance("one", "127.0.0.1", service("web")))]);
    let count = |kind| world.send(&query("one.node.consul", kind), UDP).answers.len();
    assert_eq!([count(TXT), count(RecordType::ANY)], [4, 5]);
}

#[test]
fn meta_that_does_not_fit_is_left_out_unless_it_was_asked_for_which_sets_tc() {
    let world =
        World::of([with_meta(&[("a", "x"), ("b", &"x".repeat(500))], instance("one", "127.0.0.1", service("web")))]);
    let shape = |kind| {
        let reply = world.send(&query("one.node.consul", kind), UDP);
        (reply.answers.len(), reply.additionals.len(), reply.truncation)
    };
    assert_eq!([shape(A), shape(TXT)], [(1, 0, false), (0, 0, true)]);
}

#[test]
fn what_is_not_a_plain_question_about_the_zone_gets_its_own_code() {
    let code = |change: fn(&mut Message)| {
        let mut message = query("web.service.consul", A);
        change(&mut message);
        World::default().send(&message, UDP).response_code
    };
    assert_eq!(code(|message| *message = query("consul.example", A)), ResponseCode::Refused);
    assert_eq!(code(|message| message.queries[0].name = Name::root()), ResponseCode::Refused);
    assert_eq!(code(|message| message.queries[0].query_class = DNSClass::CH), ResponseCode::Refused);
    assert_eq!(code(|message| message.queries[0].query_type = AXFR), ResponseCode::NotImp);
    assert_eq!(code(|message| message.metadata.op_code = OpCode::Update), ResponseCode::NotImp);
    assert_eq!(code(|message| message.queries.clear()), ResponseCode::FormErr);
    // Two codes share this number, and the decoder names the other.
    let newer_edns = code(|message| _ = message.edns.insert(Edns::new()).set_version(1));
    assert_eq!(u16::from(newer_edns), u16::from(ResponseCode::BADVERS));
}

#[test]
fn a_reply_or_a_scrap_gets_nothing_and_a_cut_query_gets_formerr() {
    let world = World::default();
    let packet = query("web.service.consul", A).to_vec().unwrap();
    let formerr = world.exchange(&packet[..20], UDP).unwrap().unwrap();
    assert_eq!(Message::from_vec(&formerr).unwrap().response_code, ResponseCode::FormErr);
    assert_eq!(world.exchange(&formerr, UDP), Ok(None));
    assert_eq!(world.exchange(&packet[..11], UDP), Ok(None));
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_query_gets_a_sound_reply_or_none(
        damage in vec(any::<(Index, u8)>(), 0..4),
        cut in proptest::option::weighted(0.2, any::<Index>()),
        tail in vec(any::<u8>(), 0..40),
    ) {
        let mut packet = with_edns(1232, query("_web._tcp.service.dc1.consul", SRV)).to_vec().unwrap();
        packet[..2].fill(0);
        packet.extend(tail);
        damage.iter().for_each(|(at, byte)| *at.get_mut(&mut packet) = *byte);
        packet.truncate(cut.map_or(usize::MAX, |at| at.index(packet.len())));
        if let Some(bytes) = World::crowd(3).exchange(&packet, UDP).unwrap() {
            prop_assert_eq!(&bytes[..2], &packet[..2]);
            prop_assert_eq!(Message::from_vec(&bytes).unwrap().message_type, MessageType::Response);
        }
    }
}

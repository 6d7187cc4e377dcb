//! Forwarding, to recursors on loopback that each misbehave in their own way.

use std::{net::SocketAddr, time::Duration};

use RecordType::{A, PTR};
use hickory_proto::op::MessageType;
use tokio::net::UdpSocket;

use super::{
    super::responder::{MAX_RECURSING, Responder, Response},
    sockets::lone_responder,
    *,
};

/// A recursor that sends what `replies` makes of each query.
async fn recursor(replies: fn(Message) -> Vec<Message>) -> SocketAddr {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let address = socket.local_addr().unwrap();
    tokio::spawn(async move {
        let mut packet = [0; 512];
        while let Ok((length, client)) = socket.recv_from(&mut packet).await {
            for reply in replies(Message::from_vec(&packet[..length]).unwrap()) {
                socket.send_to(&reply.to_vec().unwrap(), client).await.unwrap();
            }
        }
    });
    address
}

fn reply(mut query: Message, code: ResponseCode, hosts: impl IntoIterator<Item = u8>) -> Message {
    (query.metadata.message_type, query.metadata.response_code) = (MessageType::Response, code);
    let name = query.queries[0].name.clone();
    let record = |host| super::super::records::address(&name, 60, Ipv4Addr::new(127, 0, 0, host).into());
    query.answers.extend(hosts.into_iter().map(record));
    query
}

fn forwarding_to(recursors: &[SocketAddr], recursor_timeout: Duration) -> Arc<Responder> {
    lone_responder(DnsConfig { recursors: recursors.to_vec(), recursor_timeout, ..DnsConfig::default() })
}

async fn forward(recursors: &[SocketAddr], query: &Message) -> Message {
    let Response::Later(waiting) =
        forwarding_to(recursors, Duration::from_secs(3)).respond(&query.to_vec().unwrap(), UDP)
    else {
        panic!("the query was answered without a recursor");
    };
    let reply = Message::from_vec(&waiting.reply().await.unwrap()).unwrap();
    assert_eq!((reply.id, &reply.queries), (query.id, &query.queries));
    reply
}

#[tokio::test]
async fn recursors_are_tried_in_order_until_one_knows() {
    let silent = recursor(|_| Vec::new()).await;
    let refusing = recursor(|query| vec![reply(query, ResponseCode::Refused, [])]).await;
    let denying = recursor(|query| vec![reply(query, ResponseCode::NXDomain, [])]).await;
    let knowing = recursor(|query| vec![reply(query, ResponseCode::NoError, [7])]).await;
    let question = query("db.example", A);
    assert_eq!(lines(&forward(&[silent, refusing, knowing], &question).await.answers), ["db.example. A 127.0.0.7"]);
    assert_eq!(forward(&[denying, knowing], &question).await.response_code, ResponseCode::NXDomain);
    let failure = forward(&[refusing], &question).await;
    assert_eq!((failure.response_code, failure.recursion_available), (ResponseCode::ServFail, true));
}

#[tokio::test]
async fn a_reply_with_another_id_or_question_is_passed_over() {
    let confused = recursor(|query| {
        let [mut other_id, mut other_name, right] = [1, 2, 3].map(|n| reply(query.clone(), ResponseCode::NoError, [n]));
        other_id.metadata.id ^= 1;
        other_name.queries[0].name = Name::root();
        vec![query, other_id, other_name, right]
    });
    assert_eq!(lines(&forward(&[confused.await], &query("db.example", A)).await.answers), ["db.example. A 127.0.0.3"]);
}

#[tokio::test]
async fn a_reply_that_is_too_long_for_the_client_sets_tc() {
    let wordy = [recursor(|query| vec![reply(query, ResponseCode::NoError, 1..=40)]).await];
    let plain = forward(&wordy, &query("db.example", A)).await;
    let roomy = forward(&wordy, &with_edns(1232, query("db.example", A))).await;
    assert_eq!([plain, roomy].map(|reply| (reply.answers.len(), reply.truncation)), [(0, true), (40, false)]);
}

#[tokio::test]
async fn with_no_server_an_address_is_left_to_the_recursors() {
    let denying = recursor(|query| vec![reply(query, ResponseCode::NXDomain, [])]).await;
    let reply = forward(&[denying], &query("1.0.0.127.in-addr.arpa", PTR)).await;
    assert_eq!(reply.response_code, ResponseCode::NXDomain);
}

#[tokio::test]
async fn only_so_many_queries_wait_for_recursors_and_they_take_no_place_from_the_zone() {
    let responder = forwarding_to(&[recursor(|_| Vec::new()).await], Duration::MAX);
    let respond = |name| responder.respond(&query(name, A).to_vec().unwrap(), UDP);
    let waiting = Vec::from_iter((0..MAX_RECURSING).map(|_| respond("db.example")));
    assert!(waiting.iter().all(|response| matches!(response, Response::Later(_))));
    assert!(matches!((respond("db.example"), respond("db.service.consul")), (Response::Now(_), Response::Later(_))));
}

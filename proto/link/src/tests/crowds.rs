use futures_util::future::try_join_all;

use super::*;
use crate::limits::{MAX_STRANGERS, MAX_STRANGERS_PER_SOURCE};

#[tokio::test]
async fn a_host_that_opens_connections_and_says_nothing_keeps_no_other_host_out() {
    let server = TestServer::start();
    let silent = try_join_all((0..MAX_STRANGERS + 1).map(|_| tokio::net::TcpStream::connect(server.address)));
    let silent = silent.await.unwrap();
    let dialer = server.dialer().with_source(private_address().ip());
    let channel = dialer.connect_by(Transport::Tcp, server.address).await.unwrap();
    assert_eq!(identify(&channel, "server").await.unwrap(), "s2");
    let is_open = |stream: &tokio::net::TcpStream| stream.try_read(&mut [0]).is_err();
    let mut placed = silent.iter().take(MAX_STRANGERS_PER_SOURCE);
    assert!(placed.all(is_open), "the dialer had to wait until a silent connection was closed");
}

#[tokio::test]
async fn more_peers_than_one_sources_share_connect_from_one_address_at_once() {
    let server = TestServer::start();
    let dialer = server.dialer();
    for transport in TRANSPORTS {
        let crowd = (0..MAX_STRANGERS_PER_SOURCE + 16).map(|_| dialer.connect_by(transport, server.address));
        for channel in try_join_all(crowd).await.unwrap() {
            assert_eq!(identify(&channel, "server").await.unwrap(), "s2");
        }
    }
}

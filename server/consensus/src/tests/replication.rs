//! Elections, forwarding, read barriers and restarts.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;

use super::{harness::*, toy};
use crate::{Config, Failure, MAX_COMMAND_BYTES, Unavailable, limits::LEADER_SILENCE};

#[tokio::test]
async fn a_lone_server_in_memory_elects_itself_and_answers() {
    let site = Site::new(1);
    let server = site.start(Config::new("dev", site.address(0))).await;
    assert_eq!(patiently(|| server.propose("four".into())).await, "4");
    assert_eq!(server.view().items, [Bytes::from("four")].into(), "it is published before the proposer is answered");
    within("the replay", server.replayed()).await;
    until("it to lead", || server.now().is_leader).await;
    assert!(server.leader_channel().is_none());
    assert!(server.leader_contact().is_some_and(|age| age < LEADER_SILENCE));

    server.stop().await;
    assert_eq!(server.propose("late".into()).await, Err(Unavailable::Stopped));
    assert_eq!(server.now().leader, None);
}

#[tokio::test]
async fn a_write_through_any_server_is_read_through_every_other() {
    let servers = Site::new(3).cluster(|config| Config { data_dir: None, ..config }).await;
    for n in 0..30 {
        servers[n as usize % 3].write(n..n + 1).await;
        assert_eq!(servers[(n as usize + 1) % 3].read().await, items(0..n + 1));
    }
    let follower = &servers[follower(&servers).await];
    assert_eq!(follower.propose_as_leader("no".into()).await, Err(Unavailable::NotLeader));
    until("a channel to the leader", || follower.leader_channel().is_some()).await;
    assert_eq!(servers[leader(&servers).await].propose_as_leader("yes".into()).await.unwrap(), "3");
}

#[tokio::test]
async fn the_largest_commands_pass_in_any_number_and_larger_ones_are_refused() {
    let site = Site::new(3);
    let mut servers = site.cluster(|config| config).await;
    let absent = servers.remove(follower(&servers).await).kill().await;
    let writer = &servers[follower(&servers).await];
    let sizes = [MAX_COMMAND_BYTES, 1 << 20, 500_000, MAX_COMMAND_BYTES - 1, 1];
    let replies = join_all(sizes.map(|size| patiently(move || writer.propose(vec![7; size].into())))).await;
    assert_eq!(replies, sizes.map(|size| size.to_string()), "each proposer gets its own reply");
    let size = MAX_COMMAND_BYTES + 1;
    assert_eq!(writer.propose(vec![0; size].into()).await, Err(Unavailable::TooLarge(size)));

    assert_eq!(site.start(absent).await.read().await.len(), sizes.len());
}

#[tokio::test]
async fn five_servers_outlive_two_leaders_and_lose_no_write() {
    let site = Site::new(5);
    let mut servers = site.cluster(|config| config).await;
    let mut killed = Vec::new();
    for round in 0..2 {
        let leader = servers.remove(leader(&servers).await);
        let (_, config) = tokio::join!(servers[0].write(round * 50..round * 50 + 50), leader.kill());
        killed.push(config);
    }
    for config in killed {
        servers.push(site.start(config).await);
    }
    for server in &servers {
        assert_eq!(server.read().await, items(0..100));
    }
}

#[tokio::test]
async fn without_a_quorum_requests_fail_and_say_so_and_the_contact_ages() {
    let site = Site::new(5);
    let mut servers = site.cluster(|config| config).await;
    let leader = servers.remove(leader(&servers).await);
    let minority = [leader, servers.remove(0)];
    let killed = join_all(servers.into_iter().map(Server::kill)).await;

    let outcomes =
        minority.iter().map(|server| async { tokio::join!(server.propose("x".into()), server.read_barrier()) });
    for (server, (write, read)) in minority.iter().zip(join_all(outcomes).await) {
        for error in [write.unwrap_err(), read.unwrap_err()] {
            assert!(error.to_string().starts_with("no cluster leader: no quorum of servers answered"), "{error}");
        }
        // The follower still gets heartbeats, but from a leader without a quorum.
        assert!(server.leader_contact().unwrap() > Duration::from_secs(4));
        until("it to report no leader", || server.now().leader.is_none()).await;
    }

    let _third = site.start(killed[0].clone()).await;
    minority[1].write(0..1).await;
}

#[tokio::test]
async fn a_restarted_server_shows_what_it_knew_without_a_quorum_and_a_blank_one_waits() {
    let site = Site::new(3);
    let servers = site.cluster(|config| Config { compaction: EAGER, ..config }).await;
    servers[0].write(0..30).await;
    until("a snapshot", || servers[0].server.storage.snapshots.current().is_some()).await;
    servers[0].write(30..33).await;
    servers[0].read().await;
    let killed = join_all(servers.into_iter().map(Server::kill)).await;

    let alone = site.start(killed[0].clone()).await;
    within("the replay", alone.replayed()).await;
    assert_eq!((alone.view().items, alone.leader_contact()), (items(0..33), None));

    let blank = site.start(site.config(3)).await;
    until("the two to meet", || blank.server.gossip.roster().borrow().len() == 2).await;
    assert!(!blank.server.replayed.initialized());
    let _second = site.start(killed[1].clone()).await;
    within("the blank server to catch up", blank.replayed()).await;
    assert_eq!(blank.view().items, items(0..33));
}

#[tokio::test]
async fn a_server_that_never_found_a_cluster_stops() {
    let site = Site::new(3);
    let server = site.start(site.config(0)).await;
    assert!(matches!(server.read_barrier().await, Err(Unavailable::NoQuorum(cause)) if cause.contains("elected")));
    within("it to stop", server.stop()).await;
}

#[tokio::test]
async fn a_command_that_the_machine_refuses_stops_the_server() {
    let site = Site::new(1);
    let server = site.start(site.config(0)).await;
    server.write(0..1).await;
    assert_eq!(server.propose(toy::UNKNOWN.into()).await, Err(Unavailable::Stopped));
    let failure = within("the failure", server.failed()).await;
    assert!(matches!(&failure, Failure::Raft(cause) if cause.contains("from the future")), "{failure}");
}

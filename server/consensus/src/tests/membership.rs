//! Servers that come, go, move and are wiped, and the operator's say in it.

use futures_util::future::join_all;
use legation_proto::{
    All, AutopilotConfiguration, RefusalCode, SetAutopilotConfiguration, operator_reply::Kind as Answer,
    operator_request::Kind as Request,
};

use super::{files, harness::*};
use crate::Config;

async fn autopilot_configuration(server: &Server) -> AutopilotConfiguration {
    server.read().await;
    match server.ask(Request::GetAutopilotConfiguration(All {})).await.unwrap() {
        Answer::AutopilotConfiguration(configuration) => configuration,
        other => panic!("{other:?}"),
    }
}

fn set(configuration: AutopilotConfiguration, cas: Option<u64>) -> Request {
    Request::SetAutopilotConfiguration(SetAutopilotConfiguration { configuration: Some(configuration), cas })
}

#[tokio::test]
async fn a_newcomer_catches_up_under_load_with_one_snapshot_and_then_votes() {
    let site = Site::new(3);
    let mut servers = site.cluster(|config| Config { compaction: EAGER, ..config }).await;
    // On a crowded machine, the default would hold the newcomer to be unstable.
    let lenient =
        AutopilotConfiguration { last_contact_threshold_nanos: u64::MAX, ..autopilot_configuration(&servers[0]).await };
    servers[0].ask(set(lenient, None)).await.unwrap();
    // Several chunks' worth.
    patiently(|| servers[0].propose(vec![1; 600_000].into())).await;
    servers[0].write(0..50).await;
    until("the log to be purged", || servers.iter().all(|server| server.server.metrics().purged.is_some())).await;

    let newcomer = site.start(Config { compaction: EAGER, ..site.config(3) }).await;
    let mut written = 50;
    within("the newcomer to vote", async {
        while newcomer.now().servers.iter().filter(|server| server.voter).count() < 4 {
            servers[0].write(written..written + 10).await;
            written += 10;
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    })
    .await;
    assert!(newcomer.read().await.is_superset(&items(0..written)));
    assert_eq!(newcomer.view().restores, 1);
    servers.push(newcomer);
    settled(&servers).await;
}

#[tokio::test]
async fn a_leader_whose_snapshot_has_rotted_writes_another_for_a_newcomer() {
    let site = Site::new(1);
    let founder = site.start(Config { compaction: EAGER, ..site.config(0) }).await;
    founder.write(0..25).await;
    until("the log to be purged", || founder.server.metrics().purged.is_some()).await;
    std::fs::write(founder.config.data_dir.as_ref().unwrap().join("raft/snapshot"), "rot").unwrap();
    assert_eq!(site.start(site.config(1)).await.read().await, items(0..25));
}

#[tokio::test]
async fn a_stopping_leader_hands_over_first_and_keeps_its_seat() {
    let site = Site::new(3);
    let mut servers = site.cluster(|config| config).await;
    let leader = servers.remove(leader(&servers).await);
    let (id, term) = (leader.now().id, leader.now().term);
    tokio::join!(servers[0].write(0..50), leader.stop());
    assert!(leader.server.metrics().current_term > term, "the election began while it still ran");

    let has_left = |server: &crate::Server| server.id == id && server.voter && !server.alive;
    until("its farewell", || servers[0].now().servers.iter().any(has_left)).await;
    servers.push(site.start(leader.kill().await).await);
    settled(&servers).await;
    assert_eq!(servers[2].read().await, items(0..50));
}

#[tokio::test]
async fn a_wiped_server_replaces_its_old_self_even_with_nowhere_to_join() {
    let site = Site::new(3);
    let mut servers = site.cluster(|config| config).await;
    servers[0].write(0..10).await;
    let config = servers.remove(leader(&servers).await).kill().await;
    wipe(&config);
    servers.push(site.start(Config { join: Vec::new(), ..config }).await);
    settled(&servers).await;
    assert_eq!(servers[2].read().await, items(0..10));
}

#[tokio::test]
async fn a_follower_that_is_put_back_to_an_old_copy_of_its_disk_catches_up() {
    let site = Site::new(3);
    let mut servers = site.cluster(|config| config).await;
    let config = servers.remove(follower(&servers).await).kill().await;
    let data_dir = config.data_dir.clone().unwrap();
    let old = files::copy_of(&data_dir);
    let follower = site.start(config).await;
    follower.write(0..10).await;
    follower.read().await;

    let config = follower.kill().await;
    wipe(&config);
    files::copy_tree(old.path(), &data_dir);
    assert_eq!(site.start(config).await.read().await, items(0..10));
}

#[tokio::test]
async fn where_udp_is_blocked_gossip_entries_and_snapshots_all_pass_over_tcp() {
    let mut site = Site::new(2);
    site.blocks_udp = true;
    let mut servers = site.cluster(|config| Config { compaction: EAGER, ..config }).await;
    servers[0].write(0..30).await;
    until("the log to be purged", || servers.iter().all(|server| server.server.metrics().purged.is_some())).await;
    servers.push(site.start(Config { join: vec![site.address(0).into()], ..site.config(2) }).await);
    settled(&servers).await;
    assert_eq!((servers[2].read().await, servers[2].view().restores), (items(0..30), 1));
    assert_eq!(servers[2].server.peers.channel(site.address(1)).unwrap().transport(), legation_link::Transport::Tcp);
}

#[tokio::test]
async fn servers_that_all_move_and_upgrade_find_each_other_again() {
    let site = Site::new(3);
    let servers = site.cluster(|config| config).await;
    servers[0].write(0..10).await;
    let mut moved = Vec::new();
    // Two of them take an address that another has just left.
    for (config, n) in join_all(servers.into_iter().map(Server::kill)).await.into_iter().zip(1..) {
        let join = vec![site.address(3).into()];
        moved.push(site.start(Config { address: site.address(n), join, version: 2, ..config }).await);
    }
    settled(&moved).await;
    assert_eq!(moved[0].read().await, items(0..10));
    let is_recorded = |server: &Server| {
        moved[0].server.metrics().membership_config.get_node(&server.now().id) == Some(&server.config.node())
    };
    until("the log to record the moves", || moved.iter().all(is_recorded)).await;
    assert!(moved[0].now().servers.iter().all(|server| server.version == 2));
}

#[tokio::test]
async fn a_server_joins_by_dns_name_rather_than_found_a_cluster_beside_one() {
    let site = Site::new(1);
    let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let founder = site.start(Config::new("founder", free)).await;
    founder.write(0..3).await;
    let join = vec![format!("localhost:{}", free.port()).parse().unwrap()];
    let servers = [founder, site.start(Config { join, ..site.config(1) }).await];
    settled(&servers).await;
    assert_eq!(servers[1].read().await, items(0..3));
}

#[tokio::test]
async fn an_operator_moves_the_leadership_and_removes_a_server_once_it_has_stopped() {
    let site = Site::new(3);
    let mut servers = site.cluster(|config| config).await;
    let chosen = follower(&servers).await;
    let (id, address) = (servers[chosen].now().id, servers[chosen].config.address.to_string());
    servers[chosen].ask(Request::TransferLeader(id.to_string())).await.unwrap();
    assert_eq!(leader(&servers).await, chosen);
    servers[(chosen + 1) % 3].ask(Request::TransferLeader(String::new())).await.unwrap();
    assert_ne!(leader(&servers).await, chosen);

    let remove = Request::RemoveServer(address);
    assert_eq!(servers[0].ask(remove.clone()).await.unwrap_err().code(), RefusalCode::Conflict);
    servers.remove(chosen).kill().await;
    until("gossip to notice", || servers[0].now().servers.iter().any(|server| !server.alive)).await;
    let Ok(Answer::AutopilotHealth(health)) = servers[0].ask(Request::GetAutopilotHealth(All {})).await else {
        panic!()
    };
    let lost = health.servers.iter().find(|health| health.server.as_ref().unwrap().id == id.to_string()).unwrap();
    assert_eq!((health.healthy, health.failure_tolerance, lost.healthy), (false, 0, false));

    servers[0].ask(remove.clone()).await.unwrap();
    settled(&servers).await;
    assert_eq!(servers[1].ask(remove).await.unwrap_err().code(), RefusalCode::NotFound);
    let Ok(Answer::Servers(list)) = servers[1].ask(Request::ListServers(All {})).await else { panic!() };
    assert_eq!((list.servers.len(), list.servers.iter().filter(|server| server.leader).count()), (2, 1));
}

#[tokio::test]
async fn the_autopilot_configuration_is_checked_and_set_and_outlives_the_log() {
    let site = Site::new(1);
    let server = site.start(Config { compaction: EAGER, ..site.config(0) }).await;
    let default = autopilot_configuration(&server).await;
    let wanted = AutopilotConfiguration { min_quorum: 5, cleanup_dead_servers: false, ..default };
    server.ask(set(wanted, Some(default.modify_index))).await.unwrap();
    let stale = server.ask(set(default, Some(default.modify_index))).await;
    assert_eq!(stale.unwrap_err().code(), RefusalCode::Conflict);

    let stored = autopilot_configuration(&server).await;
    assert!(stored.modify_index > default.modify_index);
    assert_eq!(AutopilotConfiguration { create_index: 0, modify_index: 0, ..stored }, wanted);
    server.write(0..30).await;
    until("its entry to be purged", || server.server.metrics().purged.is_some_and(|id| id.index > stored.modify_index))
        .await;
    assert_eq!(autopilot_configuration(&site.start(server.kill().await).await).await, stored);
}

//! A cluster rebuilt from one server.

use futures_util::future::join_all;

use super::harness::*;
use crate::{Config, Failure, OnDamage, RecoverError, StorageError, recover};

#[tokio::test]
async fn a_survivor_becomes_a_cluster_that_old_peers_cannot_disturb_until_they_are_wiped() {
    let site = Site::new(3);
    let servers = site.cluster(|config| Config { compaction: EAGER, ..config }).await;
    servers[0].write(0..30).await;
    until("the log to be purged", || servers[0].server.metrics().purged.is_some()).await;
    servers[0].write(30..33).await;
    servers[0].read().await;
    let data_dir = servers[0].config.data_dir.clone().unwrap();
    let last_command = items(33..34).pop_first().unwrap();
    let while_running = recover(&data_dir, OnDamage::Refuse, last_command.clone());
    assert!(matches!(while_running, Err(RecoverError::Storage(StorageError::InUse(_)))), "{while_running:?}");
    let configs = join_all(servers.into_iter().map(Server::kill)).await;

    let report = recover(&data_dir, OnDamage::Refuse, last_command).unwrap();
    assert_eq!((&report.dropped, report.former_peers.len(), report.snapshot_index.is_some()), (&None, 2, true));
    assert!(report.set_aside.join("identity").exists());
    let mut servers = vec![site.start(configs[0].clone()).await];
    assert_eq!(servers[0].view().items, items(0..34), "the last command is applied before anything is served");
    settled(&servers).await;
    let before = servers[0].now();
    assert_eq!(before.id, report.id);

    // The two would be a quorum of the old cluster.
    let old = [site.start(configs[1].clone()).await, site.start(configs[2].clone()).await];
    for server in old {
        assert_eq!(within("it to stop", server.failed()).await, Failure::Superseded { by: "s0".into() });
        server.kill().await;
    }
    assert_eq!(servers[0].now(), before);

    for config in &configs[1..] {
        wipe(config);
        servers.push(site.start(config.clone()).await);
    }
    settled(&servers).await;
    assert_eq!(servers[2].read().await, items(0..34));
}

#[tokio::test]
async fn a_lone_server_recovers_from_its_log_alone_and_takes_on_newcomers() {
    let site = Site::new(1);
    let server = site.start(site.config(0)).await;
    server.write(0..5).await;
    let config = server.kill().await;
    recover(config.data_dir.as_ref().unwrap(), OnDamage::Refuse, items(5..6).pop_first().unwrap()).unwrap();

    let servers = [site.start(config).await, site.start(site.config(1)).await];
    settled(&servers).await;
    assert_eq!(servers[1].read().await, items(0..6));
}

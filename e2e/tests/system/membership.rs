//! Servers that join, restart and are replaced, while clients notice nothing.

use legation_e2e::{Cluster, Node, Writer, eventually, eventually_eq, port, repeating};

/// A client that follows a query by blocking on it, and checks that each answer is a 200.
fn watcher(dataplane: &Node, path: &str) -> impl FnMut() + Send {
    let (http, mut index) = (dataplane.http(), 0);
    move || index = http.get(&format!("{path}&index={index}&wait=1s")).ok().index()
}

#[test]
fn a_server_joins_under_writes_and_watchers_and_catches_up_by_snapshot() {
    let short_log = ["--raft-snapshot-threshold", "50", "--raft-trailing-logs", "10"];
    let cluster = Cluster::start_with(3, |server| server.args(short_log));
    let dataplane = cluster.dataplane().start();
    let writer = Writer::of_size(&dataplane, 2000);
    writer.write_all(20);

    // Each has a view of its own, which some of the writes change.
    let paths = Vec::from_iter((0..20).map(|n| format!("/v1/kv/node1/{n}?keys")));
    let watchers = paths.iter().map(|path| watcher(&dataplane, path));
    let newcomer = repeating(watchers, || {
        repeating([|| writer.write(); 4], || {
            let has_snapshot = |server: &Node| server.data_dir().join("raft/snapshot").exists();
            eventually("every server has a snapshot", || cluster.servers.iter().all(has_snapshot));
            writer.wait_for(100);
            let newcomer = cluster.server("server4").args(short_log).start();
            writer.wait_for(50);
            newcomer
        })
    });
    assert_eq!(writer.failures(), [""; 0]);
    assert!(newcomer.log().contains("installing the leader's snapshot"));
    assert_eq!(dataplane.voters(), ["server1", "server2", "server3", "server4"]);
    writer.assert_nothing_lost(&cluster.dataplane().set("--server", newcomer.at(port::LINK).to_string()).start());
}

#[test]
fn a_rolling_restart_fails_no_request() {
    let cluster = Cluster::start(3);
    let dataplanes = [cluster.dataplane().start(), cluster.dataplane().start()];
    let writers = dataplanes.each_ref().map(Writer::new);
    writers[0].write_all(1);

    let readers = dataplanes.iter().map(|dataplane| watcher(dataplane, "/v1/kv/node1/?keys"));
    repeating(readers, || {
        repeating(writers.iter().map(|writer| || writer.write()), || {
            for server in &cluster.servers {
                server.stop().ok();
                writers.iter().for_each(|writer| writer.wait_for(10));
                server.restart();
                server.wait_ready();
                writers.iter().for_each(|writer| writer.wait_for(10));
            }
        });
    });
    for writer in &writers {
        assert_eq!(writer.failures(), [""; 0]);
        writer.assert_nothing_lost(&dataplanes[0]);
    }
}

#[test]
fn a_stopping_leader_hands_over_first() {
    let cluster = Cluster::start(3);
    let dataplane = cluster.dataplane().start();
    // A busy machine may elect another between the question and the signal.
    eventually("a leader is stopped", || {
        let leader = cluster.wait_for_leader(&dataplane);
        leader.stop().ok();
        assert!(!leader.log().contains("without a successor"));
        assert_ne!(cluster.wait_for_leader(&dataplane).name(), leader.name());
        leader.restart();
        leader.wait_ready();
        leader.log().contains("handing over the leadership")
    });
}

#[test]
fn a_wiped_server_replaces_its_old_self() {
    let cluster = Cluster::start(3);
    let dataplane = cluster.dataplane().start();
    let writer = Writer::new(&dataplane);
    writer.write_all(10);
    // Once every server has been wiped, the data lives on only through its replacements.
    for (n, server) in cluster.servers.iter().enumerate() {
        let old_id = dataplane.raft_servers()[n]["ID"].clone();
        server.wipe();
        server.restart();
        server.wait_ready();
        eventually("only the new id has a seat", || {
            let seats = dataplane.raft_servers();
            seats.len() == 3 && seats.iter().all(|seat| seat["ID"] != old_id && seat["Voter"] == true)
        });
    }
    writer.assert_nothing_lost(&dataplane);
}

#[test]
fn servers_and_dataplanes_join_by_a_dns_name_that_answers_only_later() {
    let cluster = Cluster::start(0);
    let first = cluster.server("first").set("--listen", "127.0.0.1:0").start();
    let log = first.log();
    let port: String =
        log.split("address=127.0.0.1:").nth(1).unwrap().chars().take_while(char::is_ascii_digit).collect();
    let name = format!("localhost:{port}");
    first.kill();

    let second = cluster.server("second").unset("--bootstrap-expect").flag("--join", &name).spawn();
    let dataplane = cluster.dataplane().flag("--server", &name).spawn();
    second.wait_for_log("will keep trying");
    dataplane.wait_for_log("still trying");
    let _first = first.launch().set("--listen", format!("127.0.0.1:{port}")).start();
    eventually_eq("the voters", || dataplane.voters(), ["first", "second"]);
}

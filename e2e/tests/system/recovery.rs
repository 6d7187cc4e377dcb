//! `server recover`, and how servers and dataplanes follow it.

use legation_e2e::{
    Cluster, Launch, Node, Writer, binary, edit_file, eventually, eventually_eq, eventually_some, files_in, position_in,
};

fn recover(cluster: &Cluster, server: &Node) -> Launch {
    Launch::new(&cluster.site, "recover", binary("server")).args(["recover", "--data-dir", server.name()])
}

#[test]
fn a_cluster_is_rebuilt_from_its_one_survivor() {
    let cluster = Cluster::start(3);
    let dataplane = cluster.dataplane().start();
    let writer = Writer::new(&dataplane);
    writer.write_all(20);
    // A server that has answered a default read has every write before it.
    writer.assert_nothing_lost(&dataplane);
    let survivor = cluster.server_of(&dataplane);
    recover(&cluster, survivor).run().failed_with(&["another process is using"]);

    cluster.kill_servers();
    let report = recover(&cluster, survivor).run().ok();
    assert!(report.contains("Dropped: nothing"), "{report}");
    survivor.restart();
    writer.assert_nothing_lost(&dataplane);
    writer.write_all(5);
    assert_eq!(dataplane.voters(), [survivor.name()]);

    for former in cluster.servers_but(survivor) {
        former.restart();
        former.wait().failed_with(&["server recover", "Delete this server's data directory"]);
        former.wipe();
        former.restart();
    }
    eventually_eq("the voters", || dataplane.voters(), ["server1", "server2", "server3"]);
    survivor.kill();
    writer.assert_nothing_lost(&dataplane);
}

#[test]
fn a_damaged_log_is_cut_only_on_request_and_dataplanes_forget_what_was_cut() {
    let cluster = Cluster::start(1);
    let (server, dataplane) = (&cluster.servers[0], cluster.dataplane().start());
    let (http, writer) = (dataplane.http(), Writer::new(&dataplane));
    writer.write_all(10);
    http.put("/v1/kv/motd", "before the damage").ok();
    for _ in 0..20 {
        http.put("/v1/kv/motd", "from the damage on").ok();
    }
    http.put("/v1/agent/service/register", r#"{"name": "web"}"#).ok();
    eventually_eq("web's addresses", || dataplane.dns().a("web.service.consul").len(), 1);
    let seen = http.get("/v1/kv/motd?stale").index();

    server.kill();
    let log = files_in(&server.data_dir().join("raft/log"));
    let (at, file) = log.iter().find_map(|file| Some((position_in(file, "from the damage on")?, file))).unwrap();
    edit_file(file, |bytes| bytes[at] ^= 1);
    server.restart();
    server.wait().failed_with(&["is damaged", "server recover"]);
    recover(&cluster, server).run().failed_with(&["would drop every entry from index", "--accept-data-loss"]);
    let report = recover(&cluster, server).args(["--accept-data-loss"]).run().ok();
    assert!(report.contains("Dropped: every entry from index"), "{report}");

    server.restart();
    let watch = format!("/v1/kv/motd?raw&stale&index={seen}&wait=1s");
    let news = eventually_some("news for a watcher", || Some(http.get(&watch)).filter(|reply| reply.index() > seen));
    assert_eq!(news.text(), "before the damage");
    writer.assert_nothing_lost(&dataplane);
    eventually("the dataplane registers its service again", || {
        http.try_json("/v1/catalog/service/web").is_some_and(|instances| instances[0]["Node"] == "node1")
    });
}

#[test]
fn a_cluster_that_lost_everything_is_founded_from_a_backup_and_never_seen_empty() {
    let cluster = Cluster::start(1);
    let (server, dataplane) = (&cluster.servers[0], cluster.dataplane().start());
    let http = dataplane.http();
    http.put("/v1/kv/motd", "saved").ok();
    cluster.site.write("backup.snap", http.get("/v1/snapshot").ok().body);
    (0..20).for_each(|n| drop(http.put("/v1/kv/motd", n).ok()));
    let seen = http.get("/v1/kv/motd?stale").index();

    server.wipe();
    let founder = || server.launch().flag("--bootstrap-from", "backup.snap");
    founder().flag("--datacenter", "dc2").run().failed_with(&["backup.snap", r#"of the datacenter "dc1""#]);
    let _server = founder().start();
    let read = || http.get("/v1/kv/motd?raw&stale").ok();
    let news = eventually_some("the restored value", || Some(read()).filter(|reply| reply.index() != seen));
    assert!(news.index() > seen);
    assert_eq!(news.text(), "saved");
}

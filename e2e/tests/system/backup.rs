//! Saving the whole state through `/v1/snapshot`, and restoring it.

use std::os::unix::fs::PermissionsExt;
use std::{fs, thread};

use legation_e2e::{Cluster, Http, Launch, consul, eventually, eventually_eq, eventually_some, files_in, port};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

fn save(http: &Http) -> Vec<u8> {
    http.get("/v1/snapshot").ok().body
}

/// The largest value, which does not compress.
fn noise(seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; 512 << 10];
    StdRng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes
}

#[test]
fn a_restore_brings_back_every_byte_and_wakes_watchers_with_a_higher_index() {
    let cluster = Cluster::start(3);
    let [operator, watcher] = [(); 2].map(|()| cluster.dataplane().start());
    let http = operator.http();
    (0..4).for_each(|n| drop(http.send("PUT", &format!("/v1/kv/large/{n}"), noise(n)).ok()));
    http.put("/v1/kv/motd", "saved").ok();
    let archive = save(&http);
    assert!(archive.len() > 2 << 20);

    http.delete("/v1/kv/large/?recurse").ok();
    http.put("/v1/kv/later", "").ok();
    http.put("/v1/kv/motd", "changed").ok();
    watcher.http().put("/v1/agent/service/register", r#"{"name": "web"}"#).ok();
    eventually_eq("web's addresses", || operator.dns().a("web.service.consul").len(), 1);
    let seen = watcher.http().get("/v1/kv/motd").index();

    let news = thread::scope(|scope| {
        let blocked = scope.spawn(|| watcher.http().get(&format!("/v1/kv/motd?raw&index={seen}")));
        http.send("PUT", "/v1/snapshot", &archive).ok();
        blocked.join().unwrap()
    });
    assert_eq!(news.text(), "saved");
    assert!(news.index() > seen);
    eventually("web is registered again", || http.get("/v1/catalog/service/web").json()[0]["Node"] == "node2");

    cluster.restart_servers();
    assert_eq!(http.get("/v1/kv/later").status, 404);
    assert!((0..4).all(|n| http.get(&format!("/v1/kv/large/{n}?raw")).body == noise(n)));
}

#[test]
fn a_damaged_archive_is_refused_and_changes_nothing() {
    let cluster = Cluster::start(1);
    let dataplane = cluster.dataplane().start();
    let http = dataplane.http();
    http.send("PUT", "/v1/kv/motd", noise(0)).ok();
    let archive = save(&http);
    http.put("/v1/kv/motd", "current").ok();
    let index = http.get("/v1/kv/motd").index();

    let (middle, last) = (archive.len() / 2, archive.len() - 1);
    let flipped = |at: usize| [&archive[..at], &[archive[at] ^ 1], &archive[at + 1..]].concat();
    let cut = |at: usize| archive[..at].to_vec();
    for (n, damaged) in [flipped(0), flipped(middle), flipped(last), cut(0), cut(middle), cut(last)].iter().enumerate()
    {
        let reply = http.send("PUT", "/v1/snapshot", damaged);
        assert!(reply.status == 400 && reply.text().contains("cannot be restored"), "case {n}: {}", reply.text());
    }
    let motd = http.get("/v1/kv/motd?raw");
    assert_eq!((motd.text().as_str(), motd.index()), ("current", index));
}

#[test]
#[ignore = "needs Consul's command line: e2e/run --all"]
fn consuls_command_line_saves_inspects_and_restores() {
    let cluster = Cluster::start(1);
    let dataplane = cluster.dataplane().start();
    let snapshot = |verb| {
        let launch = Launch::new(&cluster.site, "consul", consul()).args(["snapshot", verb, "backup.snap"]);
        launch.env("CONSUL_HTTP_ADDR", dataplane.at(port::HTTP).to_string()).env("CHECKPOINT_DISABLE", "1").run().ok()
    };
    dataplane.http().put("/v1/kv/motd", "saved").ok();
    let index = dataplane.http().get("/v1/kv/motd").index();
    assert_eq!(snapshot("save"), format!("Saved and verified snapshot to index {index}\n"));
    let report = snapshot("inspect");
    assert!(report.lines().any(|line| line.split_whitespace().eq(["Index", &index.to_string()])), "{report}");

    dataplane.http().put("/v1/kv/motd", "changed").ok();
    snapshot("restore");
    assert_eq!(dataplane.http().get("/v1/kv/motd?raw").text(), "saved");
}

#[test]
fn scheduled_backups_are_pruned_and_the_newest_restores_into_a_new_cluster() {
    let schedule = ["--backup-dir", "backups", "--backup-interval", "1s", "--backup-retain", "2"];
    let cluster = Cluster::start_with(1, |server| server.args(schedule));
    let dataplane = cluster.dataplane().start();
    let written = || cluster.servers[0].log().matches("wrote a backup").count();
    dataplane.http().put("/v1/kv/motd", "saved").ok();
    let goal = written() + 3;
    eventually("three more backups are written", || {
        dataplane.http().put("/v1/kv/churn", rand::random::<u64>()).ok();
        written() >= goal
    });
    let folder = cluster.site.path("backups");
    let kept = eventually_some("two backups", || Some(files_in(&folder)).filter(|files| files.len() == 2));
    assert_eq!(kept[1].metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let roots = dataplane.http().get("/v1/connect/ca/roots").json();
    let new_cluster = Cluster::start(1);
    let newcomer = new_cluster.dataplane_named("newcomer").start();
    newcomer.http().send("PUT", "/v1/snapshot", fs::read(&kept[1]).unwrap()).ok();
    assert_eq!(newcomer.http().get("/v1/kv/motd?raw").text(), "saved");
    assert_eq!(newcomer.http().get("/v1/connect/ca/roots").json()["ActiveRootID"], roots["ActiveRootID"]);
}

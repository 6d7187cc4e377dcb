//! An acknowledged write is on a quorum's disks, and a disk that fails gives recovery or a clear refusal.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use legation_e2e::{Cluster, Launch, Writer, copy_folder, edit_file, eventually, files_in, position_in, sandboxed};

const SLOW_SYNC: Duration = Duration::from_millis(100);

/// The command line of a tracer that injects `fault` into each sync.
fn strace(fault: &str) -> [String; 4] {
    let syncs = "fsync,fdatasync";
    ["strace".into(), "--follow-forks".into(), format!("--trace={syncs}"), format!("--inject={syncs}:{fault}")]
}

#[test]
#[ignore = "needs root and strace: e2e/run --all"]
fn a_write_whose_sync_fails_is_not_acknowledged() {
    let cluster = Cluster::start(1);
    let (server, dataplane) = (&cluster.servers[0], cluster.dataplane().start());
    let writer = Writer::new(&dataplane);
    writer.write_all(10);

    let [program, arguments @ ..] = strace("error=EIO");
    let tracer = Launch::new(&cluster.site, "strace", program).args(arguments);
    let tracer = tracer.flag("--attach", server.pid().to_string()).spawn();
    tracer.wait_for_log("attached");
    writer.write();
    assert_eq!(writer.acknowledged(), 10);
    server.wait().failed_with(&["Input/output error", "start the server again"]);

    server.restart();
    writer.assert_nothing_lost(&dataplane);
}

#[test]
#[ignore = "needs root and strace: e2e/run --all"]
fn a_write_waits_until_a_quorum_has_synced_it() {
    let slow_disk = strace(&format!("delay_enter={}", SLOW_SYNC.as_micros()));
    // With these, the server is still the test's own child, and no other system call is slowed.
    let slow_disk = [&slow_disk[..], &["--daemonize", "--seccomp-bpf", "--output=/dev/null"].map(Into::into)].concat();
    let mut wrappers = [&[], &slow_disk[..], &slow_disk[..]].into_iter();
    let cluster = Cluster::start_with(3, |server| server.under(wrappers.next().unwrap()));
    let dataplane = cluster.dataplane().start();
    let writer = Writer::new(&dataplane);

    // One quick disk is no quorum, whether it is the leader's or a follower's.
    for leader in &cluster.servers[..2] {
        let transfer = format!("/v1/operator/raft/transfer-leader?id={}", leader.name());
        eventually("the leadership moves", || dataplane.http().send("POST", &transfer, "").status == 200);
        let goal = writer.acknowledged() + 10;
        eventually("writes are acknowledged", || {
            let began = Instant::now();
            writer.write();
            assert!(began.elapsed() >= SLOW_SYNC, "a write was answered before a second server had synced it");
            writer.acknowledged() == goal
        });
    }
}

#[test]
#[ignore = "needs root: e2e/run --all"]
fn a_full_disk_stops_the_server_and_loses_nothing() {
    sandboxed(|sandbox| {
        let cluster = Cluster::start(0);
        let disk = cluster.site.path("server");
        sandbox.mount_disk(&disk, 1 << 20);
        let server = cluster.server("server").start();
        let dataplane = cluster.dataplane().flag("--server", server.ip().to_string()).start();
        let writer = Writer::of_size(&dataplane, 50_000);

        eventually("the disk fills", || {
            writer.write();
            !writer.failures().is_empty()
        });
        assert!(writer.acknowledged() >= 10);
        server.wait().failed_with(&["No space left on device"]);

        sandbox.resize_disk(&disk, 4 << 20);
        server.restart();
        writer.assert_nothing_lost(&dataplane);
        writer.write_all(10);
    });
}

#[test]
fn a_write_that_was_torn_before_its_sync_is_dropped_and_all_before_it_is_kept() {
    let cluster = Cluster::start(1);
    let (server, dataplane) = (&cluster.servers[0], cluster.dataplane().start());
    let (writer, raft) = (Writer::new(&dataplane), server.data_dir().join("raft"));
    writer.write_all(10);
    let synced_before = fs::read(raft.join("synced")).unwrap();
    dataplane.http().put("/v1/kv/torn", "the last record").ok();
    server.kill();

    // This is what a loss of power in the middle of that write would have left.
    fs::write(raft.join("synced"), synced_before).unwrap();
    let log = files_in(&raft.join("log"));
    let (torn_at, file) = log.iter().find_map(|file| Some((position_in(file, "last record")?, file))).unwrap();

    // A record of full length that ends in zeros may just as well be a synced one that has decayed.
    edit_file(file, |bytes| bytes[torn_at..].fill(0));
    server.restart();
    server.wait().failed_with(&["is damaged", "server recover"]);

    edit_file(file, |bytes| bytes.truncate(torn_at));
    server.restart();
    writer.assert_nothing_lost(&dataplane);
    assert_eq!(dataplane.http().get("/v1/kv/torn").status, 404);
    writer.write_all(10);
    cluster.restart_servers();
    writer.assert_nothing_lost(&dataplane);
}

#[test]
fn damage_to_any_file_gives_the_whole_history_or_a_refusal() {
    let cluster = Cluster::start_with(1, |server| server.flag("--raft-snapshot-threshold", "40"));
    let (server, dataplane) = (&cluster.servers[0], cluster.dataplane().start());
    let (writer, raft, intact) = (Writer::new(&dataplane), server.data_dir().join("raft"), cluster.site.path("intact"));
    writer.write_all(40);
    eventually("there is a snapshot", || raft.join("snapshot").exists());
    writer.write_all(10);
    server.kill();
    copy_folder(&raft, &intact);

    let mut refusals = 0;
    for file in files_in(&raft) {
        let Some(last) = (file.metadata().unwrap().len() as usize).checked_sub(1) else { continue };
        for damage in (0..=8).map(|n| Damage::FlipAt(last * n / 8)).chain([Damage::CutAt(last / 2), Damage::Delete]) {
            println!("{}: {damage:?}", file.display());
            copy_folder(&intact, &raft);
            damage.inflict(&file);
            let server = server.launch().spawn();
            eventually("the server starts or ends", || !server.is_running() || server.pending().is_none());
            if server.is_running() {
                writer.assert_nothing_lost(&dataplane);
            } else {
                server.wait().failed_with(&["server1/raft/"]);
                refusals += 1;
            }
        }
        copy_folder(&intact, &raft);
    }
    assert!(refusals >= 30, "only {refusals} cases were noticed");
    server.restart();
    writer.assert_nothing_lost(&dataplane);
}

#[derive(Clone, Copy, Debug)]
enum Damage {
    FlipAt(usize),
    CutAt(usize),
    Delete,
}

impl Damage {
    fn inflict(self, file: &Path) {
        match self {
            Self::FlipAt(at) => edit_file(file, |bytes| bytes[at] ^= 0x10),
            Self::CutAt(at) => edit_file(file, |bytes| bytes.truncate(at)),
            Self::Delete => fs::remove_file(file).unwrap(),
        }
    }
}

//! `--exec`.

use legation_e2e::{Signal, eventually};
use rustix::process::test_kill_process;

use super::*;

/// Notes its start and each signal in the file that it is given, with what the two rendered files then hold.
const CHILD: &str = r#"
note() { echo "$1 $(cat a b)" >>"$log"; }
log=$1
for signal in HUP USR2 WINCH; do trap "note $signal" $signal; done
for signal in TERM QUIT; do trap "note $signal; exit" $signal; done
note start
while :; do sleep 0.05; done
"#;

#[test]
fn children_start_when_all_is_ready_and_get_their_own_signals_once_a_round() {
    let rig = Rig::start();
    rig.site.write("child", CHILD);
    rig.site.write("b.j2", "{{ kv('k') }}{{ kv('late') }}");
    rig.put("k", "1");
    let launch = rig.renderer("a", "{{ kv('k') }}").args(["b.j2", "--exec-reload-interval", "0"]);
    let launch =
        [("one", "HUP", "TERM"), ("two", "sigusr2", "QUIT")].into_iter().fold(launch, |launch, (log, reload, stop)| {
            launch.args([
                "--exec",
                &format!("sh child {log}"),
                "--exec-reload-signal",
                reload,
                "--exec-stop-signal",
                stop,
            ])
        });
    // As when a script starts it in the background.
    let renderer = launch.under(["sh", "-c", r#"trap '' QUIT; exec "$@""#, "sh"]).spawn();
    rig.wait_for("a", "1");
    renderer.wait_for_log("undefined value");
    // No child is there to hear it, and none gets it later.
    renderer.signal(Signal::HUP);
    rig.put("late", "!");

    let mut expected = [String::new(), String::new()];
    let mut expect = |signals: [&str; 2], files: &str| {
        for ((log, expected), signal) in ["one", "two"].into_iter().zip(&mut expected).zip(signals) {
            *expected += &format!("{signal} {files}\n");
            rig.wait_for(log, expected);
        }
    };
    expect(["start", "start"], "11!");
    rig.put("k", "2");
    expect(["HUP", "USR2"], "22!");
    renderer.signal(Signal::WINCH);
    expect(["WINCH", "WINCH"], "22!");
    renderer.signal(Signal::HUP);
    expect(["HUP", "USR2"], "22!");
    renderer.stop().ok();
    expect(["TERM", "QUIT"], "22!");
}

#[test]
fn a_child_is_told_no_more_often_than_its_interval_and_is_killed_if_it_will_not_stop() {
    let rig = Rig::start();
    rig.site.write("child", CHILD);
    rig.site.write("b", "");
    rig.put("k", "1");
    let block = r#"exec { command = "sh child log" reload_interval = "1h" stop_signal = "WINCH" stop_timeout = "1s" }"#;
    let renderer = rig.renderer("a", "{{ kv('k') }}").flag("--config-file", rig.site.write("e.hcl", block)).spawn();
    rig.wait_for("log", "start 1\n");
    for value in ["2", "3"] {
        rig.put("k", value);
        rig.wait_for("a", value);
    }
    let processes = renderer.children();
    assert!(renderer.stop().log.contains("sh has not ended in 1s, and is killed"));
    assert!(!rig.read("log").contains("HUP"));
    processes.into_iter().for_each(|pid| eventually("its end", || has_ended(pid)));
}

#[test]
fn a_childs_end_is_the_dataplanes_and_the_reverse() {
    let rig = Rig::start();
    assert_eq!(rig.renderer("a", "7").args(["--once", "--exec", "true; exit $(cat a)"]).run().code, Some(7));

    let launch = rig.cluster.dataplane().args(["--template", "a.j2", "--exec", "sleep 600"]);
    let ended = launch.clone().args(["--exec", "true; kill -9 $$"]).run();
    assert_eq!(ended.code, Some(128 + 9), "{}", ended.log);
    assert_eq!(rig.http.get("/v1/catalog/node/node2").json(), Value::Null);

    let edge = launch.start();
    edge.wait_for_log("started sleep");
    edge.signal(Signal::USR1);
    eventually_eq("the node, which withdraws", || rig.http.get("/v1/catalog/node/node2").json(), Value::Null);
    let processes = edge.children();
    edge.kill();
    assert_eq!(processes.len(), 2, "the worker and the child");
    processes.into_iter().for_each(|pid| eventually("its end", || has_ended(pid)));
}

/// An orphan may not have been reaped.
fn has_ended(pid: rustix::process::Pid) -> bool {
    test_kill_process(pid).is_err()
        || fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|it| it.contains(") Z"))
}

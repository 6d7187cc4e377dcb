//! Script checks, and the switches that allow them.

use std::fs;
use std::time::Duration;

use legation_e2e::{Cluster, eventually, eventually_eq, eventually_some, throughout};
use serde_json::json;

use super::Bench;

const ON: &str = "enable_script_checks = true";
const LOCAL: &str = "enable_local_script_checks = true";
const IN_FILE: &str = r#"check { name = "filed" args = ["true"] interval = "1s" }"#;

/// A script that hangs, with a child that ignores `TERM` and whose id goes to a file.
const HANGS: &str = "trap '' TERM; sleep 300 & echo started; echo $! >>children; wait";

impl Bench {
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.cluster.site.path(name)).unwrap_or_default()
    }

    /// Waits for the child of a run of [`HANGS`], and gives its id.
    fn child(&self, run: usize) -> u32 {
        eventually_some("the script's child", || self.read("children").lines().nth(run)?.parse().ok())
    }
}

#[track_caller]
fn wait_for_end(pid: u32) {
    let has_ended = || fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty();
    eventually("the end of the script's child", has_ended);
}

#[test]
fn the_exit_code_is_the_status_and_both_streams_are_the_output() {
    let bench = Bench::start(ON);
    bench.register("c", json!({"Args": ["sh", "-c", r#"echo "$0"; echo é >&2; exit "$(cat code)""#, "a  $b"]}));
    for (code, status) in [("0", "passing"), ("2", "critical"), ("1", "warning"), ("255", "critical")] {
        bench.cluster.site.write("code", code);
        bench.expect("c", "script", status, "a  $b\né\n");
    }
}

#[test]
fn a_status_waits_for_its_threshold() {
    let bench = Bench::start(ON);
    // The run after the one that changes the status hangs, so the output stays that of the change.
    let script = "echo >>runs; n=$(wc -l <runs); echo run $n; case $n in 1|2) exit 0;; 3|4) exit 2;; esac; sleep 50";
    let thresholds = json!({"Args": ["sh", "-c", script], "SuccessBeforePassing": 2, "FailuresBeforeWarning": 2,
        "FailuresBeforeCritical": 3});
    bench.register("c", thresholds);
    bench.expect("c", "script", "warning", "run 4");
    let log = bench.edge.log();
    assert_eq!(log.matches("a check changed its status").count(), 2, "critical, passing, warning:\n{log}");
    bench.edge.stop().ok();
}

#[test]
fn a_timeout_kills_all_that_the_script_started() {
    let bench = Bench::start(ON);
    bench.register("c", json!({"Args": ["sh", "-c", HANGS], "Timeout": "1s", "Status": "passing"}));
    bench.expect("c", "script", "critical", "Killed after 1s.\nstarted");
    wait_for_end(bench.child(0));
    bench.edge.stop().ok();
}

#[test]
fn removing_the_check_or_stopping_the_dataplane_kills_it_too() {
    let bench = Bench::start(ON);
    let register = |run| {
        bench.register("c", json!({"Args": ["sh", "-c", HANGS], "Timeout": "1h"}));
        bench.child(run)
    };
    let child = register(0);
    bench.edge.http().put("/v1/agent/check/deregister/c", "").ok();
    wait_for_end(child);
    eventually_eq("what is left to reap", || bench.edge.children(), []);

    let child = register(1);
    bench.edge.stop().ok();
    wait_for_end(child);
}

#[test]
fn a_script_in_a_file_stops_the_start_unless_a_switch_is_on() {
    let cluster = Cluster::start(0);
    let launch = cluster.dataplane().flag("--config-file", cluster.site.write("c.hcl", format!("\n{IN_FILE}")));
    launch.run().failed_with(&["--enable-local-script-checks: required", r#"the check "filed""#, "c.hcl:2"]);

    for switch in ["--enable-local-script-checks", "--enable-script-checks"] {
        Bench::start_with(IN_FILE, |_, edge| edge.args([switch])).expect("filed", "script", "passing", "");
    }
}

#[test]
fn scripts_over_http_are_refused_without_their_own_switch() {
    for config in ["", LOCAL] {
        let bench = Bench::start_with(config, |_, edge| edge.env("DOCKER_HOST", "unix://absent.sock"));
        let (http, script) = (bench.edge.http(), json!({"Args": ["true"], "Interval": "1s"}));
        let sidecar = json!({"Name": "web", "Connect": {"SidecarService": {"Check": script}}});
        for reply in [
            bench.try_register("c", script.clone()),
            bench.try_register("c", json!({"Args": ["true"], "DockerContainerID": "web"})),
            http.put("/v1/agent/service/register", json!({"Name": "web", "Checks": [{"TTL": "1h"}, script]})),
            http.put("/v1/agent/service/register", sidecar),
        ] {
            assert!(reply.status == 400 && reply.text().contains("enable_script_checks"), "{}", reply.text());
        }
        assert_eq!(
            [http.get("/v1/agent/checks").json(), http.get("/v1/agent/services").json()],
            [json!({}), json!({})]
        );
    }
}

#[test]
fn a_stored_script_is_critical_and_not_run_while_its_switch_is_off() {
    let bench = Bench::start(ON);
    bench.register("c", json!({"Args": ["sh", "-c", "echo >>runs; echo ran"], "FailuresBeforeCritical": 99}));
    bench.expect("c", "script", "passing", "ran");
    let assert_banned = || {
        assert_eq!(bench.local("c")["Status"], "critical");
        bench.expect("c", "script", "critical", "see enable_script_checks");
        let runs = bench.read("runs");
        throughout(Duration::from_millis(1500), "it is not run", || bench.read("runs") == runs);
    };

    bench.edge.stop().ok();
    bench.cluster.site.write("checks.hcl", LOCAL);
    bench.edge.restart();
    bench.edge.wait_ready();
    assert_banned();

    bench.reload(ON);
    bench.expect("c", "script", "passing", "ran");
    bench.reload("");
    assert_banned();
}

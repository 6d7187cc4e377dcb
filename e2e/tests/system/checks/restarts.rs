//! When saved health is believed.

use std::net::TcpListener;

use legation_e2e::{App, eventually, port};
use serde_json::json;

use super::Bench;

/// Runs a command that reads the machine's boot id from the file `boot`.
const WITH_BOOT_ID: [&str; 6] =
    ["unshare", "--mount", "sh", "-c", r#"mount --bind boot /proc/sys/kernel/random/boot_id && exec "$@""#, "sh"];

#[test]
#[ignore = "needs root: e2e/run --all"]
fn health_outlasts_a_restart_but_not_a_boot_after_which_the_application_is_late() {
    let bench = Bench::start_with("", |site, edge| {
        site.write("boot", "first");
        edge.under(WITH_BOOT_ID)
    });
    let (address, late) = (bench.edge.at(port::APP), bench.edge.at(port::APP + 1));
    let _app = App::start("web", address);
    let check = |address| json!({"HTTP": format!("http://{address}/"), "Timeout": "1h", "Status": "passing"});
    bench.register("c", check(address));
    bench.expect("c", "http", "passing", "200 OK");
    // No probe of this ends, so the status can only come from the disk.
    let _silent = TcpListener::bind(late).unwrap();
    bench.register("c", check(late));

    for (boot, status) in [("first", "passing"), ("second", "critical")] {
        bench.edge.kill();
        bench.cluster.site.write("boot", boot);
        bench.edge.restart();
        bench.edge.wait_ready();
        assert_eq!(bench.local("c")["Status"], status, "in the {boot} boot");
        bench.expect("c", "http", status, "");
    }
    bench.register("c", check(address));
    bench.expect("c", "http", "passing", "200 OK");
}

#[test]
fn health_that_grows_too_old_while_the_dataplane_is_down_is_not_believed() {
    let bench = Bench::start(r#"check { name = "long" ttl = "1h" } check { name = "short" ttl = "1s" }"#);
    for id in ["long", "short"] {
        bench.edge.http().put(&format!("/v1/agent/check/pass/{id}"), "").ok();
    }
    bench.edge.kill();
    let down = std::time::Instant::now();
    eventually("the short TTL is over", || down.elapsed().as_secs() >= 1);
    bench.edge.restart();
    bench.edge.wait_ready();
    assert_eq!([&bench.local("long")["Status"], &bench.local("short")["Status"]], ["passing", "critical"]);
}

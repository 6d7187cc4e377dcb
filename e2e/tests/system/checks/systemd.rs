//! OS service checks, against a real systemd that runs in a container.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use legation_e2e::Site;
use serde_json::json;

use super::Bench;
use super::container::Container;

/// The machine's own programs, with a control group and units that are the container's.
const OPTIONS: &str = "--cap-add SYS_ADMIN --cgroupns private --tmpfs /sys/fs/cgroup --tmpfs /run
    --volume /usr:/usr:ro --volume /lib:/lib:ro --volume /lib64:/lib64:ro
    --env container=docker --env SYSTEMD_UNIT_PATH=/units --env SYSTEMD_GENERATOR_PATH=/absent";

/// The container ends by itself if the test is killed.
const UNITS: [(&str, &str); 3] = [
    ("default.target", "Wants=web.service deadline.service"),
    ("web.service", "[Service]\nExecStart=/bin/busybox sleep 600"),
    ("deadline.service", "SuccessAction=exit-force\n[Service]\nExecStart=/bin/busybox sleep 600"),
];

/// With the units in the site's `image/units` too, and more of Docker's options.
pub(crate) fn boot(site: &Site, options: &str) -> Container {
    for (name, text) in UNITS {
        site.write(&format!("image/units/{name}"), format!("[Unit]\nDefaultDependencies=no\n{text}\n"));
    }
    Container::run(site, &format!("{OPTIONS} {options}"), "/lib/systemd/systemd")
}

#[test]
#[ignore = "needs Docker and systemd: e2e/run --all"]
fn an_os_service_check_follows_a_unit() {
    let bench = Bench::start_with("", |site, edge| edge.env("PATH", site.path("bin")));
    bench.register("web", json!({"OSService": "web"}));
    bench.expect("web", "os_service", "warning", "cannot run systemctl");

    let container = boot(&bench.cluster.site, "");
    let path = std::env::var("PATH").unwrap();
    let relay = format!("#!/bin/sh\nPATH='{path}' exec docker exec {} systemctl \"$@\"\n", container.name);
    fs::set_permissions(bench.cluster.site.write("bin/systemctl", relay), Permissions::from_mode(0o755)).unwrap();
    bench.expect("web", "os_service", "passing", "active (running)");
    for (command, status, words) in [
        ("stop web", "critical", "inactive (dead)"),
        ("start web", "passing", "active (running)"),
        ("kill --signal KILL web", "critical", "failed (failed)"),
    ] {
        container.exec(&format!("systemctl {command}"));
        bench.expect("web", "os_service", status, words);
    }
    bench.register("absent", json!({"OSService": "absent.service"}));
    bench.expect("absent", "os_service", "critical", "there is no such unit");

    drop(container);
    bench.expect("web", "os_service", "warning", "cannot ask systemd");
}

//! The Compose example and the systemd units, each run for real.

use std::fs;
use std::process::Command;

use legation_e2e::{
    Images, Janitor, Launch, Site, attempt, binary, envoy, eventually, eventually_eq, example, share_cores, unique_name,
};

use crate::checks::systemd::boot;

#[test]
#[ignore = "needs Docker and Compose: e2e/run --all"]
fn the_compose_example_meshes_two_services_and_keeps_its_data() {
    let _cores = share_cores();
    let (images, project) = (Images::shared(), unique_name());
    let script = format!(
        "REPOSITORY={} TAG={} APPLICATION_IMAGE={} SUBNET=172.30.{} docker-compose --project-name {project} --file '{}'",
        images.repository,
        Images::TAG,
        images.base(),
        rand::random::<u8>(),
        example("compose/compose.yaml").display()
    );
    let _janitor = Janitor::new(&format!("{script} down --volumes --timeout 0"));
    let compose = |words: &str| attempt(Command::new("sh").args(["-c", &format!("{script} {words}")]));
    let call = || compose("exec -T web timeout 30 wget -q -O - http://127.0.0.1:9191/");

    compose("up --detach").unwrap_or_else(|error| panic!("{error}{:?}", compose("logs --tail 20")));
    let voters =
        || compose("exec -T console dataplane operator raft list-peers").map(|peers| peers.matches("true").count());
    eventually_eq("the voters", voters, Ok(3));
    let explained = || compose("exec -T web wget -q -O - http://127.0.0.1:8500/v1/health/connect/api?passing");
    eventually("a healthy api", || explained().is_ok_and(|instances| instances.contains("api-sidecar-proxy")));
    assert!(call().is_err_and(|error| error.contains("error getting response")), "{:?}", call());
    compose("exec -T console dataplane intention create web api").unwrap();
    eventually_eq("the call", call, Ok("hello from api\n".into()));

    compose("down").and_then(|_| compose("up --detach")).unwrap();
    eventually_eq("the call, after a restart of everything", call, Ok("hello from api\n".into()));
}

#[test]
#[ignore = "needs Docker and systemd: e2e/run --all"]
fn the_systemd_units_run_reload_and_drain() {
    let site = Site::claim();
    let read = |name: &str| fs::read_to_string(example("systemd").join(name)).unwrap();
    for name in ["server", "dataplane"] {
        let unit = format!("legation-{name}.service");
        site.write(&format!("image/units/{unit}"), read(&unit).replace("/usr/local/bin/", "/programs/"));
        let alone =
            read(&format!("{name}.hcl")).replace("10.0.0.1", "127.0.0.1").replace("servers.internal", "127.0.0.1");
        site.write(&format!("image/etc/legation/{name}.d/{name}.hcl"), alone.replace("= 3", "= 1"));
    }
    site.write("image/etc/legation/server.d/open.hcl", "acl { enabled = false }");
    let web = r#"advertise_addr = "127.0.0.1", envoy_bin = "/programs/envoy", service { name = "web", connect { sidecar_service {} } }"#;
    site.write("image/etc/legation/dataplane.d/web.hcl", web);
    site.write("image/etc/legation/db.hcl", r#"service { name = "db" }"#);
    site.write("image/etc/passwd", "root:x:0:0::/:/bin/sh\nlegation:x:999:999::/:/bin/false\n");
    site.write("image/etc/group", "root:x:0:\nlegation:x:999:\n");
    site.write("image/units/sysinit.target", "[Unit]\nDefaultDependencies=no\n");
    Launch::new(&site, "init", binary("server")).args(["init", "--out", "image/etc/legation"]).run().ok();

    let programs = [("server", binary("server")), ("dataplane", binary("dataplane")), ("envoy", envoy())];
    let mounts = programs.map(|(name, path)| format!("--volume {}:/programs/{name}:ro", path.display())).join(" ");
    let host = boot(&site, &format!("{mounts} --volume /bin/kill:/bin/kill:ro --tmpfs /tmp --tmpfs /var/tmp"));
    host.exec("chown -R legation /etc/legation");
    eventually("systemd", || host.try_exec("systemctl is-active deadline").is_ok());
    host.exec("systemctl start legation-server legation-dataplane");
    eventually_eq(
        "its readiness",
        || host.try_exec("busybox wget -q -O - http://127.0.0.1:8500/ready").map(drop),
        Ok(()),
    );

    host.exec("mv /etc/legation/db.hcl /etc/legation/dataplane.d");
    host.exec("systemctl reload legation-server legation-dataplane");
    eventually("the new service", || host.exec("/programs/dataplane catalog services").contains("db\n"));
    host.exec("systemctl stop legation-dataplane legation-server");
    let ends = host.exec("systemctl show --value --property Result,NRestarts legation-dataplane legation-server");
    assert_eq!(ends.split_whitespace().collect::<Vec<_>>(), ["success", "0", "success", "0"]);
}

//! Docker checks, against the real engine.

use legation_e2e::port;
use serde_json::{Value, json};

use super::Bench;
use super::container::Container;

const ON: &str = "enable_script_checks = true";

/// It ends by itself if the test is killed.
fn idle_container(bench: &Bench) -> Container {
    Container::run(&bench.cluster.site, "", "/bin/busybox sleep 600")
}

fn script(container: &Container, script: &str) -> Value {
    json!({"DockerContainerID": container.name, "Args": ["/bin/busybox", "sh", "-c", script]})
}

#[test]
#[ignore = "needs Docker: e2e/run --all"]
fn a_docker_check_has_the_exit_code_and_output_of_a_program_in_the_container() {
    let bench = Bench::start(ON);
    let container = idle_container(&bench);
    for (id, text, status, output) in [
        ("zero", "ls /bin", "passing", "busybox\n"),
        ("one", "echo é >&2; exit 1", "warning", "é\n"),
        ("two", "yes | head -c 300000; exit 2", "critical", &"y\n".repeat(2048)),
    ] {
        bench.register(id, script(&container, text));
        bench.expect(id, "docker", status, output);
        assert_eq!(bench.local(id)["Output"], output);
    }
    bench.register("absent", json!({"DockerContainerID": container.name, "Args": ["/absent"], "Status": "passing"}));
    bench.expect("absent", "docker", "critical", "/absent");

    drop(container);
    bench.expect("zero", "docker", "critical", "No such container");
}

#[test]
#[ignore = "needs Docker: e2e/run --all"]
fn a_run_that_hangs_is_critical_and_no_other_starts_beside_it() {
    let bench = Bench::start(ON);
    let container = idle_container(&bench);
    let mut check = script(&container, "echo run >>/runs; until [ -e /go ]; do sleep 0.1; done; echo freed");
    check["Timeout"] = json!("2s");
    check["Status"] = json!("passing");
    bench.register("c", check);
    bench.expect("c", "docker", "critical", "the last run has still not ended");
    assert_eq!(container.exec("/bin/busybox cat /runs"), "run\n");

    container.exec("/bin/busybox touch /go");
    bench.expect("c", "docker", "passing", "freed");
}

#[test]
fn docker_host_says_where_the_engine_is() {
    for scheme in ["unix", "tcp"] {
        let mut place = String::new();
        let bench = Bench::start_with(ON, |site, edge| {
            place = match scheme {
                "unix" => site.path("absent.sock").display().to_string(),
                _ => format!("{}:{}", edge.ip(), port::APP),
            };
            edge.env("DOCKER_HOST", format!("{scheme}://{place}")).env("DOCKER_TLS_VERIFY", "")
        });
        bench.register("c", json!({"DockerContainerID": "web", "Args": ["true"], "Status": "passing"}));
        bench.expect("c", "docker", "critical", &format!("cannot reach the engine at {place}"));
    }
}

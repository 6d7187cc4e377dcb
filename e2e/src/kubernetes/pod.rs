//! A pod whose containers run in Docker, in one network namespace.

use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::kubelet::{Kubelet, NODE};
use super::translation::{Translator, items, text};
use crate::{Http, attempt, docker, eventually_eq};

/// Dropping it is the loss of its node: it is killed with no warning, and the API server is not told.
pub struct Pod<'a> {
    /// As the API server returned it.
    pub object: Value,
    /// Its address.
    pub ip: Ipv4Addr,
    /// How long its last sidecar took from the call that started it until its startup probe passed.
    pub sidecar_ready_after: Option<Duration>,
    kubelet: &'a Kubelet,
}

impl<'a> Pod<'a> {
    #[track_caller]
    pub(super) fn start(kubelet: &'a Kubelet, object: Value, ip: Ipv4Addr) -> Self {
        let mut pod = Self { object, ip, sidecar_ready_after: None, kubelet };
        let binding = json!({"metadata": {"name": pod.name()}, "target": {"kind": "Node", "name": NODE}});
        kubelet.kubernetes.post(&format!("{}/binding", pod.path()), binding);
        pod.translator().mount_volumes();
        let place = [format!("--network={}", kubelet.network.name), format!("--ip={ip}")];
        pod.create("sandbox", place.into_iter().chain([kubelet.images.base(), "sleep".into(), "inf".into()]));
        docker(["start", &pod.id("sandbox")]);

        for container in pod.object["spec"]["initContainers"].as_array().cloned().unwrap_or_default() {
            let (name, started) = (text(&container["name"]), pod.start_container(&container));
            if container["restartPolicy"] == "Always" {
                eventually_eq(&format!("the startup probe of {name}"), || pod.probe(name, "startup"), Ok(()));
                pod.sidecar_ready_after = Some(started.elapsed());
            } else {
                pod.wait_for_success(name);
            }
        }
        items(&pod.object["spec"]["containers"]).for_each(|container| _ = pod.start_container(container));
        pod.report(json!({"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}]}));
        pod
    }

    /// Its name.
    pub fn name(&self) -> &str {
        text(&self.object["metadata"]["name"])
    }

    /// One of its containers or init containers.
    #[track_caller]
    pub fn container(&self, name: &str) -> &Value {
        self.containers().find(|container| container["name"] == name).expect("the pod has that container")
    }

    /// A client of one of its ports, from outside the pod.
    pub fn http(&self, port: u16) -> Http {
        Http::new(SocketAddr::new(self.ip.into(), port))
    }

    /// Sends a container's `startup`, `readiness` or `liveness` probe, if it has one. It must be an HTTP probe.
    pub fn probe(&self, container: &str, kind: &str) -> Result<(), String> {
        let container = self.container(container);
        let Some(probe) = container.get(format!("{kind}Probe")).map(|probe| &probe["httpGet"]) else { return Ok(()) };
        let named = || items(&container["ports"]).find(|port| port["name"] == probe["port"])?["containerPort"].as_u64();
        let port = probe["port"].as_u64().or_else(named).expect("it is an HTTP probe") as u16;
        let reply = self.http(port).try_send("GET", text(&probe["path"]), "").map_err(|error| error.to_string())?;
        if reply.status < 400 { Ok(()) } else { Err(reply.text()) }
    }

    /// Waits for every readiness probe, and tells the API server.
    #[track_caller]
    pub fn ready(self) -> Self {
        for name in self.containers().map(|container| text(&container["name"])) {
            eventually_eq(
                &format!("the readiness of {name} in {}", self.name()),
                || self.probe(name, "readiness"),
                Ok(()),
            );
        }
        self.report(json!({"conditions": [{"type": "Ready", "status": "True"}]}));
        self
    }

    /// Runs a line of shell in a container.
    pub fn exec(&self, container: &str, line: &str) -> Result<String, String> {
        attempt(Command::new("docker").args(["exec", &self.id(container), "sh", "-c", line]))
    }

    /// All that a container has printed.
    pub fn log(&self, container: &str) -> String {
        let logs = attempt(Command::new("sh").args(["-c", "docker logs \"$0\" 2>&1", &self.id(container)]));
        logs.unwrap_or_else(|error| error)
    }

    /// Runs the preStop hooks, which is how a pod's end begins.
    #[track_caller]
    pub fn run_stop_hooks(&self) {
        for container in self.containers() {
            if let Some(command) = container.pointer("/lifecycle/preStop/exec/command") {
                docker(["exec", &self.id(text(&container["name"]))].into_iter().chain(items(command).map(text)));
            }
        }
    }

    /// Ends it as a deletion does: the hooks, the application, and last the sidecars.
    #[track_caller]
    pub fn stop(self) {
        self.run_stop_hooks();
        for name in items(&self.object["spec"]["containers"]).map(|container| text(&container["name"])) {
            docker(["stop", "--timeout=30", &self.id(name)]);
        }
        self.stop_sidecars();
        self.delete();
    }

    /// Kills it, and deletes it at once, so that its controller makes another.
    pub fn delete(self) {
        let (kubernetes, path) = (&self.kubelet.kubernetes, self.path());
        drop(self);
        kubernetes.call("DELETE", &format!("{path}?gracePeriodSeconds=0"), Value::Null);
    }

    /// Waits for its containers to succeed, as a Job's do, and then stops its sidecars.
    #[track_caller]
    pub fn complete(self) {
        items(&self.object["spec"]["containers"]).for_each(|container| self.wait_for_success(text(&container["name"])));
        self.stop_sidecars();
        self.report(json!({"phase": "Succeeded"}));
    }

    /// Each must end by itself, and well.
    #[track_caller]
    fn stop_sidecars(&self) {
        for sidecar in items(&self.object["spec"]["initContainers"]).rev().filter(|it| it["restartPolicy"] == "Always")
        {
            docker(["kill", "--signal=TERM", &self.id(text(&sidecar["name"]))]);
            self.wait_for_success(text(&sidecar["name"]));
        }
    }

    #[track_caller]
    fn wait_for_success(&self, container: &str) {
        let inspect = |format| docker(["inspect", format, &self.id(container)]);
        eventually_eq(&format!("the state of {container}"), || inspect("--format={{.State.Status}}"), "exited\n");
        assert_eq!(inspect("--format={{.State.ExitCode}}"), "0\n", "{container} of {} failed", self.name());
    }

    /// Gives the moment at which Docker was asked to start it.
    fn start_container(&self, container: &Value) -> Instant {
        let (name, network) = (text(&container["name"]), format!("--network=container:{}", self.id("sandbox")));
        self.create(name, [network].into_iter().chain(self.translator().arguments(container)));
        let started = Instant::now();
        docker(["start", &self.id(name)]);
        started
    }

    fn create(&self, container: &str, arguments: impl Iterator<Item = String>) {
        let labels = [&self.kubelet.network.name, &self.id("")].map(|label| format!("--label={label}"));
        let start = ["create".into(), "--pull=never".into(), format!("--name={}", self.id(container))];
        docker(start.into_iter().chain(labels).chain(arguments));
    }

    fn report(&self, status: Value) {
        self.kubelet.kubernetes.call("PATCH", &format!("{}/status", self.path()), json!({"status": status}));
    }

    fn containers(&self) -> impl Iterator<Item = &Value> {
        items(&self.object["spec"]["initContainers"]).chain(items(&self.object["spec"]["containers"]))
    }

    fn id(&self, container: &str) -> String {
        format!("{}-{}-{container}", self.kubelet.network.name, self.ip.octets()[3])
    }

    fn path(&self) -> String {
        self.translator().path(&format!("pods/{}", self.name()))
    }

    fn translator(&self) -> Translator<'_> {
        Translator { kubelet: self.kubelet, pod: &self.object, ip: self.ip }
    }
}

impl Drop for Pod<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for name in self.containers().map(|container| text(&container["name"])) {
                let log = self.log(name);
                let lines = Vec::from_iter(log.lines());
                eprintln!("\n── {name} of {} ──\n{}", self.name(), lines[lines.len().saturating_sub(30)..].join("\n"));
            }
            return;
        }
        let containers = docker(["ps", "--all", "--quiet", &format!("--filter=label={}", self.id(""))]);
        docker(["rm", "--force"].into_iter().chain(containers.lines()));
        self.kubelet.publish(|running| running.remove(&self.ip));
    }
}

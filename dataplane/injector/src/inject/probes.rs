//! A pod's probes: as checks of its service, and as the kubelet sends them once the firewall is in its way.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Probe;
use legation_local::NamedProbes;
use serde_json::{Value, json};

use super::{
    annotations::Annotations,
    pod::{Container, Pod},
    redirection::Redirection,
};

/// Where the proxy finds the application.
pub(super) const LOCALHOST: &str = "127.0.0.1";

/// A probe that the kubelet asks the dataplane to send. So it needs no way into the application, whatever its kind.
pub(super) struct Relayed {
    /// Its JSON pointer in the pod.
    place: String,
    pub(super) name: String,
    /// In the keys of a check.
    pub(super) definition: Value,
}

/// Where a probe goes.
struct Target {
    definition: Value,
    /// Absent if it names another host.
    own_port: Option<u16>,
}

pub(super) fn checks(annotations: &mut Annotations, pod: &Pod) -> Vec<Value> {
    let mut checks = Vec::new();
    for (_, container) in pod.running() {
        let Some(probe) = &container.readiness_probe else { continue };
        let Some(Target { definition: mut check, .. }) = target(probe, container) else {
            annotations.warn(format!(
                "the readiness probe of {:?} is not a check of the service: the sidecar cannot run it",
                container.name
            ));
            continue;
        };
        let or = |count: Option<i32>, default| count.filter(|count| *count > 0).unwrap_or(default);
        check["name"] = format!("Readiness of {}", container.name).into();
        check["interval"] = format!("{}s", or(probe.period_seconds, 10)).into();
        check["success_before_passing"] = or(probe.success_threshold, 1).into();
        check["failures_before_critical"] = or(probe.failure_threshold, 3).into();
        checks.push(check);
    }
    checks
}

pub(super) fn relayed(annotations: &mut Annotations, pod: &Pod, redirection: &Redirection) -> Vec<Relayed> {
    let mut relayed = Vec::new();
    for (place, container) in pod.running() {
        let Container { name, readiness_probe, liveness_probe, startup_probe, lifecycle, .. } = container;
        for (kind, probe) in [("readiness", readiness_probe), ("liveness", liveness_probe), ("startup", startup_probe)]
        {
            if let Some(Target { definition, own_port: Some(port) }) =
                probe.as_ref().and_then(|it| target(it, container))
                && redirection.relays_probes
                && !redirection.leaves_open(port)
            {
                relayed.push(Relayed {
                    place: format!("{place}/{kind}Probe"),
                    name: format!("{name}/{kind}"),
                    definition,
                });
            }
        }
        // To relay a hook would let any caller set it off.
        let hooks = lifecycle.iter().flat_map(|it| [&it.post_start, &it.pre_stop]).flatten();
        let ports = hooks.filter_map(|hook| container.port(&hook.http_get.as_ref()?.port));
        for port in ports.filter(|port| !redirection.leaves_open(*port)) {
            annotations.warn(format!(
                "the kubelet cannot reach the hook of {name:?} on {port}: use exec, or exclude the port"
            ));
        }
    }
    relayed
}

impl Relayed {
    pub(super) fn rewrite(&self, pod: &mut Value, admin_port: u16) {
        if let Some(probe) = pod.pointer_mut(&self.place).and_then(Value::as_object_mut) {
            probe.retain(|key, _| !["tcpSocket", "grpc"].contains(&key.as_str()));
            probe.insert(
                "httpGet".into(),
                json!({"path": format!("{}{}", NamedProbes::PATH, self.name), "port": admin_port}),
            );
        }
    }
}

/// Nothing, for a probe that runs a command or names a port that there is not.
fn target(probe: &Probe, container: &Container) -> Option<Target> {
    let (host, port) = match probe {
        Probe { http_get: Some(http), .. } => (http.host.as_deref(), container.port(&http.port)?),
        Probe { tcp_socket: Some(tcp), .. } => (tcp.host.as_deref(), container.port(&tcp.port)?),
        Probe { grpc: Some(grpc), .. } => (None, grpc.port.try_into().ok()?),
        _ => return None,
    };
    let host = host.filter(|host| !host.is_empty());
    let address = format!("{}:{port}", host.unwrap_or(LOCALHOST));
    let mut definition = match (&probe.http_get, &probe.grpc) {
        (Some(http), _) => {
            let scheme = http.scheme.as_deref().unwrap_or("http").to_ascii_lowercase();
            let path = http.path.as_deref().unwrap_or_default();
            let url = format!("{scheme}://{address}/{}", path.strip_prefix('/').unwrap_or(path));
            // Applications know a probe by this name, and leave it out of their logs.
            let mut headers = BTreeMap::<_, Vec<&str>>::new();
            for header in http.http_headers.iter().flatten() {
                headers.entry(header.name.to_ascii_lowercase()).or_default().push(&header.value);
            }
            headers.entry("user-agent".into()).or_insert(vec!["kube-probe/1"]);
            json!({"http": url, "header": headers, "accept_redirects": true, "tls_skip_verify": true})
        }
        (None, Some(grpc)) => json!({"grpc": format!("{address}/{}", grpc.service.as_deref().unwrap_or_default())}),
        (None, None) => json!({"tcp": address}),
    };
    definition["timeout"] = format!("{}s", probe.timeout_seconds.unwrap_or(1).max(1)).into();
    Some(Target { definition, own_port: host.is_none().then_some(port) })
}

//! The containers and volumes that a pod gains.

use std::{collections::BTreeSet, num::NonZeroU16};

use serde_json::{Map, Value, json};

use super::{CA_PIN_KEY, Plan, annotations::Annotations, pod::Pod, resources, upstreams::Upstream};

pub(super) const SIDECAR: &str = "legation-dataplane";
const REDIRECT: &str = "legation-redirect";
/// The user of the dataplane and its Envoy, whose connections the firewall leaves alone.
pub(super) const UID: u32 = 5995;
/// The annotation that the sidecar sees as its config file.
pub(super) const SETTINGS: &str = "legation/dataplane.json";

pub(super) const DATA: &str = "/var/lib/legation";
pub(super) const PID_FILE: &str = "/var/lib/legation/pid";
pub(super) const IDENTITY: &str = "/etc/legation";
const VOLUMES: [&str; 2] = ["legation-data", "legation-identity"];
const TOKEN_SECONDS: u32 = 3600;

pub(super) struct Additions {
    /// They go first, so that the pod's own init containers can use the mesh.
    init_containers: Vec<Value>,
    volumes: Vec<Value>,
    /// For each of the application's containers.
    variables: Vec<Value>,
}

impl Additions {
    pub(super) fn read(annotations: &mut Annotations, pod: &Pod, plan: &Plan) -> Self {
        let containers = pod.spec.containers.iter().chain(&pod.spec.init_containers).map(|it| &it.name);
        for name in containers.chain(pod.spec.volumes.iter().map(|volume| &volume.name)) {
            if [SIDECAR, REDIRECT].iter().chain(&VOLUMES).any(|own| own == name) {
                annotations.refuse_pod(format!("the sidecar needs the name {name:?}, which the pod has used"));
            }
        }
        let common = json!({
            "image": plan.flags.image,
            "imagePullPolicy": plan.flags.image_pull_policy,
            "command": ["dataplane"],
            "resources": resources::read(annotations),
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]},
                "readOnlyRootFilesystem": true,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        });
        let own = plan.redirection.iter().map(|it| redirect(it.arguments(plan.metrics.admin_port)));
        let init_containers = own.chain([sidecar(annotations, plan)]).map(|mut container| {
            json_patch::merge(&mut container, &common);
            container
        });
        Self {
            init_containers: init_containers.collect(),
            volumes: [volumes(&plan.flags.audience).into(), objects(annotations, "consul-sidecar-user-volume")]
                .concat(),
            variables: plan.service.upstreams.iter().flat_map(Upstream::variables).collect(),
        }
    }

    pub(super) fn add_to(self, pod: &mut Value) {
        for key in ["containers", "initContainers"] {
            for container in pod["spec"].get_mut(key).and_then(Value::as_array_mut).into_iter().flatten() {
                // A variable can refer only to those before it, and a server-side apply refuses two of one name.
                let mut variables = self.variables.clone();
                let own = container.get("env").and_then(Value::as_array).into_iter().flatten();
                let mut taken = BTreeSet::from_iter(own.map(|variable| variable["name"].to_string()));
                variables.retain(|variable| taken.insert(variable["name"].to_string()));
                prepend(container, "env", variables);
            }
        }
        prepend(&mut pod["spec"], "initContainers", self.init_containers);
        prepend(&mut pod["spec"], "volumes", self.volumes);
    }
}

fn redirect(arguments: Vec<String>) -> Value {
    let as_root =
        json!({"runAsUser": 0, "runAsGroup": 0, "runAsNonRoot": false, "capabilities": {"add": ["NET_ADMIN"]}});
    json!({"name": REDIRECT, "args": arguments, "securityContext": as_root})
}

/// An init container that is always restarted starts before the application and stops after it, so a Job completes.
fn sidecar(annotations: &mut Annotations, plan: &Plan) -> Value {
    let field = |name, path| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    let mut variables = vec![
        field("POD_NAME", "metadata.name"),
        field("POD_NAMESPACE", "metadata.namespace"),
        field("POD_IP", "status.podIP"),
    ];
    if plan.flags.ca_pin.is_none() {
        annotations.warn(format!(
            "with no --ca-pin, its namespace needs a ConfigMap legation-ca-pin with the key {CA_PIN_KEY}"
        ));
        let pin = json!({"configMapKeyRef": {"name": "legation-ca-pin", "key": CA_PIN_KEY}});
        variables.push(json!({"name": "LEGATION_CA_PIN", "valueFrom": pin}));
    }
    let mounts = vec![
        json!({"name": VOLUMES[0], "mountPath": DATA}),
        json!({"name": VOLUMES[1], "mountPath": IDENTITY, "readOnly": true}),
    ];
    let mut sidecar = json!({
        "name": SIDECAR,
        "restartPolicy": "Always",
        "args": [
            "run",
            format!("--config-file={IDENTITY}/dataplane.json"),
            "--node=$(POD_NAME).$(POD_NAMESPACE)",
            "--advertise=$(POD_IP)",
            "--node-meta=pod-name:$(POD_NAME)",
            "--node-meta=k8s-namespace:$(POD_NAMESPACE)",
        ],
        "env": variables,
        "volumeMounts": ([mounts, objects(annotations, "consul-sidecar-user-volume-mount")].concat()),
        // The hook runs as the application is told to stop, and the signal comes only after it has.
        "lifecycle": {"preStop": {"exec": {"command": ["dataplane", "withdraw", format!("--pid-file={PID_FILE}")]}}},
        "securityContext": {"runAsUser": UID, "runAsGroup": UID, "runAsNonRoot": true},
    });
    json_patch::merge(&mut sidecar, &own_probes(annotations, plan));
    sidecar
}

fn own_probes(annotations: &mut Annotations, plan: &Plan) -> Value {
    let mut count =
        |name| annotations.number::<u16>(name, "a whole number").and_then(NonZeroU16::new).map(NonZeroU16::get);
    let period = count("sidecar-probe-period-seconds").unwrap_or(1);
    let tries = count("sidecar-probe-failure-threshold");
    let patience = count("sidecar-proxy-startup-failure-seconds").unwrap_or(300);
    let get = |path| json!({"path": path, "port": plan.metrics.admin_port});
    // A pod that has no readiness probe is not held to the check of its port, which it never asked for.
    let readiness = if plan.service.checks.is_empty() { "/ready" } else { "/serving" };
    json!({
        "startupProbe": {
            "httpGet": get("/ready"),
            "periodSeconds": period,
            "failureThreshold": tries.unwrap_or(patience.div_ceil(period)),
            "initialDelaySeconds": count("sidecar-initial-probe-check-delay-seconds"),
            "timeoutSeconds": count("sidecar-probe-check-timeout-seconds"),
        },
        "readinessProbe": {"httpGet": get(readiness), "periodSeconds": 2},
        "livenessProbe": count("sidecar-proxy-liveness-failure-seconds")
            .map(|seconds| json!({"httpGet": get("/health"), "periodSeconds": 1, "failureThreshold": seconds})),
    })
}

/// Keys and tokens stay in memory, and off the node's disk.
fn volumes(audience: &str) -> [Value; 2] {
    let token = json!({"path": "token", "audience": audience, "expirationSeconds": TOKEN_SECONDS});
    let settings =
        json!({"path": "dataplane.json", "fieldRef": {"fieldPath": format!("metadata.annotations['{SETTINGS}']")}});
    let sources = json!([{"serviceAccountToken": token}, {"downwardAPI": {"items": [settings]}}]);
    [
        json!({"name": VOLUMES[0], "emptyDir": {"medium": "Memory"}}),
        json!({"name": VOLUMES[1], "projected": {"sources": sources}}),
    ]
}

fn objects(annotations: &mut Annotations, name: &str) -> Vec<Value> {
    annotations.json::<Vec<Map<String, Value>>>(name).into_iter().flatten().map(Value::Object).collect()
}

fn prepend(object: &mut Value, key: &str, mut items: Vec<Value>) {
    if let Some(object) = object.as_object_mut().filter(|_| !items.is_empty()) {
        items.extend(object.get(key).and_then(Value::as_array).into_iter().flatten().cloned());
        object.insert(key.into(), items.into());
    }
}

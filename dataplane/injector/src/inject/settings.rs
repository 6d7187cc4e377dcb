//! The sidecar's config file. Users' text goes there and never into its arguments, where the kubelet would expand it.

use std::num::NonZeroU16;

use legation_local::{Definitions, NamedProbes};
use serde_json::{Value, json};

use super::{
    Plan,
    annotations::Annotations,
    containers::{DATA, IDENTITY, PID_FILE},
    pod::Pod,
    upstreams,
};

const KUBERNETES_SERVICE: &str = "kubernetes-service";

pub(super) fn of_dataplane(annotations: &mut Annotations, pod: &Pod, plan: &Plan) -> Value {
    let Plan { flags, service, redirection, metrics, relayed } = plan;
    let grace =
        annotations.number::<u16>("sidecar-proxy-lifecycle-shutdown-grace-period-seconds", "a number of seconds");
    let mut settings = json!({
        "data_dir": format!("{DATA}/data"),
        "pid_file": PID_FILE,
        "retry_join": flags.server,
        "ca_pin": flags.ca_pin.map(|pin| pin.to_string()),
        "login_method": flags.login_method,
        "login_jwt_file": format!("{IDENTITY}/token"),
        "admin_addr": format!("0.0.0.0:{}", metrics.admin_port),
        "metrics_path": metrics.path,
        "merge_metrics": metrics.merged.as_ref().map(|url| [url]),
        "resolv_conf": redirection.as_ref().filter(|it| it.captures_dns).map(|_| "/etc/resolv.conf"),
        "virtual_ip_variable": cluster_ip_variable(annotations, pod, plan),
        "envoy_args": Some(envoy_arguments(annotations)).filter(|arguments| !arguments.is_empty()),
        "outbound_grace": grace.map(|seconds| format!("{seconds}s")),
        "probes": (!relayed.is_empty()).then(|| Value::from_iter(relayed.iter().map(|it| (&it.name, it.definition.clone())))),
        "service": service.definition(redirection.is_some()),
    });
    settings.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
    if !annotations.has_faults()
        && let Err(faults) = read_as_a_dataplane_would(&settings)
    {
        for fault in faults.iter() {
            annotations.refuse_pod(format!("the sidecar would not start: {}: {}", fault.path, fault.message));
        }
    }
    settings
}

/// The kubelet gives a container the cluster IP of each Service of its namespace as it starts. So the Service may be made
/// after the pod is admitted, and nothing has to watch Services.
fn cluster_ip_variable(annotations: &mut Annotations, pod: &Pod, plan: &Plan) -> Option<String> {
    let name = annotations.text(KUBERNETES_SERVICE).unwrap_or_else(|| plan.service.name.clone());
    plan.service.port?;
    if pod.spec.enable_service_links == Some(false) {
        annotations.warn(format!(
            "without enableServiceLinks, the mesh does not learn the cluster IP of the Service {name:?}"
        ));
        return None;
    }
    Some(upstreams::variable(&name, "SERVICE_HOST"))
}

fn envoy_arguments(annotations: &mut Annotations) -> Vec<String> {
    const CONCURRENCY: &str = "consul-envoy-proxy-concurrency";
    let split = |text: &str| shlex::split(text).ok_or("a quotation mark is not closed");
    let mut arguments = annotations.with("envoy-extra-args", split).unwrap_or_default();
    match annotations.number::<NonZeroU16>(CONCURRENCY, "a number of threads") {
        Some(_) if arguments.iter().any(|argument| argument == "--concurrency") => {
            annotations.ignore(CONCURRENCY, "envoy-extra-args has --concurrency");
        }
        Some(threads) => arguments.extend(["--concurrency".into(), threads.to_string()]),
        None => {}
    }
    arguments
}

/// What no annotation's own check finds is better refused now than found in the log of a pod that cannot start.
fn read_as_a_dataplane_would(settings: &Value) -> Result<(), legation_hcl::Faults> {
    let file = legation_hcl::parse_json("settings", settings.to_string().as_bytes())?;
    let decoded = legation_hcl::decode_with(&file, |input| {
        input.fields(|fields| {
            Definitions::read(fields);
            fields.with("probes", NamedProbes::read);
            fields.ignore_rest();
        })
    });
    decoded.map(drop)
}

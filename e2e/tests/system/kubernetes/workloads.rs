//! The example's pods, as the webhook left them.

use legation_e2e::{Pod, eventually, eventually_eq};
use serde_json::Value;

use super::{Installed, manifest};

pub(super) const GREETING: &str = "hello from api\n";
const SIDECAR: &str = "legation-dataplane";

fn fetch(web: &Pod, url: &str) -> Result<String, String> {
    web.exec("web", &format!("timeout 30 wget -q -O - {url}"))
}

fn passing(cluster: &Installed, service: &str) -> Vec<Value> {
    serde_json::from_value(cluster.api.get(&format!("/v1/health/connect/{service}?passing")).json()).unwrap()
}

fn has_node(cluster: &Installed, pod: &str) -> bool {
    cluster.api.try_json(&format!("/v1/catalog/node/{pod}.default")).is_none_or(|node| !node.is_null())
}

pub(super) fn a_call_is_denied_until_a_resource_allows_it<'a>(cluster: &Installed<'a>) -> [Pod<'a>; 2] {
    let kubelet = cluster.kubelet;
    let merging = "annotations:\n        consul.hashicorp.com/enable-metrics-merging: \"true\"";
    kubelet.apply("default", &manifest("api.yaml").replace("annotations:", merging)).unwrap();
    kubelet.apply("default", &manifest("web.yaml")).unwrap();
    let [api, web] = ["app=api", "app=web"].map(|label| kubelet.run("default", label).ready());
    assert_eq!(web.exec(SIDECAR, "id -u; touch /tmp/file 2>/dev/null || echo read-only").unwrap(), "5995\nread-only\n");
    assert!(!api.log(SIDECAR).contains("anonymous"), "{}", api.log(SIDECAR));

    eventually_eq("the instances of api", || passing(cluster, "api").len(), 1);
    let instance = passing(cluster, "api").remove(0);
    assert_eq!(instance["Node"]["Node"], format!("{}.default", api.name()));
    assert_eq!(instance["Node"]["Address"], api.ip.to_string());

    let ways = ["http://api/".into(), "http://api.virtual.consul/".into(), format!("http://{}:8080/", api.ip)];
    for url in &ways {
        let refusal = fetch(&web, url).unwrap_err();
        assert!(refusal.contains("error getting response"), "{url}: {refusal}");
    }
    assert!(api.http(8080).try_send("GET", "/", "").is_err(), "a caller outside the mesh went round the proxy");

    kubelet.apply("default", &manifest("intentions.yaml")).unwrap();
    kubelet.kubernetes.kubectl("wait --for=condition=Synced serviceintentions/api --timeout=60s").unwrap();
    ways[..2].iter().for_each(|url| eventually_eq(url, || fetch(&web, url), Ok(GREETING.into())));
    assert!(fetch(&web, &ways[2]).is_err());
    [api, web]
}

pub(super) fn the_application_has_the_api_and_dns(web: &Pod) {
    assert!(fetch(web, "http://localhost:8500/v1/health/service/api").unwrap().contains("Readiness of api"));
    let refusal = fetch(web, "http://localhost:8500/v1/kv/secret").unwrap_err();
    assert!(refusal.contains("403"), "{refusal}");
    let found = web.exec("web", "nslookup -type=a web.service.consul. 127.0.0.1:8600").unwrap();
    assert!(found.contains(&web.ip.to_string()), "{found}");
}

pub(super) fn a_probe_passes_the_firewall_and_decides_health(cluster: &Installed, api: &Pod) {
    api.exec("api", "mv /tmp/index.html /tmp/away; echo app_requests 7 >/tmp/metrics").unwrap();
    assert!(api.probe("api", "readiness").unwrap_err().contains("404"));
    eventually_eq("the healthy instances", || passing(cluster, "api").len(), 0);
    assert!(api.probe(SIDECAR, "readiness").unwrap_err().contains("Readiness of api"));
    api.exec("api", "mv /tmp/away /tmp/index.html").unwrap();
    eventually_eq("the probe", || api.probe("api", "readiness"), Ok(()));
    eventually_eq("the healthy instances", || passing(cluster, "api").len(), 1);

    let hint = |key: &str| api.object["metadata"]["annotations"][format!("prometheus.io/{key}")].as_str().unwrap();
    let metrics = api.http(hint("port").parse().unwrap()).get(hint("path")).ok().text();
    for line in ["\nlegation_link_connected 1\n", "\nenvoy_server_live{", "\napp_requests 7\n"] {
        assert!(metrics.contains(line), "{line:?} is missing");
    }
}

/// It has no firewall, and is injected offline.
pub(super) fn a_job_calls_an_upstream_at_once_and_completes(cluster: &Installed) {
    let job = r#"
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec:
  template:
    metadata:
      annotations:
        consul.hashicorp.com/connect-inject: "true"
        consul.hashicorp.com/transparent-proxy: "false"
        consul.hashicorp.com/connect-service-upstreams: api:9191
    spec:
      serviceAccountName: web
      restartPolicy: Never
      containers:
        - name: once
          image: busybox:1.37
          command: [wget, -O-, "http://$(API_CONNECT_SERVICE_HOST):$(API_CONNECT_SERVICE_PORT)/"]
"#;
    let kubelet = cluster.kubelet;
    let pin =
        kubelet.kubernetes.kubectl("get -n legation configmap legation-ca-pin -o jsonpath={.data.ca-pin}").unwrap();
    let image = format!("{}/dataplane:test", kubelet.images.repository);
    kubelet.apply("default", &super::offline::inject(job, &["--ca-pin", &pin, "--image", &image]).ok()).unwrap();

    let pod = kubelet.run("default", "job-name=once");
    assert_eq!(pod.object["spec"]["initContainers"].as_array().unwrap().len(), 1);
    let name = pod.name().to_owned();
    pod.complete();
    kubelet.kubernetes.kubectl("wait --for=condition=Complete job/once --timeout=60s").unwrap();
    assert!(!has_node(cluster, &name));
}

pub(super) fn a_stopping_pod_leaves_discovery_first(cluster: &Installed, web: Pod) {
    eventually("its sidecar's link", || fetch(&web, "http://localhost:8500/v1/catalog/nodes").is_ok());
    eventually_eq("the instances of web", || passing(cluster, "web").len(), 1);
    web.run_stop_hooks();
    eventually("its leaving", || web.probe(SIDECAR, "readiness").is_err() && !has_node(cluster, web.name()));
    eventually_eq("a call of the application's", || fetch(&web, "http://api/"), Ok(GREETING.into()));
    web.stop();
}

pub(super) fn a_pod_that_vanishes_is_reaped(cluster: &Installed, api: Pod) {
    let name = api.name().to_owned();
    assert!(has_node(cluster, &name));
    drop(api);
    eventually_eq("the healthy instances", || passing(cluster, "api").len(), 0);
    eventually("the reaping", || !has_node(cluster, &name));
}

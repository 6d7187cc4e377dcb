mod refusals;

use clap::Parser;

use super::*;

const PIN: &str = "sha256:0000000000000000000000000000000000000000000000000000000000000000";

pub(crate) fn injector(words: &str) -> Injector {
    #[derive(Parser)]
    struct Cli {
        #[command(flatten)]
        flags: InjectorFlags,
    }
    Cli::parse_from(["injector", "--ca-pin", PIN].into_iter().chain(words.split_whitespace())).flags.build().unwrap()
}

/// A pod of the account `web` that asks for a sidecar, with `spec` merged into its own.
fn pod(annotations: &[(&str, &str)], spec: Value) -> Value {
    let annotations =
        [(INJECT, "true")].iter().chain(annotations).map(|(name, value)| (format!("{PREFIX}{name}"), *value));
    let container = json!({"name": "app", "ports": [{"name": "http", "containerPort": 8080}, {"name": "stats", "containerPort": 9090}]});
    let mut pod = json!({
        "metadata": {"annotations": Value::from_iter(annotations)},
        "spec": {"serviceAccountName": "web", "containers": [container]},
    });
    json_patch::merge(&mut pod["spec"], &spec);
    pod
}

struct Injected {
    pod: Value,
    settings: Value,
    warnings: Vec<String>,
}

#[track_caller]
fn injected_by(injector: &Injector, mut pod: Value) -> Injected {
    let outcome = injector.inject(&mut pod, Namespace::default());
    let Ok(Outcome::Injected { warnings }) = outcome else { panic!("{outcome:?}") };
    let settings =
        serde_json::from_str(pod["metadata"]["annotations"][containers::SETTINGS].as_str().unwrap()).unwrap();
    Injected { pod, settings, warnings }
}

#[track_caller]
fn injected(annotations: &[(&str, &str)], spec: Value) -> Injected {
    injected_by(&injector(""), pod(annotations, spec))
}

impl Injected {
    fn init(&self, position: usize) -> &Value {
        &self.pod["spec"]["initContainers"][position]
    }

    fn proxy(&self) -> &Value {
        &self.settings["service"]["connect"]["sidecar_service"]["proxy"]
    }
}

#[test]
fn the_sidecar_starts_first_and_only_the_redirect_has_a_privilege() {
    let own = json!({"name": "migrate", "unknownField": 1});
    let mut done = injected(&[], json!({"initContainers": [own], "volumes": null}));
    assert_eq!((done.init(2), done.warnings.len()), (&own, 0));
    let (redirect, sidecar) = (&done.init(0)["securityContext"], done.init(1));
    assert_eq!(redirect["capabilities"], json!({"add": ["NET_ADMIN"], "drop": ["ALL"]}));
    assert_eq!(
        sidecar["securityContext"],
        json!({
            "runAsUser": 5995, "runAsGroup": 5995, "runAsNonRoot": true, "readOnlyRootFilesystem": true,
            "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
        })
    );
    assert_eq!(sidecar["restartPolicy"], "Always");
    assert_eq!(
        sidecar["startupProbe"],
        json!({"httpGet": {"path": "/ready", "port": 20200}, "periodSeconds": 1, "failureThreshold": 300})
    );
    assert_eq!(done.settings["virtual_ip_variable"], "WEB_SERVICE_HOST");

    let once = done.pod.clone();
    assert_eq!(injector("").inject(&mut done.pod, Namespace::default()), Ok(Outcome::AlreadyInjected));
    assert_eq!(done.pod, once);
}

#[test]
fn the_annotations_describe_the_service() {
    let done = injected(
        &[
            ("connect-service", "web"),
            ("connect-service-port", "stats"),
            ("kubernetes-service", "web-front"),
            ("service-tags", r"v1, a\,b,$(POD_IP),"),
            ("service-meta-team", "\"quoted\" ${text}"),
            ("proxy-config-map", r#"{"local_connect_timeout_ms": 900}"#),
            ("envoy-extra-args", "--log-format '%v and $(POD_IP)'"),
            ("consul-envoy-proxy-concurrency", "4"),
            ("sidecar-proxy-lifecycle-shutdown-grace-period-seconds", "7"),
        ],
        json!({}),
    );
    let service = &done.settings["service"];
    assert_eq!([&service["name"], &service["port"]], [&json!("web"), &json!(9090)]);
    assert_eq!(service["tags"], json!(["v1", "a,b", "$(POD_IP)"]));
    assert_eq!(service["meta"], json!({"team": "\"quoted\" ${text}"}));
    assert_eq!(service["checks"], json!([{"name": "Listening", "tcp": "127.0.0.1:9090", "interval": "10s"}]));
    assert_eq!(done.proxy()["config"], json!({"local_connect_timeout_ms": 900}));
    assert_eq!(done.settings["envoy_args"], json!(["--log-format", "%v and $(POD_IP)", "--concurrency", "4"]));
    assert_eq!(
        [&done.settings["outbound_grace"], &done.settings["virtual_ip_variable"]],
        ["7s", "WEB_FRONT_SERVICE_HOST"]
    );
}

#[test]
fn upstreams_are_read_in_each_form_and_named_to_the_application() {
    let list = "my-db:1, cache:2:dc2,\nprepared_query:near:3, a.svc:4, a.svc.team.ns.west.peer:5, a.svc.dc3.dc:6, a.svc.east.ap:7";
    let done = injected(
        &[("connect-service-upstreams", list)],
        json!({"containers": [{"name": "app", "env": [{"name": "OWN"}]}]}),
    );
    let short =
        |upstream: &Value| upstream.to_string().replace("destination_", "").replace('"', "").replace("local_bind_", "");
    assert_eq!(
        Vec::from_iter(done.proxy()["upstreams"].as_array().unwrap().iter().map(short)),
        [
            "{name:my-db,type:service,port:1}",
            "{datacenter:dc2,name:cache,type:service,port:2}",
            "{name:near,type:prepared_query,port:3}",
            "{name:a,type:service,port:4}",
            "{name:a,namespace:team,peer:west,type:service,port:5}",
            "{datacenter:dc3,name:a,type:service,port:6}",
            "{name:a,partition:east,type:service,port:7}",
        ]
    );
    let variables = done.pod["spec"]["containers"][0]["env"].as_array().unwrap();
    assert_eq!(variables[1], json!({"name": "MY_DB_CONNECT_SERVICE_PORT", "value": "1"}));
    assert_eq!((variables.len(), &variables[8]["name"]), (9, &json!("OWN")));
}

#[test]
fn exclusions_reach_the_firewall() {
    let done = injected(
        &[
            ("transparent-proxy-exclude-inbound-ports", "stats, 7000-7010"),
            ("transparent-proxy-exclude-outbound-ports", "5432"),
            ("transparent-proxy-exclude-outbound-cidrs", "10.1.0.0/16,10.2.0.1"),
            ("transparent-proxy-exclude-uids", "77"),
            ("consul-dns", "false"),
        ],
        json!({}),
    );
    let expected = "redirect-traffic --close-ipv6 --proxy-uid=5995 --proxy-inbound-port=20000 --exclude-inbound-port=20200 \
        --exclude-inbound-port=9090 --exclude-inbound-port=7000:7010 --exclude-outbound-port=5432 \
        --exclude-outbound-cidr=10.1.0.0/16 --exclude-outbound-cidr=10.2.0.1/32 --exclude-uid=77";
    assert_eq!(done.init(0)["args"], Value::from_iter(expected.split(' ')));
    assert_eq!((&done.proxy()["mode"], &done.settings["resolv_conf"]), (&json!("transparent"), &Value::Null));
}

fn probed() -> Value {
    let http = json!({"path": "/ready?deep=1", "port": "http", "scheme": "HTTPS", "httpHeaders": [{"name": "Host", "value": "web"}]});
    let app = json!({
        "name": "app",
        "ports": [{"name": "http", "containerPort": 8080}],
        "readinessProbe": {"httpGet": http, "periodSeconds": 4, "timeoutSeconds": 2, "failureThreshold": 5},
        "livenessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 9},
        "startupProbe": {"exec": {"command": ["true"]}},
    });
    let helper =
        json!({"name": "helper", "restartPolicy": "Always", "livenessProbe": {"grpc": {"port": 7070, "service": "h"}}});
    json!({"containers": [app], "initContainers": [helper]})
}

#[test]
fn a_readiness_probe_is_a_check_and_every_network_probe_is_relayed() {
    let done = injected(&[], probed());
    let mut expected = json!({
        "http": "https://127.0.0.1:8080/ready?deep=1", "header": {"host": ["web"], "user-agent": ["kube-probe/1"]},
        "accept_redirects": true, "tls_skip_verify": true, "timeout": "2s",
    });
    assert_eq!(
        done.settings["probes"],
        json!({
            "app/readiness": expected,
            "app/liveness": {"tcp": "127.0.0.1:8080", "timeout": "1s"},
            "helper/liveness": {"grpc": "127.0.0.1:7070/h", "timeout": "1s"},
        })
    );
    let timing = json!({"name": "Readiness of app", "interval": "4s", "success_before_passing": 1, "failures_before_critical": 5});
    json_patch::merge(&mut expected, &timing);
    assert_eq!(done.settings["service"]["checks"], json!([expected]));
    assert_eq!(done.init(1)["readinessProbe"]["httpGet"]["path"], "/serving");

    let app = &done.pod["spec"]["containers"][0];
    assert_eq!(
        app["livenessProbe"],
        json!({"httpGet": {"path": "/probes/app/liveness", "port": 20200}, "periodSeconds": 9})
    );
    assert_eq!(app["startupProbe"], json!({"exec": {"command": ["true"]}}));
    assert_eq!(done.init(2)["livenessProbe"], json!({"httpGet": {"path": "/probes/helper/liveness", "port": 20200}}));
}

#[test]
fn a_probe_that_the_kubelet_can_send_is_left() {
    for annotation in [
        ("transparent-proxy", "false"),
        ("transparent-proxy-overwrite-probes", "false"),
        ("transparent-proxy-exclude-inbound-ports", "7000:8080"),
    ] {
        let done = injected(&[annotation], probed());
        assert_eq!(
            (&done.pod["spec"]["containers"], &done.settings["probes"]),
            (&probed()["containers"], &Value::Null)
        );
    }
}

#[test]
fn metrics_are_served_only_when_asked_for() {
    assert_eq!(injected(&[], json!({})).settings["metrics_path"], Value::Null);
    let asked = [
        ("enable-metrics-merging", "true"),
        ("service-metrics-port", "stats"),
        ("service-metrics-path", "/m?all"),
        ("prometheus-scrape-port", "9102"),
        ("prometheus-scrape-path", "/merged"),
    ];
    let Injected { settings, pod, .. } = injected(&asked, json!({}));
    assert_eq!([&settings["admin_addr"], &settings["metrics_path"]], ["0.0.0.0:9102", "/merged"]);
    assert_eq!(settings["merge_metrics"], json!(["http://127.0.0.1:9090/m?all"]));
    let hints = ["scrape", "port", "path"].map(|key| &pod["metadata"]["annotations"][format!("prometheus.io/{key}")]);
    assert_eq!(hints, ["true", "9102", "/merged"]);
}

#[test]
fn a_pod_wins_over_the_defaults() {
    let injector = injector(
        "--default sidecar-proxy-cpu-limit=2 --default sidecar-proxy-memory-limit=1Gi --default transparent-proxy=false",
    );
    let done = injected_by(
        &injector,
        pod(&[("sidecar-proxy-cpu-limit", "0"), ("sidecar-proxy-memory-limit", "50M")], json!({})),
    );
    assert_eq!(
        done.init(0)["resources"],
        json!({"requests": {"cpu": "25m", "memory": "50M"}, "limits": {"memory": "50M"}})
    );
    assert_eq!((&done.proxy()["mode"], done.init(1)), (&json!("direct"), &Value::Null));
}

#[test]
fn a_pod_on_the_nodes_network_is_passed_over_unless_it_asks() {
    let mut pod = json!({"spec": {"hostNetwork": true, "containers": [{"name": "agent"}]}});
    assert_eq!(injector("").inject(&mut pod, Namespace { labels: None, is_opted_in: true }), Ok(Outcome::NotAsked));
}

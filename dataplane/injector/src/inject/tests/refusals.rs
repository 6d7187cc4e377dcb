//! What is refused, and what is warned of.

use super::*;

#[track_caller]
fn faults(mut pod: Value) -> Vec<String> {
    let before = pod.clone();
    let faults = injector("").inject(&mut pod, Namespace::default()).unwrap_err();
    assert_eq!(pod, before);
    faults
}

#[test]
fn a_bad_annotation_is_named_with_its_cause() {
    for (name, value, cause) in [
        ("connect-inject", "yes", "neither true nor false"),
        ("connect-service", "a,b", "one service"),
        ("connect-service", "a b", "not a service's name"),
        ("connect-service-port", "grpc", "nor the name of a container's port"),
        ("connect-service-port", "8500", "already that of the sidecar's HTTP API"),
        ("connect-service-upstreams", "db", "is not NAME:PORT"),
        ("connect-service-upstreams", "db:0", "is not NAME:PORT"),
        ("connect-service-upstreams", "db.svc.a.peer.b.dc:1", "is not NAME:PORT"),
        ("connect-service-upstreams", "a:1,b:1", "already that of an upstream"),
        ("connect-service-upstreams", "db:8080", "already that of the container \"app\""),
        ("service-tags", "$POD_NAME", "not filled in"),
        ("service-meta-a.b", "c", "must be 1 to 128"),
        ("transparent-proxy-exclude-outbound-ports", "9:8", "not a port"),
        ("transparent-proxy-exclude-outbound-cidrs", "10.0.0.0/8 accept", "not an IPv4 address"),
        ("transparent-proxy-exclude-uids", "root", "not a user's number"),
        ("transparent-proxy-exclude-inbound-port", "1", "did you mean transparent-proxy-exclude-inbound-ports?"),
        ("sidecar-proxy-memory-limit", "128MB", "not a quantity"),
        ("sidecar-proxy-cpu-request", "-1", "not a quantity"),
        ("prometheus-scrape-port", "19000", "already that of Envoy's admin"),
        ("prometheus-scrape-path", "/ready", "path of a probe"),
        ("service-metrics-path", "@other.invalid/", "not a path"),
        ("prometheus-cert-file", "/tls.crt", "not supported"),
        ("envoy-extra-args", "'open", "not closed"),
        ("consul-sidecar-user-volume", "{}", "not the JSON it takes"),
    ] {
        let found = faults(pod(&[(name, value)], json!({})));
        assert!(
            found.len() == 1 && found[0].starts_with(&format!("{PREFIX}{name}: ")) && found[0].contains(cause),
            "{found:?}"
        );
    }
}

#[test]
fn a_pod_that_could_not_work_is_refused() {
    let probe = json!({"httpGet": {"port": 1, "httpHeaders": [{"name": "a b", "value": ""}]}});
    for (spec, cause) in [
        (json!({"hostNetwork": true}), "hostNetwork"),
        (json!({"securityContext": {"runAsUser": 5995}}), "the proxy's user"),
        (
            json!({"containers": [{"name": "app", "ports": [{"containerPort": 8500}]}]}),
            "that of the sidecar's HTTP API",
        ),
        (json!({"volumes": [{"name": "legation-data"}]}), "needs the name"),
        (json!({"containers": [{"name": "app", "livenessProbe": probe}]}), "would not start"),
        (json!({"containers": "app"}), "not a pod"),
    ] {
        let found = faults(pod(&[], spec));
        assert!(found.len() == 1 && found[0].contains(cause), "{found:?}");
    }
}

#[test]
fn every_fault_is_listed() {
    let annotations =
        [("sidecar-proxy-cpu-request", "2"), ("sidecar-proxy-cpu-limit", "500m"), ("enable-metrics", "on")];
    assert_eq!(
        faults(pod(&annotations, json!({}))),
        [
            r#"consul.hashicorp.com/enable-metrics: "on" is neither true nor false"#,
            "consul.hashicorp.com/sidecar-proxy-cpu-request: 2 is more than the limit of 500m",
        ]
    );
}

#[test]
fn what_has_no_effect_is_warned_of() {
    let container = |keys: Value| json!({"containers": [keys]});
    for (annotations, spec, words) in [
        (&[("mesh-inject-something", "x")][..], json!({}), "no such annotation"),
        (&[("merged-metrics-port", "20100")], json!({}), "merged-metrics-port has no effect"),
        (&[("enable-sidecar-proxy-lifecycle", "false")], json!({}), "it is always so"),
        (
            &[("transparent-proxy", "false"), ("transparent-proxy-exclude-uids", "1")],
            json!({}),
            "exclude-uids has no effect",
        ),
        (&[("connect-service", "other")], json!({}), r#"to be the service "other""#),
        (&[], json!({"serviceAccountName": "default"}), r#"to be the service "app""#),
        (&[], json!({"enableServiceLinks": false}), "cluster IP"),
        (&[], container(json!({"name": "a", "readinessProbe": {"exec": {}}})), "is not a check"),
        (
            &[],
            container(json!({"name": "a", "lifecycle": {"preStop": {"httpGet": {"port": 1}}}})),
            "cannot reach the hook",
        ),
    ] {
        let warnings = injected(annotations, spec).warnings;
        assert!(warnings.len() == 1 && warnings[0].contains(words), "{warnings:?}");
    }
}

//! Custom resources, their entries and their status.

use legation_e2e::{eventually, eventually_eq};
use serde_json::{Value, json};

use super::{Installed, PREFIX};

/// In an order that cannot be written as it stands, with the keys whose spelling is least regular.
const ONE_OF_EACH: [(&str, &str, &str, &str); 12] = [
    (
        "ServiceRouter",
        "shop",
        "{routes: [{match: {http: {pathPrefix: /a}}, destination: {requestTimeout: 3s}}]}",
        r#""RequestTimeout":"3s""#,
    ),
    ("ServiceSplitter", "shop", "{splits: [{weight: 99.5}, {weight: 0.5, serviceSubset: v2}]}", r#""Weight":0.5"#),
    (
        "ServiceResolver",
        "shop",
        "{subsets: {v2: {onlyPassing: true}}, loadBalancer: {policy: maglev, hashPolicies: [{sourceIP: true}]}}",
        r#""SourceIP":true"#,
    ),
    (
        "ServiceDefaults",
        "shop",
        "{protocol: http, mutualTLSMode: strict, upstreamConfig: {defaults: {passiveHealthCheck: {enforcingConsecutive5xx: 9}}}}",
        r#""EnforcingConsecutive5xx":9"#,
    ),
    ("ProxyDefaults", "global", "{config: {local_connect_timeout_ms: 4000}}", r#""local_connect_timeout_ms":4000"#),
    (
        "Mesh",
        "mesh",
        "{http: {sanitizeXForwardedClientCert: true}, tls: {incoming: {tlsMinVersion: TLSv1_2}}}",
        r#""SanitizeXForwardedClientCert":true"#,
    ),
    (
        "ServiceIntentions",
        "shop",
        "{destination: {name: shop}, jwt: {providers: [{name: okta}]}, sources: [{name: '*', permissions: [{action: deny, http: {pathExact: /b}}]}]}",
        r#""PathExact":"/b""#,
    ),
    (
        "JWTProvider",
        "okta",
        "{issuer: okta, jsonWebKeySet: {remote: {uri: 'https://keys.invalid/', cacheDuration: 1m}}}",
        r#""URI":"https://keys.invalid/""#,
    ),
    ("IngressGateway", "edge", "{listeners: [{port: 8080, protocol: tcp, services: [{name: api}]}]}", r#""Port":8080"#),
    (
        "TerminatingGateway",
        "egress",
        "{services: [{name: billing, sni: billing.invalid, caFile: /ca.pem}]}",
        r#""CAFile":"/ca.pem""#,
    ),
    ("SamenessGroup", "near", "{members: [{partition: default}, {peer: west}]}", r#""Peer":"west""#),
    (
        "ExportedServices",
        "default",
        "{services: [{name: shop, consumers: [{samenessGroup: near}]}]}",
        r#""SamenessGroup":"near""#,
    ),
];

pub(super) fn resource(kind: &str, name: &str, spec: &str) -> String {
    format!("---\napiVersion: {PREFIX}/v1alpha1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {spec}\n")
}

fn path(namespace: &str, resource: &str) -> String {
    format!("/apis/{PREFIX}/v1alpha1/namespaces/{namespace}/{resource}")
}

#[track_caller]
fn wait_for_status(cluster: &Installed, path: &str, reason: &str, words: &str) {
    let condition = || cluster.kubelet.kubernetes.get(path).unwrap()["status"]["conditions"][0].clone();
    let seen = || {
        let condition = condition();
        let fits = condition["reason"] == reason && condition["message"].as_str().unwrap_or_default().contains(words);
        if fits { Ok(condition["status"] == "True") } else { Err(condition) }
    };
    eventually_eq(path, seen, Ok(reason == "Synced"));
}

pub(super) fn every_kind_becomes_an_entry(Installed { kubelet, api, .. }: &Installed) {
    kubelet
        .apply("in", &String::from_iter(ONE_OF_EACH.map(|(kind, name, spec, _)| resource(kind, name, spec))))
        .unwrap();
    let waited = kubelet.kubernetes.kubectl("wait -n in --for=condition=Synced legation --all --timeout=60s");
    assert!(waited.is_ok(), "{:?}", kubelet.kubernetes.kubectl("get -n in legation"));
    for (kind, name, _, shown) in ONE_OF_EACH {
        let words = kind
            .replace("JWT", "Jwt")
            .chars()
            .map(|it| if it.is_uppercase() { format!("-{it}") } else { it.into() })
            .collect::<String>();
        let entry = api.get(&format!("/v1/config/{}/{name}", words[1..].to_lowercase())).ok().text();
        assert!(entry.contains(shown) && entry.contains(&format!(r#""kubernetes-resource":"in/{name}""#)), "{entry}");
    }
}

pub(super) fn a_resource_holds_its_entry_until_it_is_deleted(cluster: &Installed) {
    let Installed { kubelet, api, .. } = cluster;
    let protocol = || api.try_json("/v1/config/service-defaults/db").map(|entry| entry["Protocol"].clone());
    api.put("/v1/config", json!({"Kind": "service-defaults", "Name": "db", "Protocol": "tcp"})).ok();
    let (first, second) = (path("default", "servicedefaults/db"), path("in", "servicedefaults/db"));
    kubelet.apply("default", &resource("ServiceDefaults", "db", "{protocol: grpc}")).unwrap();
    wait_for_status(cluster, &first, "ExternallyManagedConfigError", "migrate-entry");
    kubelet.kubernetes.kubectl(&format!("annotate servicedefaults db {PREFIX}/migrate-entry=true")).unwrap();
    wait_for_status(cluster, &first, "Synced", "");
    assert_eq!(protocol(), Some("grpc".into()));

    kubelet.apply("in", &resource("ServiceDefaults", "db", "{protocol: http}")).unwrap();
    wait_for_status(cluster, &second, "ExternallyManagedConfigError", "default/db");
    kubelet.kubernetes.kubectl("delete -n in servicedefaults db --timeout=60s").unwrap();
    assert_eq!(protocol(), Some("grpc".into()));

    kubelet.apply("default", &resource("ServiceDefaults", "db", "{protocol: http2}")).unwrap();
    eventually_eq("the changed entry", protocol, Some("http2".into()));
    api.delete("/v1/config/service-defaults/db").ok();
    eventually_eq("the entry, written again", protocol, Some("http2".into()));
    let orphan = json!({"Kind": "service-defaults", "Name": "db", "Meta": {"kubernetes-resource": "gone/db"}});
    api.put("/v1/config", orphan).ok();
    eventually_eq("the entry, taken from a resource that is gone", protocol, Some("http2".into()));
    kubelet.kubernetes.kubectl("delete servicedefaults db --timeout=60s").unwrap();
    assert_eq!(protocol(), None);
}

pub(super) fn a_fault_shows_in_the_status(cluster: &Installed) {
    let Installed { kubelet, api, .. } = cluster;
    kubelet.apply("default", &resource("IngressGateway", "sds", "{tls: {sds: {clusterName: other}}}")).unwrap();
    wait_for_status(cluster, &path("default", "ingressgateways/sds"), "ConsulAgentError", "another SDS server");
    kubelet.kubernetes.kubectl("delete ingressgateway sds --timeout=60s").unwrap();

    for (manifest, words) in [
        (resource("ServiceDefaults", "db", "{protocl: http}"), "spec.protocl"),
        (resource("ServiceDefaults", "db", "{protocol: smtp}"), "spec.protocol"),
        (resource("ServiceIntentions", "api", "{destination: {name: other}}"), "the destination cannot change"),
    ] {
        let refusal = kubelet.apply("default", &manifest).unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }

    // The router needs the protocol, so the finalizer holds the defaults until that has gone.
    let defaults = path("in", "servicedefaults/shop");
    kubelet.kubernetes.call("DELETE", &defaults, Value::Null);
    wait_for_status(cluster, &defaults, "ConsulAgentError", "shop");
    api.get("/v1/config/service-defaults/shop").ok();
    kubelet
        .kubernetes
        .kubectl("delete -n in servicerouter,servicesplitter,serviceresolver,serviceintentions shop --timeout=60s")
        .unwrap();
    eventually("the end of the defaults", || kubelet.kubernetes.get(&defaults).is_none());
    assert_eq!(api.get("/v1/config/service-defaults/shop").status, 404);
}

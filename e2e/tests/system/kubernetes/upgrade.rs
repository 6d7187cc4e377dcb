//! `helm upgrade`, and servers that move.

use legation_e2e::{Pod, eventually, eventually_eq};
use serde_json::{Value, json};

use super::{Installed, resources::resource, values, workloads::GREETING};

pub(super) fn an_upgrade_keeps_the_secrets_and_adds_gateways(Installed { kubelet, release, api }: &Installed) {
    let refusal = release.helm("upgrade", json!({"server": {"replica": 5}})).unwrap_err();
    assert!(refusal.contains("replica"), "{refusal}");

    let own_rule = json!({"AuthMethod": "kubernetes", "BindType": "role", "BindName": "own"});
    let (secrets, own_rule) = (release.secrets(), api.put("/v1/acl/binding-rule", own_rule).json());
    let mut values = values();
    values["injector"]["byDefault"] = true.into();
    values["gateways"] = json!({
        "edge": {"kind": "ingress-gateway", "replicas": 1, "service": {"ports": [{"port": 80, "targetPort": 8080}]}},
        "egress": {"kind": "terminating-gateway", "replicas": 1, "linkedServices": ["billing"]},
        "wan": {"kind": "mesh-gateway", "replicas": 1, "wan": {"address": "gateway.invalid", "port": 443}},
    });
    release.helm("upgrade", values).unwrap();
    release.run("secrets").complete();
    release.run("setup").complete();
    assert_eq!(release.secrets(), secrets);
    eventually("a sidecar by default", || {
        release.admit("default", json!({})).is_ok_and(|pod| pod["spec"]["initContainers"].is_array())
    });
    let rules: Vec<Value> =
        serde_json::from_value(api.get("/v1/acl/binding-rules?authmethod=kubernetes").json()).unwrap();
    assert_eq!(rules.iter().filter(|rule| rule["BindType"] == "service").count(), 1);
    assert!(rules.iter().any(|rule| rule["ID"] == own_rule["ID"]));

    let gateways = ["edge", "egress", "wan"].map(|name| release.run(&format!("gateway-{name}")).ready());
    let callers = "{destination: {name: api}, sources: [{name: web, action: allow}, {name: edge, action: allow}]}";
    kubelet.apply("default", &resource("ServiceIntentions", "api", callers)).unwrap();
    let call = || gateways[0].http(8080).try_send("GET", "/", "").ok().map(|reply| reply.text());
    eventually_eq("a call through the ingress gateway", call, Some(GREETING.into()));
    let wan = || api.get("/v1/catalog/service/wan").json()[0]["ServiceTaggedAddresses"]["wan"].clone();
    eventually_eq("the mesh gateway's address", wan, json!({"Address": "gateway.invalid", "Port": 443}));
}

pub(super) fn the_servers_all_come_back_at_new_addresses<'a>(cluster: &Installed<'a>, old: Vec<Pod>) -> Vec<Pod<'a>> {
    cluster.api.put("/v1/kv/kept", "yes").ok();
    let count = old.len();
    old.into_iter().for_each(Pod::delete);
    let new = cluster.release.run_servers(count);
    eventually("a read", || cluster.api.get("/v1/kv/kept?raw").text() == "yes");
    new
}

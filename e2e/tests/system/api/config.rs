//! Config entries and certificates.

use serde_json::json;

use super::{Api, assert_refused};

#[test]
fn an_entry_is_written_read_and_deleted_by_its_index() {
    let api = Api::start();
    let path = "/v1/config/service-intentions/api";
    let entry =
        |action| json!({"Kind": "service-intentions", "Name": "api", "Sources": [{"Name": "web", "Action": action}]});
    assert_refused(&api.http.get(path), 404, "Config entry not found");
    assert!(api.put("/v1/config?cas=0", entry("allow")) && !api.put("/v1/config?cas=0", entry("deny")));
    let mut stored = api.get(path);
    assert_eq!(api.get("/v1/config/service-intentions"), json!([stored]));
    assert_eq!(stored["Sources"], json!([{"Name": "web", "Action": "allow", "Precedence": 9, "Type": "consul"}]));

    stored["Sources"][0]["Action"] = json!("deny");
    assert!(api.put(&format!("/v1/config?cas={}", stored["ModifyIndex"]), &stored));
    assert_eq!(api.http.delete(&format!("{path}?cas={}", stored["ModifyIndex"])).json(), false);
    assert_eq!(api.http.delete(path).json(), json!({}));
    assert_eq!(api.get("/v1/config/service-intentions"), json!([]));
}

#[test]
fn a_leaf_is_kept_and_names_its_service_in_the_roots_trust_domain() {
    let api = Api::start();
    let roots = api.get("/v1/agent/connect/ca/roots");
    assert_eq!((&roots["Roots"][0]["ID"], &roots), (&roots["ActiveRootID"], &api.get("/v1/connect/ca/roots")));
    let reply = api.http.get("/v1/agent/connect/ca/leaf/web");
    let (index, leaf) = (reply.index(), reply.json());
    assert_eq!(
        leaf["ServiceURI"],
        format!("spiffe://{}/ns/default/dc/dc1/svc/web", roots["TrustDomain"].as_str().unwrap())
    );
    assert_eq!(api.get(&format!("/v1/agent/connect/ca/leaf/web?index={index}&wait=100ms")), leaf);
}

/// A kind, an entry's own keys, and a part of the reason why it is refused.
const FAULTY: &str = r#"
service-defaults | "Name": "*" | must name one service
service-defaults | "Destination": {"Port": 443} | Destination needs 1 to 256 Addresses
service-defaults | "ExternalSNI": "a b" | ExternalSNI must be
service-defaults | "MutualTLSMode": "permissive" | AllowEnablingPermissiveMutualTLS
service-defaults | "UpstreamConfig": {"Overrides": [{}]} | Overrides[0].Name is missing
service-defaults | "UpstreamConfig": {"Defaults": {"Name": "b"}} | takes no Name
service-defaults | "UpstreamConfig": {"Defaults": {"PassiveHealthCheck": {"MaxEjectionPercent": 101}}} | is over 100
proxy-defaults | "Name": "local" | Name must be "global"
proxy-defaults | "Name": "global", "Config": {"protocol": "udp"} | Config.protocol must be one of
mesh | "Name": "", "HTTP": {"Incoming": {"RequestNormalization": {"HeadersWithUnderscoresAction": "x"}}} | DROP_HEADER
service-router | "Routes": [{"Match": {"HTTP": {"PathPrefix": "v1"}}}] | PathPrefix must start with /
service-router | "Routes": [{"Match": {"HTTP": {"PathPrefix": "/", "PathExact": "/a"}}}] | only one of
service-router | "Routes": [{"Match": {"HTTP": {"PathRegex": "/a++"}}}] | PathRegex has a repetition of a repetition
service-router | "Routes": [{"Match": {"HTTP": {"Header": [{"Name": "a b", "Present": true}]}}}] | a header's name
service-router | "Routes": [{"Match": {"HTTP": {"QueryParam": [{"Name": "a"}]}}}] | needs exactly one of
service-router | "Routes": [{"Match": {"HTTP": {"Methods": ["get", "GET"]}}}] | has one twice
service-router | "Routes": [{"Destination": {"PrefixRewrite": "/"}}] | needs a match on PathExact or PathPrefix
service-router | "Routes": [{"Destination": {"RetryOn": ["often"]}}] | "often" is not one of 5xx
service-router | "Routes": [{"Destination": {"RequestTimeout": 5}}] | a number with no unit is nanoseconds
service-router | "Routes": [{"Destination": {"RequestHeaders": {"Set": {"Host": "b"}}}}] | change the header "Host"
service-router | "Routes": [{"Destination": {"ResponseHeaders": {"Add": {"a": "b\nc"}}}}] | no control character
service-splitter | "Splits": [{"Weight": 60}, {"Weight": 30, "Service": "b"}] | add up to 100, and not to 90
service-splitter | "Splits": [{"Weight": 110}, {"Weight": -10, "Service": "b"}] | Splits[1].Weight must be from 0 to 100
service-splitter | "Splits": [{"Weight": 50}, {"Weight": 50, "Service": "A"}] | goes where an earlier split does
service-resolver | "Subsets": {"V_1": {}} | lower-case letters and digits
service-resolver | "Subsets": {"v1": {"Filter": "Service.Meta.v =="}} | Filter is not valid
service-resolver | "DefaultSubset": "v1" | DefaultSubset "v1" is not one of Subsets
service-resolver | "Redirect": {} | Redirect is empty
service-resolver | "Redirect": {"Service": "b"}, "Failover": {"*": {"Service": "c"}} | cannot both be given
service-resolver | "Failover": {"v1": {"Service": "b"}} | must be for one of Subsets
service-resolver | "Failover": {"*": {"Datacenters": [""]}} | is not a datacenter
service-resolver | "Failover": {"*": {"Service": "b", "Targets": [{"Service": "c"}]}} | nothing beside Targets
service-resolver | "Failover": {"*": {"Targets": [{"Peer": "p", "Datacenter": "d"}]}} | takes only Service and Namespace beside it
service-resolver | "LoadBalancer": {"HashPolicies": [{"SourceIP": true}]} | needs the Policy ring_hash or maglev
service-resolver | "LoadBalancer": {"Policy": "maglev", "HashPolicies": [{"Field": "cookie"}]} | a cookie's name
service-resolver | "LoadBalancer": {"Policy": "ring_hash", "RingHashConfig": {"MaximumRingSize": 9}} | MinimumRingSize
service-resolver | "LoadBalancer": {"Policy": "least_request", "LeastRequestConfig": {"ChoiceCount": 1}} | at least 2
"#;

#[test]
fn an_entry_that_envoy_could_not_use_is_refused_with_the_reason() {
    let api = Api::start();
    for line in FAULTY.trim().lines() {
        let [kind, keys, reason] = Vec::from_iter(line.split(" | "))[..] else { panic!("{line}") };
        let name = if keys.starts_with(r#""Name""#) { "" } else { r#""Name": "a","# };
        assert_refused(&api.http.put("/v1/config", format!(r#"{{"Kind": "{kind}", {name} {keys}}}"#)), 400, reason);
    }
    assert_refused(&api.http.delete("/v1/config/service-defaults"), 404, "names no entry");
}

#[test]
fn permissive_tls_needs_the_meshs_consent_only_to_begin() {
    let api = Api::start();
    let permissive = |name, protocol| json!({"Kind": "service-defaults", "Name": name, "Protocol": protocol, "MutualTLSMode": "permissive"});
    assert!(api.put("/v1/config", json!({"Kind": "mesh", "AllowEnablingPermissiveMutualTLS": true})));
    let mesh = api.get("/v1/config/mesh/mesh");
    assert_eq!((mesh.get("Name"), &mesh["AllowEnablingPermissiveMutualTLS"]), (None, &json!(true)));
    assert!(api.put("/v1/config", permissive("old", "tcp")));
    api.http.delete("/v1/config/mesh/mesh").ok();
    assert!(api.put("/v1/config", permissive("old", "http")));
    assert_refused(&api.http.put("/v1/config", permissive("new", "http")), 400, "mesh entry");

    assert!(api.put("/v1/config", json!({"Kind": "service-defaults", "Name": "plain"})));
    assert_eq!(api.column("/v1/config/service-defaults?filter=MutualTLSMode==permissive", "/Name"), ["old"]);
}

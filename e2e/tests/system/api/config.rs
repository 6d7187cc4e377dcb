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

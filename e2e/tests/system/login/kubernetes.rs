//! Service accounts' tokens, from a real API server.

use legation_e2e::{Kubernetes, eventually_eq, share_cores};
use serde_json::{Value, json};

use super::{Realm, assert_refused, merged};

const ACCOUNTS: &str = "/api/v1/namespaces/default/serviceaccounts";

fn token(kubernetes: &Kubernetes, account: &str, spec: Value) -> String {
    let made = kubernetes.post(&format!("{ACCOUNTS}/{account}/token"), json!({"spec": spec}));
    made["status"]["token"].as_str().unwrap().into()
}

/// Gives a group or an account one of the built-in roles.
fn grant(kubernetes: &Kubernetes, name: &str, role: &str, subject: Value) {
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role});
    let binding = json!({"metadata": {"name": name}, "roleRef": role, "subjects": [subject]});
    kubernetes.post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding);
}

#[test]
#[ignore = "needs kube-apiserver and etcd: e2e/run --all"]
fn a_pod_logs_in_by_token_review_or_by_the_api_servers_keys() {
    let _cores = share_cores();
    let realm = Realm::start();
    let kubernetes = Kubernetes::start(&realm.cluster.site);
    for name in ["reviewer", "web", "other"] {
        kubernetes.post(ACCOUNTS, json!({"metadata": {"name": name}}));
    }
    let reviewer = json!({"kind": "ServiceAccount", "namespace": "default", "name": "reviewer"});
    grant(&kubernetes, "review", "system:auth-delegator", reviewer);
    let everyone = json!({"kind": "Group", "name": "system:unauthenticated"});
    grant(&kubernetes, "discover", "system:service-account-issuer-discovery", everyone);
    let spec = json!({"serviceAccountName": "web", "containers": [{"name": "web", "image": "web"}]});
    kubernetes.post("/api/v1/namespaces/default/pods", json!({"metadata": {"name": "web-1"}, "spec": spec}));

    let for_mesh = json!({"audiences": ["mesh"]});
    let pod = json!({"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": "web-1"}});
    let of_pod = token(&kubernetes, "web", merged(for_mesh.clone(), pod));
    let config = |account| {
        let (Kubernetes { url, ca, .. }, jwt) = (&kubernetes, token(&kubernetes, account, json!({})));
        json!({"Host": url, "CACert": ca, "ServiceAccountJWT": jwt, "BoundAudiences": ["mesh"]})
    };
    realm.add_method("pods", "kubernetes", config("reviewer"));
    let selector = "serviceaccount.namespace == default and serviceaccount.name != other";
    realm.add_rule("pods", selector, "service", "${serviceaccount.name}");
    realm.add_rule("pods", "pod.name is not empty", "node", "${pod.name}");
    // The API server's own caches take in the new objects a moment after it has stored them.
    eventually_eq("a login", || realm.log_in("pods", &of_pod).status, 200);
    let made = realm.log_in("pods", &of_pod).json();
    assert_eq!(
        [&made["ServiceIdentities"][0]["ServiceName"], &made["NodeIdentities"][0]["NodeName"]],
        ["web", "web-1"]
    );

    assert_refused(realm.log_in("pods", &token(&kubernetes, "web", json!({}))), 403, "audience");
    assert_refused(realm.log_in("pods", &token(&kubernetes, "other", for_mesh)), 403, "no binding rule");
    assert_refused(realm.log_in("pods", Kubernetes::ADMIN_TOKEN), 403, "Kubernetes refuses");
    assert_refused(realm.log_in("pods", "not.a.jwt"), 403, "Kubernetes refuses");
    realm.add_method("unprivileged", "kubernetes", config("other"));
    assert_refused(realm.log_in("unprivileged", &of_pod), 500, "403 Forbidden");

    let config = json!({
        "OIDCDiscoveryURL": kubernetes.url, "OIDCDiscoveryCACert": kubernetes.ca, "BoundAudiences": ["mesh"],
        "ClaimMappings": {"/kubernetes.io/serviceaccount/name": "account"},
    });
    realm.add_method("keys", "jwt", config);
    realm.add_rule("keys", "", "service", "${value.account}");
    assert_eq!(realm.log_in("keys", &of_pod).json()["ServiceIdentities"][0]["ServiceName"], "web");
}

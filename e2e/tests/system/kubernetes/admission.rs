//! Which pods the webhook sees, and what it answers.

use legation_e2e::{Kubelet, Pod, Release, eventually, eventually_eq};
use serde_json::{Value, json};

use super::{Installed, PREFIX};

const BOTH: [&str; 2] = ["legation-redirect", "legation-dataplane"];

fn prefixed(pairs: &[(&str, &str)]) -> Value {
    pairs.iter().map(|(name, value)| (format!("{PREFIX}/{name}"), *value)).collect()
}

/// The names of the init containers that a pod gets.
fn injected(release: &Release, namespace: &str, annotations: &[(&str, &str)]) -> Result<Vec<String>, String> {
    let pod = release.admit(namespace, prefixed(annotations))?;
    let containers = pod["spec"]["initContainers"].as_array().into_iter().flatten();
    Ok(containers.map(|container| container["name"].as_str().unwrap().into()).collect())
}

fn names(names: &[&str]) -> Result<Vec<String>, String> {
    Ok(names.iter().map(|&name| name.into()).collect())
}

pub(super) fn an_injector_that_is_down_blocks_only_the_pods_that_want_it(kubelet: &Kubelet, release: &Release) {
    let asking = [("connect-inject", "true")];
    let is_blocked = |namespace, annotations| {
        injected(release, namespace, annotations).is_err_and(|error| error.contains("failed calling webhook"))
    };
    eventually("a refusal", || is_blocked("default", &asking));
    assert_eq!(injected(release, "default", &[]), names(&[]));
    eventually_eq("a system pod", || injected(release, "kube-system", &asking), names(&[]));

    // Even where every pod gets a sidecar, the servers need no injector.
    kubelet.kubernetes.call("PATCH", "/api/v1/namespaces/legation", json!({"metadata": {"labels": prefixed(&asking)}}));
    eventually("a refusal in the chart's namespace", || is_blocked("legation", &[]));
    kubelet.pending("legation", "statefulset.kubernetes.io/pod-name=legation-server-0");
    kubelet.kubernetes.kubectl("delete --namespace=legation pod legation-server-0").unwrap();
    kubelet.pending("legation", "statefulset.kubernetes.io/pod-name=legation-server-0");
}

pub(super) fn namespaces_and_annotations_decide(Installed { kubelet, release, .. }: &Installed) {
    let (yes, no, direct) = (("connect-inject", "true"), ("connect-inject", "false"), ("transparent-proxy", "false"));
    let mut restricted = prefixed(&[yes, direct]);
    restricted["pod-security.kubernetes.io/enforce"] = "restricted".into();
    for (name, labels) in [("in", prefixed(&[yes])), ("out", prefixed(&[no])), ("restricted", restricted)] {
        kubelet.kubernetes.post("/api/v1/namespaces", json!({"metadata": {"name": name, "labels": labels}}));
    }
    for (namespace, annotations, expected) in [
        ("default", &[("connect-inject", "True")][..], &BOTH[..]),
        ("default", &[], &[]),
        ("in", &[], &BOTH),
        ("in", &[no], &[]),
        ("out", &[yes], &[]),
        ("restricted", &[], &BOTH[1..]),
    ] {
        // A new namespace has no service account for a moment.
        eventually_eq(
            &format!("{annotations:?} in {namespace}"),
            || injected(release, namespace, annotations),
            names(expected),
        );
    }
    for (name, value) in [("connect-service-upstreams", "api"), ("connect-inject", "yes")] {
        let refusal = injected(release, "in", &[(name, value)]).unwrap_err();
        assert!(refusal.contains(&format!("denied the request: {PREFIX}/{name}: ")), "{refusal}");
    }
}

pub(super) fn no_account_has_more_rights_than_it_needs(Installed { kubelet, api, .. }: &Installed) {
    for (account, deed) in [
        ("legation-injector", "get secret/legation-secrets"),
        ("legation-injector", "patch mutatingwebhookconfigurations/another"),
        ("legation-controller", "get secret/legation-secrets"),
        ("legation-controller", "create serviceintentions"),
        ("legation-secrets", "update secret/legation-secrets"),
        ("legation-secrets", "get secret/legation-reviewer"),
    ] {
        let answer = kubelet
            .kubernetes
            .kubectl(&format!("auth can-i -n legation --as=system:serviceaccount:legation:{account} {deed}"));
        assert!(answer.as_ref().is_err_and(|said| said.starts_with("no")), "{account} may {deed}: {answer:?}");
    }

    // The controller's name is worth nothing in another namespace.
    let account = "/api/v1/namespaces/default/serviceaccounts";
    kubelet.kubernetes.post(account, json!({"metadata": {"name": "legation-controller"}}));
    let token = kubelet
        .kubernetes
        .post(&format!("{account}/legation-controller/token"), json!({"spec": {"audiences": ["legation"]}}));
    let login = json!({"AuthMethod": "kubernetes", "BearerToken": token["status"]["token"]}).to_string();
    eventually("a refusal by the rules", || {
        api.send("POST", "/v1/acl/login", &login).text().contains("no binding rule")
    });
}

pub(super) fn certificates_are_replaced_and_published_again(
    Installed { kubelet, release, .. }: &Installed,
    injectors: &[Pod],
) {
    for injector in injectors {
        eventually("a second certificate", || injector.log("injector").matches("using a new certificate").count() > 1);
    }
    (0..5).for_each(|_| assert_eq!(injected(release, "in", &[]), names(&BOTH)));

    let patch = r#"[{"op":"remove","path":"/webhooks/0/clientConfig/caBundle"}]"#;
    kubelet
        .kubernetes
        .kubectl(&format!("patch mutatingwebhookconfiguration legation-injector --type=json --patch={patch}"))
        .unwrap();
    eventually("a bundle", || {
        kubelet.kubernetes.get(Release::WEBHOOK).unwrap()["webhooks"][0]["clientConfig"]["caBundle"].is_string()
    });
    eventually_eq("an admission", || injected(release, "in", &[]), names(&BOTH));
}

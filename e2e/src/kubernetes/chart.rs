//! The Helm chart, installed and running.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::translation::text;
use super::{Kubelet, Pod};
use crate::{Http, Images, eventually, example, port};

/// The release `legation`, in the namespace of that name. That is held to the restricted Pod Security Standard.
pub struct Release<'a> {
    kubelet: &'a Kubelet,
}

impl<'a> Release<'a> {
    /// The path of its webhook's configuration.
    pub const WEBHOOK: &'static str =
        "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/legation-injector";

    /// Installs the chart, and runs none of its pods.
    #[track_caller]
    pub fn install(kubelet: &'a Kubelet, values: Value) -> Self {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        kubelet.kubernetes.post("/api/v1/namespaces", json!({"metadata": {"name": "legation", "labels": labels}}));
        let release = Self { kubelet };
        release.helm("install", values).unwrap_or_else(|error| panic!("{error}"));
        release
    }

    /// Runs `helm install` or `helm upgrade` with these values, and those that the test's network and images need.
    pub fn helm(&self, verb: &str, values: Value) -> Result<String, String> {
        let Kubelet { kubernetes, images, site, .. } = self.kubelet;
        let image = json!({"repository": images.repository, "tag": Images::TAG});
        let needed =
            json!({"image": image, "authMethod": {"host": kubernetes.url}, "console": {"service": {"enabled": true}}});
        site.write("needed.json", needed.to_string());
        site.write("values.json", values.to_string());
        let chart = example("kubernetes/chart");
        kubernetes.helm(&format!("{verb} legation {} -n legation -f needed.json -f values.json", chart.display()))
    }

    /// Starts the next pod of a component, such as `server`.
    #[track_caller]
    pub fn run(&self, component: &str) -> Pod<'a> {
        self.kubelet.run("legation", &format!("app.kubernetes.io/component={component}"))
    }

    /// Starts this many servers, and waits until they are ready.
    #[track_caller]
    pub fn run_servers(&self, count: usize) -> Vec<Pod<'a>> {
        let started = Vec::from_iter((0..count).map(|_| self.run("server")));
        started.into_iter().map(Pod::ready).collect()
    }

    /// Starts an injector, and waits until the API server can call it.
    #[track_caller]
    pub fn run_injector(&self) -> Pod<'a> {
        let injector = self.run("injector").ready();
        eventually("an admission", || {
            self.admit("default", json!({"consul.hashicorp.com/connect-inject": "true"})).is_ok()
        });
        injector
    }

    /// What the API server would make of a pod with these annotations.
    pub fn admit(&self, namespace: &str, annotations: Value) -> Result<Value, String> {
        let confined = json!({
            "runAsNonRoot": true, "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
        });
        let spec = json!({"containers": [{"name": "app", "image": "app", "securityContext": confined}]});
        let pod = json!({"metadata": {"generateName": "app-", "annotations": annotations}, "spec": spec});
        self.kubelet.kubernetes.try_call("POST", &format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), pod)
    }

    /// The data of the cluster's Secret.
    #[track_caller]
    pub fn secrets(&self) -> Value {
        self.kubelet.kubernetes.call("GET", "/api/v1/namespaces/legation/secrets/legation-secrets", Value::Null)["data"]
            .take()
    }

    /// The HTTP API of a console, with the admin token.
    #[track_caller]
    pub fn api(&self, console: &Pod) -> Http {
        let token = BASE64_STANDARD.decode(text(&self.secrets()["admin.token"])).expect("a Secret is in base64");
        console.http(port::HTTP).with_token(String::from_utf8_lossy(&token).trim())
    }
}

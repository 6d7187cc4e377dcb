//! From an API server's question about a pod to its answer.

use kube::{
    ResourceExt,
    api::DynamicObject,
    core::admission::{AdmissionRequest, AdmissionResponse, Operation},
};
use serde_json::json;
use tracing::{info, warn};

use super::namespaces::Namespaces;
use crate::inject::{Injector, Namespace, Outcome};

pub(super) struct Reviewer {
    pub(super) injector: Injector,
    pub(super) namespaces: Namespaces,
}

impl Reviewer {
    /// `is_opted_in` is the API server's word, by the path that it called, so a new label counts at once.
    pub(super) async fn review(
        &self,
        request: AdmissionRequest<DynamicObject>,
        is_opted_in: bool,
    ) -> AdmissionResponse {
        let mut response = AdmissionResponse::from(&request);
        let is_new_pod = request.operation == Operation::Create && request.kind.kind == "Pod";
        let Some(pod) = request.object.filter(|_| is_new_pod) else { return response };
        let (name, namespace) = (pod.name_any(), request.namespace.unwrap_or_default());
        let labels = match self.namespaces.labels(&namespace).await {
            Ok(labels) => labels,
            Err(error) => return response.deny(format!("cannot read the namespace's labels: {error}")),
        };

        let before = json!(pod);
        let mut after = before.clone();
        match self.injector.inject(&mut after, Namespace { labels: Some(&labels), is_opted_in }) {
            Ok(Outcome::NotAsked | Outcome::AlreadyInjected) => response,
            Ok(Outcome::Injected { warnings }) => {
                // No person sees the warnings about a pod that a controller makes.
                warnings.iter().for_each(|warning| warn!(?namespace, pod = ?name, "{warning}"));
                info!(?namespace, pod = ?name, dry_run = request.dry_run, "injected");
                response.warnings = Some(warnings).filter(|warnings| !warnings.is_empty());
                let patched = response.clone().with_patch(json_patch::diff(&before, &after));
                patched.unwrap_or_else(|error| response.deny(error))
            }
            Err(faults) => {
                warn!(?namespace, pod = ?name, ?faults, "refused");
                response.deny(faults.join("; "))
            }
        }
    }
}

//! The config entry that a resource stands for.

use kube::{ResourceExt, api::DynamicObject, runtime::reflector::Store};
use serde_json::{Value, json};

use super::kinds::Kind;
use crate::{
    api::{Legation, escaped},
    error::Error,
};

/// The key of an entry's `Meta` that names its resource.
const OWNER: &str = "kubernetes-resource";
/// consul-k8s marks its entries with this pair too, and with no owner.
const SOURCE: (&str, &str) = ("external-source", "kubernetes");
const MIGRATE: &str = "consul.hashicorp.com/migrate-entry";

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("the entry is that of the resource {0}")]
    OfAnother(String),
    #[error("the entry was written outside Kubernetes; to replace it, annotate this resource with {MIGRATE}: \"true\"")]
    Foreign,
    #[error("the entry changed while it was being written")]
    Raced,
    #[error(transparent)]
    Call(#[from] Error),
}

pub(super) struct Entry {
    /// Its route, with a query that may be added to.
    route: String,
    body: Value,
    owner: String,
    takes_over: bool,
}

impl Entry {
    /// The API reads keys in any letter case, so a `spec` goes as it is.
    pub(super) fn of(kind: &Kind, object: &DynamicObject) -> Self {
        let mut spec = object.data["spec"].as_object().cloned().unwrap_or_default();
        let (mut name, mut namespace) = (object.name_any(), String::new());
        if kind.has_destination() {
            let destination = spec.remove("destination").unwrap_or_default();
            [name, namespace] = ["name", "namespace"].map(|key| destination[key].as_str().unwrap_or_default().into());
        }
        let owner = owner_name(object);
        let mut body = json!({"Kind": kind.entry, "Name": name, "Namespace": namespace, "Meta": {SOURCE.0: SOURCE.1, OWNER: owner}});
        spec.into_iter().for_each(|(key, value)| body[key] = value);
        Self {
            route: format!("config/{}/{}?ns={}", kind.entry, escaped(&name), escaped(&namespace)),
            body,
            owner,
            takes_over: object.annotations().get(MIGRATE).is_some_and(|value| value.eq_ignore_ascii_case("true")),
        }
    }

    /// Gives its index. One that is still at the index `known` to hold this very spec is not written again.
    ///
    /// An owner that is not among `all` has gone without its finalizer, and holds nothing.
    pub(super) async fn write(
        &self,
        legation: &Legation,
        known: Option<u64>,
        all: &Store<DynamicObject>,
    ) -> Result<u64, Failure> {
        let present = legation.get(&self.route).await?;
        let index = present.as_ref().map_or(0, index_of);
        match present.as_ref().map(|present| self.require_own(present)) {
            Some(Ok(())) if known == Some(index) => return Ok(index),
            Some(Err(Failure::Foreign)) if self.takes_over => {}
            Some(Err(Failure::OfAnother(owner))) if all.find(|other| owner_name(other) == owner).is_none() => {}
            Some(Err(failure)) => return Err(failure),
            Some(Ok(())) | None => {}
        }
        if legation.put(&format!("config?cas={index}"), &self.body).await? != true {
            return Err(Failure::Raced);
        }
        legation.get(&self.route).await?.as_ref().map(index_of).ok_or(Failure::Raced)
    }

    /// An entry that is not this resource's own is left.
    pub(super) async fn delete(&self, legation: &Legation) -> Result<(), Failure> {
        let present = match legation.get(&self.route).await {
            // A name that the API refuses is that of no entry.
            Err(Error::Refused { status: http::StatusCode::BAD_REQUEST, .. }) => None,
            present => present?,
        };
        let Some(own) = present.filter(|present| present["Meta"][OWNER] == self.owner) else { return Ok(()) };
        let deleted = legation.delete(&format!("{}&cas={}", self.route, index_of(&own))).await?;
        if deleted == true { Ok(()) } else { Err(Failure::Raced) }
    }

    fn require_own(&self, present: &Value) -> Result<(), Failure> {
        match present["Meta"][OWNER].as_str() {
            Some(owner) if owner != self.owner => Err(Failure::OfAnother(owner.into())),
            None if present["Meta"][SOURCE.0] != SOURCE.1 => Err(Failure::Foreign),
            _ => Ok(()),
        }
    }
}

fn owner_name(object: &DynamicObject) -> String {
    format!("{}/{}", object.namespace().unwrap_or_default(), object.name_any())
}

fn index_of(entry: &Value) -> u64 {
    entry["ModifyIndex"].as_u64().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use time::OffsetDateTime;

    use super::*;
    use crate::sync::{FINALIZER, KINDS, Status};

    #[test]
    fn a_resource_that_version_1_synced_still_owns_its_entry_and_is_up_to_date() {
        let object: DynamicObject =
            serde_json::from_str(include_str!("../../fixtures/v1/custom-resource.json")).unwrap();
        let types = object.types.as_ref().unwrap();
        let kind = KINDS.iter().find(|kind| kind.name == types.kind).unwrap();
        assert_eq!(kind.resource().api_version, types.api_version);
        assert_eq!(object.finalizers(), [FINALIZER]);

        let entry = Entry::of(kind, &object);
        assert_eq!(entry.route, "config/service-intentions/api?ns=");
        assert_eq!(entry.body["Meta"], json!({"external-source": "kubernetes", "kubernetes-resource": "shop/to-api"}));
        let status = Status::of(&object);
        assert_eq!(status.index_for(&object), Some(57));
        assert_eq!(status.after(Ok(57), object.metadata.generation, OffsetDateTime::UNIX_EPOCH), None);
    }
}

//! The labels of every namespace, kept at hand so that no admission waits for the API server.

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Client, ResourceExt,
    runtime::{
        WatchStreamExt,
        reflector::{self, ObjectRef, Store},
        watcher,
    },
};
use tracing::warn;

use crate::{error::Result, inject::Labels};

pub(super) struct Namespaces {
    api: Api<Namespace>,
    known: Store<Namespace>,
}

impl Namespaces {
    pub(super) fn follow(client: Client) -> Self {
        let (api, (known, writer)) = (Api::<Namespace>::all(client), reflector::store());
        let events = watcher(api.clone(), watcher::Config::default()).default_backoff();
        let events = events.modify(|namespace| namespace.managed_fields_mut().clear()).reflect(writer);
        tokio::spawn(events.for_each(async |event| {
            if let Err(error) = event {
                warn!("cannot watch namespaces: {error}");
            }
        }));
        Self { api, known }
    }

    /// One that is newer than the watch is asked for.
    pub(super) async fn labels(&self, name: &str) -> Result<Labels> {
        match self.known.get(&ObjectRef::new(name)) {
            Some(namespace) => Ok(namespace.labels().clone()),
            None => Ok(self.api.get_metadata(name).await?.labels().clone()),
        }
    }
}

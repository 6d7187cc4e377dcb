//! `injector sync`: a controller for each kind of custom resource, which keeps its config entry.

mod crds;
mod entry;
mod kinds;
mod status;

use std::{future::ready, sync::Arc, time::Duration};

use futures_util::{StreamExt, future::join_all};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
    runtime::{
        Controller,
        controller::{self, Action},
        finalizer::{self, Event, finalizer},
        reflector::Store,
        watcher,
    },
};
use legation_hcl::parse_duration;
use serde_json::json;
use time::OffsetDateTime;
use tracing::{info, warn};

pub(crate) use self::crds::CrdFlags;
use self::{
    entry::{Entry, Failure},
    kinds::{KINDS, Kind},
    status::Status,
};
use crate::{
    api::{ApiFlags, Legation},
    error::Result,
};

/// It is consul-k8s's, so that the resources which that controller held can be deleted.
const FINALIZER: &str = "finalizers.consul.hashicorp.com";
/// For each kind.
const CONCURRENCY: u16 = 4;
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// How often each entry is read, to undo a change that was made past its resource
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = parse_duration)]
    resync: Duration,
    #[command(flatten)]
    api: ApiFlags,
}

struct Syncer {
    kind: &'static Kind,
    all: Store<DynamicObject>,
    client: Client,
    legation: Arc<Legation>,
    resync: Duration,
}

impl Flags {
    pub(crate) async fn run(self) -> Result<()> {
        let (client, legation) = (Client::try_default().await?, Arc::new(Legation::new(&self.api, None)));
        let resync = self.resync.max(SHORTEST_PAUSE);
        info!(version = env!("CARGO_PKG_VERSION"), "following {} kinds of resource", KINDS.len());
        join_all(KINDS.iter().map(|kind| Syncer::run(kind, client.clone(), legation.clone(), resync))).await;
        Ok(())
    }
}

impl Syncer {
    async fn run(kind: &'static Kind, client: Client, legation: Arc<Legation>, resync: Duration) {
        let api = Api::<DynamicObject>::all_with(client.clone(), &kind.resource());
        let controller = Controller::new_with(api, watcher::Config::default(), kind.resource())
            .with_config(controller::Config::default().concurrency(CONCURRENCY));
        let this = Self { kind, all: controller.store(), client, legation, resync };
        let outcomes = controller.run(Self::reconcile, Self::retry, Arc::new(this));
        let report = |outcome| {
            if let Err(controller::Error::QueueError(error)) = outcome {
                warn!(kind = kind.name, "cannot watch: {error}");
            }
            ready(())
        };
        outcomes.for_each(report).await;
    }

    async fn reconcile(object: Arc<DynamicObject>, this: Arc<Self>) -> Result<Action, finalizer::Error<Failure>> {
        let api =
            Api::namespaced_with(this.client.clone(), &object.namespace().unwrap_or_default(), &this.kind.resource());
        finalizer(&api, FINALIZER, object, async |event| match event {
            Event::Apply(object) => {
                let known = Status::of(&object).index_for(&object);
                let written = Entry::of(this.kind, &object).write(&this.legation, known, &this.all).await;
                this.report(&api, &object, written.as_ref().copied()).await?;
                written.map(|_| Action::requeue(this.resync))
            }
            Event::Cleanup(object) => match Entry::of(this.kind, &object).delete(&this.legation).await {
                Ok(()) => Ok(Action::await_change()),
                Err(failure) => {
                    this.report(&api, &object, Err(&failure)).await.map_err(Failure::from).and(Err(failure))
                }
            },
        })
        .await
    }

    /// Resources that are applied together come in any order, so the first retries are quick.
    fn retry(object: Arc<DynamicObject>, error: &finalizer::Error<Failure>, this: Arc<Self>) -> Action {
        if let finalizer::Error::AddFinalizer(_) | finalizer::Error::RemoveFinalizer(_) = error {
            warn!(kind = this.kind.name, name = object.name_any(), "{error}");
        }
        let failing_for = Status::of(&object).failing_for(OffsetDateTime::now_utc());
        Action::requeue((failing_for / 2).clamp(SHORTEST_PAUSE, this.resync))
    }

    /// A status that has not changed is not written, since a write wakes the controller again.
    async fn report(
        &self,
        api: &Api<DynamicObject>,
        object: &DynamicObject,
        outcome: Result<u64, &Failure>,
    ) -> Result<()> {
        let Some(status) = Status::of(object).after(outcome, object.metadata.generation, OffsetDateTime::now_utc())
        else {
            return Ok(());
        };
        let (kind, namespace, name) = (self.kind.name, object.namespace().unwrap_or_default(), object.name_any());
        match outcome {
            Ok(index) => info!(kind, namespace, name, index, "synced"),
            Err(failure) => warn!(kind, namespace, name, failure = ?failure.to_string(), "not synced"),
        }
        let written = api.patch_status(&name, &PatchParams::default(), &Patch::Merge(json!({"status": status}))).await;
        Ok(written.map(drop).inspect_err(|error| warn!(kind, namespace, name, "cannot write the status: {error}"))?)
    }
}

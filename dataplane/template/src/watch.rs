//! The tasks that read sources, one for each.

mod api;
mod file;
mod url;
mod vault;

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use legation_host::Backoff;
use legation_local::Fetcher;
use tokio::{
    runtime::{Builder, Handle, Runtime},
    sync::mpsc,
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

pub use self::api::{Api, ApiReply};
use self::vault::Vault;
use crate::{
    settings::VaultConfig,
    source::{Reading, Source},
};

/// A watch whose reading finds no room waits, and then goes on from the newest answer.
const QUEUED_READINGS: usize = 64;
const PAUSES: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
const STATISTICS_PERIOD: Duration = Duration::from_secs(5);

/// Routes filter and serialise for templates on a thread of their own, so that no number of them holds up DNS or xDS.
static ROUTES: LazyLock<Option<Runtime>> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("templates").enable_all().build();
    runtime.inspect_err(|error| tracing::warn!("templates have to share the other threads: {error}")).ok()
});

pub(crate) struct Watches {
    api: Arc<dyn Api>,
    web: Arc<Fetcher>,
    vault: Arc<Vault>,
    running: HashMap<Source, Running>,
    started: u64,
    sender: mpsc::Sender<Heard>,
    readings: mpsc::Receiver<Heard>,
}

struct Running {
    /// Tells its readings from those of an earlier watch of the source.
    number: u64,
    /// For a new worker. The API's are not kept: they are large, and can be had again for nothing.
    last: Option<Reading>,
    _task: AbortOnDropHandle<()>,
}

type Heard = (Arc<Source>, u64, Reading);

/// Where a watch puts what it reads.
struct Outlet {
    source: Arc<Source>,
    number: u64,
    sender: mpsc::Sender<Heard>,
    pauses: Backoff,
}

impl Outlet {
    /// After a failure, it pauses too.
    async fn put(&mut self, reading: Reading) {
        let has_failed = matches!(reading, Reading::Failed(_));
        // With no one to hear it, this task is about to be aborted.
        let _ = self.sender.send((self.source.clone(), self.number, reading)).await;
        if has_failed {
            sleep(self.pauses.next_delay()).await;
        } else {
            self.pauses = PAUSES;
        }
    }

    /// Puts what `read` gives, which also says for how long that will do.
    async fn repeat<F>(mut self, mut read: impl FnMut() -> F)
    where
        F: Future<Output = Result<(Reading, Duration), String>>,
    {
        loop {
            let (reading, pause) = read().await.unwrap_or_else(|cause| (Reading::Failed(cause), Duration::ZERO));
            self.put(reading).await;
            sleep(pause).await;
        }
    }
}

impl Watches {
    pub(crate) fn new(api: Arc<dyn Api>, vault: VaultConfig) -> Self {
        let (sender, readings) = mpsc::channel(QUEUED_READINGS);
        let vault = Arc::new(Vault::new(vault));
        Self { api, web: Arc::default(), vault, running: HashMap::new(), started: 0, sender, readings }
    }

    pub(crate) fn start(&mut self, source: Source) {
        self.started += 1;
        let (number, sender) = (self.started, self.sender.clone());
        let outlet = Outlet { source: source.clone().into(), number, sender, pauses: PAUSES };
        let task: BoxFuture<()> = match source.clone() {
            Source::Api(path) => Box::pin(api::follow(self.api.clone(), path, outlet)),
            Source::RoundTrip(datacenter) => Box::pin(api::time_round_trips(self.api.clone(), datacenter, outlet)),
            Source::File(path) => Box::pin(file::follow(path, outlet)),
            Source::Url(fetch) => Box::pin(url::follow(self.web.clone(), fetch, outlet)),
            Source::Vault(secret) => Box::pin(self.vault.clone().follow(secret, outlet)),
            // The engine has the counts, and needs only to be told when.
            Source::Statistics => {
                Box::pin(outlet.repeat(async || Ok((Reading::Found(Bytes::new()), STATISTICS_PERIOD))))
            }
        };
        // A leaf's keeper is started where it is first asked for, and Envoy shares it.
        let runtime = ROUTES.as_ref().filter(|_| matches!(source, Source::Api(_)) && !source.is_secret());
        let task = runtime.map_or_else(Handle::current, |own| own.handle().clone()).spawn(task);
        self.running.insert(source, Running { number, last: None, _task: AbortOnDropHandle::new(task) });
    }

    pub(crate) fn stop(&mut self, source: &Source) {
        self.running.remove(source);
    }

    /// Gives the readings that were kept, and has the other sources read again.
    pub(crate) fn replay(&mut self) -> Vec<(Source, Reading)> {
        let all = Vec::from_iter(self.running.iter().map(|(source, running)| (source.clone(), running.last.clone())));
        let mut kept = Vec::new();
        for (source, last) in all {
            match last {
                Some(reading) => kept.push((source, reading)),
                None if matches!(source, Source::Api(_)) => self.start(source),
                None => {}
            }
        }
        kept
    }

    /// Waits for a reading, and gives all that there are.
    pub(crate) async fn next(&mut self) -> Vec<(Arc<Source>, Reading)> {
        let mut heard = Vec::new();
        self.readings.recv_many(&mut heard, QUEUED_READINGS).await;
        let current = |(source, number, reading): Heard| {
            let running = self.running.get_mut(&source).filter(|running| running.number == number)?;
            let would_lose_value = matches!((&running.last, &reading), (Some(_), Reading::Failed(_)));
            if !matches!(*source, Source::Api(_)) && !would_lose_value {
                running.last = Some(reading.clone());
            }
            Some((source, reading))
        };
        heard.into_iter().filter_map(current).collect()
    }
}

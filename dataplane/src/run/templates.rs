//! Templates in a dataplane's life, and `dataplane template`, which has nothing else in its own.

use std::{future::pending, sync::Arc, time::Duration};

use futures_util::FutureExt;
use legation_host::{DataDir, Readiness, StopSignals};
use legation_local::{DEFAULT_SIDECAR_PORTS, Local};
use legation_template::{Config, Mode, Templates};
use legation_uplink::Uplink;
use rustix::process::Signal;
use tokio::time::timeout;

use super::{
    error::RunError,
    link::{Credentials, spawn_link},
    runtime::block_on,
    tasks::Tasks,
};
use crate::{
    config::RenderConfig,
    http::{Context, Within},
    login::AutoLogin,
    mesh::ExecEnvoy,
};

/// The conditions without which a template would be rendered from less than there is.
const PREREQUISITES: [&str; 3] = ["link", "login", "catalog"];
const RENDERED: &str = "templates";
/// How long a single rendering waits for them.
const PATIENCE: Duration = Duration::from_secs(15);

/// The templates of a process, if it has any.
pub(super) struct Rendering(Option<Box<Active>>);

struct Active {
    templates: Templates,
    context: Arc<Context>,
    mode: Mode,
}

impl Rendering {
    pub(super) fn new(config: Option<Config>, mode: Mode, context: &Context) -> Self {
        Self(config.map(|config| {
            let rendered = context.readiness.condition(RENDERED, "nothing is rendered yet");
            let context = Arc::new(context.clone());
            let templates =
                Templates::new(config, mode, Arc::new(Within(context.clone())), ExecEnvoy::command, rendered);
            Box::new(Active { templates, context, mode })
        }))
    }

    /// Renders until that is done or a child ends, and gives the code to exit with. It must run on the main thread.
    pub(super) async fn run(&mut self, has_node: bool) -> Result<u8, RunError> {
        match &mut self.0 {
            // Boxed, or a dataplane with no templates would have to make room for it.
            Some(active) => Box::pin(active.run(has_node)).await,
            None => pending().await,
        }
    }

    pub(super) async fn stop(self) {
        if let Some(active) = self.0 {
            Box::pin(active.templates.stop()).await;
        }
    }
}

impl Active {
    async fn run(&mut self, has_node: bool) -> Result<u8, RunError> {
        let Context { uplink, local, readiness, .. } = &*self.context;
        if self.mode == Mode::Live {
            // With the servers down, the views of the last run are the best that there is.
            let _ = uplink.barrier().await;
            // A node that left at its last stop must be back first, or its own services would seem to be gone.
            if has_node {
                local.synced(uplink).await;
            }
            readiness.ready_in(&PREREQUISITES).await;
        } else {
            uplink.barrier().await.map_err(|refusal| RunError::NoData(refusal.message))?;
            let ready = timeout(PATIENCE, readiness.ready_in(&PREREQUISITES)).await;
            ready.map_err(|_| RunError::NoData(readiness.pending().join("; ")))?;
        }
        // It has a node withdraw, and would end a child that does not expect it.
        Ok(self.templates.run(if has_node { &[Signal::USR1] } else { &[] }).await?)
    }
}

/// Renders with a link and no node, and gives the code to exit with.
pub(crate) fn render(config: RenderConfig) -> Result<u8, RunError> {
    let _locked = config.data_dir.as_deref().map(DataDir::open).transpose()?;
    block_on(live(config))
}

async fn live(config: RenderConfig) -> Result<u8, RunError> {
    let mut signals = StopSignals::install().map_err(RunError::System)?;
    let (context, login) = open(&config)?;
    let mut tasks = Tasks::default();
    spawn_link(&mut tasks, &context.uplink, login);
    let mut rendering = Rendering::new(Some(config.templates), config.mode, &context);
    let outcome = tokio::select! {
        outcome = rendering.run(false) => outcome,
        error = tasks.failure() => Err(error),
        () = signals.next() => match context.readiness.ready_in(&[RENDERED]).now_or_never() {
            None if config.mode != Mode::Live => Err(RunError::NoData("it was stopped by a signal".into())),
            _ => Ok(0),
        },
    };
    tokio::select! {
        () = rendering.stop().then(|()| tasks.stop()) => outcome,
        () = signals.next() => outcome.and(Err(RunError::Interrupted)),
    }
}

/// What the routes need. Its node has nothing on it, and is never published.
fn open(config: &RenderConfig) -> Result<(Context, Option<AutoLogin>), RunError> {
    let RenderConfig { node, servers, enrolment, acl, .. } = config;
    let (data_dir, readiness) = (config.data_dir.as_deref(), Readiness::default());
    let uplink = Uplink::open(servers.link(node, enrolment, &config.data_dir), &readiness)?;
    let local = Local::open(legation_local::Config {
        node: node.to_node(uplink.node_id()),
        data_dir: None,
        definitions: Default::default(),
        sidecar_ports: DEFAULT_SIDECAR_PORTS,
        checks: Default::default(),
    })?;
    let credentials = Credentials::open(&uplink, acl, enrolment.clone(), data_dir, None, &readiness);
    Ok(credentials.into_context(uplink, local, readiness, acl, servers.datacenter.clone()))
}

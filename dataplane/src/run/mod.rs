//! A dataplane's life: its start, its tasks and its stop.

mod error;
mod leftovers;
mod link;
mod listeners;
mod pid_file;
mod reload;
mod runtime;
mod tasks;
mod templates;

use std::{future::pending, sync::Arc};

use futures_util::FutureExt;
use legation_host::{DataDir, Readiness, ReloadSignal, StopSignals, WithdrawSignal, linux};
use legation_local::Local;
use legation_template::Mode;
use legation_uplink::{Tokens, Uplink};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::{
    admin,
    config::Config,
    dns, http,
    login::AutoLogin,
    mesh::{Mesh, MeshConfig},
    resource_service,
};
use error::RunError;
use link::{Credentials, spawn_link};
use listeners::Listeners;
use pid_file::PidFile;
pub(crate) use pid_file::ask_to_withdraw;
use reload::Reloader;
pub(crate) use reload::Source;
use runtime::block_on;
use tasks::Tasks;
use templates::Rendering;
pub(crate) use templates::render;

/// Runs until a signal, a failure or the end of a child, and gives the code to exit with.
pub(crate) fn run(config: Config, source: Source) -> Result<u8, RunError> {
    linux::raise_open_file_limit();
    let _locked = config.data_dir.as_deref().map(DataDir::open).transpose()?;
    for warning in config.data_dir.as_deref().into_iter().flat_map(leftovers::warnings) {
        warn!("{warning}");
    }
    block_on(live(config, source))
}

async fn live(config: Config, source: Source) -> Result<u8, RunError> {
    let mut signals = StopSignals::install().map_err(RunError::System)?;
    let mut withdrawal = WithdrawSignal::install().map_err(RunError::System)?;
    let (dataplane, mut tasks, mut rendering) = tokio::select! {
        started = Dataplane::start(config, source) => started?,
        () = signals.next() => return Ok(0),
    };
    let serving = async {
        // Rendering ends before the node leaves, so that no file loses the node's own services.
        let code = tokio::select! {
            code = rendering.run(true) => code,
            never = dataplane.announce_readiness().then(|()| pending()) => never,
            never = withdrawal.next().then(|()| dataplane.leave_discovery()).then(|()| pending()) => never,
            () = signals.next() => Ok(0),
            () = dataplane.leave.cancelled() => Ok(0),
        };
        info!("stopping; a second signal stops at once");
        tokio::select! {
            () = dataplane.withdraw() => Ok(code),
            () = signals.next() => Err(RunError::Interrupted),
        }
    };
    let outcome = tokio::select! {
        outcome = serving => outcome?,
        error = tasks.failure() => Err(error),
    };
    tokio::select! {
        () = rendering.stop().then(|()| dataplane.stop(tasks)) => outcome,
        () = signals.next() => outcome.and(Err(RunError::Interrupted)),
    }
}

struct Dataplane {
    readiness: Readiness,
    uplink: Uplink,
    tokens: Tokens,
    local: Local,
    /// Absent when xDS is off.
    mesh: Option<Mesh>,
    /// Stands in for a signal, when the API is asked to leave.
    leave: CancellationToken,
    _pid_file: Option<PidFile>,
}

impl Dataplane {
    /// Whatever can fail comes before anything is registered or served, and nothing waits for a server.
    async fn start(config: Config, source: Source) -> Result<(Self, Tasks, Rendering), RunError> {
        let hangups = ReloadSignal::install().map_err(RunError::System)?;
        let Listeners { http, dns, xds, admin, summary } = Listeners::bind(&config).await?;
        // With the ports and the data directory taken, the file is no other dataplane's.
        let pid_file = config.pid_file.as_deref().map(PidFile::write).transpose()?;
        let readiness = Readiness::default();
        let (uplink, local) = restore(&config, &readiness)?;
        let data_dir = config.data_dir.as_deref();
        let token_folder = data_dir.filter(|_| config.acl.persists_tokens);
        let credentials = Credentials::open(&uplink, &config.acl, config.enrolment, data_dir, token_folder, &readiness);
        let (bare, login) = credentials.into_context(
            uplink.clone(),
            local.clone(),
            readiness.clone(),
            &config.acl,
            config.servers.datacenter,
        );
        let (tokens, leave) = (bare.tokens.clone(), bare.leave.clone());
        let reloader = Reloader {
            source,
            local: local.clone(),
            token_store: bare.token_store.clone(),
            dns: watch::Sender::new(Arc::new(config.dns)),
            api: http::LiveOptions::new(config.api.options),
            proxy_id: config.envoy.as_ref().map(|envoy| envoy.proxy_id.clone()),
        };
        let api_ports = http.iter().filter_map(|listener| match &listener.socket {
            http::Socket::Tcp(tcp) => Some(tcp.local_addr().ok()?.port()),
            http::Socket::Unix(_) => None,
        });
        let api_ports = api_ports.collect();
        let mesh_config = MeshConfig {
            first_login: AutoLogin::first_try(login.as_ref()),
            default_bind: config.node.address,
            envoy: config.envoy,
            api_ports,
            readiness: readiness.clone(),
        };
        let xds_address = xds.as_ref().and_then(|xds| xds.local_addr().ok());
        let mesh = match xds {
            Some(xds) => {
                let resources = {
                    let (uplink, tokens, options) = (uplink.clone(), tokens.clone(), reloader.api.clone());
                    let partition = local.node().tenancy.clone().unwrap_or_default().partition;
                    move |stop| resource_service::routes(uplink, tokens, options, partition, stop)
                };
                let leaves = bare.leaves.clone();
                Some(
                    Mesh::start(mesh_config, xds, uplink.clone(), tokens.clone(), local.clone(), leaves, resources)
                        .await?,
                )
            }
            None => None,
        };
        info!(node = config.node.name, version = env!("CARGO_PKG_VERSION"), "serving {summary}");

        let dataplane = Self { readiness, uplink, tokens, local, mesh, leave, _pid_file: pid_file };
        let mut tasks = dataplane.spawn_core(login);
        let (reloads, requests) = mpsc::channel(1);
        let envoys = dataplane.mesh.as_ref().map(Mesh::envoys).unwrap_or_default();
        let context = http::Context { envoys, xds: xds_address, serves_ui: config.api.serves_ui, reloads, ..bare };
        if let Some((listener, admin)) = admin.zip(config.admin) {
            let envoy = dataplane.mesh.as_ref().and_then(Mesh::envoy_admin);
            tasks.spawn_until_stopped("admin", admin::serve_forever(listener, admin, envoy, context.clone()).map(Ok));
        }
        if config.statsd.is_on() {
            let (node, context) = (config.node.name.clone(), context.clone());
            let pushing = async move { config.statsd.push_forever(&node, || http::measure(&context)).await };
            tasks.spawn_until_stopped("statsd", pushing.map(Ok));
        }
        let rendering = Rendering::new(config.templates, Mode::Live, &context);
        if !http.is_empty() {
            tasks.spawn("HTTP", |stop| http::serve(http, reloader.api.clone(), context, stop).map(Ok));
        }
        if !dns.is_empty() {
            let (tokens, settings) = (dataplane.tokens.clone(), reloader.dns.subscribe());
            let node = dataplane.local.node().clone();
            tasks.spawn("DNS", |stop| dns::serve(dns, tokens, node, settings, stop).map(Ok));
        }
        tasks.spawn_until_stopped("reload", reloader.run(hangups, requests).map(Ok));
        Ok((dataplane, tasks, rendering))
    }

    fn spawn_core(&self, login: Option<AutoLogin>) -> Tasks {
        let mut tasks = Tasks::default();
        let (local, uplink, tokens) = (self.local.clone(), self.uplink.clone(), self.tokens.clone());
        let (first_login, registered) = (AutoLogin::first_try(login.as_ref()), Local::condition(&self.readiness));
        tasks.spawn("local state", |stop| async move {
            // Services that went ahead of the login would be refused, and logged as an error at every start.
            stop.run_until_cancelled(first_login.cancelled()).await;
            local.run(&uplink, &tokens, registered, stop).map(Ok).await
        });
        spawn_link(&mut tasks, &self.uplink, login);
        let envoys = self.mesh.as_ref().map(Mesh::envoys).unwrap_or_default();
        tasks.spawn_until_stopped("inquiries", envoys.answer_forever(self.uplink.clone()).map(Ok));
        if let Some(mesh) = &self.mesh {
            tasks.spawn_until_stopped("xDS", mesh.xds_ended().map(Ok));
        }
        tasks
    }

    async fn announce_readiness(&self) {
        self.readiness.ready().await;
        info!("ready");
    }

    /// Leaves discovery, and then lets the connections that Envoy has end.
    async fn withdraw(&self) {
        self.leave_discovery().await;
        if let Some(mesh) = &self.mesh {
            mesh.drain().await;
        }
    }

    async fn leave_discovery(&self) {
        self.readiness.condition("dataplane", "stopping");
        // A node that has never reached a server is in no catalog.
        if self.uplink.status().datacenter.is_some()
            && let Err(refusal) = self.local.leave(&self.uplink).await
        {
            warn!("cannot leave the catalog, so the servers will find this node silent: {refusal}");
        }
    }

    /// HTTP and DNS outlast Envoy, since an application uses them for as long as it uses its upstreams.
    async fn stop(self, tasks: Tasks) {
        if let Some(mesh) = self.mesh {
            mesh.stop().await;
        }
        tasks.stop().await;
        info!("stopped");
    }
}

/// Loads the node's identity, its views and its registrations.
fn restore(config: &Config, readiness: &Readiness) -> Result<(Uplink, Local), RunError> {
    let Config { data_dir, node, servers, .. } = config;
    let uplink = Uplink::open(servers.link(node, &config.enrolment, data_dir), readiness)?;
    let local = Local::open(legation_local::Config {
        node: node.to_node(uplink.node_id()),
        data_dir: data_dir.clone(),
        definitions: config.definitions.clone(),
        sidecar_ports: config.sidecar_ports.clone(),
        checks: config.checks,
    })?;
    Ok((uplink, local))
}

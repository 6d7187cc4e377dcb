//! A server's life: start the parts in order, run them until a signal or a failure, and stop them in order.

use std::{io, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use futures_util::future::OptionFuture;
use legation_consensus::{Consensus, Failure, Status, StorageError};
use legation_host::{Condition, DataDir, DataDirError, Readiness, StopSignals, linux};
use legation_link::{Admission, BindError, Dialer, Keyring, Listener, enrolment_service};
use legation_proto::{ServerList, peering_server};
use tokio::{net::TcpListener, time::sleep};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use crate::{
    acl, admin,
    audit::Audit,
    backup, ca,
    config::Config,
    controllers, duties,
    federation::{self, Federation},
    feed_service,
    hub::Hub,
    lags, metrics, peering, presence,
    rates::Limits,
    replica::{Published, Replica},
    rollout,
    server::Server,
    trust::{self, Trust, custody},
};

const FOUNDING_POLL: Duration = Duration::from_millis(10);

/// Why a server did not start, or stopped by itself.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RunError {
    #[error(transparent)]
    DataDir(#[from] DataDirError),
    #[error(transparent)]
    Link(#[from] BindError),
    #[error("cannot listen on {0}: {1}; stop what holds the port, or choose another --admin")]
    Admin(SocketAddr, io::Error),
    #[error("cannot use {} as --backup-dir: {}", .0.display(), .1)]
    BackupDir(PathBuf, io::Error),
    #[error("cannot use {} as --bootstrap-from: {}", .0.display(), .1)]
    Backup(PathBuf, io::Error),
    #[error("cannot use {} as --audit-log: {}", .0.display(), .1)]
    AuditLog(PathBuf, io::Error),
    #[error("{0}")]
    Role(&'static str),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Raft(#[from] Failure),
    #[error(transparent)]
    System(#[from] io::Error),
}

pub(crate) async fn run(mut config: Config, keyring: Keyring) -> Result<(), RunError> {
    let mut signals = StopSignals::install()?;
    linux::raise_open_file_limit();
    let _data_dir = config.consensus.data_dir.as_deref().map(DataDir::open).transpose()?;
    if let Some(backups) = &config.backups {
        backups.prepare().map_err(|error| RunError::BackupDir(backups.folder.clone(), error))?;
    }
    if let Some(path) = &config.bootstrap_from {
        backup::read_file(path, &config.consensus.datacenter).await.map_err(|e| RunError::Backup(path.clone(), e))?;
    }
    let listener = Listener::bind(config.listen, &keyring)?.open_to_guests(peering_server::SERVICE_NAME);
    if config.consensus.address.port() == 0 {
        config.consensus.address.set_port(listener.local_addr().port());
    }
    let readiness = Readiness::default();
    let (loaded, member) = (readiness.condition("store", "loading"), readiness.condition("cluster", "starting"));
    let measured = admin::Measured::default();
    if let Some(address) = config.admin {
        let listener = TcpListener::bind(address).await.map_err(|error| RunError::Admin(address, error))?;
        tokio::spawn(admin::serve_forever(listener, readiness, measured.clone()));
    }

    let server = start(&config, keyring).await?;
    measured.get_or_init(|| Arc::downgrade(&server));
    tracing::info!(node = config.consensus.name, address = %config.consensus.address, "serving");
    let stop_listening = CancellationToken::new();
    let listening = tokio::spawn(listener.serve(routes(&server, &config), stop_listening.clone()));
    let following = tokio::spawn({
        let server = server.clone();
        async move { server.hub.follow_store().await }
    });
    let statsd = std::mem::take(&mut config.statsd);
    let parts = async {
        tokio::join!(
            Box::pin(federation::run_forever(&server)),
            Box::pin(federation::publish_forever(&server)),
            Box::pin(peering::run_forever(&server)),
            lags::report_forever(&server),
            follow_status(&server, &member),
            presence::report_forever(&server),
            Box::pin(ca::keep_forever(&server)),
            metrics::warn_forever(&server),
            statsd.push_forever(&config.consensus.name, || metrics::measure(&server)),
            Box::pin(duties::run_forever(&server, &config)),
            controllers::run_forever(&server),
            OptionFuture::from(config.backups.as_ref().map(|backups| backups.run_forever(&server))),
        )
    };
    let result = tokio::select! {
        _ = parts => Ok(()),
        Err(fault) = load(&server, &config, &loaded) => Err(RunError::Role(fault)),
        failure = server.consensus.failed() => Err(failure.into()),
        () = signals.next() => Ok(()),
    };

    tracing::info!("stopping");
    member.unmet("stopping");
    server.stopping.cancel();
    let orderly = async {
        tokio::join!(federation::leave(&server), server.consensus.stop());
        stop_listening.cancel();
        let _ = listening.await;
        server.audit.flush().await;
    };
    tokio::select! {
        () = orderly => {}
        () = signals.next() => {}
    }
    following.abort();
    result
}

pub(crate) async fn start(config: &Config, keyring: Keyring) -> Result<Arc<Server>, RunError> {
    let audit = Audit::open(config.audit_log.as_deref());
    let audit = audit.map_err(|error| RunError::AuditLog(config.audit_log.clone().unwrap_or_default(), error))?;
    let published = Arc::<Published>::default();
    let mut dialer = Dialer::for_server(&keyring);
    if !config.listen.ip().is_unspecified() {
        // Firewalls know a server by the address that it listens on.
        dialer = dialer.with_source(config.listen.ip());
    }
    let consensus = Consensus::start(config.consensus.clone(), Replica::new(published.clone()), dialer.clone()).await?;
    let status = consensus.status().borrow().clone();
    let federation = |given| Federation::new(given, &config.consensus, &status, config.acl, dialer.clone());
    Ok(Arc::new(Server {
        trust: Trust::new(keyring, dialer.clone()),
        inquiries: rollout::Inquiries::new(dialer.clone()),
        federation: config.federation.clone().map(federation),
        peers: peering::Peers::new(config.listen.ip()),
        consensus,
        hub: Hub::new(config.consensus.datacenter.clone(), published.clone()).into(),
        published,
        verifiers: Default::default(),
        limits: Limits::new(config.rates),
        audit,
        heard: presence::Heard::default(),
        unheard_since: Default::default(),
        settled: Default::default(),
        leaf_ttl: config.leaf_ttl,
        signing: Default::default(),
        proposals: Default::default(),
        stopping: CancellationToken::new(),
    }))
}

fn routes(server: &Arc<Server>, config: &Config) -> Routes {
    let admission = if config.dev { Admission::Open } else { trust::admission(server.clone()) };
    let routes = Routes::new(enrolment_service(&server.trust.keyring, admission))
        .add_service(server.trust.renewals.service())
        .add_service(custody::service(server.clone()))
        .add_service(feed_service::service(server.clone()))
        .add_service(backup::service(server.clone()))
        .add_service(rollout::service(server.clone()))
        .add_service(federation::service(server.clone()))
        .add_service(peering::service(server.clone()))
        .add_service(presence::service(server.clone()));
    server.consensus.add_routes(routes)
}

/// Opens the feed once the store is current or, where there is no quorum, once a voter has replayed its own log.
/// A learner's store may be from any time in the past.
async fn load(server: &Server, config: &Config, loaded: &Condition) -> Result<(), &'static str> {
    server.consensus.replayed().await;
    while server.consensus.read_barrier().await.is_err() && !is_voter(&server.consensus.status().borrow()) {
        loaded.unmet("catching up with the leader");
        sleep(FOUNDING_POLL).await;
    }
    server.hub.feed(|feed| feed.set_loaded());
    if let Some(federation) = server.secondary() {
        loaded.unmet(format!("waiting for a CA and ACLs from the primary datacenter, {}", federation.primary()));
    }
    while !server.store().is_initialized() {
        sleep(FOUNDING_POLL).await;
    }
    federation::require_role(server, &server.store())?;
    while !federation::has_first_copies(server) {
        sleep(FOUNDING_POLL).await;
    }
    loaded.unmet("waiting for a quorum, to set the ACL mode");
    acl::settle(server, config).await;
    loaded.met();
    Ok(())
}

async fn follow_status(server: &Server, member: &Condition) {
    let mut changes = server.consensus.status();
    let mut others = server.federation.as_ref().map(|federation| federation.datacenters.subscribe());
    let primary_datacenter = server.federation.as_ref().map_or("", Federation::primary);
    loop {
        let status = changes.borrow_and_update().clone();
        let datacenters = others.as_mut().map(|others| others.borrow_and_update().clone()).unwrap_or_default();
        let servers = ServerList { datacenters, primary_datacenter: primary_datacenter.into(), ..status.server_list() };
        server.hub.feed(|feed| feed.set_servers(servers));
        match (status.servers.is_empty(), status.leader.is_some(), is_voter(&status)) {
            (true, ..) => member.unmet("waiting to join a cluster, or for enough servers to found one"),
            (_, false, _) => member.unmet("there is no leader"),
            (_, _, false) => member.unmet("not a voter yet"),
            _ => member.met(),
        }
        tokio::select! {
            Ok(()) = changes.changed() => {}
            Some(Ok(())) = OptionFuture::from(others.as_mut().map(|others| others.changed())) => {}
            else => return,
        }
    }
}

fn is_voter(status: &Status) -> bool {
    status.servers.iter().any(|server| server.id == status.id && server.voter)
}

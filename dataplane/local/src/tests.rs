//! The whole crate through its handle, with a real disk, clock and sockets, and with every server down.

use std::fs;
use std::path::Path;
use std::time::Duration;

use legation_host::Readiness;
use legation_proto::{Health, RefusalCode};
use legation_uplink::{Tokens, Uplink};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::testing::{node, read, settings};
use crate::{Config, DEFAULT_SIDECAR_PORTS, Error, Local, LocalState};

fn open(data_dir: Option<&Path>, config: &str) -> Local {
    let (data_dir, definitions) = (data_dir.map(Path::to_owned), read(config));
    let (sidecar_ports, checks) = (DEFAULT_SIDECAR_PORTS, settings());
    let config = Config { node: node(), data_dir, definitions, sidecar_ports, checks };
    Local::open(config).unwrap()
}

fn idle_uplink() -> Uplink {
    let config = legation_uplink::Config {
        node: node().name,
        servers: vec![],
        enrolment: None,
        data_dir: None,
        datacenter: None,
    };
    Uplink::open(config, &Readiness::default()).unwrap()
}

fn start(local: &Local, readiness: &Readiness) -> AbortOnDropHandle<()> {
    let (local, registered) = (local.clone(), Local::condition(readiness));
    let uplink = idle_uplink();
    let run = async move { local.run(&uplink, &Tokens::new(&uplink), registered, CancellationToken::new()).await };
    AbortOnDropHandle::new(tokio::spawn(run))
}

async fn until(local: &Local, holds: impl Fn(&LocalState) -> bool) {
    let mut state = local.watch();
    tokio::time::timeout(Duration::from_secs(120), state.wait_for(|state| holds(state))).await.unwrap().unwrap();
}

fn has(id: &str, status: Health) -> impl Fn(&LocalState) -> bool {
    move |state| state.check(id).is_some_and(|check| check.status() == status)
}

#[tokio::test]
async fn what_was_acknowledged_is_there_after_a_crash() {
    let folder = tempfile::tempdir().unwrap();
    let local = open(Some(folder.path()), "");
    for name in ["kept", "removed"] {
        let service = format!(r#"name = "{name}" check {{ ttl = "1h" }} connect {{ sidecar_service {{}} }}"#);
        local.register_service(read(&service), false).await.unwrap();
    }
    local.update_ttl_check("service:kept", Health::Warning, "busy".into()).await.unwrap();
    local.set_service_maintenance("kept-sidecar-proxy", Some("upgrade".into())).await.unwrap();
    local.deregister_service("removed").await.unwrap();

    let (before, after) = (local.state(), open(Some(folder.path()), "").state());
    assert_eq!(Vec::from_iter(after.services().map(|service| &service.id)), ["kept", "kept-sidecar-proxy"]);
    assert_eq!(Vec::from_iter(after.services()), Vec::from_iter(before.services()));
    assert_eq!(Vec::from_iter(after.checks()), Vec::from_iter(before.checks()));
    assert_eq!(after.check("service:kept").unwrap().output, "busy");
}

#[tokio::test]
async fn a_registration_that_is_only_partly_stored_is_refused_and_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let local = open(Some(folder.path()), "");
    let register = || local.register_service(read(r#"name = "web" connect { sidecar_service {} }"#), false);
    register().await.unwrap();
    let files = fs::read_dir(folder.path().join("registrations")).unwrap().map(|entry| entry.unwrap().path());
    let sidecar_file = files.into_iter().find(|path| path.to_string_lossy().contains("sidecar")).unwrap();
    local.deregister_service("web").await.unwrap();

    fs::create_dir(sidecar_file.with_added_extension("tmp")).unwrap();
    assert!(matches!(register().await, Err(Error::Storage(_))));
    assert_eq!(local.state().services().count(), 0);
    assert_eq!(open(Some(folder.path()), "").state().services().count(), 0);
}

#[tokio::test]
async fn a_sidecar_passes_once_its_port_is_open_and_stops_being_probed_once_it_is_gone() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = socket.local_addr().unwrap().port();
    let local = open(None, &format!(r#"service {{ name = "w" connect {{ sidecar_service {{ port = {port} }} }} }}"#));
    let _running = start(&local, &Readiness::default());

    let id = "service:w-sidecar-proxy:1";
    until(&local, |state| state.check(id).unwrap().output.contains("refused")).await;
    let listener = socket.listen(8).unwrap();
    until(&local, has(id, Health::Passing)).await;
    listener.accept().await.unwrap();

    local.deregister_service("w").await.unwrap();
    tokio::time::pause();
    assert!(tokio::time::timeout(Duration::from_secs(60), listener.accept()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_ttl_expires_and_its_service_is_removed_on_time() {
    let local = open(None, "");
    let _running = start(&local, &Readiness::default());
    tokio::time::sleep(Duration::from_secs(1)).await;
    let began = tokio::time::Instant::now();
    let service = r#"name = "w" check { ttl = "100ms" status = "passing" deregister_critical_service_after = "1m" }"#;
    local.register_service(read(service), false).await.unwrap();

    until(&local, has("service:w", Health::Critical)).await;
    assert_eq!(began.elapsed(), Duration::from_millis(100));
    until(&local, |state| state.service("w").is_none()).await;
    assert_eq!(began.elapsed(), Duration::from_millis(60_100));
}

#[tokio::test(start_paused = true)]
async fn with_no_server_a_new_node_is_not_ready_and_leaving_gives_up_soon() {
    let (local, readiness) = (open(None, ""), Readiness::default());
    let _running = start(&local, &readiness);
    tokio::time::sleep(Duration::from_secs(30)).await;
    assert_eq!(readiness.pending(), ["catalog: this node is not registered yet"]);

    let began = tokio::time::Instant::now();
    assert_eq!(local.leave(&idle_uplink()).await.unwrap_err().code(), RefusalCode::Unavailable);
    assert_eq!(began.elapsed(), Duration::from_secs(2));
}

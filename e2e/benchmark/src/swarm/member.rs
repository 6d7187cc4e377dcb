//! One dataplane of the swarm.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use legation_host::Readiness;
use legation_link::JoinToken;
use legation_local::{CheckSettings, DEFAULT_SIDECAR_PORTS, Local};
use legation_proto::{Health, Instance, Node};
use legation_uplink::{Answer, Tokens, Uplink};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::catalog;

/// The service whose health changes.
pub(crate) const WATCHED: &str = "watched";
const CHECK: &str = "alive";

/// The server that members join.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Home {
    pub(crate) server: SocketAddr,
    pub(crate) join_token_file: PathBuf,
}

impl Home {
    pub(super) fn join_token(&self) -> JoinToken {
        let text = fs::read_to_string(&self.join_token_file).expect("the cluster has a join token");
        JoinToken::parse(&text).expect("the server wrote it")
    }
}

/// A node with a service in the mesh and a TTL check. It keeps nothing on disk, and runs for as long as its runtime.
pub(crate) struct Member {
    pub(crate) uplink: Uplink,
    local: Local,
}

impl Member {
    /// Enrols, and waits until the node, its service and its check are in the catalog.
    pub(crate) async fn join(home: &Home, number: usize, service: &str) -> Self {
        let (name, readiness) = (format!("member-{number}"), Readiness::default());
        let link = legation_uplink::Config {
            node: name.clone(),
            servers: vec![home.server.into()],
            enrolment: Some(legation_uplink::Enrolment {
                join_token_file: Some(home.join_token_file.clone()),
                ..Default::default()
            }),
            data_dir: None,
            datacenter: None,
        };
        let uplink = Uplink::open(link, &readiness).expect("no file is opened");
        let check = json!({"id": CHECK, "name": CHECK, "ttl": "24h", "status": "passing"});
        let service =
            json!({"name": service, "port": catalog::port(number), "check": check, "connect": {"native": true}});
        let file = json!({"service": service}).to_string();
        let definitions = legation_hcl::parse("member", file.as_bytes()).and_then(|file| legation_hcl::decode(&file));
        let (id, address) = (uplink.node_id().to_string(), catalog::address(number).to_string());
        let local = Local::open(legation_local::Config {
            node: Node { name, id, address, ..Node::default() },
            data_dir: None,
            definitions: definitions.expect("the definition is valid").value,
            sidecar_ports: DEFAULT_SIDECAR_PORTS,
            checks: CheckSettings::default(),
        });
        let local = local.expect("no file is opened");

        let linked = uplink.clone();
        tokio::spawn(async move { linked.run(CancellationToken::new()).await.expect("the server admits the node") });
        let (state, linked, ready) = (local.clone(), uplink.clone(), Local::condition(&readiness));
        tokio::spawn(async move { state.run(&linked, &Tokens::new(&linked), ready, CancellationToken::new()).await });
        readiness.ready().await;
        Self { uplink, local }
    }

    /// Sets its check's status. The output says when, for [`changed_at`] in any process.
    pub(crate) async fn set_health(&self, health: Health) {
        let output = format!("{health} {}", UNIX_EPOCH.elapsed().expect("the clock is set").as_nanos());
        self.local.update_ttl_check(CHECK, health, output).await.expect("it has the check");
    }
}

/// When [`Member::set_health`] was last called for the one instance in an answer, if it ever was.
pub(super) fn changed_at(answer: &Answer) -> Option<SystemTime> {
    let instance = answer.first::<Instance>().expect("the instance stays");
    let check = instance.checks.iter().find(|check| check.id == CHECK).expect("the check stays");
    let (health, nanos) = check.output.split_once(' ')?;
    assert_eq!(check.status().as_str(), health);
    Some(UNIX_EPOCH + Duration::from_nanos(nanos.parse().expect("the output has a time")))
}

//! `/v1/agent`: this node as a whole, and what the routes for its services and checks share.

use std::{collections::BTreeMap, env::consts};

use legation_proto::{Access, AclMode};
use serde::Serialize;
use tokio::sync::oneshot;

use super::{members::Member, status};
use crate::{
    http::{
        error::{Error, Result},
        params::Params,
        read::default_policy,
        reply::Reply,
        request::Request,
    },
    json::Place,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Schedulers such as Nomad compare this with Consul's releases. They take metadata that holds "ent" for Enterprise.
const API_VERSION: &str = concat!("1.21.0+legation.", env!("CARGO_PKG_VERSION"));
/// The port of a listener that is off.
const NO_PORT: i32 = -1;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Description<'a> {
    config: Config<'a>,
    debug_config: DebugConfig<'a>,
    /// None is measured.
    coord: (),
    member: Member,
    /// Consul's `info` command takes only text here.
    stats: BTreeMap<&'static str, BTreeMap<&'static str, String>>,
    meta: &'a BTreeMap<String, String>,
    #[serde(rename = "xDS")]
    xds: Xds,
}

/// The few settings from which schedulers and proxy launchers learn what an agent can do.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct DebugConfig<'a> {
    datacenter: &'a str,
    node_name: &'a str,
    connect_enabled: bool,
    #[serde(rename = "ACLDefaultPolicy")]
    default_policy: Option<&'static str>,
    #[serde(rename = "GRPCPort")]
    grpc_port: i32,
    #[serde(rename = "GRPCAddrs")]
    grpc_addrs: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Xds {
    port: i32,
    ports: BTreeMap<&'static str, i32>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Config<'a> {
    datacenter: &'a str,
    primary_datacenter: &'a str,
    node_name: &'a str,
    #[serde(rename = "NodeID")]
    node_id: &'a str,
    #[serde(flatten)]
    place: Place<'a>,
    server: bool,
    version: &'static str,
}

pub(in crate::http) async fn describe(request: Request) -> Result<Reply> {
    request.require_agent(Access::Read).await?;
    let datacenter = &request.datacenter().await?;
    let has_acls = request.context.uplink.acl_mode().is_some_and(|mode| mode != AclMode::Off);
    let (node, state, link) =
        (request.context.local.node(), request.context.local.state(), request.context.uplink.status());
    let agent = [("services", state.services().count().to_string()), ("checks", state.checks().count().to_string())];
    let build =
        [("version", VERSION), ("os", consts::OS), ("arch", consts::ARCH)].map(|(name, text)| (name, text.into()));
    let cluster = [
        ("acl", if has_acls { "enabled" } else { "disabled" }.into()),
        ("server", "false".into()),
        ("known_servers", link.servers.servers.len().to_string()),
        ("known_leader", link.known_leader().to_string()),
        ("leader_addr", status::leader_among(&link.servers.servers, &link).into()),
        ("linked_server", link.server.map(|address| address.to_string()).unwrap_or_default()),
    ];
    let xds_port = request.context.xds.map_or(NO_PORT, |address| address.port().into());
    Ok(Reply::json(&Description {
        config: Config {
            datacenter,
            primary_datacenter: if link.servers.primary_datacenter.is_empty() {
                datacenter
            } else {
                &link.servers.primary_datacenter
            },
            node_name: &node.name,
            node_id: &node.id,
            place: Place::partition_of(&node.tenancy),
            server: false,
            version: API_VERSION,
        },
        debug_config: DebugConfig {
            datacenter,
            node_name: &node.name,
            connect_enabled: true,
            default_policy: request.context.uplink.acl_mode().map(default_policy),
            grpc_port: xds_port,
            grpc_addrs: request.context.xds.iter().map(|address| format!("tcp://{address}")).collect(),
        },
        coord: (),
        member: Member::dataplane(node, true, datacenter),
        stats: [("agent", agent.into()), ("build", build.into()), ("consul", cluster.into())].into(),
        meta: &node.meta,
        xds: Xds { port: xds_port, ports: [("Plaintext", xds_port), ("TLS", NO_PORT)].into() },
    }))
}

pub(in crate::http) async fn version(_: Request) -> Result<Reply> {
    Ok(Reply::json(&BTreeMap::from([("HumanVersion", VERSION), ("Product", "Legation")])))
}

pub(in crate::http) async fn maintenance(request: Request) -> Result<Reply> {
    request.context.local.require_own_partition(&request.named_tenancy)?;
    let reason = &maintenance_reason(&request.params)?;
    request.change_local(|local| async move { local.set_node_maintenance(reason.clone()).await }).await?;
    Ok(request.published().await)
}

pub(in crate::http) async fn reload(request: Request) -> Result<Reply> {
    request.require_agent(Access::Write).await?;
    let (caller, outcome) = oneshot::channel();
    // A request that cannot be sent is dropped, which its receiver learns of.
    let _ = request.context.reloads.send(caller).await;
    let outcome = outcome.await.map_err(|_| Error::Internal("the dataplane is stopping".into()))?;
    Ok(Reply::empty().warnings(outcome.map_err(Error::Invalid)?))
}

/// The reason to begin maintenance, or `None` to end it.
pub(super) fn maintenance_reason(params: &Params) -> Result<Option<String>> {
    let enable = params.boolean("enable")?.ok_or_else(|| Error::invalid("?enable is missing: give true or false"))?;
    Ok(enable.then_some(params.get("reason").unwrap_or_default().to_owned()))
}

/// Removing what is gone succeeds, so that a script can run twice. A warning shows up a mistyped id.
pub(super) async fn removal(request: &Request, result: Result<()>) -> Result<Reply> {
    match result {
        Err(Error::NotFound(message)) => Ok(Reply::empty().warnings([message])),
        Err(error) => Err(error),
        Ok(()) => Ok(request.published().await),
    }
}

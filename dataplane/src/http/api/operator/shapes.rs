//! The JSON of the operator's routes.

use std::collections::BTreeMap;

use legation_proto::{AutopilotConfiguration, AutopilotHealth, Server, ServerHealth, ServerList};
use serde::Serialize;

use crate::json::{Indexes, Nanos, UnixTime};

/// Clients take this version of Consul's Raft protocol to mean that servers have ids, and that some may not vote.
const PROTOCOL_VERSION: &str = "3";

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Raft<'a> {
    servers: Vec<Peer<'a>>,
    index: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Peer<'a> {
    #[serde(rename = "ID")]
    id: &'a str,
    node: &'a str,
    address: &'a str,
    leader: bool,
    protocol_version: &'static str,
    voter: bool,
}

impl<'a> Raft<'a> {
    pub(super) fn new(list: &'a ServerList) -> Self {
        let peer = |Server { id, name, address, voter, leader, .. }: &'a Server| Peer {
            id,
            node: name,
            address,
            leader: *leader,
            protocol_version: PROTOCOL_VERSION,
            voter: *voter,
        };
        Self { servers: list.servers.iter().map(peer).collect(), index: list.index }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Transfer {
    pub(super) success: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Autopilot {
    cleanup_dead_servers: bool,
    last_contact_threshold: Nanos,
    max_trailing_logs: u64,
    min_quorum: u32,
    server_stabilization_time: Nanos,
    #[serde(flatten)]
    indexes: Indexes,
}

impl Autopilot {
    pub(super) fn new(settings: &AutopilotConfiguration) -> Self {
        Self {
            cleanup_dead_servers: settings.cleanup_dead_servers,
            last_contact_threshold: Nanos(settings.last_contact_threshold_nanos),
            max_trailing_logs: settings.max_trailing_logs,
            min_quorum: settings.min_quorum,
            server_stabilization_time: Nanos(settings.server_stabilization_nanos),
            indexes: Indexes { create_index: settings.create_index, modify_index: settings.modify_index },
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Health<'a> {
    healthy: bool,
    failure_tolerance: u32,
    servers: Vec<Member<'a, HealthRole>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct HealthRole {
    serf_status: &'static str,
    leader: bool,
    voter: bool,
}

impl<'a> Health<'a> {
    pub(super) fn new(health: &'a AutopilotHealth) -> Self {
        let role =
            |server: &Server, serf_status| HealthRole { serf_status, leader: server.leader, voter: server.voter };
        Self {
            healthy: health.healthy,
            failure_tolerance: health.failure_tolerance,
            servers: members(health, role).collect(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct State<'a> {
    healthy: bool,
    failure_tolerance: u32,
    leader: &'a str,
    voters: Vec<&'a str>,
    servers: BTreeMap<&'a str, Member<'a, StateRole>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct StateRole {
    node_status: &'static str,
    status: &'static str,
}

impl<'a> State<'a> {
    pub(super) fn new(health: &'a AutopilotHealth) -> Self {
        let servers = || health.servers.iter().filter_map(|health| health.server.as_ref());
        let role = |server: &Server, node_status| StateRole {
            node_status,
            status: match server {
                Server { leader: true, .. } => "leader",
                Server { voter: true, .. } => "voter",
                _ => "non-voter",
            },
        };
        Self {
            healthy: health.healthy,
            failure_tolerance: health.failure_tolerance,
            leader: servers().find(|server| server.leader).map_or("", |server| &server.id),
            voters: servers().filter(|server| server.voter).map(|server| server.id.as_str()).collect(),
            servers: members(health, role).map(|member| (member.id, member)).collect(),
        }
    }
}

/// A server's health. The two routes that show it spell its role differently.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Member<'a, R> {
    #[serde(rename = "ID")]
    id: &'a str,
    name: &'a str,
    address: &'a str,
    version: &'a str,
    last_contact: Option<Nanos>,
    last_term: u64,
    last_index: u64,
    healthy: bool,
    stable_since: UnixTime,
    #[serde(flatten)]
    role: R,
}

fn members<'a, R>(
    health: &'a AutopilotHealth,
    role: impl Fn(&Server, &'static str) -> R,
) -> impl Iterator<Item = Member<'a, R>> {
    health.servers.iter().filter_map(move |health: &ServerHealth| {
        let server = health.server.as_ref()?;
        Some(Member {
            id: &server.id,
            name: &server.name,
            address: &server.address,
            version: &server.build,
            last_contact: health.last_contact_nanos.map(Nanos),
            last_term: health.last_term,
            last_index: health.last_index,
            healthy: health.healthy,
            stable_since: UnixTime(health.stable_since_unix),
            role: role(server, if server.alive { "alive" } else { "failed" }),
        })
    })
}

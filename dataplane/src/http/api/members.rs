//! `/v1/agent`: the servers and dataplanes of the cluster, and their coming and going.

use std::{collections::BTreeMap, net::SocketAddr};

use legation_filter::ANY_KEY;
use legation_proto::{
    Access, All, Change, Membership, Node, Op, Query, Server, Subject, Verb, WanMember, WanMembers, names,
    operator_request, query::Kind,
};
use legation_uplink::Consistency;
use serde::Serialize;

use super::status::servers;
use crate::http::{
    error::{Error, Result},
    params::refuse_unless,
    reply::Reply,
    request::Request,
};

/// Serf's numbers for a member's status.
const ALIVE: u8 = 1;
const FAILED: u8 = 4;
/// Stands for every network segment, of which there is one.
const ALL_SEGMENTS: &str = "_all";
/// The version in the name of the link's protobuf package.
const PROTOCOL: &str = "1";

/// A server or a dataplane.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Member {
    name: String,
    addr: String,
    /// A dataplane has none: the cluster never dials it.
    port: u16,
    tags: BTreeMap<&'static str, String>,
    status: u8,
}

impl Member {
    pub(super) fn dataplane(node: &Node, alive: bool, datacenter: &str) -> Self {
        let mut tags = tags("node", &node.id, &node.build, datacenter);
        tags.extend(node.tenancy.as_ref().map(|tenancy| ("ap", tenancy.partition.clone())));
        Self { name: node.name.clone(), addr: node.address.clone(), port: 0, tags, status: status(alive) }
    }

    fn specimen() -> Self {
        Self { tags: [(ANY_KEY, String::new())].into(), ..Self::dataplane(&Node::default(), true, "") }
    }

    fn server(server: &Server, datacenter: &str) -> Option<Self> {
        let address: SocketAddr = server.address.parse().ok()?;
        let mut tags = tags("consul", &server.id, &server.build, datacenter);
        tags.insert("port", address.port().to_string());
        let (name, addr) = (server.name.clone(), address.ip().to_string());
        Some(Self { name, addr, port: address.port(), tags, status: status(server.alive) })
    }
}

fn tags(role: &str, id: &str, build: &str, datacenter: &str) -> BTreeMap<&'static str, String> {
    let tags = [("role", role), ("id", id), ("build", build), ("dc", datacenter), ("segment", ""), ("vsn", PROTOCOL)];
    tags.map(|(name, value)| (name, value.to_owned())).into()
}

fn status(alive: bool) -> u8 {
    if alive { ALIVE } else { FAILED }
}

/// The members as this dataplane last heard of them, so that they can be listed while the servers are down.
pub(in crate::http) async fn list(request: Request) -> Result<Reply> {
    refuse_unless(ALL_SEGMENTS, "?segment", request.params.get("segment").unwrap_or_default())?;
    let filter = request.filter(Member::specimen)?;
    let (caller, datacenter) = (request.authorizer().await?, request.datacenter().await?);
    let is_wan = is_wan(&request)?;
    let own = servers(&request).await?.into_iter().map(|server| (server, datacenter.clone()));
    let abroad = if is_wan { servers_abroad(&request, &datacenter).await? } else { Vec::new() };
    let (shown, hidden): (Vec<_>, Vec<_>) =
        own.chain(abroad).partition(|(server, _)| caller.allows(Subject::Node.read().of(&server.name)));
    let member = |(server, datacenter): (Server, String)| {
        let name = if is_wan { format!("{}.{datacenter}", server.name) } else { server.name.clone() };
        Some(Member { name, ..Member::server(&server, &datacenter)? })
    };
    let (mut members, mut is_filtered) = (Vec::from_iter(shown.into_iter().filter_map(member)), !hidden.is_empty());
    if !is_wan {
        let dataplanes = request.uplink().await?.read(dataplanes(&request), Consistency::Stale).await?.answer;
        is_filtered |= dataplanes.is_filtered();
        let shown = |member: &Membership| Some(Member::dataplane(member.node.as_ref()?, member.alive, &datacenter));
        members.extend(dataplanes.rows().filter_map(shown));
    }
    members.retain(|member| filter.admits(|| member));
    Ok(request.noting_filtered(Reply::json(&members), is_filtered))
}

/// The servers of every other datacenter, each with its name.
async fn servers_abroad(request: &Request, own: &str) -> Result<Vec<(Server, String)>> {
    if request.uplink.status().servers.primary_datacenter.is_empty() {
        return Ok(Vec::new());
    }
    let WanMembers { alive, failed } = request.uplink.list_wan().await?;
    let all = alive.into_iter().map(|it| (it, true)).chain(failed.into_iter().map(|it| (it, false)));
    let server = |(WanMember { id, name, address, build, datacenter, .. }, alive)| {
        (Server { id, name, address, build, alive, ..Server::default() }, datacenter)
    };
    Ok(all.map(server).filter(|(_, datacenter)| datacenter != own).collect())
}

/// A dataplane finds its servers by itself, so this only confirms that the address is one of theirs.
pub(in crate::http) async fn join(request: Request) -> Result<Reply> {
    request.require_agent(Access::Write).await?;
    let host = request.name.parse::<SocketAddr>().map(|address| address.ip()).or_else(|_| request.name.parse());
    let is_there = |server: &Server| server.address.parse::<SocketAddr>().is_ok_and(|at| Ok(at.ip()) == host);
    if !is_wan(&request)? && servers(&request).await?.iter().any(is_there) {
        return Ok(Reply::empty());
    }
    Err(Error::Unsupported(format!(
        "cannot join {:?}: a dataplane joins only the cluster that --server names, and servers join other datacenters by --join-wan",
        request.name
    )))
}

/// Stops the dataplane as a signal does, and answers once its node is out of the catalog.
pub(in crate::http) async fn leave(request: Request) -> Result<Reply> {
    request.require_agent(Access::Write).await?;
    request.context.leave.cancel();
    let left = request.context.local.leave(&request.context.uplink).await;
    Ok(Reply::empty().warnings(left.err().map(|cause| format!("the node is still in the catalog: {cause}"))))
}

/// Removes a dataplane's node, or a server that has failed. No member stays listed as left, so `?prune` is implied.
pub(in crate::http) async fn force_leave(request: Request) -> Result<Reply> {
    request.require(Subject::Operator.write()).await?;
    let (uplink, datacenter) = (request.uplink().await?, request.datacenter().await?);
    let is_named = |name: &str| names::same(name, &request.name);
    let members = uplink.read(dataplanes(&request), Consistency::Linearizable).await?.answer;
    let node = members.rows::<Membership>().filter_map(|member| member.node.as_ref()).find(|node| is_named(&node.name));
    if let Some(Node { name, modify_index, .. }) = node
        && !is_wan(&request)?
    {
        // A successor that has taken the name meanwhile is not the one that was meant.
        let node = Node { name: name.clone(), modify_index: *modify_index, ..Node::default() };
        let outcome = request.commit(Change::new([Op::node(Verb::DeleteCas, node)])).await?;
        request.catch_up().await;
        return Ok(Reply::empty().warnings(outcome.warnings));
    }
    let is_meant = |server: &Server| is_named(&server.name) || is_named(&format!("{}.{datacenter}", server.name));
    let server = servers(&request).await?.into_iter().filter(is_meant).min_by_key(|server| server.alive);
    if server.is_none() && !is_wan(&request)? {
        // It may be a dataplane that the token cannot see.
        request.require(Subject::Node.write().of(&request.name).within(&request.tenancy())).await?;
    }
    let server = server.ok_or_else(|| Error::NotFound(format!("no member is named {:?}", request.name)))?;
    uplink.operate(operator_request::Kind::RemoveServer(server.id)).await.map_err(Error::of_change)?;
    Ok(Reply::empty())
}

/// Whether the request is about the servers of every datacenter, whose names then end in theirs.
fn is_wan(request: &Request) -> Result<bool> {
    Ok(request.params.boolean("wan")?.unwrap_or_default())
}

fn dataplanes(request: &Request) -> Query {
    Query::new(Kind::Members(All {})).within(&request.tenancy())
}

//! `/`, `/ready` and `/v1/status`.

use http::StatusCode;
use legation_proto::Server;
use legation_uplink::Status;

use super::operator;
use crate::http::{error::Result, reply::Reply, request::Request};

pub(in crate::http) async fn banner(_: Request) -> Result<Reply> {
    Ok(Reply::text("Legation dataplane\n"))
}

pub(in crate::http) async fn ready(request: Request) -> Result<Reply> {
    let pending = request.context.readiness.pending();
    Ok(if !pending.is_empty() {
        Reply::text(format!("not ready\n{}\n", pending.join("\n"))).status(StatusCode::SERVICE_UNAVAILABLE)
    } else if request.context.uplink.status().known_leader() {
        Reply::text("ready\n")
    } else {
        Reply::text("ready, but out of touch with the servers: answering from what was last heard\n")
    })
}

pub(in crate::http) async fn leader(request: Request) -> Result<Reply> {
    let servers = servers(&request).await?;
    Ok(Reply::json(&leader_among(&servers, &request.context.uplink.status())))
}

/// The leader's address, or the empty string if there is none.
pub(super) fn leader_among<'a>(servers: &'a [Server], link: &Status) -> &'a str {
    servers.iter().find(|server| server.leader && link.known_leader()).map_or("", |server| &server.address)
}

pub(in crate::http) async fn peers(request: Request) -> Result<Reply> {
    let voters = servers(&request).await?.into_iter().filter(|server| server.voter);
    Ok(Reply::json(&voters.map(|server| server.address).collect::<Vec<_>>()))
}

/// The servers as last heard. It asks for another datacenter's, or if it has never heard of any.
pub(super) async fn servers(request: &Request) -> Result<Vec<Server>> {
    let uplink = request.uplink().await?;
    let heard = uplink.status().servers.servers;
    Ok(if heard.is_empty() || !uplink.credential().datacenter.is_empty() {
        operator::servers(request).await?.servers
    } else {
        heard
    })
}

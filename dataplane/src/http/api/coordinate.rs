//! `/v1/coordinate`. Nodes do not probe each other, so none has a coordinate, as in a Consul that has them turned off.

use std::{future::pending, time::Duration};

use http::StatusCode;
use serde::Serialize;

use crate::{
    http::{
        error::Result,
        read::{INDEX, Wait, with_leader},
        reply::Reply,
        request::Request,
    },
    json::Empty,
};

/// The index of an answer that never changes.
const CONSTANT: u64 = 1;
const NONE: [Empty; 0] = [];

pub(in crate::http) async fn datacenters(request: Request) -> Result<Reply> {
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct Area {
        datacenter: String,
        #[serde(rename = "AreaID")]
        area_id: &'static str,
        coordinates: [Empty; 0],
    }

    let area = |datacenter| Area { datacenter, area_id: "wan", coordinates: NONE };
    Ok(Reply::json(&Vec::from_iter(request.datacenters().await?.into_iter().map(area))))
}

pub(in crate::http) async fn nodes(request: Request) -> Result<Reply> {
    unchanging(&request, Reply::json(&NONE)).await
}

pub(in crate::http) async fn node(request: Request) -> Result<Reply> {
    let reply = Reply::text(format!("the node {:?} has no coordinate: none are measured", request.name));
    unchanging(&request, reply.status(StatusCode::NOT_FOUND)).await
}

/// Holds a blocking query for its whole wait, or its client would spin.
async fn unchanging(request: &Request, reply: Reply) -> Result<Reply> {
    let (uplink, wait) = (request.uplink().await?, Wait::new(&request.params)?);
    // There is nothing to filter, but an unknown token is refused here as anywhere.
    request.authorizer().await?;
    if request.blocking_index()? >= CONSTANT {
        request.wait_while(wait, |_| Ok(()), pending::<()>()).await?;
    }
    Ok(with_leader(reply.header(INDEX, CONSTANT), uplink.status().known_leader(), Duration::ZERO))
}

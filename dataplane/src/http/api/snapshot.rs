//! `/v1/snapshot`: backups, which pass through without being held.

use std::time::Duration;

use legation_uplink::Consistency;

use crate::http::{
    error::{Error, Result},
    read::{INDEX, Mode, with_leader},
    reply::Reply,
    request::Request,
};

pub(in crate::http) async fn save(request: Request) -> Result<Reply> {
    let (uplink, stale) = (request.uplink().await?, Mode::of(&request)?.consistency() == Consistency::Stale);
    let (index, archive) = uplink.backup(stale).await?;
    let reply = Reply::streamed("application/x-gzip", archive).header(INDEX, index);
    // The age of a stale archive is not known, so none is claimed.
    Ok(if stale { reply } else { with_leader(reply, true, Duration::ZERO) })
}

pub(in crate::http) async fn restore(request: Request) -> Result<Reply> {
    let uplink = request.uplink().await?;
    uplink.restore(request.body.stream()).await.map_err(Error::of_change)?;
    Ok(Reply::empty())
}

//! Finding a server to hold the feed.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
    net::SocketAddr,
    time::Duration,
};

use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use legation_link::{Channel, ServerName};
use legation_proto::{DownBatch, Position, UpBatch, UpFrame, Welcome, down_frame, feed_client::FeedClient, up_frame};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;
use uuid::Uuid;

use crate::{LinkError, error::Miss, identity::Identity};

/// How long each server has to itself before the next is tried too.
const HEAD_START: Duration = Duration::from_millis(200);
/// How long a server has to welcome us. It is short enough that several searches fit in a node's grace.
const PATIENCE: Duration = Duration::from_secs(3);
/// A server that heard from its leader this lately is in working order.
const IN_TOUCH_MILLIS: u64 = 1000;
/// Above the largest row or reply, since neither is split.
const MESSAGE_BYTES: usize = 64 * 1024 * 1024;

/// An open feed.
pub(crate) struct Connection {
    pub(crate) channel: Channel,
    pub(crate) up: mpsc::Sender<UpBatch>,
    pub(crate) down: Streaming<DownBatch>,
}

/// Which servers would be an improvement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Want {
    /// Any that answers.
    Any,
    /// One that is in touch with a leader.
    InTouch,
    /// The one that ranks first for this node, so that links spread evenly again after servers restart.
    Favourite,
}

/// What a search starts from.
pub(crate) struct Search<'a> {
    pub(crate) identity: &'a Identity,
    pub(crate) seeds: &'a [ServerName],
    pub(crate) learnt: Vec<SocketAddr>,
    pub(crate) present: Option<SocketAddr>,
    pub(crate) datacenter: Option<&'a str>,
    pub(crate) newest: Position,
    pub(crate) want: Want,
}

impl Search<'_> {
    /// Tries the servers in this node's order of preference, and takes the first that is as wanted.
    pub(crate) async fn run(self) -> Result<Connection, Miss> {
        let (candidates, mut reasons) = self.candidates().await;
        let (mut candidates, mut attempts) = (candidates.into_iter(), FuturesUnordered::new());
        let mut miss: fn(String) -> Miss = Miss::ForNow;
        loop {
            attempts.extend(candidates.next().map(|address| self.attempt(address)));
            tokio::select! {
                attempt = attempts.next() => match attempt {
                    Some(Err(Miss::ForNow(reason))) => reasons.push(reason),
                    Some(Err(Miss::Crowded(reason))) => {
                        reasons.push(reason);
                        miss = Miss::Crowded;
                    }
                    Some(settled) => return settled,
                    None => return Err(miss(reasons.join("; "))),
                },
                () = sleep(HEAD_START), if candidates.len() > 0 => {}
            }
        }
    }

    /// The addresses to try, and why any seed gave none.
    async fn candidates(&self) -> (Vec<SocketAddr>, Vec<String>) {
        let mut addresses: BTreeSet<_> = self.learnt.iter().copied().collect();
        let mut reasons = Vec::new();
        // A slow resolver must not hold up a move among servers that are already known.
        let patience = if addresses.is_empty() { PATIENCE } else { HEAD_START };
        let seeds = if self.want == Want::Favourite { &[] } else { self.seeds };
        for (seed, found) in
            seeds.iter().zip(join_all(seeds.iter().map(|seed| timeout(patience, seed.resolve()))).await)
        {
            match found.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                Ok(found) => addresses.extend(found),
                Err(error) => reasons.push(format!("cannot look up {seed}: {error}")),
            }
        }
        (order(self.identity.node_id(), addresses, self.present, self.want), reasons)
    }

    async fn attempt(&self, address: SocketAddr) -> Result<Connection, Miss> {
        let late = || Miss::ForNow(format!("the server at {address} is not answering, or its cluster has no leader"));
        let (connection, welcome) = timeout(PATIENCE, self.open(address)).await.map_err(|_| late())??;
        if let Some(ours) = self.datacenter.filter(|ours| !ours.eq_ignore_ascii_case(&welcome.datacenter)) {
            return Err(Miss::Fatal(LinkError::OtherDatacenter { ours: ours.into(), theirs: welcome.datacenter }));
        }
        if self.want != Want::Any && welcome.progress.unwrap_or_default().leader_contact_millis > IN_TOUCH_MILLIS {
            return Err(Miss::ForNow(format!("the server at {address} has no leader")));
        }
        Ok(connection)
    }

    async fn open(&self, address: SocketAddr) -> Result<(Connection, Welcome), Miss> {
        let channel = self.identity.connect(address).await?;
        let refused = |status: tonic::Status| Miss::ForNow(format!("the server at {address}: {}", status.message()));
        // One batch at a time, so that requests gather in the session while the stream is busy.
        let (up, batches) = mpsc::channel(1);
        let hello = UpBatch { frames: vec![UpFrame { kind: Some(up_frame::Kind::Hello(self.newest)) }] };
        let batches = tokio_stream::once(hello).chain(ReceiverStream::new(batches));
        let mut feed = FeedClient::new(channel.clone()).max_decoding_message_size(MESSAGE_BYTES);
        let mut down = feed.open(batches).await.map_err(refused)?.into_inner();
        let first = down.message().await.map_err(refused)?.and_then(|batch| batch.frames.into_iter().next()?.kind);
        match first {
            Some(down_frame::Kind::Welcome(welcome)) => Ok((Connection { channel, up, down }, welcome)),
            _ => Err(Miss::ForNow(format!("the server at {address} closed the feed"))),
        }
    }
}

/// Ranks by rendezvous hashing: nodes spread evenly, and a server that comes or goes moves only its own share.
fn order(node: Uuid, addresses: BTreeSet<SocketAddr>, present: Option<SocketAddr>, want: Want) -> Vec<SocketAddr> {
    let mut ranked = Vec::from_iter(addresses);
    ranked.sort_by_cached_key(|address| {
        let mut hasher = DefaultHasher::new();
        (node, address).hash(&mut hasher);
        hasher.finish()
    });
    if want == Want::Favourite {
        ranked.truncate(1);
    }
    ranked.retain(|&address| Some(address) != present);
    // The fault may be the connection's and not the server's.
    ranked.extend(present.filter(|_| want == Want::Any));
    ranked
}

#[cfg(test)]
mod tests {
    use super::*;

    fn servers(count: u8) -> BTreeSet<SocketAddr> {
        (1..=count).map(|n| SocketAddr::from(([127, 0, 0, n], 8300))).collect()
    }

    fn favourite(node: u128, count: u8) -> SocketAddr {
        order(Uuid::from_u128(node), servers(count), None, Want::Favourite)[0]
    }

    #[test]
    fn nodes_spread_evenly_and_only_a_lost_servers_nodes_move() {
        for server in servers(3) {
            assert!((900..1100).contains(&(0..3000).filter(|&node| favourite(node, 3) == server).count()));
        }
        let stays = |node| favourite(node, 2) == favourite(node, 3) || !servers(2).contains(&favourite(node, 3));
        assert!((0..3000).all(stays));
    }

    #[test]
    fn the_present_server_is_tried_again_only_as_a_last_resort() {
        let present = favourite(1, 3);
        let tried = |want| order(Uuid::from_u128(1), servers(3), Some(present), want);
        assert_eq!((tried(Want::Any).len(), tried(Want::Any)[2]), (3, present));
        assert_eq!(tried(Want::InTouch), tried(Want::Any)[..2]);
        assert_eq!(tried(Want::Favourite), []);
    }
}

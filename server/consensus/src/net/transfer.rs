//! A snapshot on its way from the leader's disk to a follower's, in chunks.

use std::{
    io::{self, Read},
    sync::Arc,
};

use bytes::Bytes;
use openraft::alias::SnapshotOf;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use super::{Peers, Target};
use crate::{
    storage::{Header, Image, Snapshots, blocking},
    types::{Types, Vote},
    wire::{
        Malformed, Wire,
        pb::{self, snapshot_chunk::Part},
    },
};

const CHUNK_BYTES: u64 = 256 << 10;

/// Chunks between the disk and the network.
const BUFFERED: usize = 2;

/// Sends `image`, and returns the follower's vote once it has installed it.
pub(super) async fn send(
    peers: &Peers,
    target: Target,
    snapshots: &Arc<Snapshots>,
    vote: Vote,
    image: Image,
) -> Result<Vote, Status> {
    // Raft retries several times a second while a follower is down, and checking the file is not cheap.
    peers.call(target, |mut client| async move { client.probe(pb::Empty {}).await }).await?;
    tracing::info!(to = %target.address, bytes = snapshots.size(), "sending a snapshot");
    let (sender, chunks) = mpsc::channel(BUFFERED);
    let snapshots = snapshots.clone();
    tokio::task::spawn_blocking(move || {
        if let Err(error) = read_chunks(&image, vote, &sender) {
            tracing::error!("cannot send the snapshot, so a new one will be written: {error}");
            snapshots.suspect();
        }
    });
    let reply =
        peers.call(target, |mut client| async move { client.install_snapshot(ReceiverStream::new(chunks)).await });
    Ok(Vote::from_wire(reply.await?)?)
}

fn read_chunks(image: &Image, vote: Vote, chunks: &mpsc::Sender<pb::SnapshotChunk>) -> io::Result<()> {
    let mut input = image.open()?;
    loop {
        let mut data = Vec::with_capacity(CHUNK_BYTES as usize);
        let is_last = input.by_ref().take(CHUNK_BYTES).read_to_end(&mut data)? == 0;
        let part = if is_last { Part::Vote(vote.to_wire()) } else { Part::Data(data.into()) };
        if chunks.blocking_send(pb::SnapshotChunk { part: Some(part) }).is_err() || is_last {
            return Ok(());
        }
    }
}

/// Stores what [`send`] sends as a draft. Its header says what it covers, which can be more than the leader's Raft
/// asked to send if the file was replaced meanwhile.
pub(crate) async fn receive(
    snapshots: Arc<Snapshots>,
    mut chunks: Streaming<pb::SnapshotChunk>,
) -> Result<(Vote, SnapshotOf<Types, Image>), Status> {
    let (sender, mut data) = mpsc::channel::<Bytes>(BUFFERED);
    let store = blocking(move || {
        let image = snapshots
            .draft(|out| std::iter::from_fn(|| data.blocking_recv()).try_for_each(|data| out.write_all(&data)))?;
        io::Result::Ok(openraft::Snapshot { meta: Header::read(&mut image.open()?)?.meta, snapshot: image })
    });
    let read = async move {
        loop {
            match chunks.message().await?.and_then(|chunk| chunk.part).ok_or(Malformed("end of the snapshot"))? {
                Part::Vote(vote) => return Ok::<_, Status>(Vote::from_wire(vote)?),
                Part::Data(data) => sender.send(data).await.map_err(|_| Status::unavailable("cannot store it"))?,
            }
        }
    };
    let (vote, stored) = tokio::join!(read, store);
    let snapshot = stored.map_err(|error| {
        tracing::warn!("cannot store the leader's snapshot: {error}");
        Status::unavailable(error.to_string())
    })?;
    Ok((vote?, snapshot))
}

//! Saving and restoring the whole store, as streams. An archive holds every secret, so both take `acl:write`.

mod archive;
pub(crate) mod schedule;

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::{TryStreamExt, stream::BoxStream};
use legation_proto::{
    All, ArchiveChunk, Bearer, Command, Outcome, Refusal, RefusalCode, RestoreChunk, RestoreCommit, SaveRequest,
    Subject,
    backup_server::{Backup, BackupServer},
    command::Kind,
    limits::{CHUNK_BYTES, VALUE_BYTES},
};
use legation_store::RESTORE_BYTES;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    task::spawn_blocking,
    time::sleep,
};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::io::{StreamReader, SyncIoBridge};
use tonic::{Request, Response, Status, Streaming};

use crate::{
    audit::action,
    caller::Caller,
    server::Server,
    stamps::{command, new_epoch},
};

/// Each holds a thread, and a copy of the store that later writes cannot free.
const CONCURRENT_SAVES: usize = 4;
const RESTORE_PATIENCE: Duration = Duration::from_secs(300);
const RESTORE_PAUSE: Duration = Duration::from_millis(250);

pub(crate) fn service(server: Arc<Server>) -> BackupServer<impl Backup> {
    BackupServer::new(Service {
        server,
        saves: Semaphore::new(CONCURRENT_SAVES).into(),
        restores: Semaphore::new(1).into(),
    })
}

struct Service {
    server: Arc<Server>,
    saves: Arc<Semaphore>,
    restores: Arc<Semaphore>,
}

#[tonic::async_trait]
impl Backup for Service {
    type SaveStream = BoxStream<'static, Result<ArchiveChunk, Status>>;

    async fn save(&self, request: Request<SaveRequest>) -> Result<Response<Self::SaveStream>, Status> {
        let (caller, bearer) = (Caller::of(&request)?, self.server.bearer_of(&request)?);
        let entry = self.server.audit(&caller, &bearer, || vec![action("save", "backup", "")]).await;
        let allowed = match request.get_ref().stale {
            true => self.server.authorize(&bearer, Subject::Acl.write()).await,
            false => self.server.authorize_change(&bearer, Subject::Acl.write()).await,
        };
        entry.end(allowed.as_ref().map(|()| None));
        allowed?;
        let permit = claim(&self.saves, "this server is saving as many backups as it may")?;
        let store = if request.get_ref().stale { self.server.store() } else { self.server.current_store().await? };
        let term = self.server.consensus.status().borrow().term;
        let (sender, chunks) = mpsc::channel(1);
        spawn_blocking(move || {
            let _permit = permit;
            let out = ChunkWriter { sender: &sender, index: store.position().index };
            if let Err(error) = archive::write(&store, term, io::BufWriter::with_capacity(CHUNK_BYTES, out)) {
                let _ = sender.blocking_send(Err(Status::internal(error.to_string())));
            }
        });
        Ok(Response::new(Box::pin(ReceiverStream::new(chunks))))
    }

    async fn restore(&self, request: Request<Streaming<ArchiveChunk>>) -> Result<Response<All>, Status> {
        let (caller, bearer) = (Caller::of(&request)?, self.server.bearer_of(&request)?);
        let entry = self.server.audit(&caller, &bearer, || vec![action("restore", "backup", "")]).await;
        let restored = self.restore_as(&bearer, request.into_inner()).await;
        entry.end(restored.as_ref().map(|()| None));
        restored?;
        tracing::warn!(node = caller.node, "restored a backup");
        Ok(Response::new(All {}))
    }
}

impl Service {
    async fn restore_as(&self, bearer: &Bearer, archive: Streaming<ArchiveChunk>) -> Result<(), Refusal> {
        self.server.authorize(bearer, Subject::Acl.write()).await?;
        let _permit = claim(&self.restores, "this server is already restoring a backup")?;
        let chunks = archive.map_ok(|chunk| chunk.data).map_err(io::Error::other);
        let reader = SyncIoBridge::new(StreamReader::new(chunks));
        let state = spawn_blocking(|| archive::read(reader, RESTORE_BYTES).map(|(state, _)| state)).await;
        let state = state.unwrap_or_else(|error| Err(error.into()));
        let state = state.map_err(|error| Refusal::invalid(format!("the archive cannot be restored: {error}")))?;
        // An upload takes as long as its sender likes, and the token may have been revoked meanwhile.
        self.server.authorize_change(bearer, Subject::Acl.write()).await?;
        replace_store(&self.server, state.into()).await
    }
}

/// The state in an archive on disk, which must be of this datacenter.
pub(crate) async fn read_file(path: &Path, datacenter: &str) -> io::Result<Bytes> {
    let file = io::BufReader::new(File::open(path)?);
    let (state, store) = spawn_blocking(|| archive::read(file, RESTORE_BYTES)).await??;
    match store.ca().map(|(roots, _)| &roots.datacenter) {
        Some(theirs) if theirs == datacenter => Ok(state.into()),
        Some(theirs) => Err(io::Error::other(format!("it is of the datacenter {theirs:?}, not {datacenter:?}"))),
        None => Err(io::Error::other("it is of a cluster that never started")),
    }
}

/// Sends the state through the log in pieces, which have no effect until the last command.
pub(crate) async fn replace_store(server: &Server, state: Bytes) -> Result<(), Refusal> {
    let restore = new_epoch();
    let chunks = (0..state.len()).step_by(VALUE_BYTES).map(|offset| {
        let data = state.slice(offset..state.len().min(offset + VALUE_BYTES));
        Kind::RestoreChunk(RestoreChunk { restore, offset: offset as u64, data })
    });
    for kind in chunks.chain([Kind::RestoreCommit(RestoreCommit { restore, length: state.len() as u64 })]) {
        commit_patiently(server, command(kind)).await?.accepted()?;
    }
    Ok(())
}

/// A large restore takes longer to apply than a request may wait, and each of its steps is safe to repeat.
async fn commit_patiently(server: &Server, command: Command) -> Result<Outcome, Refusal> {
    let deadline = Instant::now() + RESTORE_PATIENCE;
    loop {
        let outcome = server.commit(command.clone()).await;
        if outcome.is_ok() || Instant::now() > deadline || server.consensus.status().borrow().leader.is_none() {
            return outcome;
        }
        sleep(RESTORE_PAUSE).await;
    }
}

fn claim(places: &Arc<Semaphore>, busy: &str) -> Result<OwnedSemaphorePermit, Refusal> {
    places.clone().try_acquire_owned().map_err(|_| Refusal::new(RefusalCode::Busy, busy))
}

/// Blocks while the dataplane is not reading.
struct ChunkWriter<'a> {
    sender: &'a mpsc::Sender<Result<ArchiveChunk, Status>>,
    index: u64,
}

impl Write for ChunkWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(CHUNK_BYTES)];
        let chunk = ArchiveChunk { data: Bytes::copy_from_slice(bytes), index: std::mem::take(&mut self.index) };
        self.sender.blocking_send(Ok(chunk)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

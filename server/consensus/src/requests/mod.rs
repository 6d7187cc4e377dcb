//! Proposals and read barriers: getting them to whoever leads, across elections, within a deadline.

mod batcher;

use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::StreamExt;
use openraft::ReadPolicy;
use tokio::time::{Instant, timeout, timeout_at};

use self::batcher::{Batcher, Worker, batcher};
use crate::{MAX_COMMAND_BYTES, REQUEST_DEADLINE, Unavailable, net::Target, server::Shared, types::Command, wire::pb};

/// The wait before another attempt, unless a new leader turns up sooner.
const PAUSE: Duration = Duration::from_millis(50);

/// Batches of proposals in flight: enough to keep the log busy while an earlier one is being synced. With more, each
/// is smaller, and most of a write's cost is its batch's.
const PROPOSAL_ROUNDS: usize = 2;

/// A leader confirms one read round at a time, so one more keeps it busy.
const READ_ROUNDS: usize = 2;

/// Why one attempt failed. Another may succeed.
#[derive(Clone, Debug)]
pub(crate) struct Setback(pub String);

impl Setback {
    pub(crate) fn from_error(error: impl fmt::Display) -> Self {
        Self(error.to_string())
    }

    pub(crate) fn not_leading() -> Self {
        Self("the last known leader has stepped down, or cannot reach a quorum".into())
    }
}

impl From<tonic::Status> for Setback {
    fn from(status: tonic::Status) -> Self {
        Self(status.message().into())
    }
}

impl From<Setback> for tonic::Status {
    fn from(setback: Setback) -> Self {
        Self::unavailable(setback.0)
    }
}

/// Where the leader is.
pub(crate) enum Leader {
    Here,
    At(Target),
}

pub(crate) struct Queues {
    proposals: Batcher<Bytes, pb::Receipt>,
    reads: Batcher<(), u64>,
}

pub(crate) struct Workers {
    proposals: Worker<Bytes, pb::Receipt>,
    reads: Worker<(), u64>,
}

pub(crate) fn queues() -> (Queues, Workers) {
    let (proposals, reads) = (batcher(Bytes::len), batcher(|()| 0));
    (Queues { proposals: proposals.0, reads: reads.0 }, Workers { proposals: proposals.1, reads: reads.1 })
}

impl Workers {
    pub(crate) async fn run(self, server: Arc<Shared>) {
        tokio::join!(
            self.proposals.run(PROPOSAL_ROUNDS, |commands| proposal_round(&server, commands)),
            self.reads.run(READ_ROUNDS, |readers| read_round(&server, readers.len())),
        );
    }
}

pub(crate) async fn propose(server: &Shared, command: Bytes) -> Result<Bytes, Unavailable> {
    check_size(&command)?;
    let deadline = Instant::now() + REQUEST_DEADLINE;
    let receipt = retry(server, deadline, || server.queues.proposals.submit(command.clone())).await?;
    // The command is committed whether or not this server catches up in time.
    let _ = published(server, receipt.index, deadline).await;
    Ok(receipt.reply)
}

pub(crate) async fn propose_as_leader(server: &Shared, command: Bytes) -> Result<Bytes, Unavailable> {
    check_size(&command)?;
    let write = || async {
        let written = server.raft.client_write(Command::Machine(command.clone())).await;
        written.map(|written| written.data).map_err(|_| Setback::not_leading())
    };
    tokio::select! {
        biased;
        () = server.leader_changed(Some(server.id)) => Err(Unavailable::NotLeader),
        reply = retry(server, Instant::now() + REQUEST_DEADLINE, write) => reply,
    }
}

pub(crate) async fn read_barrier(server: &Shared) -> Result<u64, Unavailable> {
    let deadline = Instant::now() + REQUEST_DEADLINE;
    let index = retry(server, deadline, || server.queues.reads.submit(())).await?;
    published(server, index, deadline).await?;
    Ok(index)
}

/// Commits commands on the leader.
pub(crate) async fn write_here(server: &Shared, commands: Vec<Bytes>) -> Result<Vec<pb::Receipt>, Setback> {
    let mut receipts = Vec::with_capacity(commands.len());
    let results = server.raft.client_write_many(commands.into_iter().map(Command::Machine)).await;
    let mut results = results.map_err(Setback::from_error)?;
    while let Some(result) = results.next().await {
        let written = result.map_err(Setback::from_error)?.map_err(|_| Setback::not_leading())?;
        receipts.push(pb::Receipt { index: written.log_id.index, reply: written.response });
    }
    Ok(receipts)
}

/// Confirms with a quorum that this server still leads, and returns its commit index.
pub(crate) async fn read_index_here(server: &Shared) -> Result<u64, Setback> {
    // A read sends heartbeats, which a leader that has lost its quorum must ration.
    if !server.contact.is_recent() {
        return Err(Setback::not_leading());
    }
    let linearizer = server.raft.get_read_linearizer(ReadPolicy::ReadIndex).await;
    Ok(linearizer.map_err(|_| Setback::not_leading())?.read_log_id().index())
}

/// Makes attempts until one succeeds or the deadline passes.
pub(crate) async fn retry<T, F>(server: &Shared, deadline: Instant, attempt: impl Fn() -> F) -> Result<T, Unavailable>
where
    F: Future<Output = Result<T, Setback>>,
{
    let mut last = Setback("the leader did not answer".into());
    let attempts = async {
        loop {
            let known = server.leader();
            match attempt().await {
                Ok(answer) => return answer,
                Err(setback) => last = setback,
            }
            let _ = timeout(PAUSE, server.leader_changed(known)).await;
        }
    };
    let outcome = server.stop.run_until_cancelled(timeout_at(deadline, attempts)).await;
    outcome.ok_or(Unavailable::Stopped)?.map_err(|_| Unavailable::NoQuorum(last.0))
}

/// Asks the current leader, and gives up as soon as that changes: a killed peer may never say so.
pub(crate) async fn ask_leader<T, F>(server: &Shared, ask: impl FnOnce(Leader) -> F) -> Result<T, Setback>
where
    F: Future<Output = Result<T, Setback>>,
{
    let id = server.leader().ok_or_else(|| Setback("no leader has been elected".into()))?;
    let unknown = || Setback("the leader's address is not known yet".into());
    let leader = if id == server.id { Leader::Here } else { Leader::At(server.locate(id).ok_or_else(unknown)?) };
    tokio::select! {
        biased;
        answer = timeout(REQUEST_DEADLINE, ask(leader)) => answer.unwrap_or_else(|_| Err(Setback::not_leading())),
        () = server.leader_changed(Some(id)) => Err(Setback::not_leading()),
    }
}

async fn proposal_round(server: &Shared, commands: Vec<Bytes>) -> Result<Vec<pb::Receipt>, Setback> {
    ask_leader(server, |leader| async move {
        let Leader::At(leader) = leader else { return write_here(server, commands).await };
        let proposals = pb::Proposals { commands };
        Ok(server.peers.call(leader, |mut client| async move { client.propose(proposals).await }).await?.receipts)
    })
    .await
}

async fn read_round(server: &Shared, readers: usize) -> Result<Vec<u64>, Setback> {
    let index = ask_leader(server, |leader| async move {
        let Leader::At(leader) = leader else { return read_index_here(server).await };
        Ok(server.peers.call(leader, |mut client| async move { client.read_index(pb::Empty {}).await }).await?.index)
    });
    Ok(vec![index.await?; readers])
}

/// Waits for this server's machine to publish `index`.
pub(crate) async fn published(server: &Shared, index: u64, deadline: Instant) -> Result<(), Unavailable> {
    let mut published = server.published.clone();
    let reached = timeout_at(deadline, published.wait_for(|published| published.index >= Some(index))).await;
    reached.map_err(|_| Unavailable::Behind)?.map(drop).map_err(|_| Unavailable::Stopped)
}

fn check_size(command: &Bytes) -> Result<(), Unavailable> {
    if command.len() > MAX_COMMAND_BYTES { Err(Unavailable::TooLarge(command.len())) } else { Ok(()) }
}

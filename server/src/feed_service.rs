//! The feed over gRPC: a task for each link, which moves frames and does the work that they need.

use std::{collections::VecDeque, sync::Arc};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use legation_link::Peer;
use legation_proto::{
    DownBatch, Refusal, UpBatch, UpFrame,
    feed_server::{Feed, FeedServer},
    reply,
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use crate::{
    calls::{self, Caller},
    feed::{Ticket, Work},
    server::Server,
};

type Outbound = mpsc::Sender<Result<DownBatch, Status>>;

pub(crate) fn service(server: Arc<Server>) -> FeedServer<impl Feed> {
    FeedServer::new(Service(server))
}

struct Service(Arc<Server>);

#[tonic::async_trait]
impl Feed for Service {
    type OpenStream = ReceiverStream<Result<DownBatch, Status>>;

    async fn open(&self, request: Request<Streaming<UpBatch>>) -> Result<Response<Self::OpenStream>, Status> {
        let (node, id) = Peer::require_node(&request)?;
        let (server, caller) = (self.0.clone(), Caller { node, id: id.to_string().into() });
        // Room for one batch: what a slow dataplane has not taken stays in the feed, where it is merged.
        let (outbound, batches) = mpsc::channel(1);
        tokio::spawn(async move {
            let served = serve(&server, &caller, request.into_inner(), &outbound);
            let ending = server.stopping.run_until_cancelled(served).await;
            tracing::debug!(node = caller.node, ?ending, "a link has ended");
        });
        Ok(Response::new(ReceiverStream::new(batches)))
    }
}

enum Done {
    Confirmed(Ticket, Result<(), Refusal>),
    Answered(u64, reply::Kind),
}

async fn serve(
    server: &Server,
    caller: &Caller,
    mut inbound: Streaming<UpBatch>,
    outbound: &Outbound,
) -> Result<(), Status> {
    let seat = server.hub.seat();
    let mut unread: VecDeque<UpFrame> = VecDeque::new();
    let mut working = FuturesUnordered::new();
    let mut finished = Vec::new();
    loop {
        let (room, leader_contact) = (outbound.try_reserve().ok(), server.leader_contact());
        let (batch, taken_all) = server.hub.feed(|feed| {
            for done in finished.drain(..) {
                match done {
                    Done::Confirmed(ticket, result) => feed.confirmed(seat.link, ticket, result),
                    Done::Answered(id, reply) => feed.answered(seat.link, id, reply),
                }
            }
            while feed.wants_input(seat.link)
                && let Some(frame) = unread.pop_front()
            {
                let work = frame.kind.and_then(|frame| feed.handle(seat.link, frame));
                working.extend(work.map(|work| perform(server, caller, work)));
            }
            (room.as_ref().and_then(|_| feed.poll_transmit(seat.link, leader_contact)), unread.is_empty())
        });
        let may_have_more = room.is_none() || batch.is_some();
        if let Some((room, batch)) = room.zip(batch) {
            room.send(Ok(batch));
        }

        tokio::select! {
            received = inbound.message(), if taken_all => {
                let Some(batch) = received? else { return Ok(()) };
                server.heard.insert([caller.id.clone()]);
                unread = batch.frames.into();
            }
            Some(done) = working.next() => {
                // Writes commit in batches, so their replies can share one too.
                finished.push(done);
                finished.extend(std::iter::from_fn(|| working.next().now_or_never().flatten()));
            }
            Ok(_) = outbound.reserve(), if may_have_more => {}
            () = seat.woken.notified() => {}
            () = outbound.closed() => return Ok(()),
        }
    }
}

async fn perform(server: &Server, caller: &Caller, work: Work) -> Done {
    match work {
        Work::Confirm(ticket) => {
            Done::Confirmed(ticket, server.consensus.read_barrier().await.map(drop).map_err(Into::into))
        }
        Work::Call(call) => {
            Done::Answered(call.id, calls::answer(server, caller, call.kind).await.unwrap_or_else(reply::Kind::Refusal))
        }
    }
}

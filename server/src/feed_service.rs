//! The feed over gRPC: a stream for each link, which moves frames and does the work that they need.
//!
//! The transport polls it only when it has room, so what a slow dataplane has not taken stays in the feed, where it is
//! merged.

use std::{collections::VecDeque, future::ready, sync::Arc};

use futures_util::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream, FuturesUnordered},
};
use legation_link::Peer;
use legation_proto::{
    DownBatch, Refusal, UpBatch, UpFrame,
    feed_server::{Feed, FeedServer},
    reply, up_frame,
};
use tonic::{Request, Response, Status, Streaming};

use crate::{
    caller::Caller,
    calls,
    feed::{Ticket, Work},
    hub::Seat,
    server::Server,
};

pub(crate) fn service(server: Arc<Server>) -> FeedServer<impl Feed> {
    FeedServer::new(Service(server))
}

struct Service(Arc<Server>);

#[tonic::async_trait]
impl Feed for Service {
    type OpenStream = BoxStream<'static, Result<DownBatch, Status>>;

    async fn open(&self, request: Request<Streaming<UpBatch>>) -> Result<Response<Self::OpenStream>, Status> {
        let caller = Peer::require_server(&request).map(Caller::server).or_else(|_| Caller::of(&request))?;
        let _ = self.0.settled.subscribe().wait_for(|settled| *settled).await;
        let link = Box::new(Link {
            server: self.0.clone(),
            seat: self.0.hub.seat(caller.bearer.clone()),
            caller: Arc::new(caller),
            inbound: request.into_inner(),
            unread: VecDeque::new(),
            working: FuturesUnordered::new(),
            finished: Vec::new(),
        });
        let batches = stream::unfold(link, |mut link| async { Some((Ok(link.next_batch().await?), link)) });
        Ok(Response::new(batches.take_until(self.0.stopping.clone().cancelled_owned()).boxed()))
    }
}

enum Done {
    Confirmed(Ticket, Result<(), Refusal>),
    Answered(u64, reply::Kind),
}

struct Link {
    server: Arc<Server>,
    caller: Arc<Caller>,
    seat: Seat,
    inbound: Streaming<UpBatch>,
    unread: VecDeque<UpFrame>,
    working: FuturesUnordered<BoxFuture<'static, Done>>,
    finished: Vec<Done>,
}

impl Link {
    /// `None` once the dataplane has gone.
    async fn next_batch(&mut self) -> Option<DownBatch> {
        let mut may_have_more = true;
        loop {
            self.take_news(may_have_more).await?;
            let batch = self.step();
            may_have_more = batch.is_some();
            match batch {
                // A large topic is loading, and other links get their turn between its steps.
                Some(batch) if batch.frames.is_empty() => tokio::task::yield_now().await,
                Some(batch) => return Some(batch),
                None => {}
            }
        }
    }

    /// Takes in whatever has happened, and waits for something to unless there may be more to send.
    async fn take_news(&mut self, may_have_more: bool) -> Option<()> {
        tokio::select! {
            biased;
            received = self.inbound.message(), if self.unread.is_empty() => {
                let received = received.inspect_err(|status| tracing::debug!(node = self.caller.node, %status, "a link has broken"));
                self.unread = received.ok()??.frames.into();
                self.server.heard.insert([self.caller.id.clone()]);
            }
            Some(done) = self.working.next() => self.finished.push(done),
            () = ready(()), if may_have_more => {}
            () = self.seat.woken.notified() => {}
        }
        // Writes commit in batches, so their replies can share one too.
        self.finished.extend(std::iter::from_fn(|| self.working.next().now_or_never().flatten()));
        Some(())
    }

    fn step(&mut self) -> Option<DownBatch> {
        let Self { server, caller, seat: Seat { link, .. }, unread, working, finished, .. } = self;
        let leader_contact = server.leader_contact();
        server.hub.feed(|feed| {
            for done in finished.drain(..) {
                match done {
                    Done::Confirmed(ticket, result) => feed.confirmed(*link, ticket, result),
                    Done::Answered(id, reply) => feed.answered(*link, id, reply),
                }
            }
            while let Some(frame) = unread.pop_front_if(|_| feed.wants_input(*link)) {
                let work = match frame.kind {
                    Some(up_frame::Kind::Findings(findings)) => {
                        server.inquiries.deliver(&caller.id, findings);
                        continue;
                    }
                    frame => frame.and_then(|frame| feed.handle(*link, frame)),
                };
                working.extend(work.map(|work| perform(server.clone(), caller.clone(), work).boxed()));
            }
            feed.poll_transmit(*link, leader_contact)
        })
    }
}

async fn perform(server: Arc<Server>, caller: Arc<Caller>, work: Work) -> Done {
    match work {
        Work::Confirm(ticket) => {
            Done::Confirmed(ticket, server.consensus.read_barrier().await.map(drop).map_err(Into::into))
        }
        Work::Call(call) => {
            let (id, answer) = (call.id, calls::answer(&server, &caller, call).await);
            Done::Answered(id, answer.unwrap_or_else(reply::Kind::Refusal))
        }
    }
}

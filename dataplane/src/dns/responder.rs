//! Answers from the uplink's views, and waits for those that are not loaded.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use hickory_proto::op::ResponseCode;
use legation_proto::{Query, RowType};
use legation_uplink::{Answer, Status, Uplink};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::{
    records::Zone,
    resolve::{Catalog, NotLoaded, Resolver, Rows},
    wire::{Request, Transport},
};

/// How long a query waits for its data. It is below the time after which resolvers give up and ask again.
const LOAD_DEADLINE: Duration = Duration::from_millis(1500);
/// How many queries may wait at once. More are failed at once.
pub(super) const MAX_WAITING: usize = 1024;

pub(super) struct Responder {
    uplink: Uplink,
    status: watch::Receiver<Status>,
    node: String,
    waiting: Arc<Semaphore>,
}

pub(super) enum Response {
    /// The reply, if the packet deserves one.
    Now(Option<Vec<u8>>),
    Later(Box<Waiting>),
}

/// A query whose data is not loaded.
pub(super) struct Waiting {
    responder: Arc<Responder>,
    request: Request,
    _place: OwnedSemaphorePermit,
}

enum Missing {
    Datacenter,
    Rows(Query),
}

impl Responder {
    pub(super) fn new(uplink: Uplink, node: String) -> Self {
        Self { status: uplink.watch_status(), uplink, node, waiting: Arc::new(Semaphore::new(MAX_WAITING)) }
    }

    pub(super) fn respond(self: &Arc<Self>, packet: &[u8], transport: Transport) -> Response {
        let request = match Request::read(packet, transport) {
            Ok(request) => request,
            Err(reply) => return Response::Now(reply),
        };
        if let Ok(reply) = self.answer(&request) {
            return Response::Now(reply);
        }
        match self.waiting.clone().try_acquire_owned() {
            Ok(place) => Response::Later(Box::new(Waiting { responder: self.clone(), request, _place: place })),
            Err(_) => Response::Now(request.fail(ResponseCode::ServFail)),
        }
    }

    fn answer(&self, request: &Request) -> Result<Option<Vec<u8>>, Missing> {
        let datacenter = self.status.borrow().datacenter.clone().ok_or(Missing::Datacenter)?;
        // Serial numbers wrap by design.
        let serial = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as u32;
        let zone = Zone { datacenter: &datacenter, node: &self.node, serial };
        let resolution = Resolver { zone, catalog: &self.uplink, random: rand::rng() }
            .resolve(&request.question.name, request.question.query_type, request.max_answers())
            .map_err(|NotLoaded(query)| Missing::Rows(query))?;
        Ok(request.reply(&resolution))
    }

    /// Loads what the answer needs, which for a chain of CNAMEs is one view after another.
    async fn load_and_answer(&self, request: &Request) -> Option<Vec<u8>> {
        let mut held = Vec::new();
        loop {
            match self.answer(request) {
                Ok(reply) => return reply,
                Err(Missing::Datacenter) => {
                    self.status.clone().wait_for(|status| status.datacenter.is_some()).await.ok()?;
                }
                Err(Missing::Rows(query)) => {
                    let view = self.uplink.tentative_view(query);
                    view.loaded().await.ok()?;
                    held.push(view);
                }
            }
        }
    }
}

impl Waiting {
    /// The reply once its data is loaded, or else SERVFAIL: NXDOMAIN would say that a live service is gone.
    pub(super) async fn reply(&self) -> Option<Vec<u8>> {
        let answered = tokio::time::timeout(LOAD_DEADLINE, self.responder.load_and_answer(&self.request)).await;
        answered.ok().flatten().or_else(|| {
            tracing::debug!(name = %self.request.question.name, "no server gave the data for a DNS query");
            self.request.fail(ResponseCode::ServFail)
        })
    }
}

impl Catalog for Uplink {
    type Rows = Answer;

    fn get(&self, query: Query) -> Option<Answer> {
        self.tentative_view(query).current()
    }
}

impl Rows for Answer {
    fn of_type<'a, T: RowType + 'a>(&'a self) -> impl Iterator<Item = &'a T> {
        self.rows()
    }
}

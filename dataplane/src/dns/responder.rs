//! Answers from the uplink's views, and waits for those that are not loaded, or for a recursor.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use hickory_proto::{op::ResponseCode, rr::RecordType};
use legation_proto::{Node, Query, RowType};
use legation_uplink::{Answer, Asker, Slot, Status, Tokens, Uplink};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::{
    DnsConfig,
    ready_made::ReadyMade,
    records::Zone,
    recursors,
    resolve::{Catalog, NotLoaded, Recipe, Resolution, Resolver, Rows},
    transport::Transport,
    wire::Request,
};

/// How long a query waits for its data. It is below the time after which resolvers give up and ask again.
const LOAD_DEADLINE: Duration = Duration::from_millis(1500);
/// How many queries may wait for their data at once. More are failed at once.
pub(super) const MAX_WAITING: usize = 1024;
/// The same for recursors, apart so that an outage of either leaves the other's names alone. Each holds a socket.
pub(super) const MAX_RECURSING: usize = 256;

pub(super) struct Responder {
    tokens: Tokens,
    status: watch::Receiver<Status>,
    node: Node,
    config: watch::Receiver<Arc<DnsConfig>>,
    waiting: Arc<Semaphore>,
    recursing: Arc<Semaphore>,
}

pub(super) enum Response {
    /// The reply, if the packet deserves one.
    Now(Option<Vec<u8>>),
    Later(Box<Waiting>),
}

/// A query that cannot be answered at once.
pub(super) struct Waiting {
    responder: Arc<Responder>,
    request: Request,
    /// Absent while its data is not loaded.
    errand: Option<Errand>,
    place: OwnedSemaphorePermit,
}

/// What the views make of a query.
enum Outcome {
    Reply(Option<Vec<u8>>),
    Errand(Errand),
}

/// What a query needs from a recursor.
enum Errand {
    Forward,
    /// The addresses at the end of the resolution's aliases.
    Complete(Box<Resolution>),
}

enum Missing {
    Datacenter,
    Rows(NotLoaded),
}

/// The views that are loaded, and younger than `max_age`.
struct Views<'a> {
    uplink: &'a Uplink,
    max_age: Option<Duration>,
}

impl Responder {
    pub(super) fn new(tokens: Tokens, node: Node, config: watch::Receiver<Arc<DnsConfig>>) -> Self {
        let [waiting, recursing] = [MAX_WAITING, MAX_RECURSING].map(|places| Arc::new(Semaphore::new(places)));
        Self { status: tokens.uplink(Slot::Dns).watch_status(), tokens, node, config, waiting, recursing }
    }

    pub(super) fn respond(self: &Arc<Self>, packet: &[u8], transport: Transport) -> Response {
        let config = self.config.borrow().clone();
        let request = match Request::read(packet, transport, config) {
            Ok(request) => request,
            Err(reply) => return Response::Now(reply),
        };
        let (errand, places) = match self.answer(&request, request.config().max_age) {
            Ok(Outcome::Reply(reply)) => return Response::Now(reply),
            Ok(Outcome::Errand(errand)) => (Some(errand), &self.recursing),
            Err(_) => (None, &self.waiting),
        };
        match places.clone().try_acquire_owned() {
            Ok(place) => Response::Later(Box::new(Waiting { responder: self.clone(), request, errand, place })),
            Err(_) => Response::Now(request.fail(ResponseCode::ServFail)),
        }
    }

    fn answer(&self, request: &Request, max_age: Option<Duration>) -> Result<Outcome, Missing> {
        if request.is_for_recursors() {
            return Ok(Outcome::Errand(Errand::Forward));
        }
        let (config, name) = (request.config(), &request.question.name);
        let (datacenter, others) = {
            let status = self.status.borrow();
            (status.datacenter.clone().ok_or(Missing::Datacenter)?, status.servers.datacenters.clone())
        };
        // Serial numbers wrap by design.
        let serial = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as u32;
        let domain = config.domain_of(name).unwrap_or(&config.domain);
        let zone = Zone {
            config,
            domain,
            datacenter: &datacenter,
            others: &others,
            abroad: None,
            node: &self.node.name,
            partition: &self.node.tenancy,
            serial,
        };
        let catalog = &Views { uplink: &self.tokens.uplink(Slot::Dns), max_age };
        let resolution = Resolver { zone, catalog, random: rand::rng() }
            .resolve(name, request.question.query_type, request.max_answers())
            .map_err(Missing::Rows)?;
        Ok(if resolution.no_such_name && request.falls_to_recursors() {
            Outcome::Errand(Errand::Forward)
        } else if resolution.elsewhere.is_some() && !config.recursors.is_empty() {
            Outcome::Errand(Errand::Complete(Box::new(resolution)))
        } else {
            Outcome::Reply(request.reply(&resolution))
        })
    }

    /// Loads what the answer needs, which for a chain of CNAMEs is one view after another.
    async fn load_and_answer(&self, request: &Request) -> Option<Outcome> {
        let (mut held, mut max_age) = (Vec::new(), request.config().max_age);
        loop {
            match self.answer(request, max_age) {
                Ok(outcome) => return Some(outcome),
                Err(Missing::Datacenter) => {
                    self.status.clone().wait_for(|status| status.datacenter.is_some()).await.ok()?;
                }
                Err(Missing::Rows(NotLoaded(query, asker))) => {
                    let uplink = self.tokens.uplink(Slot::Dns);
                    let view = uplink.through(&asker).tentative_view(*query);
                    if max_age.take().is_some() {
                        uplink.barrier().await.ok()?;
                    } else if matches!(view.outcome(), Some(Err(_))) {
                        return None;
                    }
                    // A failover passes over a refusal, so the next try decides what comes of one.
                    drop(view.loaded().await);
                    held.push(view);
                }
            }
        }
    }

    /// With no data in time, it is SERVFAIL: NXDOMAIN would say that a live service is gone.
    async fn answer_in_time(&self, request: &Request) -> Outcome {
        let answered = tokio::time::timeout(LOAD_DEADLINE, self.load_and_answer(request)).await;
        answered.ok().flatten().unwrap_or_else(|| {
            tracing::debug!(name = %request.question.name, "no server gave the data for a DNS query");
            if request.falls_to_recursors() {
                Outcome::Errand(Errand::Forward)
            } else {
                Outcome::Reply(request.fail(ResponseCode::ServFail))
            }
        })
    }
}

impl Waiting {
    pub(super) async fn reply(self: Box<Self>) -> Option<Vec<u8>> {
        let Self { responder, request, errand, place } = *self;
        if let Some(errand) = errand {
            return errand.run(&request).await;
        }
        let outcome = responder.answer_in_time(&request).await;
        drop(place);
        match outcome {
            Outcome::Reply(reply) => reply,
            Outcome::Errand(errand) => match responder.recursing.clone().try_acquire_owned() {
                Ok(_place) => errand.run(&request).await,
                Err(_) => request.fail(ResponseCode::ServFail),
            },
        }
    }
}

impl Errand {
    async fn run(self, request: &Request) -> Option<Vec<u8>> {
        match self {
            Self::Forward => {
                let (query, transport) = request.forwarded();
                match recursors::ask(request.config(), &query, transport).await {
                    Some(reply) => request.relay(reply),
                    None => request.fail(ResponseCode::ServFail),
                }
            }
            Self::Complete(mut resolution) => {
                // Resolvers answer ANY with whatever they happen to hold.
                let kind = Some(request.question.query_type).filter(|kind| kind.is_ip_addr()).unwrap_or(RecordType::A);
                let found = recursors::look_up(request.config(), resolution.elsewhere.take()?, kind).await;
                // The alias alone is still true, and a client may have another way to follow it.
                resolution.complete(found.unwrap_or_default());
                request.reply(&resolution)
            }
        }
    }
}

impl Catalog for Views<'_> {
    type Rows = Answer;

    fn get(&self, query: Query, asker: &Asker) -> Option<Answer> {
        let view = self.uplink.through(asker).tentative_view(query);
        self.max_age.is_none_or(|limit| view.age().is_some_and(|age| age < limit)).then(|| view.current())?
    }

    fn is_refused(&self, query: Query, asker: &Asker) -> bool {
        matches!(self.uplink.through(asker).tentative_view(query).outcome(), Some(Err(_)))
    }
}

impl Rows for Answer {
    fn of_type<'a, T: RowType + 'a>(&'a self) -> impl Iterator<Item = &'a T> {
        self.rows()
    }

    fn is_filtered(&self) -> bool {
        self.is_filtered()
    }

    fn ready_made(&self, recipe: Recipe, make: impl FnOnce() -> Option<ReadyMade>) -> Option<Arc<ReadyMade>> {
        self.memo(recipe, make)
    }
}

//! The dataplane's end of the feed, with no sockets and no clock.
//!
//! Requests and frames go in; frames come out of [`Session::poll_transmit`], and results out of
//! [`Session::poll_event`]. A session outlives its streams: on each new one it asks again for all that is unanswered.

mod pulse;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use legation_proto::{
    Call, Change, Credential, DownBatch, Fetch, Findings, Inquiry, Lag, Position, Refusal, Reply, RequestId, Scope,
    ServerList, Subscribe, UpBatch, UpFrame, Update, Write, call, down_frame, reply, up_frame,
};
use prost::{DecodeError, Message};
use pulse::Pulse;
pub use pulse::Trouble;

use crate::{Answer, Question};

/// A batch is closed once it has this many bytes.
const BATCH_BYTES: usize = 256 * 1024;

/// Something that the session has learnt.
#[derive(Debug)]
pub enum Event {
    /// A server has admitted this stream, and serves this datacenter.
    Welcomed(String),
    /// The servers or their leader have changed.
    Servers(ServerList),
    /// A view has a new answer, or the server refused it. An answer follows once the reason has gone.
    View(u64, Result<Answer, Refusal>),
    /// A fetch has its answer.
    Fetched(u64, Answer),
    /// A call or barrier is answered, or a fetch is refused.
    Replied(u64, reply::Kind),
    /// A server asks about this node's proxies.
    Asked(Inquiry),
}

/// One dataplane's subscriptions and unanswered requests.
#[derive(Debug)]
pub struct Session {
    boot: u64,
    last_id: u64,
    newest: Position,
    views: BTreeMap<u64, Subscription>,
    requests: BTreeMap<u64, Request>,
    /// Oldest first. Only the first is ever sent, so reads that arrive meanwhile share the second.
    barriers: VecDeque<u64>,
    read_at: Option<Instant>,
    /// As the server last reported them.
    lags: Vec<Lag>,
    stream: Option<Stream>,
    events: VecDeque<Event>,
}

#[derive(Debug)]
struct Subscription {
    question: Question,
    answer: Option<Answer>,
    /// When the answer was last known to be current, before this stream.
    current_at: Option<Instant>,
    /// Whether this stream has delivered it, and so keeps it current.
    live: bool,
}

#[derive(Debug)]
enum Request {
    Fetch(Question),
    Write(Change, Arc<Credential>),
    Call { call: call::Kind, credential: Arc<Credential>, resent: bool },
}

/// All that ends with a stream.
#[derive(Debug)]
struct Stream {
    greeted: bool,
    pulse: Pulse,
    unsent_views: BTreeSet<u64>,
    unsent_requests: BTreeSet<u64>,
    cancelled: Vec<u64>,
    findings: Vec<Findings>,
    refused_views: BTreeSet<u64>,
    barrier_sent_at: Option<Instant>,
    /// Answers whose last chunk is still to come.
    partial: BTreeMap<u64, Answer>,
}

impl Session {
    /// A session whose writes are named by `boot`, and that accepts no server behind `newest`.
    pub fn new(boot: u64, newest: Position) -> Self {
        Self {
            boot,
            last_id: 0,
            newest,
            views: BTreeMap::new(),
            requests: BTreeMap::new(),
            barriers: VecDeque::new(),
            read_at: None,
            lags: Vec::new(),
            stream: None,
            events: VecDeque::new(),
        }
    }

    /// Starts a view, perhaps from an answer that was current at some earlier time. Returns its id.
    pub fn subscribe(&mut self, question: Question, saved: Option<(Answer, Instant)>) -> u64 {
        let (id, (answer, current_at)) = (self.next_id(), saved.unzip());
        self.views.insert(id, Subscription { question, answer, current_at, live: false });
        if let Some(stream) = &mut self.stream {
            stream.unsent_views.insert(id);
        }
        id
    }

    /// Asks once for a linearizable answer.
    pub fn fetch(&mut self, question: Question) -> u64 {
        self.request(Request::Fetch(question))
    }

    /// Asks for a change, which is applied once however many streams carry it.
    pub fn write(&mut self, change: Change, credential: Arc<Credential>) -> u64 {
        self.request(Request::Write(change, credential))
    }

    /// Makes a call that is safe to repeat.
    pub fn call(&mut self, call: call::Kind, credential: Arc<Credential>) -> u64 {
        // The read that waits for this must not be given a refusal from before it.
        if let (call::Kind::CatchUp(_), Some(stream)) = (&call, &mut self.stream) {
            stream.unsent_views.append(&mut stream.refused_views);
        }
        self.request(Request::Call { call, credential, resent: false })
    }

    /// The id of a barrier that is not yet sent. When it passes, every view has all that is committed by now.
    pub fn barrier(&mut self) -> u64 {
        let sent = usize::from(self.stream.as_ref().is_some_and(|stream| stream.barrier_sent_at.is_some()));
        if self.barriers.len() == sent {
            let id = self.next_id();
            self.barriers.push_back(id);
        }
        self.barriers[self.barriers.len() - 1]
    }

    /// Answers an inquiry, unless the stream has ended.
    pub fn answer(&mut self, findings: Findings) {
        if let Some(stream) = &mut self.stream {
            stream.findings.push(findings);
        }
    }

    /// Ends a view, or stops waiting for a request.
    pub fn cancel(&mut self, id: u64) {
        let streamed = self.views.remove(&id).is_some() || matches!(self.requests.remove(&id), Some(Request::Fetch(_)));
        let Some(stream) = &mut self.stream else { return };
        let unsent = stream.unsent_views.remove(&id) || stream.unsent_requests.remove(&id);
        let refused = stream.refused_views.remove(&id);
        stream.partial.remove(&id);
        if streamed && !unsent && !refused {
            stream.cancelled.push(id);
        }
    }

    /// Moves to a new stream.
    pub fn connected(&mut self, now: Instant) {
        self.disconnected();
        self.stream = Some(Stream {
            greeted: false,
            pulse: Pulse::new(now, self.read_at),
            unsent_views: self.views.keys().copied().collect(),
            unsent_requests: self.requests.keys().copied().collect(),
            cancelled: Vec::new(),
            findings: Vec::new(),
            refused_views: BTreeSet::new(),
            barrier_sent_at: None,
            partial: BTreeMap::new(),
        });
    }

    /// Notes that the stream has ended, from when the views grow old.
    pub fn disconnected(&mut self) {
        let Some(stream) = self.stream.take() else { return };
        for (id, request) in &mut self.requests {
            if let Request::Call { resent, .. } = request {
                *resent |= !stream.unsent_requests.contains(id);
            }
        }
        let current_at = stream.pulse.current_at();
        for view in self.views.values_mut().filter(|view| view.live) {
            (view.current_at, view.live) = (view.last_current(current_at, &self.lags), false);
        }
    }

    /// Takes frames from the server. After an error the stream must be dropped.
    pub fn handle(&mut self, batch: DownBatch, now: Instant) -> Result<(), DecodeError> {
        let Some(stream) = &mut self.stream else { return Ok(()) };
        stream.pulse.heard(now);
        for frame in batch.frames.into_iter().filter_map(|frame| frame.kind) {
            match frame {
                down_frame::Kind::Welcome(welcome) => {
                    let progress = welcome.progress.unwrap_or_default();
                    // Only a cluster that was founded anew welcomes a dataplane from further on in another epoch.
                    self.newest = progress.position.filter(|at| at.epoch != self.newest.epoch).unwrap_or(self.newest);
                    self.handle_progress(progress);
                    self.events.push_back(Event::Welcomed(welcome.datacenter));
                    self.events.extend(welcome.servers.map(Event::Servers));
                }
                down_frame::Kind::Servers(servers) => self.events.push_back(Event::Servers(servers)),
                down_frame::Kind::Progress(progress) => self.handle_progress(progress),
                down_frame::Kind::Update(update) => self.handle_update(update)?,
                down_frame::Kind::Reply(reply) => self.handle_reply(reply),
                down_frame::Kind::Inquiry(inquiry) => self.events.push_back(Event::Asked(inquiry)),
            }
        }
        Ok(())
    }

    /// The next frames to send. Call it after each request and each batch, and a few times a second unless it is [quiet](Self::quiet_until).
    pub fn poll_transmit(&mut self, now: Instant) -> Option<UpBatch> {
        let (mut frames, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES
            && let Some(kind) = self.next_frame(now)
        {
            let frame = UpFrame { kind: Some(kind) };
            bytes += frame.encoded_len();
            frames.push(frame);
        }
        (!frames.is_empty()).then_some(UpBatch { frames })
    }

    /// The next thing learnt.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// The newest position seen.
    pub fn newest(&self) -> Position {
        self.newest
    }

    /// How long ago a view was last known to be current.
    pub fn age(&self, view: u64, now: Instant) -> Option<Duration> {
        Some(now.saturating_duration_since(self.views.get(&view)?.last_current(self.current_at(), &self.lags)?))
    }

    /// How far the server itself is behind the other cluster that a question is about.
    pub fn lag(&self, question: &Question) -> Duration {
        lag_of(question, &self.lags)
    }

    /// The other clusters that the server is further behind than this, without saying how far.
    pub fn clusters_behind(&self, limit: Duration) -> Vec<Lag> {
        let late = self.lags.iter().filter(|lag| Duration::from_millis(lag.millis) > limit);
        late.map(|lag| Lag { millis: 0, ..lag.clone() }).collect()
    }

    /// Notes a read that depends on heartbeats, for its age or to learn that it is cut off. Says whether the next one
    /// is due sooner.
    pub fn note_read(&mut self, now: Instant) -> bool {
        self.read_at = Some(now);
        self.stream.as_mut().is_some_and(|stream| stream.pulse.read(now))
    }

    /// When the stream was last known to have brought all that was committed.
    pub fn current_at(&self) -> Option<Instant> {
        self.stream.as_ref()?.pulse.current_at()
    }

    /// Why another server might do better, if one might.
    pub fn trouble(&self, now: Instant) -> Option<Trouble> {
        self.stream.as_ref().map_or(Some(Trouble::Silent), |stream| stream.pulse.trouble(self.is_waiting(), now))
    }

    /// Until when time alone changes nothing, if all is well and no one waits.
    pub fn quiet_until(&self) -> Option<Instant> {
        self.stream.as_ref().filter(|_| !self.is_waiting())?.pulse.quiet_until()
    }

    /// Whether any caller waits on the server.
    pub fn is_waiting(&self) -> bool {
        !self.requests.is_empty() || !self.barriers.is_empty()
    }

    /// Each view that has an answer: its id, its question and that answer.
    pub fn views(&self) -> impl Iterator<Item = (u64, &Question, &Answer)> {
        self.views.iter().filter_map(|(&id, view)| Some((id, &view.question, view.answer.as_ref()?)))
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn request(&mut self, request: Request) -> u64 {
        let id = self.next_id();
        self.requests.insert(id, request);
        if let Some(stream) = &mut self.stream {
            stream.unsent_requests.insert(id);
        }
        id
    }

    fn next_frame(&mut self, now: Instant) -> Option<up_frame::Kind> {
        let waiting = self.is_waiting();
        let stream = self.stream.as_mut()?;
        if !std::mem::replace(&mut stream.greeted, true) {
            return Some(up_frame::Kind::Hello(self.newest));
        }
        if let Some(id) = stream.pulse.poll_heartbeat(waiting, now) {
            return Some(up_frame::Kind::Heartbeat(id));
        }
        if let Some(id) = stream.cancelled.pop() {
            return Some(up_frame::Kind::Unsubscribe(id));
        }
        if let Some(findings) = stream.findings.pop() {
            return Some(up_frame::Kind::Findings(findings));
        }
        // Subscriptions go before the barrier, which covers only those that the server knows.
        if let Some(id) = stream.unsent_views.pop_first() {
            let view = &self.views[&id];
            let known = view.answer.as_ref().map(|answer| answer.position);
            let (query, credential) = (Some(view.question.query.clone()), sent(&view.question.credential));
            return Some(up_frame::Kind::Subscribe(Subscribe { id, query, known, credential }));
        }
        if let (None, Some(&id)) = (stream.barrier_sent_at, self.barriers.front()) {
            stream.barrier_sent_at = Some(now);
            return Some(up_frame::Kind::Barrier(id));
        }
        let id = stream.unsent_requests.pop_first()?;
        Some(self.request_frame(id))
    }

    fn request_frame(&self, id: u64) -> up_frame::Kind {
        let (call, credential) = match &self.requests[&id] {
            Request::Fetch(Question { credential, query }) => {
                return up_frame::Kind::Fetch(Fetch { id, query: Some(query.clone()), credential: sent(credential) });
            }
            Request::Call { call, credential, .. } => (call.clone(), credential),
            Request::Write(change, credential) => {
                let oldest = self.requests.iter().find(|(_, request)| matches!(request, Request::Write(..)));
                let request = RequestId { boot: self.boot, sequence: id, floor: oldest.map_or(id, |(&id, _)| id) };
                (call::Kind::Write(Write { request: Some(request), change: Some(change.clone()) }), credential)
            }
        };
        up_frame::Kind::Call(Call { id, credential: sent(credential), kind: Some(call) })
    }

    fn handle_progress(&mut self, progress: legation_proto::Progress) {
        self.saw(progress.position.unwrap_or(self.newest));
        let Some(stream) = &mut self.stream else { return };
        stream.pulse.progressed(&progress);
        stream.unsent_views.append(&mut stream.refused_views);
        self.lags = progress.lags;
    }

    fn handle_update(&mut self, update: Update) -> Result<(), DecodeError> {
        let (id, view) = (update.id, self.views.get_mut(&update.id));
        let wanted = view.is_some() || self.requests.contains_key(&id);
        let Some(stream) = self.stream.as_mut().filter(|_| wanted) else { return Ok(()) };

        if let Some(refusal) = update.refusal {
            stream.partial.remove(&id);
            self.requests.remove(&id);
            self.events.push_back(match view {
                Some(view) => {
                    view.answer = None;
                    Event::View(id, Err(refusal))
                }
                None => Event::Replied(id, reply::Kind::Refusal(refusal)),
            });
            return Ok(());
        }
        let earlier = view.as_ref().and_then(|view| view.answer.as_ref());
        let start = stream.partial.remove(&id).or_else(|| earlier.cloned()).filter(|_| !update.reset);
        let mut answer = start.unwrap_or_default();
        update.rows.iter().try_for_each(|change| answer.apply(change, earlier))?;
        let Some(position) = update.position else {
            stream.partial.insert(id, answer);
            return Ok(());
        };

        (answer.position, answer.filtered) = (position, answer.filtered || update.filtered);
        // Another datacenter has a history of its own.
        let is_of_ours = view.as_ref().is_none_or(|view| view.question.credential.datacenter.is_empty());
        if let Some(view) = view {
            (view.answer, view.live) = (Some(answer.clone()), true);
            self.events.push_back(Event::View(id, Ok(answer)));
        } else {
            self.requests.remove(&id);
            self.events.push_back(Event::Fetched(id, answer));
        }
        if is_of_ours {
            self.saw(position);
        }
        Ok(())
    }

    fn handle_reply(&mut self, Reply { id, kind }: Reply) {
        let Some(stream) = &mut self.stream else { return };
        let kind = kind.unwrap_or_else(|| reply::Kind::Refusal(Refusal::unavailable("the server's reply is unknown")));
        if let (true, reply::Kind::Refusal(refusal)) = (self.views.contains_key(&id), &kind) {
            stream.refused_views.insert(id);
            self.events.push_back(Event::View(id, Err(refusal.clone())));
        } else if self.barriers.front() == Some(&id) {
            self.barriers.pop_front();
            if let (Some(sent_at), reply::Kind::BarrierPassed(position)) = (stream.barrier_sent_at.take(), &kind) {
                stream.pulse.confirmed(sent_at);
                self.saw(*position);
            }
            self.events.push_back(Event::Replied(id, kind));
        } else if let Some(request) = self.requests.remove(&id) {
            let kind = match (request, kind) {
                (Request::Call { resent: true, .. }, reply::Kind::Refusal(no)) => {
                    reply::Kind::Refusal(no.after_retry())
                }
                (_, kind) => kind,
            };
            self.events.push_back(Event::Replied(id, kind));
        }
    }

    fn saw(&mut self, position: Position) {
        if position.index > self.newest.index {
            self.newest = position;
        }
    }
}

impl Subscription {
    /// When its answer was last known to be current, on a stream that was current at `stream_at`.
    fn last_current(&self, stream_at: Option<Instant>, lags: &[Lag]) -> Option<Instant> {
        let kept_until = stream_at.filter(|_| self.live).and_then(|at| at.checked_sub(lag_of(&self.question, lags)));
        self.current_at.max(kept_until)
    }
}

fn lag_of(Question { credential, query }: &Question, lags: &[Lag]) -> Duration {
    let is_its = |lag: &&Lag| {
        lag.datacenter == credential.datacenter
            && (lag.peer.is_none() || lag.peer == Scope::Partition.clip(query.tenancy.as_ref()))
    };
    Duration::from_millis(lags.iter().find(is_its).map_or(0, |lag| lag.millis))
}

fn sent(credential: &Credential) -> Option<Credential> {
    (*credential != Credential::default()).then(|| credential.clone())
}

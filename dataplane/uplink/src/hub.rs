//! The session, shared between its callers and the task that drives the link.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use legation_proto::{DownBatch, Refusal, RefusalCode, limits::CALLS_PER_LINK, reply};
use parking_lot::Mutex;
use prost::DecodeError;
use tokio::sync::{Notify, oneshot, watch};

use crate::{
    Answer, Event, Question, Session, Status, View,
    dormant::Dormant,
    inbox::Inbox,
    view::{Lease, ViewState},
};

#[derive(Debug)]
pub(crate) struct Hub {
    state: Mutex<State>,
    pub(crate) dormant: Mutex<Dormant>,
    /// There may be frames to send.
    pub(crate) outgoing: Notify,
    /// The copy on disk is out of date.
    pub(crate) unsaved: Notify,
    pub(crate) status: watch::Sender<Status>,
    pub(crate) inquiries: Inbox,
}

#[derive(Debug)]
struct State {
    session: Session,
    leases: HashMap<Question, Weak<Lease>>,
    views: HashMap<u64, watch::Sender<ViewState>>,
    callers: HashMap<u64, oneshot::Sender<Response>>,
    barriers: HashMap<u64, watch::Sender<Option<reply::Kind>>>,
}

#[derive(Debug)]
pub(crate) enum Response {
    Answer(Answer),
    Reply(reply::Kind),
}

impl Hub {
    pub(crate) fn new(session: Session, status: Status) -> Self {
        let state = State {
            session,
            leases: HashMap::new(),
            views: HashMap::new(),
            callers: HashMap::new(),
            barriers: HashMap::new(),
        };
        Self {
            state: state.into(),
            dormant: Mutex::default(),
            outgoing: Notify::new(),
            unsaved: Notify::new(),
            status: watch::Sender::new(status),
            inquiries: Inbox::default(),
        }
    }

    pub(crate) fn session<T>(&self, work: impl FnOnce(&mut Session) -> T) -> T {
        work(&mut self.state.lock().session)
    }

    pub(crate) fn age(&self, view: u64) -> Option<Duration> {
        self.session(|session| session.age(view, Instant::now()))
    }

    pub(crate) fn oldest_age(&self) -> Option<Duration> {
        let (state, now) = (self.state.lock(), Instant::now());
        let answered = state.views.iter().filter(|(_, view)| matches!(*view.borrow(), Some(Ok(_))));
        answered.filter_map(|(&id, _)| state.session.age(id, now)).max()
    }

    pub(crate) fn view_count(&self) -> usize {
        self.state.lock().views.len()
    }

    pub(crate) fn note_read(&self) {
        if self.session(|session| session.note_read(Instant::now())) {
            self.outgoing.notify_one();
        }
    }

    pub(crate) fn has_view(&self, question: &Question) -> bool {
        self.state.lock().leases.contains_key(question)
    }

    /// The question's one view. One that has to be made starts from the last run's, while no server is in touch.
    pub(crate) fn view(self: &Arc<Self>, question: Question) -> View {
        let mut state = self.state.lock();
        if let Some(lease) = state.leases.get(&question).and_then(Weak::upgrade) {
            return View::new(lease);
        }
        let saved = self.dormant.lock().take(&question).filter(|_| !self.status.borrow().in_touch);
        let (sender, receiver) = watch::channel(saved.as_ref().map(|(answer, _)| Ok(answer.clone())));
        let id = state.session.subscribe(question.clone(), saved);
        let (hub, idle_sweeps) = (Arc::downgrade(self), 0.into());
        let lease = Arc::new(Lease { id, question: question.clone(), state: receiver, hub, idle_sweeps });
        state.leases.insert(question, Arc::downgrade(&lease));
        state.views.insert(id, sender);
        self.outgoing.notify_one();
        View::new(lease)
    }

    /// The views that someone holds.
    pub(crate) fn held_views(&self) -> Vec<View> {
        // The last holder of a lease takes the lock, so none may be dropped under it.
        let leases: Vec<_> = self.state.lock().leases.values().filter_map(Weak::upgrade).collect();
        // The lease has one receiver, and each view of it another.
        let is_held =
            |lease: &Arc<Lease>| self.state.lock().views.get(&lease.id).is_some_and(|view| view.receiver_count() > 1);
        leases.into_iter().filter(is_held).map(View::new).collect()
    }

    pub(crate) fn release(&self, lease: &Lease) {
        let mut state = self.state.lock();
        // A new view of the query may have taken this one's place already.
        if state.leases.get(&lease.question).is_some_and(|held| std::ptr::eq(held.as_ptr(), lease)) {
            state.leases.remove(&lease.question);
        }
        state.views.remove(&lease.id);
        state.session.cancel(lease.id);
        self.outgoing.notify_one();
    }

    /// Makes a request and waits for its response. Dropping the future abandons the request.
    pub(crate) async fn ask(&self, request: impl FnOnce(&mut Session) -> u64) -> Result<Response, Refusal> {
        let (sender, receiver) = oneshot::channel();
        let _asking = {
            let mut state = self.state.lock();
            // One place is kept for the barrier.
            if state.callers.len() >= CALLS_PER_LINK - 1 {
                return Err(Refusal::new(RefusalCode::Busy, "too many requests are waiting for the servers"));
            }
            let id = request(&mut state.session);
            state.callers.insert(id, sender);
            Asking { hub: self, id }
        };
        self.outgoing.notify_one();
        match receiver.await.map_err(|_| stopping())? {
            Response::Reply(reply::Kind::Refusal(refusal)) => Err(refusal),
            response => Ok(response),
        }
    }

    pub(crate) async fn barrier(&self) -> Result<(), Refusal> {
        let mut passed = {
            let mut state = self.state.lock();
            let id = state.session.barrier();
            state.barriers.entry(id).or_default().subscribe()
        };
        self.outgoing.notify_one();
        match &*passed.wait_for(Option::is_some).await.map_err(|_| stopping())? {
            Some(reply::Kind::Refusal(refusal)) => Err(refusal.clone()),
            _ => Ok(()),
        }
    }

    /// Gives the session a batch, and each caller what it was waiting for.
    pub(crate) fn receive(&self, batch: DownBatch) -> Result<(), DecodeError> {
        let mut state = self.state.lock();
        let handled = state.session.handle(batch, Instant::now());
        while let Some(event) = state.session.poll_event() {
            match event {
                Event::Welcomed(datacenter) => self.update_status(|status| status.datacenter = Some(datacenter)),
                Event::Servers(servers) => self.update_status(|status| status.servers = servers),
                Event::View(id, result) => {
                    state.publish(id, result);
                    self.unsaved.notify_one();
                }
                Event::Asked(inquiry) => self.inquiries.put(inquiry),
                Event::Fetched(id, answer) => state.respond(id, Response::Answer(answer)),
                Event::Replied(id, reply) => match state.barriers.remove(&id) {
                    Some(barrier) => drop(barrier.send_replace(Some(reply))),
                    None => state.respond(id, Response::Reply(reply)),
                },
            }
        }
        handled
    }

    pub(crate) fn update_status(&self, change: impl FnOnce(&mut Status)) {
        let changed = self.status.send_if_modified(|status| {
            let before = status.clone();
            change(status);
            *status != before
        });
        if changed {
            self.unsaved.notify_one();
        }
    }
}

impl State {
    fn publish(&self, id: u64, result: Result<Answer, Refusal>) {
        let Some(view) = self.views.get(&id) else { return };
        view.send_if_modified(|state| {
            let unchanged = matches!((&*state, &result), (Some(Ok(old)), Ok(new)) if old.position == new.position)
                || matches!((&*state, &result), (Some(Err(old)), Err(new)) if old == new);
            *state = Some(result);
            !unchanged
        });
    }

    fn respond(&mut self, id: u64, response: Response) {
        if let Some(caller) = self.callers.remove(&id) {
            let _ = caller.send(response);
        }
    }
}

struct Asking<'a> {
    hub: &'a Hub,
    id: u64,
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        let mut state = self.hub.state.lock();
        if state.callers.remove(&self.id).is_some() {
            state.session.cancel(self.id);
        }
    }
}

fn stopping() -> Refusal {
    Refusal::unavailable("the dataplane is stopping")
}

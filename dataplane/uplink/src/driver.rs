//! The task that carries the session's frames, and moves it to another server when that would help.
//!
//! It leaves a server only once a better one has answered, so a wrong suspicion costs nothing but a handshake.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use futures_util::future::{BoxFuture, OptionFuture};
use legation_proto::DownBatch;
use tokio::time::sleep_until;

use crate::{
    LinkError, Status, Trouble,
    backoff::Backoff,
    error::Miss,
    search::{Connection, Search, Want},
    uplink::Shared,
};

/// How often trouble is looked for, while any could come.
const TICK: Duration = Duration::from_millis(100);
/// A connection that ends sooner than this counts as a failure to connect.
const SETTLED_AFTER: Duration = Duration::from_secs(1);
const REBALANCE_EVERY: Range<Duration> = Duration::from_secs(60)..Duration::from_secs(180);
/// Less than a node's grace, so that a lock's holder learns that it is cut off before it can lose the lock.
const OUT_OF_TOUCH_AFTER: Duration = Duration::from_secs(7);

pub(crate) struct Driver<'a> {
    shared: &'a Shared,
    connection: Option<Connection>,
    connected_at: Instant,
    search: Option<(Want, BoxFuture<'a, Result<Connection, Miss>>)>,
    backoff: Backoff,
    rebalance_at: Instant,
    current_at: Option<Instant>,
    last_complaint: String,
}

enum Happening {
    Received(Result<Option<DownBatch>, tonic::Status>),
    Searched(Result<Connection, Miss>),
    Nothing,
}

impl<'a> Driver<'a> {
    pub(crate) fn new(shared: &'a Shared) -> Self {
        let now = Instant::now();
        Self {
            shared,
            connection: None,
            connected_at: now,
            search: None,
            backoff: Backoff::new(now),
            rebalance_at: now + rand::random_range(REBALANCE_EVERY),
            current_at: None,
            last_complaint: String::new(),
        }
    }

    /// Runs until the configuration turns out to be wrong.
    pub(crate) async fn run(mut self) -> LinkError {
        loop {
            let blocked = self.transmit();
            self.review();
            match self.next_happening(blocked).await {
                Happening::Received(Ok(Some(batch))) => {
                    if let Err(error) = self.shared.hub.receive(batch) {
                        self.disconnect(&error.to_string());
                    }
                }
                Happening::Received(Ok(None)) => self.disconnect("the server closed the feed"),
                Happening::Received(Err(status)) => self.disconnect(status.message()),
                Happening::Searched(Ok(connection)) => self.adopt(connection),
                Happening::Searched(Err(Miss::ForNow(reason))) => self.missed(reason, false),
                Happening::Searched(Err(Miss::Crowded(reason))) => self.missed(reason, true),
                Happening::Searched(Err(Miss::Fatal(error))) => return error,
                Happening::Nothing => {}
            }
        }
    }

    async fn next_happening(&mut self, blocked: bool) -> Happening {
        let (hub, review_at) = (&self.shared.hub, self.next_review());
        let (up, down) = self.connection.as_mut().map(|connection| (&connection.up, &mut connection.down)).unzip();
        tokio::select! {
            Some(received) = OptionFuture::from(down.map(|down| down.message())) => Happening::Received(received),
            Some(found) = OptionFuture::from(self.search.as_mut().map(|(_, search)| search)) => Happening::Searched(found),
            Some(Ok(_)) = OptionFuture::from(up.map(|up| up.reserve())), if blocked => Happening::Nothing,
            () = hub.outgoing.notified() => Happening::Nothing,
            () = sleep_until(review_at.into()) => Happening::Nothing,
        }
    }

    /// An idle dataplane wakes only to send its heartbeat, and one with no link only to look for another.
    fn next_review(&self) -> Instant {
        let now = Instant::now();
        let (quiet_until, waiting) = self.shared.hub.session(|session| (session.quiet_until(), session.is_waiting()));
        let due = match (&self.connection, &self.search) {
            (None, None) => self.backoff.due(waiting),
            (None, Some(_)) => now + OUT_OF_TOUCH_AFTER,
            (Some(_), _) => quiet_until.unwrap_or(now),
        };
        let lapse = self.current_at.map(|at| at + OUT_OF_TOUCH_AFTER).filter(|lapse| *lapse > now);
        lapse.map_or(due, |lapse| due.min(lapse)).max(now + TICK)
    }

    /// Sends what the stream has room for, and says whether there may be more.
    fn transmit(&self) -> bool {
        let Some(connection) = &self.connection else { return false };
        while let Ok(room) = connection.up.try_reserve() {
            match self.shared.hub.session(|session| session.poll_transmit(Instant::now())) {
                Some(batch) => room.send(batch),
                None => return false,
            }
        }
        true
    }

    /// Reports whether we are in touch, and starts or ends a search to suit the state of the stream.
    fn review(&mut self) {
        let (hub, now) = (&self.shared.hub, Instant::now());
        let (trouble, current_at, waiting) =
            hub.session(|session| (session.trouble(now), session.current_at(), session.is_waiting()));
        self.current_at = self.current_at.max(current_at);
        let in_touch = self.current_at.is_some_and(|current_at| now < current_at + OUT_OF_TOUCH_AFTER);
        let cut_off_from = hub.session(|session| session.clusters_behind(OUT_OF_TOUCH_AFTER));
        let is_known = |status: &Status| (status.in_touch, &status.cut_off_from) == (in_touch, &cut_off_from);
        if !is_known(&hub.status.borrow()) {
            hub.update_status(|status| (status.in_touch, status.cut_off_from) = (in_touch, cut_off_from));
        }

        let want = match trouble {
            Some(Trouble::Silent) => Some(Want::Any),
            Some(Trouble::Leaderless) => Some(Want::InTouch),
            None => (now >= self.rebalance_at).then_some(Want::Favourite),
        };
        self.search.take_if(|(wanted, _)| Some(*wanted) != want);
        if want.is_none() && now >= self.connected_at + SETTLED_AFTER {
            self.backoff.reset();
        }
        if let (Some(want), None) = (want, &self.search)
            && now >= self.backoff.due(waiting)
        {
            self.search = Some((want, Box::pin(self.plan_search(want).run())));
        }
    }

    fn plan_search(&self, want: Want) -> Search<'a> {
        let Shared { hub, identity, seeds, datacenter, .. } = self.shared;
        let newest = hub.session(|session| session.newest());
        let learnt =
            hub.status.borrow().servers.servers.iter().filter_map(|server| server.address.parse().ok()).collect();
        let present = self.connection.as_ref().map(|connection| connection.channel.address());
        Search { identity, seeds, learnt, present, datacenter: datacenter.as_deref(), newest, want }
    }

    fn adopt(&mut self, connection: Connection) {
        let (server, transport) = (connection.channel.address(), connection.channel.transport());
        tracing::info!(%server, %transport, "linked to a server");
        self.end_search(false);
        self.last_complaint.clear();
        self.connected_at = Instant::now();
        self.shared.hub.session(|session| session.connected(self.connected_at));
        self.shared.set_channel(Some(connection.channel.clone()));
        self.shared.linked.met();
        self.connection = Some(connection);
    }

    fn disconnect(&mut self, reason: &str) {
        if let Some(connection) = self.connection.take() {
            tracing::warn!(server = %connection.channel.address(), reason, "lost the link");
        }
        self.shared.hub.session(|session| session.disconnected());
        self.shared.set_channel(None);
        self.end_search(false);
    }

    fn missed(&mut self, reason: String, is_crowded: bool) {
        let want = self.search.as_ref().map(|(want, _)| *want);
        self.end_search(is_crowded);
        if want == Some(Want::Any) && reason != self.last_complaint {
            tracing::warn!(reason, "no server is in reach; still trying");
            if self.shared.hub.status.borrow().datacenter.is_none() {
                self.shared.linked.unmet(format!("no server is in reach: {reason}"));
            }
            self.last_complaint = reason;
        }
    }

    /// Puts off the next search, by more each time until a stream has settled.
    fn end_search(&mut self, is_crowded: bool) {
        let now = Instant::now();
        self.search = None;
        self.backoff.grow(now, is_crowded);
        self.rebalance_at = now + rand::random_range(REBALANCE_EVERY);
    }
}

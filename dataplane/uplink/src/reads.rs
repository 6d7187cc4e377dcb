//! The one read path: a single query or a view, behind a barrier or not.

use std::time::Duration;

use legation_proto::{Lag, Query, Refusal, Tenancy};

use crate::{Answer, Question, Uplink, View, error::unexpected_reply, hub::Response};

/// How current a read must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consistency {
    /// It has every write that was acknowledged before the read began.
    Linearizable,
    /// Whatever this dataplane holds, which works with the servers down.
    Stale,
    /// Whatever this dataplane holds if that is no older than this, and otherwise linearizable.
    NoOlderThan(Duration),
}

/// An answer, and how far to trust it.
#[derive(Clone, Debug)]
pub struct Reading {
    /// The rows and their index.
    pub answer: Answer,
    /// How long ago the answer was last known to be current: zero for a linearizable read, unless it is of a
    /// peer that is out of reach.
    pub age: Duration,
    /// Whether it was answered without waiting for a server.
    pub local: bool,
}

/// A read that goes on to follow its answer.
#[derive(Debug)]
pub struct Watch {
    uplink: Uplink,
    view: View,
    consistency: Consistency,
}

impl Uplink {
    /// The query's view, which every user of the query shares. It lingers for a while after the last one lets go.
    pub fn view(&self, query: Query) -> View {
        self.shared.lingering.view(self.question(query))
    }

    /// Like [`Self::view`], for a name that may not exist. Until a call finds rows in it, the view lingers in a small
    /// cache of its own, so that no number of unknown names displaces a view that has rows.
    pub fn tentative_view(&self, query: Query) -> View {
        self.shared.lingering.tentative_view(self.question(query))
    }

    /// How many views there are, each of which is a subscription on a server.
    pub fn view_count(&self) -> usize {
        self.shared.hub.view_count()
    }

    /// Answers a query. The first linearizable read of it is a single request, and any other read gets a view.
    pub async fn read(&self, query: Query, consistency: Consistency) -> Result<Reading, Refusal> {
        let question = self.question(query);
        if consistency != Consistency::Linearizable || question.is_of_another_cluster() || self.is_repeated(&question) {
            return self.read_view(&self.shared.lingering.view(question), consistency).await;
        }
        match self.in_time(self.shared.hub.ask(|session| session.fetch(question))).await? {
            Response::Answer(answer) => Ok(Reading { answer, age: Duration::ZERO, local: false }),
            Response::Reply(_) => Err(unexpected_reply()),
        }
    }

    /// Answers a query, and gives a [`Watch`] for what comes after that answer.
    pub async fn watch(&self, query: Query, consistency: Consistency) -> Result<(Reading, Watch), Refusal> {
        let view = self.view(query);
        Ok((self.read_view(&view, consistency).await?, Watch { uplink: self.clone(), view, consistency }))
    }

    /// Waits until every view has all that was committed before this call.
    pub async fn barrier(&self) -> Result<(), Refusal> {
        self.in_time(self.shared.hub.barrier()).await
    }

    fn is_repeated(&self, question: &Question) -> bool {
        self.shared.hub.has_view(question) || !self.shared.fetched.entry_by_ref(question).or_insert(()).is_fresh()
    }

    /// Whether a denial may have been lifted, by a barrier that this passes: a token may be newer than our server's store.
    pub(crate) async fn is_worth_confirming(&self, refusal: &Refusal) -> bool {
        refusal.is_denial() && self.status().known_leader() && self.barrier().await.is_ok()
    }

    pub(crate) async fn read_view(&self, view: &View, consistency: Consistency) -> Result<Reading, Refusal> {
        let question = &view.lease.question;
        if consistency != Consistency::Linearizable || question.is_of_another_cluster() {
            self.shared.hub.note_read();
        }
        // The age is taken first: an answer taken later can only be newer than it claims.
        let held = view.age().and_then(|age| Some(Reading { answer: view.current()?, age, local: true }));
        match (consistency, held) {
            (Consistency::Stale, Some(held)) => Ok(held),
            (Consistency::NoOlderThan(limit), Some(held)) if held.age <= limit => Ok(held),
            (Consistency::Stale, None) => {
                let answer = match self.in_time(view.loaded()).await {
                    Err(refusal) if self.is_worth_confirming(&refusal).await => view.loaded().await?,
                    loaded => loaded?,
                };
                Ok(Reading { answer, age: view.age().unwrap_or_default(), local: false })
            }
            _ => {
                if !question.credential.datacenter.is_empty() {
                    // Boxed, or every read would have to make room for it.
                    Box::pin(self.catch_up(question.credential.clone())).await?;
                }
                self.barrier().await?;
                Ok(Reading { answer: self.in_time(view.loaded()).await?, age: self.import_lag(view), local: false })
            }
        }
    }

    /// A barrier says nothing of what a peer has yet to send.
    fn import_lag(&self, view: &View) -> Duration {
        let question = &view.lease.question;
        let lag = Tenancy::peer_in(&question.query.tenancy).map(|_| self.shared.hub.session(|it| it.lag(question)));
        lag.unwrap_or_default()
    }
}

impl Watch {
    /// Waits for the view to change, which may leave its rows as they were.
    ///
    /// A linearizable watch fails when the dataplane is out of touch with a leader, since silence would tell a lock's
    /// holder that it still has the lock.
    pub async fn next(&mut self) -> Result<Reading, Refusal> {
        self.uplink.shared.hub.note_read();
        let mut status = self.uplink.watch_status();
        let datacenter = &self.uplink.credential.datacenter;
        let is_its = |lag: &Lag| lag.peer.is_none() && lag.datacenter == *datacenter;
        let cut_off = async { drop(status.wait_for(|it| !it.in_touch || it.cut_off_from.iter().any(is_its)).await) };
        tokio::select! {
            () = self.view.changed() => self.current().await,
            () = cut_off, if self.consistency == Consistency::Linearizable => {
                Err(Refusal::unavailable("this dataplane has lost touch with the cluster's leader"))
            }
        }
    }

    /// The answer as it is now, for a watch that has run out of time. It waits for no server.
    pub async fn current(&self) -> Result<Reading, Refusal> {
        let reading = self.uplink.read_view(&self.view, Consistency::Stale).await?;
        // Any answer after the one that passed the barrier is linearizable too.
        let linearizable = self.consistency == Consistency::Linearizable;
        Ok(if linearizable { Reading { age: self.uplink.import_lag(&self.view), ..reading } } else { reading })
    }
}

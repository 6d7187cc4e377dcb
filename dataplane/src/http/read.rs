//! The one way that routes read the cluster: in the mode asked for, blocking if asked to, with Consul's headers.

mod blocking;
mod first;
mod following;
mod mode;
mod stream;

use std::time::Duration;

use http::{HeaderName, HeaderValue, header::AGE};
use legation_proto::{AclMode, Query, RefusalCode};
use legation_uplink::{Answer, Consistency, Reading, Uplink, Watch};

use self::blocking::Seen;
pub(super) use self::{blocking::Wait, mode::Mode, stream::Streamed};
use super::{error::Result, reply::Reply, request::Request};

pub(super) const INDEX: HeaderName = HeaderName::from_static("x-consul-index");
const KNOWN_LEADER: HeaderName = HeaderName::from_static("x-consul-knownleader");
const LAST_CONTACT: HeaderName = HeaderName::from_static("x-consul-lastcontact");
const EFFECTIVE_CONSISTENCY: HeaderName = HeaderName::from_static("x-consul-effective-consistency");
const CACHE: HeaderName = HeaderName::from_static("x-cache");
const DEFAULT_POLICY: HeaderName = HeaderName::from_static("x-consul-default-acl-policy");

impl Request {
    /// Answers with a query's rows. `render` must give equal replies for equal rows.
    pub(super) async fn read(&self, query: Query, render: impl Fn(&Answer) -> Reply) -> Result<Reply> {
        self.read_in(Mode::of(self)?, query, render).await
    }

    /// The same, for a route that settles the mode itself.
    pub(super) async fn read_in(&self, mode: Mode, query: Query, render: impl Fn(&Answer) -> Reply) -> Result<Reply> {
        let (uplink, wait) = (self.uplink().await?, Wait::new(&self.params)?);
        let query = self.placed(query)?;
        let render = |answer: &Answer| if self.is_kept_by_client { render(&answer.scratch()) } else { render(answer) };
        let (reading, reply) = match self.blocking_index()? {
            0 => rendered(once(&uplink, &mode, query).await?, &render),
            index => self.block(&mode, query, index, wait, &render).await?,
        };
        Ok(self.with_provenance(reply, &mode, &reading))
    }

    /// The same, for a route that never blocks.
    pub(super) async fn read_at_once(&self, query: Query, render: impl FnOnce(&Answer) -> Reply) -> Result<Reply> {
        self.read_at_once_through(&self.uplink().await?, self.placed(query)?, render).await
    }

    /// The same, with another credential than the request's, for a query that is in its tenancy already.
    pub(super) async fn read_at_once_through(
        &self,
        uplink: &Uplink,
        query: Query,
        render: impl FnOnce(&Answer) -> Reply,
    ) -> Result<Reply> {
        let mode = Mode::of(self)?;
        let reading = once(uplink, &mode, query).await?;
        Ok(self.with_provenance(render(&reading.answer), &mode, &reading))
    }

    /// Rows that a reply needs beside its own, in the same mode.
    pub(super) async fn consult(&self, query: Query) -> Result<Answer> {
        self.consult_in(Mode::of(self)?, self.placed(query)?).await
    }

    /// The same, in a mode of the route's choosing, for a query that is in its tenancy already.
    pub(super) async fn consult_in(&self, mode: Mode, query: Query) -> Result<Answer> {
        consult(&self.uplink().await?, mode, query).await
    }

    /// The index that the client has seen, or 0 if it wants an answer at once.
    pub(super) fn blocking_index(&self) -> Result<u64> {
        self.params.text("index").map_or(Ok(0), |_| Ok(self.params.number("index")?.unwrap_or_default()))
    }

    async fn block(
        &self,
        mode: &Mode,
        query: Query,
        index: u64,
        wait: Wait,
        render: &impl Fn(&Answer) -> Reply,
    ) -> Result<(Reading, Reply)> {
        let (mut reading, mut following) = self.follow(mode, query.clone()).await?;
        let mut seen = Seen::at(index);
        loop {
            if let Some(reply) = seen.news(reading.answer.index(), reading.answer.clone(), render) {
                return Ok((reading, reply));
            }
            match wait.until(&self.stop, following.next()).await {
                Some(next) => reading = next?,
                None => break,
            }
        }
        reading = following.current().await?;
        if matches!(mode.consistency, Consistency::NoOlderThan(limit) if reading.age > limit) {
            reading = self.follow(mode, query).await?.0;
        }
        Ok(rendered(reading, render))
    }

    /// Says where an answer came from, and how old it is.
    fn with_provenance(&self, reply: Reply, mode: &Mode, reading: &Reading) -> Reply {
        self.with_provenance_but_index(reply.header(INDEX, reading.answer.index()), mode, reading)
    }

    fn with_provenance_but_index(&self, reply: Reply, mode: &Mode, reading: &Reading) -> Reply {
        let is_linearizable = mode.consistency == Consistency::Linearizable && reading.age.is_zero();
        let known_leader = is_linearizable || self.context.uplink.watch_status().borrow().known_leader();
        let reply = with_leader(reply, known_leader, reading.age);
        let reply = reply.header(EFFECTIVE_CONSISTENCY, word(is_linearizable, "consistent", "stale"));
        let reply = self.with_acls(reply, &reading.answer);
        let reply = if mode.cached { reply.header(CACHE, word(reading.local, "HIT", "MISS")) } else { reply };
        if is_linearizable && !mode.cached { reply } else { reply.header(AGE, reading.age.as_secs()) }
    }

    /// Says what ACLs did to an answer.
    fn with_acls(&self, reply: Reply, answer: &Answer) -> Reply {
        let reply = self.noting_filtered(reply, answer.is_filtered());
        match self.context.uplink.acl_mode() {
            None | Some(AclMode::Off) => reply,
            Some(mode) => reply.header(DEFAULT_POLICY, HeaderValue::from_static(default_policy(mode))),
        }
    }
}

/// Adds the headers that say whether there is a leader, and how long ago it vouched for an answer.
pub(super) fn with_leader(reply: Reply, known: bool, age: Duration) -> Reply {
    let millis = u64::try_from(age.as_millis()).unwrap_or(u64::MAX);
    reply.header(KNOWN_LEADER, word(known, "true", "false")).header(LAST_CONTACT, millis)
}

/// Rows that a reply needs beside its own, from any datacenter and with any credential.
pub(super) async fn consult(uplink: &Uplink, mode: Mode, query: Query) -> Result<Answer> {
    Ok(once(uplink, &mode, query).await?.answer)
}

async fn once(uplink: &Uplink, mode: &Mode, query: Query) -> Result<Reading> {
    Ok(if mode.cached { watch(uplink, mode, query).await?.0 } else { uplink.read(query, mode.consistency).await? })
}

/// Reads a view, and makes do with what it holds if the servers fail and `stale-if-error` allows that.
async fn watch(uplink: &Uplink, mode: &Mode, query: Query) -> Result<(Reading, Watch)> {
    let fallback = mode.stale_if_error.map(|limit| (limit, query.clone()));
    match (uplink.watch(query, mode.consistency).await, fallback) {
        (Err(refusal), Some((limit, query)))
            if refusal.code() == RefusalCode::Unavailable
                && uplink.view(query.clone()).age().is_some_and(|age| age <= limit) =>
        {
            Ok(uplink.watch(query, Consistency::Stale).await?)
        }
        (result, _) => Ok(result?),
    }
}

fn rendered(reading: Reading, render: &impl Fn(&Answer) -> Reply) -> (Reading, Reply) {
    let reply = render(&reading.answer);
    (reading, reply)
}

fn word(condition: bool, yes: &'static str, no: &'static str) -> HeaderValue {
    HeaderValue::from_static(if condition { yes } else { no })
}

pub(super) fn default_policy(mode: AclMode) -> &'static str {
    if mode == AclMode::Deny { "deny" } else { "allow" }
}

//! Locks and semaphores, in the keys that Consul's clients use, so that either can contend with the other.
//!
//! A lock is the key `PREFIX/.lock`, held by a session. In a semaphore each contender holds `PREFIX/SESSION`, and
//! `PREFIX/.lock` lists the holders. A holder whose own key is no longer held does not count.

use std::{collections::BTreeMap, time::Duration};

use legation_hcl::format_duration;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout_at};

use super::session;
use crate::{
    Client, Error, Result,
    client::{Changes, Request, or_default},
    kv::Entry,
};

/// The flags that mark a key as part of a lock, or of a semaphore.
const LOCK_FLAGS: u64 = 3_304_740_253_564_472_344;
const SEMAPHORE_FLAGS: u64 = 16_210_313_421_097_356_768;
/// Nothing is written when a lock delay ends, so it is polled.
const LOCK_DELAY_POLL: Duration = Duration::from_millis(500);

/// One session's claim on a lock or semaphore.
pub(super) struct Claim<'a> {
    client: &'a Client,
    folder: String,
    pub(super) key: String,
    limit: u32,
    session: &'a str,
    retries: u32,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Semaphore {
    limit: u32,
    #[serde(deserialize_with = "or_default")]
    holders: BTreeMap<String, bool>,
}

/// What the keys say.
struct State {
    /// Of `.lock`, or 0 if it does not exist.
    modify_index: u64,
    holders: Vec<String>,
    /// Whether this session holds a key of its own.
    is_contender: bool,
}

enum Attempt {
    Won,
    /// The keys will change before another attempt can do better.
    Lost,
    Delayed,
}

impl<'a> Claim<'a> {
    pub(super) fn new(client: &'a Client, prefix: &str, limit: u32, session: &'a str, retries: u32) -> Self {
        let parts = prefix.split('/').filter(|part| !matches!(*part, "" | "."));
        let folder: String = parts.flat_map(|part| [part, "/"]).collect();
        Self { client, key: format!("{folder}.lock"), folder, limit, session, retries }
    }

    /// Waits until it is held. However short `patience` is, one attempt is made.
    pub(super) async fn acquire(&self, patience: Option<Duration>) -> Result<()> {
        let began = Instant::now();
        if self.is_semaphore() {
            let own_key = format!("{}{}", self.folder, self.session);
            self.write(&own_key).param("acquire", self.session).send().await?;
        }
        let mut changes = Changes::new(self.query(), self.retries);
        let mut reply = changes.next().await?;
        loop {
            let attempt = self.attempt(self.state(&reply.all::<Vec<_>>()?)?).await?;
            let next = async {
                if matches!(attempt, Attempt::Lost) {
                    return changes.next().await;
                }
                sleep(LOCK_DELAY_POLL).await;
                changes.current().await
            };
            reply = match (&attempt, patience) {
                (Attempt::Won, _) => return Ok(()),
                (_, None) => next.await?,
                (_, Some(patience)) => timeout_at(began + patience, next).await.map_err(|_| {
                    Error::Refused(format!("{} was not free within {}", self.key, format_duration(patience)))
                })??,
            };
        }
    }

    async fn attempt(&self, State { modify_index, holders, is_contender }: State) -> Result<Attempt> {
        if self.is_semaphore() && !is_contender {
            return Err(session::ended());
        } else if holders.len() >= self.limit as usize {
            return Ok(Attempt::Lost);
        }
        let (write, otherwise) = if self.is_semaphore() {
            let holders = holders.into_iter().chain([self.session.into()]).map(|holder| (holder, true)).collect();
            let semaphore = Semaphore { limit: self.limit, holders };
            (self.write(&self.key).param("cas", modify_index).json(&semaphore), Attempt::Lost)
        } else {
            (self.write(&self.key).param("acquire", self.session), Attempt::Delayed)
        };
        Ok(if write.send().await?.json()? { Attempt::Won } else { otherwise })
    }

    /// Waits until it is no longer known to be held, and says why.
    pub(super) async fn lost(&self) -> Error {
        let mut changes = Changes::new(self.query(), self.retries);
        loop {
            match changes.next().await.and_then(|reply| self.state(&reply.all::<Vec<_>>()?)) {
                Ok(state) if state.holders.iter().any(|holder| holder == self.session) => {}
                Ok(_) => return Error::Refused(format!("this session no longer holds {}", self.key)),
                Err(error) => return error,
            }
        }
    }

    /// Spares the next holder of a lock the delay that would follow the end of this session.
    /// A semaphore needs no more than that end.
    pub(super) async fn release(&self) -> Result<()> {
        if !self.is_semaphore() {
            self.write(&self.key).param("release", self.session).send().await?;
        }
        Ok(())
    }

    /// Deletes `.lock` if it is of this kind, and nobody holds it.
    pub(super) async fn tidy(&self) -> Result<()> {
        let entries: Vec<Entry> = self.query().send().await?.all()?;
        if let Ok(State { modify_index: index @ 1.., holders, .. }) = self.state(&entries)
            && holders.is_empty()
        {
            self.client.delete("kv").name(&self.key).param("cas", index).send().await?;
        }
        Ok(())
    }

    fn state(&self, entries: &[Entry]) -> Result<State> {
        let is_alive = |session: &str| entries.iter().any(|entry| entry.session == session);
        let mut state = State { modify_index: 0, holders: Vec::new(), is_contender: is_alive(self.session) };
        let Some(entry) = entries.iter().find(|entry| entry.key == self.key) else { return Ok(state) };
        let (limit, holders) = match (entry.flags, serde_json::from_slice::<Semaphore>(&entry.value)) {
            (LOCK_FLAGS, _) => (1, vec![entry.session.clone()]),
            (SEMAPHORE_FLAGS, Ok(Semaphore { limit, holders })) if self.is_semaphore() || limit != 1 => {
                (limit, holders.into_keys().collect())
            }
            _ => {
                return Err(Error::Refused(format!("{} is in use as something else: choose another prefix", self.key)));
            }
        };
        if limit != self.limit {
            return Err(Error::Refused(format!("{} is in use with -n {limit}, and not {}", self.key, self.limit)));
        }
        state.modify_index = entry.modify_index;
        state.holders = holders.into_iter().filter(|holder| !holder.is_empty() && is_alive(holder)).collect();
        Ok(state)
    }

    fn query(&self) -> Request<'a> {
        let name = if self.is_semaphore() { &self.folder } else { &self.key };
        self.client.get_consistent("kv").name(name).switch("recurse", self.is_semaphore())
    }

    fn write(&self, key: &str) -> Request<'a> {
        self.client.put("kv").name(key).param("flags", if self.is_semaphore() { SEMAPHORE_FLAGS } else { LOCK_FLAGS })
    }

    fn is_semaphore(&self) -> bool {
        self.limit > 1
    }
}

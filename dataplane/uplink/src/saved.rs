//! The copy of the views on disk, from which a dataplane serves when it restarts with no server.
//!
//! No token is saved, only its fingerprint. So a view lies dormant after a restart, until its token is presented again.
//! Nor is a view saved that shows any token or other secret of the cluster's. An API gateway's own keys are saved, as
//! leaves are.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use bytes::Bytes;
use legation_host::{Format, ReadError};
use legation_proto::{Permissions, Position, Query, Resource, RowChange, ServerList, acl::Authorizer};
use legation_resources::hooks_of;
use prost::Message;
use tokio_util::sync::CancellationToken;

use crate::{
    Answer, Question,
    dormant::{Dormant, fingerprint},
    hub::Hub,
};

pub(crate) const FILE: &str = "views";
const FORMAT: Format = Format { tag: *b"LGTNview", version: 1 };

/// Changes this close together are saved as one.
const SETTLE: Duration = Duration::from_millis(500);
/// After a save, wait this many times as long as it took, so that large views in flux cost a bounded share of a core.
const REST_FACTOR: u32 = 20;
/// Quiet views are saved this often, which bounds how much older than the truth a crash makes them seem.
const REFRESH: Duration = Duration::from_secs(60);

#[derive(Message)]
struct Stored {
    #[prost(string, optional, tag = "1")]
    datacenter: Option<String>,
    #[prost(message, optional, tag = "2")]
    servers: Option<ServerList>,
    #[prost(message, optional, tag = "3")]
    newest: Option<Position>,
    #[prost(message, repeated, tag = "4")]
    views: Vec<StoredView>,
}

#[derive(Message)]
struct StoredView {
    #[prost(message, optional, tag = "1")]
    query: Option<Query>,
    #[prost(message, optional, tag = "2")]
    position: Option<Position>,
    #[prost(uint64, tag = "3")]
    current_at_unix_millis: u64,
    #[prost(message, repeated, tag = "4")]
    rows: Vec<RowChange>,
    #[prost(bytes = "bytes", tag = "5")]
    fingerprint: Bytes,
    #[prost(bool, tag = "6")]
    filtered: bool,
}

/// Whether any row has something that its type hides from a reader with no permissions.
fn shows_secret(answer: &Answer) -> bool {
    let nobody = Authorizer::new(&Permissions::default());
    answer.rows().any(|it: &Resource| hooks_of(&it.type_name).is_ok_and(|hooks| hooks.redacted(it, &nobody).is_some()))
}

/// What a dataplane knew of its cluster.
#[derive(Debug, Default)]
pub(crate) struct Saved {
    pub(crate) datacenter: Option<String>,
    pub(crate) servers: ServerList,
    pub(crate) newest: Position,
    pub(crate) views: Dormant,
}

impl Saved {
    /// Reads the copy. The servers have everything in it, so one that cannot be read is dropped with a warning.
    pub(crate) fn load(path: &Path) -> Self {
        Self::read(path).unwrap_or_else(|error| {
            tracing::warn!(%error, "dropping the saved views: they will be fetched again from the servers");
            Self::default()
        })
    }

    fn read(path: &Path) -> Result<Self, ReadError> {
        let Some(file) = FORMAT.read(path)? else { return Ok(Self::default()) };
        let damaged = |error| ReadError::damaged(path, error);
        let stored = Stored::decode(&file.payload[..]).map_err(damaged)?;
        let restore = |view: StoredView| {
            let mut answer = Answer::default();
            (answer.position, answer.filtered) = (view.position.unwrap_or_default(), view.filtered);
            view.rows.iter().try_for_each(|row| answer.apply(row, None)).map_err(damaged)?;
            let current_at = UNIX_EPOCH + Duration::from_millis(view.current_at_unix_millis);
            Ok(((view.fingerprint, view.query.unwrap_or_default()), (answer, current_at)))
        };
        Ok(Self {
            datacenter: stored.datacenter,
            servers: stored.servers.unwrap_or_default(),
            newest: stored.newest.unwrap_or_default(),
            views: Dormant(stored.views.into_iter().map(restore).collect::<Result<_, _>>()?),
        })
    }

    fn of(hub: &Hub) -> Self {
        let status = hub.status.borrow().clone();
        let (now, wall_clock) = (Instant::now(), SystemTime::now());
        let mut views = hub.dormant.lock().clone();
        hub.session(|session| {
            for (id, Question { credential, query }, answer) in session.views() {
                if let Some(current_at) = session.age(id, now).and_then(|age| wall_clock.checked_sub(age)) {
                    views.insert(fingerprint(credential), query.clone(), answer.clone(), current_at);
                }
            }
            Self { datacenter: status.datacenter, servers: status.servers, newest: session.newest(), views }
        })
    }

    fn write(self, path: &Path) -> io::Result<()> {
        let Self { datacenter, servers, newest, views } = self;
        let head = Stored { datacenter, servers: Some(servers), newest: Some(newest), views: Vec::new() };
        // Encoded messages merge when they are joined, so only one view is ever held as bytes.
        let parts = views.0.into_iter().filter(|(_, (answer, _))| !shows_secret(answer)).map(
            |((fingerprint, query), (answer, current_at))| {
                let view = StoredView {
                    query: Some(query),
                    position: Some(answer.position),
                    current_at_unix_millis: current_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis()
                        as u64,
                    rows: answer.changes().collect(),
                    fingerprint,
                    filtered: answer.filtered,
                };
                Stored { views: vec![view], ..Stored::default() }
            },
        );
        FORMAT.write_with(path, |out| {
            [head].into_iter().chain(parts).try_for_each(|part| out.write_all(&part.encode_to_vec()))
        })
    }
}

/// Saves the views soon after each change, and once more when stopped.
pub(crate) async fn keep_saved(hub: Arc<Hub>, path: PathBuf, stop: CancellationToken) {
    let (mut rest, mut failing) = (SETTLE, false);
    while !stop.is_cancelled() {
        let due = async {
            let _ = tokio::time::timeout(REFRESH, hub.unsaved.notified()).await;
            tokio::time::sleep(rest).await;
        };
        stop.run_until_cancelled(due).await;

        let (started, saved, path) = (Instant::now(), Saved::of(&hub), path.clone());
        let written = tokio::task::spawn_blocking(move || saved.write(&path)).await.unwrap_or_else(|e| Err(e.into()));
        if let (Err(error), false) = (&written, failing) {
            tracing::warn!(%error, "cannot save the views: a restart with the servers down would serve older ones");
        }
        (rest, failing) = ((started.elapsed() * REST_FACTOR).clamp(SETTLE, REFRESH), written.is_err());
    }
}

#[cfg(test)]
mod tests {
    use legation_proto::{KvEntry, Row, Server, query};
    use legation_resources::discovery::PreparedQuery;

    use super::*;

    fn sample() -> Saved {
        let mut answer = Answer::default();
        answer.position = Position { epoch: 7, index: 41 };
        let row = Row::from(KvEntry { key: "motd".into(), value: "hello".into(), ..KvEntry::default() });
        answer.apply(&RowChange { key: "motd".into(), row: row.encode_to_vec().into() }, None).unwrap();
        let server = Server { name: "one".into(), address: "127.0.0.1:8300".into(), ..Server::default() };
        let current_at = UNIX_EPOCH + Duration::from_secs(1_700_000_000);
        Saved {
            datacenter: Some("dc1".into()),
            servers: ServerList { servers: vec![server], index: 1, ..Default::default() },
            newest: Position { epoch: 7, index: 42 },
            views: Dormant(
                [((Bytes::new(), Query::new(query::Kind::KvKey("motd".into()))), (answer, current_at))].into(),
            ),
        }
    }

    fn assert_is_sample(saved: &Saved) {
        let sample = sample();
        assert_eq!(
            (&saved.datacenter, &saved.servers, saved.newest),
            (&sample.datacenter, &sample.servers, sample.newest)
        );
        let [(key, (answer, current_at))] = Vec::from_iter(&saved.views.0)[..] else {
            panic!("not one view: {saved:?}")
        };
        assert_eq!((answer.index(), current_at), (41, &sample.views.0[key].1));
        assert_eq!(answer.first::<KvEntry>().unwrap().value, "hello");
    }

    #[test]
    fn a_copy_reads_back_and_a_damaged_one_is_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(FILE);
        sample().write(&path).unwrap();
        assert_is_sample(&Saved::load(&path));

        let bytes = std::fs::read(&path).unwrap();
        std::fs::write(&path, &bytes[..bytes.len() - 9]).unwrap();
        assert!(Saved::load(&path).views.0.is_empty());
    }

    #[test]
    fn a_view_that_shows_a_secret_is_left_out() {
        let query = PreparedQuery { token: "hush".into(), ..PreparedQuery::default() };
        let row = Row::from(Resource::new("id", &query)).encode_to_vec().into();
        let (mut saved, mut answer) = (sample(), Answer::default());
        answer.apply(&RowChange { key: "id".into(), row }, None).unwrap();
        saved.views.insert(Bytes::new(), Query::resources::<PreparedQuery>(), answer, UNIX_EPOCH);

        let folder = tempfile::tempdir().unwrap();
        saved.write(&folder.path().join(FILE)).unwrap();
        assert_is_sample(&Saved::load(&folder.path().join(FILE)));
    }

    #[test]
    fn version_1_still_opens() {
        assert_is_sample(&Saved::read(&Path::new("fixtures/v1").join(FILE)).unwrap());
    }
}

//! Tells a server, when it asks, whether this node's Envoys are using all that is committed.
//!
//! No index can say so, since each view has its own. So an inquiry waits for a barrier, has each proxy's configuration
//! joined afresh, and then waits until Envoy has taken the snapshot that came of it.

mod metrics;
mod progress;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use legation_proto::{Finding, Findings, Inquiry, ProxyId, ProxyState, Tenancy, names};
use legation_uplink::Uplink;
use legation_xds::{Caller, Uptake};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout_at};

use self::progress::Progress;
use super::envoy::Admin;
use super::missing::Missing;

const WARMING_POLL: Duration = Duration::from_millis(25);
/// What an inquiry gets, however little patience is left when it arrives.
const LEAST_PATIENCE: Duration = Duration::from_millis(500);
/// The proxies whose last rejection is remembered.
const REJECTIONS_KEPT: usize = 1024;
/// The texts of one answer, well inside what a server takes in one message.
const TEXT_BYTES: usize = 1024 * 1024;

/// The Envoys that are connected to this dataplane, and how far each has got.
#[derive(Clone, Debug, Default)]
pub struct Envoys {
    roll: watch::Sender<Roll>,
    supervised: Option<Admin>,
}

#[derive(Debug, Default)]
struct Roll {
    /// Rises each time that an inquiry has passed its barrier.
    round: u64,
    /// By stream. A caller is here only once it has been let in.
    streams: BTreeMap<u64, Stream>,
    /// A proxy's id, its last rejection and the time of that, oldest first. They outlast the streams.
    rejections: VecDeque<(String, String, i64)>,
    /// How many rejections there have been.
    rejected: u64,
    /// How many snapshots have gone to the xDS sessions.
    offered: u64,
}

#[derive(Debug)]
struct Stream {
    proxy_id: String,
    is_supervised: bool,
    asked: Arc<Notify>,
    progress: Progress,
}

/// One stream's place among the [`Envoys`], which it gives up when dropped.
pub(super) struct Seat<'a> {
    roll: &'a watch::Sender<Roll>,
    caller: &'a Caller,
    is_supervised: bool,
    asked: Arc<Notify>,
}

impl Envoys {
    pub(super) fn new(supervised: Option<Admin>) -> Self {
        Self { supervised, ..Self::default() }
    }

    pub(super) fn seat<'a>(&'a self, caller: &'a Caller, is_supervised: bool) -> Seat<'a> {
        Seat { roll: &self.roll, caller, is_supervised, asked: Arc::default() }
    }

    pub(super) fn note_uptake(&self, caller: &Caller, uptake: &Uptake) {
        self.roll.send_modify(|Roll { streams, rejections, rejected, .. }| {
            let Some(stream) = streams.get_mut(&caller.stream) else { return };
            let Some(rejection) = stream.progress.take(uptake, Instant::now()) else { return };
            *rejected += 1;
            rejections.retain(|(proxy_id, ..)| *proxy_id != caller.proxy_id);
            if rejections.len() == REJECTIONS_KEPT {
                rejections.pop_front();
            }
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().cast_signed();
            rejections.push_back((caller.proxy_id.clone(), rejection, now));
        });
    }

    /// Answers the servers' inquiries. Each server has only so many open, and each ends within its patience.
    pub async fn answer_forever(self, uplink: Uplink) {
        let mut open = FuturesUnordered::new();
        loop {
            tokio::select! {
                inquiry = uplink.next_inquiry() => open.push(self.look_into(inquiry, &uplink)),
                Some(findings) = open.next() => uplink.answer(findings),
            }
        }
    }

    async fn look_into(&self, inquiry: Inquiry, uplink: &Uplink) -> Findings {
        let deadline = Instant::now() + inquiry.patience().max(LEAST_PATIENCE);
        let mut findings = match timeout_at(deadline, uplink.barrier()).await {
            Ok(Ok(())) => self.catch_up(&inquiry, deadline).await,
            _ => vec![Finding::new(ProxyState::Behind, "its dataplane is behind the leader"); inquiry.proxies.len()],
        };
        let (roll, mut bytes) = (self.roll.borrow(), 0);
        for (proxy, finding) in inquiry.proxies.iter().zip(&mut findings) {
            if let Some((_, rejection, unix)) = roll.rejections.iter().find(|(proxy_id, ..)| is_named(proxy, proxy_id))
            {
                (finding.last_rejection, finding.last_rejection_unix) = (rejection.clone(), *unix);
            }
            bytes += finding.reason.len() + finding.last_rejection.len();
            if bytes > TEXT_BYTES {
                (finding.reason, finding.last_rejection) = Default::default();
            }
        }
        Findings { inquiry: inquiry.id, findings }
    }

    /// Waits for the proxies to take all that the views have now, and says where each stands by the deadline.
    async fn catch_up(&self, inquiry: &Inquiry, deadline: Instant) -> Vec<Finding> {
        let mut round = 0;
        self.roll.send_modify(|roll| {
            roll.round += 1;
            round = roll.round;
            inquiry.proxies.iter().flat_map(|proxy| roll.streams_of(proxy)).for_each(|it| it.asked.notify_one());
        });
        let mut findings = Vec::new();
        let mut changes = self.roll.subscribe();
        for proxy in &inquiry.proxies {
            let find = |roll: &Roll| roll.finding(proxy, round, inquiry.change_index);
            let is_decided = |roll: &Roll| matches!(find(roll).state(), ProxyState::Current | ProxyState::Rejected);
            drop(timeout_at(deadline, changes.wait_for(is_decided)).await);
            let (finding, is_supervised) = {
                let roll = changes.borrow();
                (find(&roll), roll.streams_of(proxy).any(|stream| stream.is_supervised))
            };
            let must_be_warm = is_supervised && finding.state() == ProxyState::Current;
            let is_warming = must_be_warm && !self.warms_by(deadline.max(Instant::now() + LEAST_PATIENCE)).await;
            let warming =
                || Finding::new(ProxyState::Behind, "Envoy has its configuration, and does not say that it is warm");
            findings.push(if is_warming { warming() } else { finding });
        }
        findings
    }

    /// A listener may also wait for what does not come by xDS, such as a provider's keys. Only Envoy's admin says so.
    async fn warms_by(&self, deadline: Instant) -> bool {
        let Some(admin) = self.supervised else { return true };
        let warm = async {
            while !admin.is_warm().await {
                sleep(WARMING_POLL).await;
            }
        };
        timeout_at(deadline, warm).await.is_ok()
    }
}

/// Whether an Envoy that gives this name, `ID` or `NAMESPACE/ID`, is one of the proxy's.
fn is_named(ProxyId { tenancy, id }: &ProxyId, name: &str) -> bool {
    let namespace = tenancy.as_ref().map_or(names::DEFAULT, Tenancy::namespace_name);
    namespace == names::DEFAULT && name == id
        || name.split_once('/').is_some_and(|(outer, inner)| names::same(outer, namespace) && inner == id)
}

impl Roll {
    fn streams_of<'a>(&'a self, proxy: &'a ProxyId) -> impl Iterator<Item = &'a Stream> {
        self.streams.values().filter(|stream| is_named(proxy, &stream.proxy_id))
    }

    fn finding(&self, proxy: &ProxyId, round: u64, change_index: u64) -> Finding {
        let findings =
            self.streams_of(proxy).map(|stream| stream.progress.finding(round, change_index, Instant::now()));
        let worst = findings.min_by_key(Finding::state);
        worst.unwrap_or_else(|| Finding::new(ProxyState::NoEnvoy, "no Envoy is connected to its dataplane"))
    }
}

impl Seat<'_> {
    /// Waits until an inquiry wants the configuration joined afresh.
    pub(super) async fn asked(&self) {
        self.asked.notified().await;
    }

    /// Call it before the views are read, once the caller has been let in. Gives the round that they will answer for.
    pub(super) fn begin_join(&self) -> u64 {
        let mut round = 0;
        self.roll.send_if_modified(|roll| {
            round = roll.round;
            roll.streams.entry(self.caller.stream).or_insert_with(|| Stream {
                proxy_id: self.caller.proxy_id.clone(),
                is_supervised: self.is_supervised,
                asked: self.asked.clone(),
                progress: Progress::default(),
            });
            false
        });
        round
    }

    /// Notes a whole snapshot, which goes to Envoy if it is new.
    pub(super) fn joined(&self, round: u64, is_new: bool) {
        self.roll.send_if_modified(|roll| {
            roll.offered += u64::from(is_new);
            false
        });
        self.edit(|progress| progress.joined(round, is_new, Instant::now()));
    }

    pub(super) fn set_missing(&self, missing: Option<&Missing>) {
        self.edit(|progress| progress.set_missing(missing.map(Missing::to_string), Instant::now()));
    }

    fn edit(&self, edit: impl FnOnce(&mut Progress)) {
        self.roll.send_if_modified(|roll| {
            roll.streams.get_mut(&self.caller.stream).map(|it| edit(&mut it.progress)).is_some()
        });
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.roll.send_if_modified(|roll| roll.streams.remove(&self.caller.stream).is_some());
    }
}

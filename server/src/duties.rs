//! What only the leader does: found the cluster, judge nodes, end sessions and tokens, prune, and raise the cluster version.

mod expiry;
pub mod liveness;

use std::{
    error::Error,
    time::{Duration, Instant, SystemTime},
};

use expiry::Expiry;
use legation_consensus::Status;
use legation_proto::{Change, Initialize, MemberList, Op, Prune, Resource, SessionList, Verb, command::Kind};
use legation_store::Store;
use liveness::{LONGEST_HOLD, Liveness};
use tokio::time::{sleep, timeout};

use crate::{backup, ca, config::Config, server::Server, stamps::unix_millis};

const REVIEW_INTERVAL: Duration = Duration::from_millis(250);
/// Judging reads every member.
const JUDGING_INTERVAL: Duration = Duration::from_secs(1);
/// A leader that was frozen or stalled for this long could not have heard anyone, and starts its clocks again.
const BLIND_AFTER: Duration = Duration::from_secs(3);
/// The index of a deleted thing is kept for one to two of these, which is longer than any blocking query lasts.
const PRUNE_INTERVAL: Duration = Duration::from_secs(15 * 60);
/// Bounds an entry of the log. The rest go at the next review.
const ITEMS_PER_COMMAND: usize = 1000;

/// Carries out the duties whenever this server leads.
pub(crate) async fn run_forever(server: &Server, config: &Config) {
    let (mut status, mut complaint) = (server.consensus.status(), String::new());
    loop {
        let Ok(term) = status.wait_for(|status| status.is_leader).await.map(|status| status.term) else { return };
        // What earlier leaders committed must be applied before any of it is judged.
        let Ok(store) = server.current_store().await else { continue };
        if !store.is_initialized() {
            let supported = supported_version(&status.borrow());
            if let Err(error) = found(server, config, supported).await {
                if std::mem::replace(&mut complaint, error.to_string()) != complaint {
                    tracing::warn!(%error, "cannot found the cluster; still trying");
                }
                sleep(REVIEW_INTERVAL).await;
            }
            continue;
        }
        let mut tenure = Tenure::new(&store, config.reap_after);
        loop {
            let (seen, now) = (status.borrow_and_update().clone(), Instant::now());
            if !seen.is_leader || seen.term != term || now > tenure.reviewed_at + BLIND_AFTER {
                break;
            }
            server.heard.take().iter().for_each(|id| tenure.liveness.heard(id, now));
            for command in tenure.review(&server.store(), &seen, now) {
                // Whatever fails is found again at the next review.
                if let Err(error) = server.commit_as_leader(command).await {
                    tracing::warn!(%error, "a duty of the leader was not committed");
                }
            }
            let _ = timeout(REVIEW_INTERVAL, status.changed()).await;
        }
    }
}

async fn found(server: &Server, config: &Config, supported_version: u32) -> Result<(), Box<dyn Error + Send + Sync>> {
    let datacenter = &config.consensus.datacenter;
    let Some(path) = &config.bootstrap_from else {
        let founding = match server.secondary() {
            Some(federation) => ca::found_secondary(server, federation, datacenter).await?,
            None => Initialize {
                default_leaf_seconds: config.leaf_ttl.as_secs(),
                ..ca::found(datacenter, SystemTime::now())?
            },
        };
        server.commit_as_leader(Kind::Initialize(founding)).await?;
        return Ok(());
    };
    // The backup may need more than the version that a cluster starts at.
    server.commit_as_leader(Kind::RaiseVersion(supported_version)).await?;
    backup::replace_store(server, backup::read_file(path, datacenter).await?).await?;
    tracing::info!(backup = %path.display(), "founded the cluster from a backup");
    Ok(())
}

fn supported_version(status: &Status) -> u32 {
    status.servers.iter().map(|server| server.version).min().unwrap_or_default()
}

/// What a leader keeps in memory for as long as it leads without a break.
struct Tenure {
    liveness: Liveness,
    expiry: Expiry,
    holding: bool,
    reviewed_at: Instant,
    judge_at: Instant,
    /// When to prune next, and through which index.
    prune: (Instant, u64),
}

impl Tenure {
    fn new(store: &Store, reap_after: Duration) -> Self {
        let now = Instant::now();
        let prune = (now + PRUNE_INTERVAL, store.position().index);
        Self {
            liveness: Liveness::new(reap_after),
            expiry: Expiry::default(),
            holding: false,
            reviewed_at: now,
            judge_at: now,
            prune,
        }
    }

    fn review(&mut self, store: &Store, status: &Status, now: Instant) -> Vec<Kind> {
        self.reviewed_at = now;
        let mut commands = if now >= self.judge_at { self.judge_nodes(store, now) } else { Vec::new() };
        let expired = first_few(self.expiry.review(store.session_timers(), now));
        commands.extend(expired.map(|sessions| Kind::ExpireSessions(SessionList { sessions })));
        let expired = first_few(store.expired(unix_millis()).take(ITEMS_PER_COMMAND).map(deletion).collect());
        commands.extend(expired.map(|ops| Kind::Change(Change::new(ops))));

        let supported = supported_version(status);
        commands.extend((supported > store.cluster_version()).then_some(Kind::RaiseVersion(supported)));

        if now >= self.prune.0 {
            let (_, through_index) = std::mem::replace(&mut self.prune, (now + PRUNE_INTERVAL, store.position().index));
            commands.extend(store.needs_pruning(through_index).then_some(Kind::Prune(Prune { through_index })));
        }
        commands
    }

    fn judge_nodes(&mut self, store: &Store, now: Instant) -> Vec<Kind> {
        self.judge_at = now + JUDGING_INTERVAL;
        let verdict = self.liveness.review(store.members(), now, unix_millis());
        match (std::mem::replace(&mut self.holding, verdict.held > 0), verdict.held) {
            (false, 1..) => tracing::warn!(
                "many nodes went silent at once, so the fault may be the servers' own: holding their health for up to {LONGEST_HOLD:?}"
            ),
            (true, 0) => tracing::warn!("no longer holding the health of silent nodes"),
            _ => {}
        }
        let (fail, reap) = (first_few(verdict.fail), first_few(verdict.reap));
        fail.iter().flatten().for_each(|member| tracing::warn!(node = member.node, "a node is silent, and has failed"));
        reap.iter()
            .flatten()
            .for_each(|member| tracing::info!(node = member.node, "removing a node that failed long ago"));
        let fail = fail.map(|members| Kind::FailMembers(MemberList { members }));
        fail.into_iter().chain(reap.map(|members| Kind::ReapMembers(MemberList { members }))).collect()
    }
}

fn deletion(Resource { tenancy, type_name, name, modify_index, .. }: &Resource) -> Op {
    let (tenancy, type_name, name) = (tenancy.clone(), type_name.clone(), name.clone());
    Op::resource(
        Verb::DeleteCas,
        Resource { tenancy, type_name, name, modify_index: *modify_index, ..Resource::default() },
    )
}

fn first_few<T>(mut items: Vec<T>) -> Option<Vec<T>> {
    items.truncate(ITEMS_PER_COMMAND);
    (!items.is_empty()).then_some(items)
}

//! What a write would do to the cluster's proxies.
//!
//! A server answers each query with and without the write. Each proxy's configuration is then joined both ways by the
//! code that serves Envoy, so a preview cannot drift from what would happen.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use legation_proto::acl::Authorizer;
use legation_proto::{Instance, Query, Refusal, RefusalCode, RehearsalRequest, ResourceOp};
use legation_uplink::{Answer, Asker, Status, Uplink};
use legation_xds::{Difference, KeyPair, Sidecar};
use prost::Message;
use tokio::sync::Semaphore;

use super::answers::Answers;
use super::files::{Contents, PemFiles};
use super::join::{Own, join};
use super::upstreams::require_readable;
use crate::mesh::{Holder, Leaf};

const AT_ONCE: usize = 4;
/// Of all the answers that one preview holds.
const ANSWER_BYTES: usize = 64 * 1024 * 1024;
const QUERIES_IN_A_CALL: usize = 256;

static PLACES: Semaphore = Semaphore::const_new(AT_ONCE);

/// The proxies that a write bears on.
pub(crate) struct Preview {
    /// Each that the caller may see, with what would become of it or why that is not known.
    pub(crate) proxies: Vec<(Instance, Result<Difference, String>)>,
    /// With those that are hidden, or too many.
    pub(crate) total: u32,
    pub(crate) warnings: Vec<String>,
}

/// Fails as the write would. Unless `service` is empty, only its proxies count.
pub(crate) async fn preview(
    uplink: &Uplink,
    caller: Arc<Authorizer>,
    op: ResourceOp,
    service: &str,
) -> Result<Preview, Refusal> {
    let busy = |_| Refusal::new(RefusalCode::Busy, format!("this dataplane is already working on {AT_ONCE} dry runs"));
    let _place = PLACES.try_acquire().map_err(busy)?;
    let asked =
        RehearsalRequest { op: Some(op.clone()), with_proxies: true, service: service.into(), queries: Vec::new() };
    let rehearsal = uplink.rehearse(asked).await?;
    let warnings = rehearsal.outcome.unwrap_or_default().accepted()?.warnings;
    let mut stage = Stage { uplink, op, known: HashMap::new(), bytes: 0 };
    let mut proxies = Vec::new();
    for proxy in rehearsal.proxies {
        let Some(sidecar) = Sidecar::of_instance(&proxy) else { continue };
        // A join would take such an upstream for one that leads nowhere, both before and after.
        if let Err(refusal) = sidecar.destinations().iter().try_for_each(|to| require_readable(to, &caller)) {
            proxies.push((proxy, Err(refusal.message)));
            continue;
        }
        // No write of an entry changes a leaf, so any will do.
        let own = Own { sidecar: Arc::new(sidecar), token: Ok(caller.clone()), leaf: Some(Arc::default()) };
        proxies.push((proxy, stage.compare(&own).await?));
        tokio::task::yield_now().await;
    }
    Ok(Preview { proxies, total: rehearsal.total_proxies, warnings })
}

/// The answers so far, each without the write and with it.
struct Stage<'a> {
    uplink: &'a Uplink,
    op: ResourceOp,
    known: Known,
    bytes: usize,
}

type Known = HashMap<Query, Result<[Answer; 2], Refusal>>;

impl Stage<'_> {
    /// Joins until nothing new is asked. Each round learns of the queries that the last one's answers lead to.
    async fn compare(&mut self, own: &Own) -> Result<Result<Difference, String>, Refusal> {
        loop {
            let mut side = Side { known: &self.known, is_after: false, unknown: BTreeSet::new(), refusal: None };
            let before = join(own, &mut side);
            side.is_after = true;
            let after = join(own, &mut side);
            let Side { unknown, refusal, .. } = side;
            if unknown.is_empty() {
                let difference = before.and_then(|before| Ok(Difference::between(&before, &after?)));
                return Ok(difference.map_err(|missing| refusal.map_or(missing.to_string(), |it| it.message)));
            }
            self.learn(unknown.into_iter().take(QUERIES_IN_A_CALL).collect()).await?;
        }
    }

    async fn learn(&mut self, queries: Vec<Query>) -> Result<(), Refusal> {
        let asked = RehearsalRequest { op: Some(self.op.clone()), queries: queries.clone(), ..Default::default() };
        let rehearsal = self.uplink.rehearse(asked).await?;
        self.bytes += rehearsal.encoded_len();
        rehearsal.outcome.unwrap_or_default().accepted()?;
        if self.bytes > ANSWER_BYTES || rehearsal.answers.is_empty() {
            let reason = format!("these proxies read over {ANSWER_BYTES} bytes: name one service");
            return Err(Refusal::new(RefusalCode::TooLarge, reason));
        }
        for (query, answer) in queries.into_iter().zip(rehearsal.answers) {
            let before = Answer::of_rows(answer.before.unwrap_or_default());
            let after = answer.after.map_or_else(|| before.clone(), Answer::of_rows);
            self.known.insert(query, answer.refusal.map_or(Ok([before, after]), Err));
        }
        Ok(())
    }
}

/// One of the two sets of answers. They are all the caller's, whoever would lend the proxy a token.
struct Side<'a> {
    known: &'a Known,
    is_after: bool,
    unknown: BTreeSet<Query>,
    refusal: Option<Refusal>,
}

impl Answers for Side<'_> {
    fn ask_as(&mut self, asker: Asker, query: Query) -> Option<Result<Answer, Refusal>> {
        // No write here changes another datacenter's instances, so any will do.
        if !asker.datacenter.is_empty() {
            return Some(Ok(Answer::default()));
        }
        match self.known.get(&query) {
            Some(Ok(answers)) => return Some(Ok(answers[usize::from(self.is_after)].clone())),
            Some(Err(refusal)) => self.refusal = Some(refusal.clone()),
            None => _ = self.unknown.insert(query),
        }
        None
    }

    fn leaf(&mut self, _: Holder) -> Option<Result<Arc<Leaf>, Refusal>> {
        Some(Ok(Arc::default()))
    }

    /// The files are on another host, so each stands for itself.
    fn files(&mut self, files: PemFiles) -> Contents {
        Contents { usable: Some(KeyPair { chain_pem: format!("{files:?}"), ..KeyPair::default() }), fault: None }
    }

    fn addresses_of(&mut self, _: &str) -> Vec<IpAddr> {
        Vec::new()
    }

    fn status(&mut self) -> Status {
        Status::default()
    }

    fn index(&self) -> u64 {
        0
    }
}

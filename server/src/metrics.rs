//! What a server measures when it is scraped, or pushes. A new metric also takes a line of `docs/metrics.md`.

mod expiries;

use std::time::{Duration, Instant};

use legation_host::{
    linux,
    metrics::{Counter, Samples},
};

use self::expiries::EXPIRIES;
pub(crate) use self::expiries::warn_forever;
use crate::{server::Server, stamps::unix_seconds};

/// The commands that this server has put to Raft.
#[derive(Default)]
pub(crate) struct Proposals {
    committed: Counter,
    failed: Counter,
    commit_micros: Counter,
}

impl Proposals {
    /// It takes a function, since a future that is passed in would be held twice over for each write.
    pub(crate) async fn count<T, E, F: Future<Output = Result<T, E>>>(
        &self,
        propose: impl FnOnce() -> F,
    ) -> Result<T, E> {
        let began = Instant::now();
        let outcome = propose().await;
        if outcome.is_ok() {
            self.committed.add(1);
            self.commit_micros.add(began.elapsed().as_micros() as u64);
        } else {
            self.failed.add(1);
        }
        outcome
    }
}

pub(crate) fn measure(server: &Server) -> Samples {
    let mut samples = Samples::default();
    of_membership(server, &mut samples);
    of_log(server, &mut samples);
    of_links(server, &mut samples);
    of_certificates(server, &mut samples);
    samples.add("legation.runtime.resident_bytes", "The size of this process in memory.", linux::resident_bytes());
    samples
}

fn of_membership(server: &Server, samples: &mut Samples) {
    let status = server.consensus.status().borrow().clone();
    let voters = || status.servers.iter().filter(|server| server.voter);
    samples.add("legation.server.is_leader", "Whether this server leads.", status.is_leader);
    samples.add("legation.raft.has_leader", "Whether it knows of a leader with a quorum.", status.leader.is_some());
    samples.add("legation.raft.term", "The Raft term, which every election raises.", status.term);
    samples.add("legation.raft.voters", "Servers that count towards the quorum.", voters().count());
    samples.add(
        "legation.raft.voters_alive",
        "Those of them that gossip hears.",
        voters().filter(|it| it.alive).count(),
    );
    let contact = "Time since this server last had all that a leader had committed.";
    samples.add("legation.raft.leader_contact_seconds", contact, server.leader_contact());
}

fn of_log(server: &Server, samples: &mut Samples) {
    let (indexes, Proposals { committed, failed, commit_micros }) = (server.consensus.indexes(), &server.proposals);
    samples.add("legation.raft.last_index", "The last entry of this server's log.", indexes.last);
    samples.add("legation.raft.applied_index", "The last entry that it has applied.", indexes.applied);
    samples.add("legation.raft.snapshot_index", "The last entry in its snapshot.", indexes.snapshot);
    samples.add("legation.raft.commits_total", "Commands that it proposed and saw committed.", committed.get());
    let waited = Duration::from_micros(commit_micros.get());
    samples.add("legation.raft.commit_seconds_total", "The time that those took.", waited);
    samples.add("legation.raft.commit_failures_total", "Commands that it proposed and gave up on.", failed.get());
}

fn of_links(server: &Server, samples: &mut Samples) {
    let (load, store) = (server.hub.feed(|feed| feed.load()), server.store());
    let members = |alive| store.members().filter(|member| member.alive == alive).count();
    samples.add("legation.server.links", "Feeds that dataplanes have open to this server.", load.links);
    samples.add("legation.server.links_opened_total", "Feeds that have been opened to it.", load.links_opened);
    samples.add("legation.feed.queries", "Different queries whose answers it keeps current.", load.queries);
    samples.add("legation.feed.subscriptions", "Views of them that dataplanes hold.", load.subscriptions);
    samples.add("legation.feed.subscriptions_behind", "Views that have changes yet to be sent.", load.behind);
    let counts = [("alive", members(true)), ("failed", members(false))];
    samples.add_each(
        "legation.members",
        "The cluster's dataplanes, by whether their heartbeats arrive.",
        "status",
        counts,
    );
}

/// An expiry is left out while there is nothing to expire.
fn of_certificates(server: &Server, samples: &mut Samples) {
    samples.add(
        "legation.mesh.roots",
        "Roots that the mesh trusts: the active one, and those whose leaves may be in use.",
        server.store().ca().map_or(0, |(roots, _)| roots.roots.len()),
    );
    samples.add(
        "legation.mesh.leaves_signed_total",
        "Leaf certificates that this server has signed since it started.",
        server.signing.signed(),
    );
    samples.add(
        "legation.mesh.leaves_deferred_total",
        "Requests for a leaf that this server turned away, to keep to CSRMaxPerSecond.",
        server.signing.deferred(),
    );
    let now = unix_seconds();
    for expiry in EXPIRIES {
        let seconds = (expiry.lifetimes)(server).iter().map(|lifetime| lifetime.seconds_left(now)).min();
        samples.add(expiry.name, expiry.help, seconds);
    }
}

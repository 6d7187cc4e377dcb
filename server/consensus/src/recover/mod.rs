//! Rebuilds a cluster from one server's disk, after the quorum is lost or the log is damaged.

mod report;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::Path,
};

use bytes::Bytes;
use openraft::LogIdOptionExt;

pub use self::report::{Damage, OnDamage, RecoverError, Recovery};
use crate::{
    ServerId, StorageError,
    history::History,
    storage::{DiskJournal, Folder, Header, Identity, Journal, Record, Run, Scan},
    types::{Command, Entry, LeaderId, LogId, Membership, Node, Payload, Vote},
};

/// Makes the stopped server of `data_dir` the only voter of a new cluster, with all that its snapshot and log hold.
/// `last_command` is applied after all of that, when the server next starts.
///
/// The new cluster has a new history. A server of the old one is refused by it, and stops on learning of it.
pub fn recover(data_dir: &Path, on_damage: OnDamage, last_command: Bytes) -> Result<Recovery, RecoverError> {
    let (folder, blank) = (Folder::within(data_dir), || RecoverError::Blank(data_dir.into()));
    if !folder.exists()? {
        return Err(blank());
    }
    let identity = match Identity::open(&folder) {
        Err(StorageError::Damaged { .. }) => None,
        opened => Some(opened?),
    };
    let history = identity.as_ref().map_or_else(|| Some(History::found()), Identity::history).ok_or_else(blank)?;
    let mut scan = Scan::salvage(&folder)?;
    let salvage = Salvage::of(&folder, &mut scan)?;
    let last = salvage.last().ok_or_else(blank)?;
    if let (Some(damage), OnDamage::Refuse) = (&salvage.dropped, on_damage) {
        return Err(RecoverError::WouldDrop(damage.clone()));
    }

    let id = ServerId::random();
    let (node, former_peers) = identity.as_ref().map(|old| salvage.node_and_peers(old.id)).unwrap_or_default();
    let leader = LeaderId { term: scan.term.max(last.leader_id.term) + 1, node_id: id };
    let Salvage { snapshot, mut entries, dropped } = salvage;
    entries.extend(ending(LogId::new(leader, last.index + 1), node, last_command));

    let covered = snapshot.and_then(|header| header.meta.last_log_id);
    let staged = folder.stage()?;
    if covered.is_some() {
        copy(&folder.snapshot(), &staged.snapshot()).map_err(StorageError::io(&staged.snapshot()))?;
    }
    write_log(DiskJournal::open(&staged)?, leader, covered, entries).map_err(StorageError::io(&staged.log()))?;
    Identity::write(&staged, id, identity.as_ref().map_or("", |old| &old.datacenter), Some(history.recovered()))?;

    Ok(Recovery {
        id,
        snapshot_index: covered.index(),
        last_index: last.index,
        uncommitted: (last.index + 1).saturating_sub(scan.committed.max(covered).next_index()),
        dropped,
        former_peers,
        set_aside: folder.replace_with_staged()?,
    })
}

/// The entries that begin the new history. Autopilot corrects `node` once the server runs.
fn ending(first: LogId, node: Node, last_command: Bytes) -> [Entry; 2] {
    let id = first.leader_id.node_id;
    let membership = Membership::new(vec![BTreeSet::from([id])], BTreeMap::from([(id, node)]));
    let second = LogId { index: first.index + 1, ..first };
    [
        Entry { log_id: first, payload: Payload::Membership(membership.expect("the voter is among the nodes")) },
        Entry { log_id: second, payload: Payload::Normal(Command::Machine(last_command)) },
    ]
}

/// The longest unbroken history on a disk.
struct Salvage {
    snapshot: Option<Header>,
    /// The entries that follow the snapshot.
    entries: Vec<Entry>,
    dropped: Option<Damage>,
}

impl Salvage {
    fn of(folder: &Folder, scan: &mut Scan) -> Result<Self, RecoverError> {
        let begins_at = |run: &Run, index: u64| run.keys().next().is_some_and(|first| *first <= index);
        let log_is_whole = scan.runs.iter().any(|run| begins_at(run, 0));
        let snapshot = match Header::load(folder) {
            Err(StorageError::Damaged { .. }) if log_is_whole => None,
            loaded => loaded?,
        };
        let covered = snapshot.as_ref().and_then(|header| header.meta.last_log_id);
        if covered.is_none() && !log_is_whole && (scan.highest_index.is_some() || scan.damage.is_some()) {
            return Err(RecoverError::Unrecoverable("there is no snapshot, and the log's start is gone".into()));
        }

        // Damage that lies before the run which reaches back to the snapshot costs nothing.
        let chosen = scan.runs.iter().rposition(|run| begins_at(run, covered.next_index()));
        let ends_the_log = chosen == Some(scan.runs.len() - 1);
        let run = chosen.map(|at| scan.runs.swap_remove(at)).unwrap_or_default().split_off(&covered.next_index());
        let follows = |(entry, index): &(Entry, u64)| entry.log_id.index == *index && Some(entry.log_id) > covered;
        let entries = run.into_values().zip(covered.next_index()..).take_while(follows);
        let entries: Vec<_> = entries.map(|(entry, _)| entry).collect();

        let from_index = covered.next_index() + entries.len() as u64;
        let at_least = scan.highest_index.map_or(0, |highest| (highest + 1).saturating_sub(from_index));
        let is_lossy = at_least > 0 || scan.end_is_lost || (scan.damage.is_some() && !ends_the_log);
        let reason = || scan.damage.clone().unwrap_or_else(|| "the log does not go on from the snapshot".into());
        Ok(Self { snapshot, entries, dropped: is_lossy.then(|| Damage { reason: reason(), from_index, at_least }) })
    }

    fn last(&self) -> Option<LogId> {
        self.entries.last().map(|entry| entry.log_id).or_else(|| self.snapshot.as_ref()?.meta.last_log_id)
    }

    /// What the last configuration says of the server `own`, and the names of the others in it.
    fn node_and_peers(&self, own: ServerId) -> (Node, Vec<String>) {
        let in_log = self.entries.iter().rev().find_map(|entry| match &entry.payload {
            Payload::Membership(membership) => Some(membership),
            _ => None,
        });
        let in_snapshot = self.snapshot.as_ref().map(|header| header.meta.last_membership.membership());
        let membership = in_log.or(in_snapshot).cloned().unwrap_or_default();
        let node = membership.get_node(&own).cloned().unwrap_or_default();
        // An earlier self that was wiped has this server's name, and the operator is told to wipe the peers.
        let peers: BTreeSet<_> =
            membership.nodes().map(|(_, peer)| &peer.name).filter(|name| **name != node.name).collect();
        let peers = peers.into_iter().cloned().collect();
        (node, peers)
    }
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to)?;
    fs::File::open(to)?.sync_all()
}

fn write_log(
    mut journal: DiskJournal,
    leader: LeaderId,
    covered: Option<LogId>,
    entries: Vec<Entry>,
) -> io::Result<()> {
    journal.write(Record::Vote(Vote { leader_id: leader, committed: true }))?;
    for record in covered.map(Record::Purge).into_iter().chain(entries.into_iter().map(Record::Append)) {
        journal.write(record)?;
    }
    if let Some(last) = journal.marks().last {
        journal.write(Record::Commit(last))?;
    }
    journal.sync(Box::new(drop))?;
    Box::new(journal).close()
}

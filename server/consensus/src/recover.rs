//! Rebuilds a cluster from one server's disk, after the quorum is lost or the log is damaged.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt, fs, io,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use openraft::LogIdOptionExt;

use crate::{
    ServerId, StorageError,
    storage::{DiskJournal, Folder, Header, Identity, Journal, Record, Run, Scan},
    types::{Command, Entry, LeaderId, LogId, Membership, Payload, Vote},
};

/// What [`recover`] may do about entries that cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnDamage {
    /// Change nothing, and say what would be lost.
    Refuse,
    /// Go on without them, and without every entry after them.
    DropEntries,
}

/// Entries that cannot be kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    /// What is wrong with the log.
    pub reason: String,
    /// The first index that is lost.
    pub from_index: u64,
    /// How many entries are known to be lost. The unreadable part may hold more.
    pub at_least: u64,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "every entry from index {} on", self.from_index)?;
        if self.at_least > 0 {
            write!(f, " ({} or more)", self.at_least)?;
        }
        write!(f, ", because {}", self.reason)
    }
}

/// What [`recover`] did. It displays as a report for the operator.
#[derive(Clone, Debug)]
pub struct Recovery {
    /// The server's new id.
    pub id: ServerId,
    /// The last index in the snapshot, if one was used.
    pub snapshot_index: Option<u64>,
    /// The last index that was kept.
    pub last_index: u64,
    /// How many of the entries that were kept this server did not know to be committed. They may have been
    /// acknowledged, and so they count.
    pub uncommitted: u64,
    /// What was not kept.
    pub dropped: Option<Damage>,
    /// The names of the other servers of the old configuration.
    pub former_peers: Vec<String>,
    /// Where the old files are, unchanged.
    pub set_aside: PathBuf,
}

impl fmt::Display for Recovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "This server is the only voter of a new configuration, with the id {}.", self.id)?;
        match self.snapshot_index {
            Some(index) => write!(f, "Kept: the snapshot at index {index}, and the log up to {}", self.last_index)?,
            None => write!(f, "Kept: the log up to index {}", self.last_index)?,
        }
        writeln!(f, " ({} entries were not known to be committed).", self.uncommitted)?;
        match &self.dropped {
            Some(damage) => writeln!(f, "Dropped: {damage}.")?,
            None => writeln!(f, "Dropped: nothing.")?,
        }
        write!(f, "The old files are in {}.", self.set_aside.display())?;
        if !self.former_peers.is_empty() {
            let peers = self.former_peers.join(", ");
            write!(f, "\nStart this server. Then delete the data directories of {peers}, and start them to rejoin.")?;
        }
        Ok(())
    }
}

/// Why [`recover`] changed nothing.
#[derive(Debug, thiserror::Error)]
pub enum RecoverError {
    /// The server never held any state.
    #[error("{} holds no cluster state to recover", .0.display())]
    Blank(PathBuf),
    /// It would lose entries, and was not allowed to.
    #[error("recovering from this server would drop {0}")]
    WouldDrop(Damage),
    /// There is nothing whole to start from.
    #[error("{0}. Recover from another server, or start a new cluster and restore a backup into it")]
    Unrecoverable(String),
    /// The files cannot be read or written.
    #[error(transparent)]
    Storage(StorageError),
}

impl From<StorageError> for RecoverError {
    fn from(error: StorageError) -> Self {
        match error {
            StorageError::Damaged { path, reason } => {
                Self::Unrecoverable(format!("{} is damaged: {reason}", path.display()))
            }
            other => Self::Storage(other),
        }
    }
}

/// Makes the stopped server of `data_dir` the only voter of a new cluster, with all that its snapshot and log hold.
/// `last_command` is applied after all of that, when the server next starts.
///
/// The new cluster has a new history. A server of the old one is refused by it, and stops on learning of it.
pub fn recover(data_dir: &Path, on_damage: OnDamage, last_command: Bytes) -> Result<Recovery, RecoverError> {
    let folder = Folder::within(data_dir);
    let blank = || RecoverError::Blank(data_dir.into());
    if !folder.exists()? {
        return Err(blank());
    }
    let identity = Identity::open(&folder)?;
    let history = identity.history().ok_or_else(blank)?;
    let mut scan = Scan::salvage(&folder)?;
    let salvage = Salvage::of(&folder, &mut scan)?;
    let last = salvage.last().ok_or_else(blank)?;
    if let (Some(damage), OnDamage::Refuse) = (&salvage.dropped, on_damage) {
        return Err(RecoverError::WouldDrop(damage.clone()));
    }

    let old = salvage.membership();
    let leader = LeaderId { term: scan.term.max(last.leader_id.term) + 1, node_id: ServerId::random() };
    let id = leader.node_id;
    let nodes = BTreeMap::from([(id, old.get_node(&identity.id).cloned().unwrap_or_default())]);
    let membership = Membership::new(vec![BTreeSet::from([id])], nodes).expect("the voter is among the nodes");
    let ending = [Payload::Membership(membership), Payload::Normal(Command::Machine(last_command))];
    let ending = ending.into_iter().zip(last.index + 1..);
    let ending = ending.map(|(payload, index)| Entry { log_id: LogId::new(leader, index), payload });

    let Salvage { snapshot, entries, dropped } = salvage;
    let covered = snapshot.and_then(|header| header.meta.last_log_id);
    let staged = folder.stage()?;
    if covered.is_some() {
        copy(&folder.snapshot(), &staged.snapshot()).map_err(StorageError::io(&staged.snapshot()))?;
    }
    let journal = Box::new(DiskJournal::open(&staged)?);
    write_log(journal, leader, covered, entries.into_iter().chain(ending)).map_err(StorageError::io(&staged.log()))?;
    Identity::write(&staged, id, &identity.datacenter, Some(history.recovered()))?;

    Ok(Recovery {
        id,
        snapshot_index: covered.index(),
        last_index: last.index,
        uncommitted: (last.index + 1).saturating_sub(scan.committed.max(covered).next_index()),
        dropped,
        former_peers: old.nodes().filter(|(id, _)| **id != identity.id).map(|(_, node)| node.name.clone()).collect(),
        set_aside: folder.replace_with_staged()?,
    })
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

    fn membership(&self) -> Membership {
        let in_log = self.entries.iter().rev().find_map(|entry| match &entry.payload {
            Payload::Membership(membership) => Some(membership),
            _ => None,
        });
        let in_snapshot = self.snapshot.as_ref().map(|header| header.meta.last_membership.membership());
        in_log.or(in_snapshot).cloned().unwrap_or_default()
    }
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to)?;
    fs::File::open(to)?.sync_all()
}

fn write_log(
    mut journal: Box<DiskJournal>,
    leader: LeaderId,
    covered: Option<LogId>,
    entries: impl Iterator<Item = Entry>,
) -> io::Result<()> {
    journal.write(Record::Vote(Vote { leader_id: leader, committed: true }))?;
    for record in covered.map(Record::Purge).into_iter().chain(entries.map(Record::Append)) {
        journal.write(record)?;
    }
    if let Some(last) = journal.marks().last {
        journal.write(Record::Commit(last))?;
    }
    journal.sync(Box::new(drop))?;
    journal.close()
}

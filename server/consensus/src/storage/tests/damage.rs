//! Whatever happens to the files, the history is whole or the server refuses to start.

use std::io::Write;

use super::*;
use crate::{
    Damage, OnDamage, RecoverError, Recovery, recover,
    types::{SnapshotMeta, Vote},
};

const ENTRIES: u64 = 6;

/// A directory with synced entries of `size` bytes, the first two of them known to be committed.
fn written(entries: u64, size: usize) -> TempDir {
    let data_dir = tempfile::tempdir().unwrap();
    open(data_dir.path()).unwrap().identity.adopt(History::found()).unwrap();
    let appends = (0..entries).map(|index| Record::Append(entry(index, vec![b'x'; size])));
    let vote = Record::Vote(Vote { leader_id: LEADER, committed: true });
    write(data_dir.path(), [vote].into_iter().chain(appends).chain([Record::Commit(LogId::new(LEADER, 1))]));
    data_dir
}

fn write(data_dir: &Path, records: impl IntoIterator<Item = Record>) {
    let mut journal = Box::new(DiskJournal::open(&Folder::within(data_dir)).unwrap());
    records.into_iter().for_each(|record| journal.write(record).unwrap());
    journal.sync(Box::new(Result::unwrap)).unwrap();
    journal.close().unwrap();
}

fn snapshot_at(data_dir: &Path, index: u64) {
    let snapshots = open(data_dir).unwrap().snapshots;
    let meta = SnapshotMeta { last_log_id: Some(LogId::new(LEADER, index)), ..SnapshotMeta::default() };
    let header = Header { meta, autopilot: None };
    snapshots.keep(header.clone(), snapshots.draft(|out| header.write(out)).unwrap()).unwrap();
}

fn flip(path: &Path, at: usize, bit: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[at] ^= 1 << bit;
    fs::write(path, bytes).unwrap();
}

fn last_index(data_dir: &Path) -> u64 {
    open(data_dir).unwrap().log.marks().unwrap().last.unwrap().index
}

#[track_caller]
fn assert_refused(data_dir: &Path, case: &str) {
    let logs = || chunks(data_dir).iter().map(|chunk| fs::read(chunk).unwrap()).collect::<Vec<_>>();
    let before = logs();
    let Err(error) = open(data_dir) else { panic!("it opened: {case}") };
    assert!(error.to_string().ends_with("to rejoin. Otherwise run `server recover`"), "{case}: {error}");
    assert!(logs() == before, "the refusal changed the log: {case}");
}

fn recover_with(data_dir: &Path, on_damage: OnDamage) -> Result<Recovery, RecoverError> {
    recover(data_dir, on_damage, "last".into())
}

#[test]
fn a_write_torn_at_any_byte_is_dropped_and_the_log_goes_on() {
    let original = written(ENTRIES, 5);
    let (chunk, guard) = (&chunks(original.path())[0], Folder::within(original.path()).guard());
    let (synced, synced_mark) = (fs::read(chunk).unwrap().len(), fs::read(&guard).unwrap());
    write(original.path(), [Record::Append(entry(ENTRIES, "torn"))]);
    fs::write(guard, synced_mark).unwrap();
    let whole = fs::read(chunk).unwrap();

    let cuts = (synced..whole.len()).map(|length| whole[..length].to_vec());
    for torn in cuts.chain([[&whole[..synced], &[0; 5000]].concat()]) {
        let data_dir = copy_of(original.path());
        fs::write(&chunks(data_dir.path())[0], &torn).unwrap();
        assert_eq!(last_index(data_dir.path()), ENTRIES - 1, "with {} bytes", torn.len());
        write(data_dir.path(), [Record::Append(entry(ENTRIES, "again"))]);
        assert_eq!(last_index(data_dir.path()), ENTRIES);
    }
}

#[test]
fn a_log_cut_anywhere_within_what_was_synced_is_refused() {
    let data_dir = written(ENTRIES, 5);
    let chunk = &chunks(data_dir.path())[0];
    let whole = fs::read(chunk).unwrap();
    for length in 0..whole.len() {
        fs::write(chunk, &whole[..length]).unwrap();
        assert_refused(data_dir.path(), &format!("cut to {length} bytes"));
    }
}

/// Power can fail before the guard reaches the disk, so this must hold without its help.
#[test]
fn any_flipped_bit_in_the_log_is_refused_even_beyond_the_guard() {
    let data_dir = written(3, 5);
    guard::Guard::create(&Folder::within(data_dir.path()).guard()).unwrap();
    let chunk = &chunks(data_dir.path())[0];
    for (at, bit) in (0..fs::read(chunk).unwrap().len()).flat_map(|at| (0..8).map(move |bit| (at, bit))) {
        flip(chunk, at, bit);
        assert_refused(data_dir.path(), &format!("bit {bit} of byte {at}"));
        flip(chunk, at, bit);
    }
    assert_eq!(last_index(data_dir.path()), 2);
}

#[test]
fn any_other_file_that_is_altered_or_missing_is_refused() {
    let data_dir = written(ENTRIES, 5);
    snapshot_at(data_dir.path(), 1);
    write(data_dir.path(), [Record::Purge(LogId::new(LEADER, 1))]);
    let folder = Folder::within(data_dir.path());
    for file in [folder.identity(), folder.guard(), folder.snapshot()] {
        let whole = fs::read(&file).unwrap();
        for at in 0..whole.len() {
            flip(&file, at, at % 8);
            assert_refused(data_dir.path(), &format!("byte {at} of {file:?}"));
            flip(&file, at, at % 8);
        }
        fs::remove_file(&file).unwrap();
        assert_refused(data_dir.path(), &format!("without {file:?}"));
        fs::write(&file, whole).unwrap();
    }
    assert_eq!(last_index(data_dir.path()), ENTRIES - 1);
}

#[test]
fn a_missing_file_of_the_log_is_refused_wherever_it_was() {
    let original = written(9, 1 << 20);
    for missing in 0..3 {
        let data_dir = copy_of(original.path());
        fs::remove_file(&chunks(data_dir.path())[missing]).unwrap();
        assert_refused(data_dir.path(), &format!("without file {missing}"));
    }
}

#[test]
fn recovery_keeps_entries_that_were_not_known_to_be_committed_and_ignores_a_torn_write() {
    let data_dir = written(ENTRIES, 5);
    fs::File::options().append(true).open(&chunks(data_dir.path())[0]).unwrap().write_all(&[0, 0, 0, 1, 0]).unwrap();
    let report = recover_with(data_dir.path(), OnDamage::Refuse).unwrap();
    assert_eq!((report.last_index, report.uncommitted, report.dropped), (ENTRIES - 1, ENTRIES - 2, None));
    let marks = open(data_dir.path()).unwrap().log.marks().unwrap();
    assert_eq!((marks.committed, marks.last.unwrap().index), (marks.last, ENTRIES + 1));
}

#[test]
fn recovery_drops_entries_only_when_told_to_and_keeps_the_damaged_files() {
    let data_dir = written(9, 1 << 20);
    let chunk = &chunks(data_dir.path())[0];
    flip(chunk, (2 << 20) + 5000, 0);
    let damaged = fs::read(chunk).unwrap();

    let refusal = recover_with(data_dir.path(), OnDamage::Refuse).unwrap_err();
    let RecoverError::WouldDrop(damage @ Damage { from_index: 2, at_least: 7, .. }) = refusal else {
        panic!("{refusal}")
    };
    assert_refused(data_dir.path(), "after a refused recovery");

    let report = recover_with(data_dir.path(), OnDamage::DropEntries).unwrap();
    assert!(report.to_string().contains("Dropped: every entry from index 2 on (7 or more), because the record at"));
    assert_eq!((report.last_index, report.dropped), (1, Some(damage)));
    assert!(fs::read(report.set_aside.join("log").join(chunk.file_name().unwrap())).unwrap() == damaged);
    assert_eq!(last_index(data_dir.path()), 3);
}

#[test]
fn damage_to_entries_that_the_snapshot_covers_costs_nothing() {
    let data_dir = written(9, 1 << 20);
    snapshot_at(data_dir.path(), 5);
    flip(&chunks(data_dir.path())[0], 5000, 0);
    let report = recover_with(data_dir.path(), OnDamage::Refuse).unwrap();
    assert_eq!((report.snapshot_index, report.last_index, report.dropped), (Some(5), 8, None));
    assert_eq!(last_index(data_dir.path()), 10);
}

#[test]
fn a_damaged_snapshot_is_replaced_by_the_log_only_if_that_goes_back_to_the_start() {
    let data_dir = written(9, 1 << 20);
    snapshot_at(data_dir.path(), 5);
    let purged = copy_of(data_dir.path());
    write(purged.path(), [Record::Purge(LogId::new(LEADER, 5))]);
    for data_dir in [&data_dir, &purged] {
        flip(&Folder::within(data_dir.path()).snapshot(), 20, 0);
    }
    let report = recover_with(data_dir.path(), OnDamage::Refuse).unwrap();
    assert_eq!((report.snapshot_index, report.last_index), (None, 8));
    let refusal = recover_with(purged.path(), OnDamage::DropEntries).unwrap_err().to_string();
    assert!(refusal.contains("snapshot is damaged") && refusal.contains("restore a backup"), "{refusal}");
}

#[test]
fn a_damaged_identity_or_guard_costs_no_entry() {
    for file in [Folder::identity, Folder::guard] {
        let data_dir = written(ENTRIES, 5);
        flip(&file(&Folder::within(data_dir.path())), 13, 0);
        assert_eq!(recover_with(data_dir.path(), OnDamage::Refuse).unwrap().last_index, ENTRIES - 1);
        assert_eq!(last_index(data_dir.path()), ENTRIES + 1);
        assert!(matches!(Storage::open(data_dir.path(), "dc2"), Err(StorageError::OtherDatacenter { .. })));
    }
}

#[test]
fn a_snapshot_whose_log_is_gone_is_recovered_only_when_told_to() {
    let data_dir = written(ENTRIES, 5);
    snapshot_at(data_dir.path(), 2);
    let folder = Folder::within(data_dir.path());
    fs::remove_dir_all(folder.log()).and_then(|()| fs::remove_file(folder.guard())).unwrap();
    let refusal = recover_with(data_dir.path(), OnDamage::Refuse);
    assert!(matches!(refusal, Err(RecoverError::WouldDrop(Damage { from_index: 3, .. }))), "{refusal:?}");
    assert_eq!(recover_with(data_dir.path(), OnDamage::DropEntries).unwrap().last_index, 2);
    assert_eq!(last_index(data_dir.path()), 4);
}

#[test]
fn a_recovery_that_was_cut_off_between_its_renames_is_finished_at_the_next_start() {
    let data_dir = written(ENTRIES, 5);
    let report = recover_with(data_dir.path(), OnDamage::Refuse).unwrap();
    fs::rename(data_dir.path().join("raft"), data_dir.path().join("raft.new")).unwrap();
    assert_eq!(open(data_dir.path()).unwrap().identity.id, report.id);
}

#[test]
fn a_blank_server_has_nothing_to_recover() {
    let data_dir = tempfile::tempdir().unwrap();
    assert!(matches!(recover_with(data_dir.path(), OnDamage::Refuse), Err(RecoverError::Blank(_))));
    drop(open(data_dir.path()).unwrap());
    assert!(matches!(recover_with(data_dir.path(), OnDamage::Refuse), Err(RecoverError::Blank(_))));
}

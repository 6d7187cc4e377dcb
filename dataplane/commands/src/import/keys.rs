//! Keys, a page at a time, so that neither cluster has to put all their values in one answer.

use std::collections::{BTreeMap, BTreeSet};

use legation_proto::{KvEntry, Validate};

use super::{Transfer, ledger::Label, progress::Progress, reader::Reader};
use crate::{
    Result,
    kv::{Entry, transfer},
};

const KEY: &str = "key";
const PAGE_KEYS: usize = 256;

/// What one read gives.
#[derive(Debug, PartialEq)]
struct Page<'a> {
    path: &'a str,
    /// Whether it is all the keys that start with the path, or the one that is the path.
    is_prefix: bool,
    keys: usize,
}

pub(super) async fn copy(transfer: &mut Transfer<'_>) -> Result<()> {
    let (theirs, ours) = (list(transfer.consul).await?, list(transfer.legation).await?);
    transfer.ledger.tally(KEY).only_in_legation = ours.difference(&theirs).map(Label::from).collect();

    let listed = Vec::from_iter(theirs.iter().map(String::as_str));
    let mut unread = BTreeSet::from_iter(listed.iter().copied());
    let mut progress =
        Progress::new(format!("{} keys", if transfer.is_dry_run { "checking" } else { "copying" }), listed.len());
    for page in pages(&listed) {
        let entries = page.read(transfer.consul).await?;
        entries.iter().for_each(|entry| _ = unread.remove(entry.key.as_str()));
        let held = page.read(transfer.legation).await?;
        write(transfer, entries, held).await?;
        progress.advance(page.keys);
    }
    // Most have been deleted since they were listed, but one that is still there must not go missing in silence.
    if !unread.is_empty() {
        for key in list(transfer.consul).await?.iter().filter(|key| unread.contains(key.as_str())) {
            transfer.ledger.refuse(KEY, key, "Consul lists it, but does not give it");
        }
    }
    Ok(())
}

async fn list(reader: Reader<'_>) -> Result<BTreeSet<String>> {
    reader.read("kv/", |request| request.switch("keys", true)).await
}

async fn write(transfer: &mut Transfer<'_>, entries: Vec<Entry>, held: Vec<Entry>) -> Result<()> {
    let held = BTreeMap::from_iter(held.iter().map(|entry| (entry.key.as_str(), entry)));
    let (ledger, mut differing) = (&mut transfer.ledger, Vec::new());
    for entry in entries {
        let old = held.get(entry.key.as_str());
        if !entry.session.is_empty() {
            ledger.leave("lock", &entry.key, "it ends with its session");
        }
        if old.is_some_and(|old| (&old.value, old.flags) == (&entry.value, entry.flags)) {
            ledger.tally(KEY).same += 1;
        } else if let Some(reason) = obstacle(&entry, old.copied()) {
            ledger.refuse(KEY, &entry.key, reason);
        } else {
            let tally = ledger.tally(KEY);
            if old.is_some() {
                tally.overwritten.push(Label::from(&entry.key))
            } else {
                tally.new += 1
            }
            differing.push(entry.into());
        }
    }
    if transfer.is_dry_run {
        Ok(())
    } else {
        transfer::write(transfer.target, &differing).await.map_err(|(_, error)| error)
    }
}

fn obstacle(entry: &Entry, old: Option<&Entry>) -> Option<String> {
    if old.is_some_and(|old| !old.session.is_empty()) {
        return Some("a session holds it in Legation".into());
    }
    // JSON has no way to give such a key's bytes.
    if entry.key.contains(char::REPLACEMENT_CHARACTER) {
        return Some("it holds U+FFFD, which is how Consul shows a byte that is not UTF-8".into());
    }
    let stored = KvEntry { key: entry.key.clone(), value: entry.value.clone().into(), ..KvEntry::default() };
    stored.validate().err().map(|refusal| refusal.message)
}

impl Page<'_> {
    async fn read(&self, reader: Reader<'_>) -> Result<Vec<Entry>> {
        reader.read("kv", |request| request.name(self.path).switch("recurse", self.is_prefix)).await
    }
}

/// Parts sorted keys by their next character until the parts are small, or a URL cannot name them.
fn pages<'a>(keys: &[&'a str]) -> Vec<Page<'a>> {
    let (mut pages, mut open) = (Vec::new(), Vec::from_iter((!keys.is_empty()).then_some(("", keys))));
    while let Some((path, keys)) = open.pop() {
        let longer = |key: &'a str| &key[..path.len() + key[path.len()..].chars().next().map_or(0, char::len_utf8)];
        let parts =
            Vec::from_iter(keys.chunk_by(|one, next| longer(one) == longer(next)).map(|it| (longer(it[0]), it)));
        if keys.len() <= PAGE_KEYS || !parts.iter().all(|(path, _)| can_be_asked_for(path)) {
            pages.push(Page { path, is_prefix: true, keys: keys.len() });
            continue;
        }
        let (own, below): (Vec<_>, Vec<_>) = parts.into_iter().partition(|(longer, _)| *longer == path);
        pages.extend(own.iter().map(|_| Page { path, is_prefix: false, keys: 1 }));
        open.extend(below.into_iter().rev());
    }
    pages
}

/// Consul tidies a path, and refuses one with a character that cannot be printed. Only the last character is new.
fn can_be_asked_for(path: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || c.is_ascii_graphic() || c == ' ';
    path.ends_with(is_plain) && !["/", "."].contains(&path) && !path.ends_with("//") && !path.ends_with("/.")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks that each key is in one page, and gives the size of the largest.
    fn largest_page(keys: impl IntoIterator<Item = String>) -> usize {
        let sorted = BTreeSet::from_iter(keys);
        let keys = Vec::from_iter(sorted.iter().map(String::as_str));
        let pages = pages(&keys);
        for key in &keys {
            let holds = |page: &&Page| if page.is_prefix { key.starts_with(page.path) } else { *key == page.path };
            assert_eq!(pages.iter().filter(holds).count(), 1, "{key}");
        }
        assert_eq!(pages.iter().map(|page| page.keys).sum::<usize>(), keys.len());
        pages.iter().map(|page| page.keys).max().unwrap_or_default()
    }

    #[test]
    fn each_key_is_in_one_small_page_even_if_it_starts_others() {
        let numbered = (0..3000).map(|n| format!("é/{n}"));
        assert_eq!(largest_page(numbered.chain(["é", "é/", "z"].map(String::from))), 111);
        assert_eq!(largest_page([]), 0);
    }

    #[test]
    fn keys_that_no_url_can_name_are_read_with_those_around_them() {
        for odd in ["a//b", "a/./b", "a/../b", "a/\n"] {
            assert_eq!(largest_page((0..300).map(|n| format!("a/{n}")).chain([odd.into(), "b".into()])), 301, "{odd}");
        }
    }
}

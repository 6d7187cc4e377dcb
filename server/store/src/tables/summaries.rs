//! Each service's name and the union of its tags, kept by counting so that no write reads the other instances.

use imbl::OrdMap;
use legation_proto::{All, Query, Service, ServiceSummary, Tenancy, names::fold, query::Kind};

use super::{Tables, list};
use crate::{
    key::{Key, Space},
    record::{Record, Stored},
};

pub(super) type Summaries = OrdMap<Key, Tally>;

/// How many instances use each spelling of the name, and each tag.
#[derive(Clone, Default)]
pub(super) struct Tally {
    spellings: OrdMap<String, usize>,
    tags: OrdMap<String, usize>,
}

impl Tally {
    pub(super) fn summary(&self, tenancy: Option<Tenancy>) -> Option<ServiceSummary> {
        Some(ServiceSummary { name: self.name()?.clone(), tags: self.tags.keys().cloned().collect(), tenancy })
    }

    fn name(&self) -> Option<&String> {
        self.spellings.keys().next()
    }

    /// Counts one instance in and another out, and says whether the summary changed.
    fn recount(&mut self, old: Option<&Service>, new: Option<&Service>) -> bool {
        let name = self.name().cloned();
        recount(&mut self.spellings, old.map(|old| &old.name), new.map(|new| &new.name));
        let (old, new) = (old.into_iter().flat_map(|old| &old.tags), new.into_iter().flat_map(|new| &new.tags));
        recount(&mut self.tags, old, new) || self.name() != name.as_ref()
    }
}

/// Says whether any word came or went. Adding first keeps a word that stays from doing both.
fn recount<'a>(
    counts: &mut OrdMap<String, usize>,
    old: impl IntoIterator<Item = &'a String>,
    new: impl IntoIterator<Item = &'a String>,
) -> bool {
    let mut changed = false;
    for word in new {
        let count = counts.entry(word.clone()).or_insert(0);
        changed |= *count == 0;
        *count += 1;
    }
    for word in old {
        match counts.get_mut(word) {
            Some(count) if *count > 1 => *count -= 1,
            _ => changed |= counts.remove(word).is_some(),
        }
    }
    changed
}

impl Tables {
    pub(super) fn summarize(
        &mut self,
        old: Option<&Record>,
        new: Option<&Record>,
        mut changed: impl FnMut(Query, Key),
    ) {
        let [old, new] = [old, new].map(|record| record.and_then(Service::in_record).map(AsRef::as_ref));
        if old.map(key) == new.map(key) {
            self.recount(old, new, &mut changed);
        } else {
            self.recount(old, None, &mut changed);
            self.recount(None, new, &mut changed);
        }
    }

    /// Both instances, where present, are of one service.
    fn recount(&mut self, old: Option<&Service>, new: Option<&Service>, changed: &mut impl FnMut(Query, Key)) {
        let Some(service) = new.or(old) else { return };
        let key = key(service);
        let tally = self.summaries.entry(key.clone()).or_default();
        if !tally.recount(old, new) {
            return;
        }
        let query = list::query(&service.tenancy, Kind::ServiceNames(All {}));
        let listing = (Key::query(&query), key.clone());
        if tally.name().is_some() {
            self.lists.insert(listing);
        } else {
            self.lists.remove(&listing);
            self.summaries.remove(&key);
        }
        changed(query, key);
    }
}

fn key(service: &Service) -> Key {
    Key::new(Space::Summary, &service.tenancy, &[&fold(&service.name)])
}

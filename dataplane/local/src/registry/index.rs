//! Ids, grouped by something that they share.

use imbl::OrdSet;

#[derive(Clone, Debug)]
pub(super) struct Index<K: Ord + Clone>(OrdSet<(K, String)>);

impl<K: Ord + Clone> Default for Index<K> {
    fn default() -> Self {
        Self(OrdSet::new())
    }
}

impl<K: Ord + Clone> Index<K> {
    pub(super) fn insert(&mut self, key: K, id: &str) {
        self.0.insert((key, id.to_owned()));
    }

    pub(super) fn remove(&mut self, key: K, id: &str) {
        self.0.remove(&(key, id.to_owned()));
    }

    pub(super) fn get(&self, key: K) -> impl Iterator<Item = &str> {
        let from_key = self.0.range((key.clone(), String::new())..);
        from_key.take_while(move |(found, _)| *found == key).map(|(_, id)| id.as_str())
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(_, id)| id.as_str())
    }
}

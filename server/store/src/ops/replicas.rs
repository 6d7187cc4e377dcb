//! A secondary datacenter's copies of what its primary keeps.

use legation_proto::{Replicate, Resource};

use super::verbs::Entity;
use crate::{draft::Draft, record::Stored};

impl Draft {
    /// Each copy keeps the status that this datacenter's controllers gave it.
    pub(crate) fn replicate(&mut self, Replicate { gone, copies }: &Replicate) {
        let gone = gone.iter().filter_map(|id| self.get::<Resource>(&Resource::from(id.clone()).key()));
        // What was deleted and made again takes along what it owned.
        let remade =
            copies.iter().filter_map(|copy| self.get::<Resource>(&copy.key()).filter(|old| old.uid != copy.uid));
        for old in Vec::from_iter(gone.chain(remade)) {
            old.delete(self);
        }
        for copy in copies {
            let old = self.get::<Resource>(&copy.key());
            let status = old.as_ref().map(|old| old.status.clone()).unwrap_or_default();
            self.put_resource(Resource { status, ..copy.clone() }, old.as_deref());
            self.furnish(copy);
        }
        copies.iter().for_each(|copy| self.tell_followers_of(copy));
    }
}
